//! What scripts cannot reach, leave behind or exhaust.

use ebbcache_tests::Server;

use super::{check_errors, check_texts, eval};

#[test]
fn no_file_process_or_bytecode_is_in_reach() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for name in "io debug require package dofile loadfile print setfenv getfenv newproxy".split(' ')
    {
        let error = format!(
            "ERR user_script:1: Script attempted to access nonexistent global variable '{name}'"
        );
        check_errors(&mut client, &[(&format!("return {name}"), &error)]);
    }
    let reader = "(function(pieces) return function() return table.remove(pieces) end end)";
    check_texts(
        &mut client,
        &[
            ("next(os) .. tostring(next(os, 'clock'))", "clocknil"),
            ("(loadstring(string.dump(function() end)))", "nil"),
            (&format!("(load({reader}({{string.dump(function() end)}})))"), "nil"),
            ("loadstring('return 1 + 1')()", "2"),
            ("load(('return 7'):gmatch('.'))()", "7"),
        ],
    );
}

#[test]
fn shared_tables_cannot_be_changed() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let tables = "_G redis string table math os coroutine cjson cmsgpack bit struct \
                  getmetatable('') getmetatable('').__index getmetatable(_G) \
                  select(2,pairs(redis)) rawget(_G,'math')";
    for table in tables.split_whitespace() {
        for change in [
            "t.x = 1",
            "t[next(t)] = 1",
            "rawset(t, 'x', 1)",
            "setmetatable(t, {})",
            "table.insert(t, 1)",
        ] {
            let reply = eval(&mut client, &format!("local t = {table} {change}"));
            assert!(
                reply.ends_with(" Attempt to modify a readonly table"),
                "{table} {change}: {reply}"
            );
        }
    }
}

#[test]
fn a_script_leaves_nothing_for_the_next() {
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.client();
    let setter =
        "KEYS.x = 1 ARGV[1] = 1 setmetatable(ARGV, {}) redis.setresp(3) math.randomseed(10)
                  collectgarbage('setpause', 1000) cjson.encode_number_precision(2)
                  return cjson.encode(1/3)";
    for (expression, text) in [
        ("next(KEYS) or next(ARGV) or getmetatable(ARGV)", "nil"),
        ("redis.call('get', 'none')", "false"),
        ("tostring(math.random()) == '0.87885112309775'", "false"),
        ("collectgarbage('setpause', 300) == 1000", "false"),
        ("cjson.encode(1/3)", "0.33333333333333"),
    ] {
        assert_eq!(eval(&mut client, setter), "$4\r\n0.33\r\n");
        check_texts(&mut client, &[(expression, text)]);
    }
}

#[test]
fn each_script_sees_only_its_own_keys_and_arguments() {
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.client();
    let (reader, writer) =
        ("return #KEYS .. (ARGV[1] or '-') .. (ARGV[2] or '-')", "ARGV[2] = 'x'");
    for (words, seen) in [("1 k a", "1a-"), ("1 k b", "1b-"), ("0 c d", "0cd"), ("2 k l", "2--")] {
        for _ in 0..2 {
            assert_eq!(client.text(format!("EVAL \"{reader}\" {words}")), seen);
        }
        client.check(format!("EVAL \"{writer}\" {words}"), "$-1\r\n");
    }
}

#[test]
fn a_script_that_allocates_without_end_is_stopped() {
    let server = Server::start(&["--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    let grow = "local function grow() local s = 'x' while true do s = s .. s end end";
    let wide = "local wide = {} for i = 1, 15 do wide = {wide, wide, wide, wide} end";
    for body in [
        "grow()",
        "local t = {} for i = 1, 1e9 do t[i] = {} end",
        "while true do pcall(grow) end",
        "while true do coroutine.resume(coroutine.create(grow)) end",
        "load(function() return ('x'):rep(1000) end)",
        "cjson.decode('[' .. ('1,'):rep(3e5) .. '1]')",
        "cjson.decode('[' .. ('{},'):rep(1e5) .. '1]')",
        "cjson.encode(wide)",
        "cmsgpack.pack(wide)",
        // Memory runs out while the arguments are moved to a coroutine that is not running.
        "local t = {} for i = 1, 999 do t[i] = coroutine.create(function() end) end
         for i = 1, 999 do coroutine.resume(t[i], unpack({}, 1, 7000)) end",
    ] {
        let error = "OOM the script needs more memory than lua-memory-limit allows";
        check_errors(&mut client, &[(&format!("{grow} {wide} {body}"), error)]);
    }
    let too_large = "OOM the reply would be larger than memory allows";
    check_errors(&mut client, &[(&format!("{wide} return wide"), too_large)]);
    check_texts(&mut client, &[("#('x'):rep(1e6)", "1000000")]);
    assert!(server.peak_resident_bytes() < 100 << 20);
}

#[test]
fn recursion_and_cycles_get_errors() {
    let server = Server::start(&[]);
    check_errors(
        &mut server.client(),
        &[
            ("local function f() return 1 + f() end f()", "ERR user_script:1: stack overflow"),
            ("local function f() ('a'):gsub('.', f) end f()", "ERR C stack overflow"),
            ("local t = {} t[1], t[2] = t, t return t", "ERR reached lua stack limit"),
            ("local t = {} t.map = {[t] = t} return t", "ERR reached lua stack limit"),
            ("('a'):rep(3e5):find(('a?'):rep(3e5))", "ERR user_script:1: pattern too complex"),
            ("unpack({}, -2^31, 2^31 - 2)", "ERR user_script:1: too many results to unpack"),
            (
                "cmsgpack.unpack(('\\145'):rep(1e5))",
                "ERR user_script:1: stack overflow (input nested too deeply)",
            ),
            (
                "cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5))",
                "ERR user_script:1: Found too many nested data structures (2001) at character 2001",
            ),
            (
                "local t = {} t.t = t cjson.encode_max_depth(1e9)
             local function f(n) if n == 0 then cjson.encode(t) end
             ('a'):gsub('.', function() f(n - 1) end) end
             f(190)",
                "ERR user_script:2: Cannot serialise, excessive nesting (2001)",
            ),
        ],
    );
}

#[test]
fn values_by_the_thousand_fit_the_stack_or_get_an_error() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            ("#{pcall(xpcall, function() return ('a'):rep(7990):byte(1, -1) end, type)}", "7992"),
            ("select(2, pcall(redis.call, 'rpush', 'list', ('a'):rep(7990):byte(1, -1)))", "7990"),
            ("select(2, pcall(cmsgpack.unpack, ('a'):rep(9000)))", "stack overflow"),
            ("select(2, pcall(struct.unpack, ('b'):rep(9000), ('a'):rep(9000)))", "stack overflow"),
        ],
    );
}

#[test]
fn long_strings_that_differ_in_one_byte_hash_differently() {
    // `pairs` goes by hash, and keys of one hash would come out the same whichever byte differs.
    let order = "(function(at)
        local set, order = {}, ''
        for byte = 65, 90 do set[('x'):rep(at - 1) .. string.char(byte) .. ('x'):rep(430 - at)] = 1 end
        for key in pairs(set) do order = order .. key:sub(at, at) end
        return order
    end)";
    let count = format!(
        "(function() local seen, n = {{}}, 0 for at = 1, 430 do
             local it = {order}(at) n, seen[it] = n + (seen[it] and 0 or 1), 1
         end return n end)()"
    );
    check_texts(&mut Server::start(&[]).client(), &[(&count, "430")]);
}

#[test]
fn names_come_in_the_order_that_they_have_in_redis() {
    let digest = "0123456789".repeat(4);
    let table = format!("cjson.encode{{a = 1, b = 2, hello = 3, world = 4, ['{digest}'] = 1}}");
    let json = format!(r#"{{"a":1,"b":2,"{digest}":1,"hello":3,"world":4}}"#);
    check_texts(&mut Server::start(&[]).client(), &[(&table, &json)]);
}

#[test]
fn whole_numbers_go_to_and_from_text_as_other_numbers_do() {
    check_texts(
        &mut Server::start(&[]).client(),
        &[
            ("0 .. ' ' .. -7 .. ' ' .. 1e14 - 1 .. ' ' .. -1e14", "0 -7 99999999999999 -1e+14"),
            ("'-0' * 1 .. ' ' .. 1.5 .. ' ' .. 1 / 0", "-0 1.5 inf"),
            ("tonumber('007') + '-12' + ' 1 ' + '0x10' + '1e1'", "22"),
            ("tonumber('9007199254740993') == 2^53", "true"),
            ("tonumber('') or tonumber('-') or tonumber('1x')", "nil"),
        ],
    );
}

#[test]
fn a_logged_message_stays_on_one_line() {
    let server = Server::start(&[]);
    eval(&mut server.client(), r"redis.log(redis.LOG_WARNING, 'a\nb', 1) redis.log(0, 'hidden')");
    assert!(server.log().contains("script: a\\nb 1\n") && !server.log().contains("hidden"));
}
