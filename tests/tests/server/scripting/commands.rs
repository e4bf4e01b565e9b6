//! `EVAL`, `SCRIPT`, and the commands that scripts call.

use std::thread;

use ebbcache_tests::{Client, Server};

use super::{check_errors, check_texts, eval};

const NO_SCRIPT: &str = "-NOSCRIPT No matching script. Please use EVAL.\r\n";

fn digest(client: &mut Client, source: &str) -> String {
    client.text(["EVAL", "return redis.sha1hex(ARGV[1])", "0", source])
}

#[test]
fn results_become_replies_in_both_versions() {
    let server = Server::start(&[]);
    let (mut two, mut three) = (server.client(), server.client().resp3());
    for (result, in_two, in_three) in [
        ("{1.9, 'a', true, nil, 5}", "*3\r\n:1\r\n$1\r\na\r\n:1\r\n", None),
        ("false", "$-1\r\n", Some("_\r\n")),
        ("{{ok = 'a\\r\\nb'}, {err = 'X y'}}", "*2\r\n+a  b\r\n-X y\r\n", None),
        ("{double = 2.5}", "$3\r\n2.5\r\n", Some(",2.5\r\n")),
        ("{big_number = '12'}", "$2\r\n12\r\n", Some("(12\r\n")),
        ("{map = {a = 1}}", "*2\r\n$1\r\na\r\n:1\r\n", Some("%1\r\n$1\r\na\r\n:1\r\n")),
        ("{set = {a = true}}", "*1\r\n$1\r\na\r\n", Some("~1\r\n$1\r\na\r\n")),
        (
            "{verbatim_string = {format = 'txt', string = 'a'}}",
            "$1\r\na\r\n",
            Some("=5\r\ntxt:a\r\n"),
        ),
        ("redis.setresp(3) or false", ":0\r\n", Some("#f\r\n")),
    ] {
        two.check(["EVAL", &format!("return {result}"), "0"], in_two);
        three.check(["EVAL", &format!("return {result}"), "0"], in_three.unwrap_or(in_two));
    }
}

#[test]
fn replies_become_lua_values_in_the_version_that_the_script_chose() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            ("redis.call('set', 'k', 2^53).ok", "OK"),
            ("redis.call('get', 'k')", "9007199254740992"),
            ("redis.call('echo', 0.1)", "0.1"),
            ("redis.call('hset', 'h', 'f', 'v') + 1", "2"),
            ("redis.setresp(3) or redis.call('hgetall', 'h').map.f", "v"),
            ("redis.setresp(3) or redis.call('get', 'none')", "nil"),
            ("redis.call('hgetall', 'h')[2]", "v"),
            ("redis.call('get', 'none')", "false"),
            ("redis.call('blpop', 'none', 0)", "false"),
            ("redis.pcall('incr', 'h').err:sub(1, 9)", "WRONGTYPE"),
            ("select(2, pcall(redis.call, 'select', 99))", "ERR DB index is out of range"),
            ("redis.call('time')[2] == redis.call('time')[2]", "true"),
            ("redis.acl_check_cmd('get', 'k')", "true"),
        ],
    );
}

#[test]
fn an_error_names_the_script_and_line_and_is_counted_once() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let source = "#!lua\n\nredis.call('select', 99)";
    let place = format!("script: {}, on @user_script:3.", digest(&mut client, source));
    client.check(["EVAL", source, "0"], format!("-ERR DB index is out of range {place}\r\n"));
    assert_eq!(client.info_number("total_error_replies"), 1);
    assert!(client.info_field("cmdstat_eval").unwrap().contains("failed_calls=1"));
    eval(&mut client, "return redis.pcall('select', 99)");
    eval(&mut client, "return redis.error_reply('MY_CODE x')");
    assert_eq!(client.info_number("total_error_replies"), 3);
    assert_eq!(client.info_field("errorstat_MY_CODE").unwrap(), "count=1");
    check_errors(
        &mut client,
        &[
            ("error('a\\r\\nb')", "ERR user_script:1: a  b"),
            ("error({err = 'MINE x'})", "MINE x"),
            ("error({})", "ERR unknown error"),
            ("return redis.error_reply('word')", "ERR word"),
            (
                "retur 1",
                "ERR Error compiling script (new function): user_script:1: '=' expected near '1'",
            ),
            ("redis.call('nope')", "ERR Unknown Redis command called from script ('nope')"),
            (
                "redis.call('object', 'a\\n', 'k')",
                r"ERR Unknown Redis command called from script ('object a\n')",
            ),
            ("redis.call('get')", "ERR Wrong number of args calling Redis command from script"),
            ("redis.call('eval', '', 0)", "ERR This Redis command is not allowed from script"),
            (
                "redis.call('get', {})",
                "ERR Lua redis lib command arguments must be strings or integers",
            ),
            ("#!lua flags=x\n", "ERR Unexpected flag in script shebang: x"),
        ],
    );
    client.check("EVAL x -1", "-ERR Number of keys can't be negative\r\n");
    client.check("EVAL x 2 k", "-ERR Number of keys can't be greater than number of args\r\n");
}

#[test]
fn select_lasts_only_for_the_script() {
    let server = Server::start(&[]);
    let mut client = server.client();
    eval(&mut client, "redis.call('select', 1) redis.call('set', 'k', 'v') error('x')");
    client.check("EXISTS k", ":0\r\n");
    client.check("SELECT 1", "+OK\r\n");
    client.check("EXISTS k", ":1\r\n");
}

#[test]
fn read_only_scripts_cannot_write() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let refusal = "-ERR Write commands are not allowed from read-only scripts.\r\n";
    client.check(["EVAL_RO", "return redis.pcall('del', 'k')", "0"], refusal);
    client.check(["EVAL", "#!lua flags=no-writes\nreturn redis.pcall('del', 'k')", "0"], refusal);
    client.check(
        ["EVAL_RO", "#!lua\nreturn 1", "0"],
        "-ERR Can not execute a script with write flag using *_ro command.\r\n",
    );
}

#[test]
fn with_memory_full_only_a_script_that_has_begun_writing_or_allows_it_may_grow() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("SET k v", "+OK\r\n");
    client.check("CONFIG SET maxmemory 1 maxmemory-policy noeviction", "+OK\r\n");
    let full = "OOM command not allowed when used memory > 'maxmemory'.";
    check_errors(&mut client, &[("redis.call('set', 'k', 1)", full), ("#!lua\nreturn 1", full)]);
    for start in ["redis.call('del', 'none')", "#!lua flags=allow-oom\n"] {
        assert_eq!(
            eval(&mut client, &format!("{start} return redis.call('set', 'k', 1)")),
            "+OK\r\n"
        );
    }
}

#[test]
fn every_worker_knows_a_loaded_script_until_the_flush() {
    let server = Server::start(&["--threads", "2"]);
    let (mut loader, mut other) = (server.client(), server.client());
    let digest = loader.text(["SCRIPT", "LOAD", "return {KEYS[1], ARGV[1]}"]).to_uppercase();
    other.check(["EVALSHA", &digest, "1", "k", "a"], "*2\r\n$1\r\nk\r\n$1\r\na\r\n");
    other.check(["EVALSHA_RO", &digest, "0"], "*0\r\n");
    other.check(["SCRIPT", "EXISTS", &digest, "x"], "*2\r\n:1\r\n:0\r\n");
    loader.check("SCRIPT FLUSH", "+OK\r\n");
    other.check(["EVALSHA", &digest, "0"], NO_SCRIPT);
}

#[test]
fn the_least_recently_used_eval_script_makes_way_and_loaded_ones_stay() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let [used, unused] = ["return 1", "return 2"].map(|source| digest(&mut client, source));
    client.check("SCRIPT FLUSH", "+OK\r\n");
    let loaded = client.text(["SCRIPT", "LOAD", "return 0"]);
    client.pipeline((1..=500).map(|number| format!("EVAL 'return {number}' 0")));
    client.check(["EVALSHA", &used, "0"], ":1\r\n");
    client.check("EVAL 'return 501' 0", ":501\r\n");
    client.check(["EVALSHA", &unused, "0"], NO_SCRIPT);
    client.check(["SCRIPT", "EXISTS", &used, &loaded], "*2\r\n:1\r\n:1\r\n");
    assert_eq!(client.info_number("number_of_cached_scripts"), 501);
    assert_eq!(client.info_number("evicted_scripts"), 1);
}

#[test]
fn known_scripts_are_bounded_in_bytes() {
    let server = Server::start(&["--threads", "1", "--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    let source = |number: usize| format!("return {number} --{}", "x".repeat(300_000));
    for number in 0..20 {
        client.check(["EVAL", &source(number), "0"], format!(":{number}\r\n"));
    }
    assert_eq!(client.info_number("number_of_cached_scripts"), 3);
    (20..23).for_each(|number| _ = client.text(["SCRIPT", "LOAD", &source(number)]));
    let refusal = "-OOM there is no room for more scripts; use SCRIPT FLUSH\r\n";
    client.check(["SCRIPT", "LOAD", &source(23)], refusal);
    client.check(["EVAL", &source(23), "0"], ":23\r\n");
}

#[test]
fn scripts_are_atomic_whether_or_not_they_declare_their_keys() {
    const ROUNDS: usize = 300;
    let server = Server::start(&["--threads", "4"]);
    thread::scope(|scope| {
        for (first, count) in [("KEYS", "3"), ("KEYS", "3"), ("ARGV", "0"), ("ARGV", "0")] {
            let mut client = server.client();
            let source = format!(
                "local spread = 0
                 for i = 1, 3 do
                     local seen = redis.call('get', {first}[i]) or 0
                     redis.call('set', {first}[i], seen + 1)
                     spread = spread + seen * (i - 2)
                 end
                 return spread"
            );
            scope.spawn(move || {
                (0..ROUNDS)
                    .for_each(|_| client.check(["EVAL", &source, count, "a", "b", "c"], ":0\r\n"));
            });
        }
    });
    assert_eq!(server.client().text("GET b"), (4 * ROUNDS).to_string());
}

#[test]
fn a_script_runs_inside_a_transaction_and_wakes_waiters_afterwards() {
    let server = Server::start(&[]);
    let (mut client, mut waiter) = (server.client(), server.client());
    waiter.send("BLPOP list 0");
    client.check("MULTI", "+OK\r\n");
    let source = "redis.call('rpush', 'list', 'a') return redis.call('rpush', 'list', 'b')";
    client.check(["EVAL", source, "0"], "+QUEUED\r\n");
    client.check("EXEC", "*1\r\n:2\r\n");
    waiter.expect("*2\r\n$4\r\nlist\r\n$1\r\na\r\n");
}

#[test]
fn valkeys_name_for_the_api_works_too() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            ("server == redis", "true"),
            ("server.call('echo', 'a')", "a"),
            ("server.SERVER_NAME .. ' ' .. server.VALKEY_VERSION", "ebbcache 9.1.0"),
            ("server.VALKEY_VERSION_NUM == 0x090100", "true"),
        ],
    );
}

#[test]
fn a_flush_gives_back_the_memory_of_other_workers_when_they_next_run_a_script() {
    let server = Server::start(&["--threads", "2"]);
    let (mut flusher, mut other) = (server.client(), server.client());
    eval(&mut other, &format!("return #'{}'", "x".repeat(400_000)));
    assert!(flusher.info_number("used_memory_lua") > 400_000);
    flusher.check("SCRIPT FLUSH", "+OK\r\n");
    eval(&mut other, "return 1");
    assert!(flusher.info_number("used_memory_lua") < 100_000);
}

#[test]
fn a_command_is_not_charged_for_the_lua_before_it() {
    let server = Server::start(&[]);
    let mut client = server.client();
    // The system may hold the server up inside the command, but not every time.
    let is_apart = (0..5).any(|_| {
        client.check("CONFIG RESETSTAT", "+OK\r\n");
        eval(&mut client, "for i = 1, 1e6 do end return redis.call('incr', 'n')");
        let [command, script] = ["cmdstat_incr", "cmdstat_eval"].map(|name| {
            let line = client.info_field(name).unwrap();
            line.split(['=', ',']).nth(3).unwrap().parse::<u64>().unwrap()
        });
        command < script / 2
    });
    assert!(is_apart);
}
