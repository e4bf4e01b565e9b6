//! `FUNCTION` and `FCALL`.

use std::thread;
use std::time::Duration;

use ebbcache_tests::{Client, Frame, Server};

use super::{library, load};

const OK: &str = "+OK\r\n";
const NOT_FOUND: &str = "-ERR Function not found\r\n";

/// A library with one function, of the same name.
fn returning(name: &str, value: &str) -> String {
    library(name, "", &[(name, &format!("return {value}"))])
}

fn dump(client: &mut Client) -> Vec<u8> {
    let Frame::Bulk(payload) = client.call("FUNCTION DUMP") else { panic!("no payload") };
    payload
}

#[track_caller]
fn check_start(client: &mut Client, request: &str, start: &str) {
    client.send(request);
    let reply = String::from_utf8(client.read_raw()).unwrap();
    assert!(reply.starts_with(start), "{request}: {reply}");
}

#[test]
fn every_worker_follows_a_library_as_it_is_loaded_replaced_and_deleted() {
    let server = Server::start(&["--threads", "2"]);
    let (mut loader, mut other) = (server.client(), server.client());
    other.check("FCALL Echo 0", NOT_FOUND);
    loader.check(["FUNCTION", "LOAD", &returning("Echo", "{keys[1], args[1]}")], "$4\r\nEcho\r\n");
    other.check("FCALL eCHO 1 k a", "*2\r\n$1\r\nk\r\n$1\r\na\r\n");
    other.check("FCALL echo 1 k", "*1\r\n$1\r\nk\r\n");
    load(&mut loader, &returning("Echo", "2"));
    other.check("SCRIPT FLUSH", OK);
    other.check("FLUSHALL", OK);
    other.check("FCALL echo 0", ":2\r\n");
    assert_eq!(
        ["number_of_libraries", "number_of_functions"].map(|it| other.info_number(it)),
        [1, 1]
    );
    loader.check("FUNCTION DELETE echo", "-ERR Library not found\r\n");
    loader.check("FUNCTION DELETE Echo", OK);
    other.check("FCALL echo 0", NOT_FOUND);
    assert_eq!(other.info_number("used_memory_functions"), 0);
}

#[test]
fn a_bad_library_gets_an_error_and_changes_nothing() {
    let server = Server::start(&["--threads", "1", "--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    load(&mut client, &returning("old", "1"));
    load(&mut client, &returning("other", "2"));
    let before = dump(&mut client);
    let (head, sound) = ("#!lua name=old\n", "redis.register_function('new', function() end)");
    let failed = "ERR Error registering functions: ERR";
    for (code, error) in [
        ("return (", "ERR Error compiling function: user_function:2: unexpected symbol".into()),
        ("x = 1", format!("{failed} user_function:2: Attempt to modify a readonly table")),
        ("redis.call('ping')", format!("{failed} user_function:2: Script attempted to access")),
        ("server.register_function()", format!("{failed} wrong number of arguments to server.")),
        ("redis.register_function('NEW', redis.log)", format!("{failed} Function already exists")),
        ("redis.register_function('OTHER', redis.log)", "ERR Function OTHER already exists".into()),
        ("while true do end", format!("{failed} FUNCTION LOAD timeout")),
        ("local s = 'x' while true do s = s .. s end", "OOM the script needs more".into()),
        (&format!("--{}", "x".repeat(1 << 20)), "OOM there is no room for more functions".into()),
    ] {
        let reply = client.call(["FUNCTION", "LOAD", "REPLACE", &format!("{head}{sound} {code}")]);
        assert!(matches!(&reply, Frame::Error(text) if text.starts_with(&error)), "{reply:?}");
        client.check("FCALL new 0", NOT_FOUND);
        client.check("FCALL old 0", ":1\r\n");
    }
    client.check(["FUNCTION", "LOAD", head], "-ERR Library 'old' already exists\r\n");
    client.check(["FUNCTION", "LOAD", "REPLACE", head], "-ERR No functions registered\r\n");
    assert_eq!(dump(&mut client), before);
}

#[test]
fn a_restore_adds_all_of_its_libraries_or_none() {
    let server = Server::start(&[]);
    let mut client = server.client();
    load(&mut client, &returning("a", "1"));
    load(&mut client, &returning("b", "2"));
    let payload = dump(&mut client);
    let restore =
        |policy: &'static str| [&b"FUNCTION"[..], b"RESTORE", &payload, policy.as_bytes()];
    client.check("FUNCTION FLUSH", OK);
    load(&mut client, &returning("b", "3"));
    load(&mut client, &returning("c", "4"));
    client.check(restore("APPEND"), "-ERR Library b already exists\r\n");
    client.check("FCALL a 0", NOT_FOUND);
    client.check(restore("REPLACE"), OK);
    let results = client.pipeline(["FCALL a 0", "FCALL b 0", "FCALL c 0"]);
    assert_eq!(results, [1, 2, 4].map(Frame::Integer));
    client.check(restore("FLUSH"), OK);
    client.check("FCALL c 0", NOT_FOUND);
    // With a checksum of zero, which stands for any.
    let cut_short = [&payload[..payload.len() - 20], b"\x0A\0\0\0\0\0\0\0\0\0"].concat();
    let refusal = "-ERR Failed loading library payload\r\n";
    client.check([&b"FUNCTION"[..], b"RESTORE", &cut_short, b"FLUSH"], refusal);
    assert_eq!(dump(&mut client), payload);
}

#[test]
fn a_librarys_variables_exist_once_however_many_workers_call_it() {
    const CALLS: i64 = 50;
    let server = Server::start(&["--threads", "4"]);
    for (variables, body) in [
        ("local n = 0", "n = n + 1 return n"),
        ("local seen = {}", "table.insert(seen, keys) return #seen"),
        ("local ones = ('1'):rep(999):gmatch('()1')", "return ones()"),
    ] {
        load(&mut server.client(), &library("counter", variables, &[("next", body)]));
        let mut counts: Vec<i64> = thread::scope(|scope| {
            let callers = [(); 4].map(|()| server.client()).map(|mut client| {
                scope.spawn(move || {
                    Vec::from_iter((0..CALLS).map(|_| client.integer("FCALL next 0")))
                })
            });
            callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
        });
        counts.sort();
        assert_eq!(counts, Vec::from_iter(1..=4 * CALLS), "{body}");
    }
}

#[test]
fn variables_outlast_other_changes_and_start_afresh_only_when_they_fill_the_memory() {
    let server = Server::start(&["--threads", "2", "--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    let count = ("count", "json = json or cjson.new() n = n + 1 return json.encode(n + 1/3)");
    let functions =
        [count, ("brief", "json.encode_number_precision(2)"), ("waste", "('x'):rep(1e7)")];
    load(&mut client, &library("counter", "local n, json = 0", &functions));
    let keep = ("keep", "kept[#kept + 1] = ('x'):rep(1e5) .. #kept return #kept");
    load(&mut client, &library("hoard", "local kept = {}", &[keep]));
    assert_eq!(client.text("FCALL count 0"), "1.3333333333333");
    client.pipeline(["FCALL brief 0", "SCRIPT FLUSH"]);
    check_start(&mut client, "FCALL waste 0", "-OOM ");
    load(&mut client, &returning("unrelated", "1"));
    assert!((0..100).any(|_| matches!(client.call("FCALL keep 0"), Frame::Error(_))));
    client.check("FCALL keep 0", ":1\r\n");
    assert!(server.log().contains("library hoard starts afresh"));
    assert_eq!(client.text("FCALL count 0"), "2.3");
}

#[test]
fn a_function_that_is_replaced_while_it_is_called_always_has_the_locks_that_it_needs() {
    let server = Server::start(&["--threads", "3"]);
    let versions =
        ["keys", "args"].map(|list| returning("f", &format!("redis.call('incr', {list}[1])")));
    load(&mut server.client(), &versions[0]);
    thread::scope(|scope| {
        let mut loader = server.client();
        scope.spawn(move || versions.iter().cycle().take(100).for_each(|it| load(&mut loader, it)));
        for mut client in [server.client(), server.client()] {
            scope.spawn(move || {
                (0..200).for_each(|n| _ = client.integer(format!("FCALL f 1 a b{n}")))
            });
        }
    });
}

#[test]
fn scripts_and_functions_do_not_see_each_others_lists() {
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.client();
    let functions = [("peek", "return rawget(_G, 'ARGV') or #args"), ("spoil", "args.x = 1")];
    load(&mut client, &library("lists", "", &functions));
    for _ in 0..2 {
        client.check("EVAL 'return ARGV.x or #ARGV' 0 a b", ":2\r\n");
        client.check("FCALL peek 0 c", ":1\r\n");
        client.check("FCALL spoil 0", "$-1\r\n");
    }
}

#[test]
fn flags_permissions_and_slots_bind_a_function() {
    let server = Server::start(&["--cluster-nodes", "one:7001", "--cluster-self", "one:7001"]);
    let mut client = server.client();
    ebbcache_tests::wait_until("it serves", || client.info_number("cluster_settled") == 1);
    let source = "#!lua name=flagged
        local function run(keys, args) return redis.pcall(args[1], args[2], 1) end
        redis.register_function('plain', run)
        redis.register_function{function_name = 'reads', callback = run, flags = {'no-writes'}}
        redis.register_function{function_name = 'alone', callback = run, flags = {'no-cluster'}}";
    load(&mut client, source);
    client.check("ACL SETUSER default resetkeys ~a ~b", OK);
    for (request, reply) in [
        ("FCALL plain 1 a set a", "+OK"),
        ("FCALL plain 1 c set c", "-NOPERM "),
        ("FCALL plain 0 set c", "-ERR ACL failure in script: "),
        ("FCALL plain 2 a b", "-CROSSSLOT "),
        ("FCALL plain 1 a set b", "-ERR Script attempted to access keys that do not hash"),
        ("FCALL_RO plain 0", "-ERR Can not execute a script with write flag"),
        ("FCALL_RO reads 1 a set a", "-ERR Write commands are not allowed"),
        ("FCALL alone 0", "-ERR Can not run script on cluster"),
        ("CONFIG SET maxmemory 1 maxmemory-policy noeviction", "+OK"),
        ("FCALL plain 1 a expire a", "-OOM "),
        ("FCALL reads 1 a getbit a", ":0"),
    ] {
        check_start(&mut client, request, reply);
    }
}

#[test]
fn a_transaction_may_load_a_function_and_call_it() {
    let server = Server::start(&["--threads", "2"]);
    let mut client = server.client();
    let source =
        library("f", "local n = 0", &[("f", "n = n + 2 return redis.call('incrby', 'k', n)")]);
    client.check("MULTI", OK);
    client.check(["FUNCTION", "LOAD", &source], "+QUEUED\r\n");
    client.pipeline(["FCALL f 0", "FCALL f 0", "FUNCTION FLUSH", "FCALL f 0"]);
    client.check("EXEC", format!("*5\r\n$1\r\nf\r\n:2\r\n:6\r\n{OK}{NOT_FOUND}"));
}

#[test]
fn what_has_declared_no_writes_runs_during_a_pause_of_writes() {
    let server = Server::start(&["--threads", "2"]);
    let (mut client, mut other) = (server.client(), server.client());
    let reads = "redis.register_function{function_name = 'reads', flags = {'no-writes'},
                                         callback = function() return 1 end}";
    load(&mut client, &library("two", reads, &[("writes", "return 2")]));
    let digest = client.text(["SCRIPT", "LOAD", "#!lua flags=no-writes\nreturn 1"]);
    client.check("CLIENT PAUSE 60000 WRITE", OK);
    other.check("FCALL reads 0", ":1\r\n");
    other.check(["EVALSHA", &digest, "0"], ":1\r\n");
    other.check(["EVAL", "#!lua flags=no-writes\nreturn 3", "0"], ":3\r\n");
    other.send("FCALL writes 0");
    assert!(other.is_silent_for(Duration::from_millis(100)));
    client.check("CLIENT UNPAUSE", OK);
    other.expect(":2\r\n");
}
