//! Scripts that run too long, with one worker and with several.

use std::time::Duration;

use ebbcache_tests::{Client, Frame, Server, wait_until};

use super::{library, load};

const BUSY: &str =
    "-BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.\r\n";
const WRITES_FOR_EVER: &str = "redis.call('set', KEYS[1], 1) while true do end";

fn servers() -> impl Iterator<Item = Server> {
    let start = |threads| Server::start(&["--threads", threads, "--busy-reply-threshold", "10"]);
    ["1", "3"].into_iter().map(start)
}

fn wait_until_busy(client: &mut Client) {
    wait_until("the script is busy", || {
        client.send("PING");
        client.read_raw() == BUSY.as_bytes()
    });
}

fn expect_killed(runner: &mut Client) {
    let reply = String::from_utf8(runner.read_raw()).unwrap();
    assert!(
        reply.starts_with("-ERR Script killed by user with SCRIPT KILL... script: "),
        "{reply}"
    );
}

#[test]
fn a_kill_ends_a_script_however_it_catches_errors() {
    for server in servers() {
        let (mut runner, mut other) = (server.client(), server.client());
        for body in [
            "spin()",
            "while true do redis.pcall('get', 'k') end",
            "while true do pcall(spin) end",
            "while true do xpcall(spin, spin) end",
            "while true do xpcall(error, spin) end",
            "while true do load(spin) end",
            "while true do coroutine.resume(coroutine.create(spin)) end",
            "local function f(n) for i = 1, n do coroutine.wrap(f)(n - 1) end end f(50)",
        ] {
            runner.send([
                "EVAL",
                &format!("local function spin() while true do end end {body}"),
                "0",
            ]);
            runner.send("PING");
            wait_until_busy(&mut other);
            other.check("SCRIPT KILL", "+OK\r\n");
            expect_killed(&mut runner);
            runner.expect("+PONG\r\n");
        }
        other.check("SCRIPT KILL", "-NOTBUSY No scripts in execution right now.\r\n");
    }
}

#[test]
fn a_script_that_has_written_yields_only_to_shutdown_nosave() {
    for mut server in servers() {
        let (mut runner, mut other) = (server.client(), server.client());
        runner.send(["EVAL", WRITES_FOR_EVER, "1", "k"]);
        wait_until_busy(&mut other);
        other.send("SCRIPT KILL");
        assert!(other.read_raw().starts_with(b"-UNKILLABLE "));
        other.check("FUNCTION STATS", BUSY);
        other.check("WATCH k", BUSY);
        other.check("SHUTDOWN", BUSY);
        other.send("SHUTDOWN NOSAVE");
        assert!(server.wait().status.success());
    }
}

#[test]
fn sigterm_stops_the_server_during_an_endless_script() {
    for mut server in servers() {
        let mut runner = server.client();
        runner.send(["EVAL", WRITES_FOR_EVER, "1", "k"]);
        wait_until_busy(&mut server.client());
        server.signal(libc::SIGTERM);
        assert!(server.wait().status.success());
    }
}

/// Gives a client of each of two workers: the first is in an endless script that holds the shard
/// of the key `held` and no other, and the second is idle.
fn hold_one_shard(server: &Server) -> (Client, Client) {
    let source = "redis.call('publish', 'running', '') while ARGV[1] do end";
    let (mut runner, mut other) = (server.client(), server.client());
    // A worker's first `EVAL` of a script takes the wide token.
    runner.check(["EVAL", source, "1", "held"], "$-1\r\n");
    other.call("SUBSCRIBE running");
    runner.send(["EVAL", source, "1", "held", "endless"]);
    other.read();
    other.call("UNSUBSCRIBE");
    (runner, other)
}

#[test]
fn a_script_that_stays_within_keys_lets_others_run() {
    let server = Server::start(&["--threads", "2", "--busy-reply-threshold", "0"]);
    let (_runner, mut other) = hold_one_shard(&server);
    other.check(["EVAL", "return redis.call('echo', 'a')", "0"], "$1\r\na\r\n");
}

#[test]
fn a_function_that_stays_within_its_keys_lets_others_run() {
    let server = Server::start(&["--threads", "2", "--busy-reply-threshold", "0"]);
    let (mut runner, mut other) = (server.client(), server.client());
    let helper = "local function get(list) return redis.call('get', list[1]) end";
    let spin = ("spin", "get(keys) redis.call('publish', 'running', '') while true do end");
    load(&mut other, &library("two", helper, &[spin, ("wide", "return redis.call(args[1])")]));
    other.call("SUBSCRIBE running");
    runner.send("FCALL spin 1 held");
    other.read();
    other.call("UNSUBSCRIBE");
    other.check("FCALL wide 0 ping", "+PONG\r\n");
}

#[test]
fn a_busy_function_is_shown_and_killed_and_its_library_keeps_its_variables() {
    let busy = BUSY.replace("SCRIPT", "FUNCTION");
    for server in servers() {
        let (mut runner, mut other) = (server.client(), server.client());
        let spin = ("spin", "n = n + 1 while args[1] do end return n");
        load(&mut runner, &library("counter", "local n = 0", &[spin]));
        runner.send("FCALL spin 0 endless");
        wait_until("the function is busy", || matches!(other.call("PING"), Frame::Error(_)));
        other.check("PING", &busy);
        other.check("SCRIPT KILL", &busy);
        other.send("FUNCTION STATS");
        let stats = String::from_utf8(other.read_raw()).unwrap();
        assert!(stats.contains("spin\r\n$7\r\ncommand\r\n*4\r\n$5\r\nFCALL"), "{stats}");
        other.check("FUNCTION KILL", "+OK\r\n");
        let killed =
            "ERR Script killed by user with FUNCTION KILL... script: spin, on @user_function:3.";
        runner.expect(format!("-{killed}\r\n"));
        other.check("FCALL spin 0", ":2\r\n");
    }
}

#[test]
fn a_worker_that_waits_for_a_busy_scripts_shard_still_answers() {
    for request in [r#"EVAL "return redis.call('mget', 'held')" 0"#, "SORT list BY nosort GET *"] {
        let server = Server::start(&["--threads", "2", "--busy-reply-threshold", "500"]);
        let mut of_each_worker = [server.client(), server.client()];
        of_each_worker[0].check("RPUSH list held", ":1\r\n");
        let (mut runner, mut waiter) = hold_one_shard(&server);
        waiter.send(request);
        of_each_worker.iter_mut().for_each(wait_until_busy);
        of_each_worker[1].check("SCRIPT KILL", "+OK\r\n");
        expect_killed(&mut runner);
        // It is refused if it had not started, as when `list` is on the shard of `held`.
        let reply = String::from_utf8(waiter.read_raw()).unwrap();
        assert!(["*1\r\n$-1\r\n", BUSY].contains(&reply.as_str()), "{request}: {reply}");
    }
}

#[test]
fn waiting_for_a_scripts_shard_is_not_idleness() {
    let server =
        Server::start(&["--threads", "2", "--busy-reply-threshold", "2500", "--timeout", "1"]);
    let (_runner, mut other) = hold_one_shard(&server);
    other.check("GET held", BUSY);
}

#[test]
fn commands_that_wait_for_a_scripts_shard_hold_up_neither_other_shards_nor_info() {
    let server = Server::start(&["--threads", "2", "--busy-reply-threshold", "0"]);
    // Connections go to the two workers in turn, and the first worker will be in the script.
    let mut pairs = [(); 5].map(|()| (server.client(), server.client()));
    let keys: Vec<_> = (0..200).map(|n| format!("k{n}")).collect();
    pairs[0].1.pipeline(keys.iter().map(|key| format!("SET {key} v")));
    assert!(pairs[0].1.text("INFO keyspace").contains("db0:keys=200,"));
    let (_runner, mut other) = hold_one_shard(&server);
    let wide_mget = format!("MGET held {}", keys.join(" "));
    let requests = ["DBSIZE", "SCAN 0", &wide_mget, "KEYS *", "CLIENT PAUSE 0"];
    pairs.iter_mut().zip(requests).for_each(|((_, waiter), request)| waiter.send(request));
    assert!(pairs[4].1.is_silent_for(Duration::from_millis(50)));

    assert!(other.text("INFO keyspace").contains("db0:keys=200,"));
    other.call("MEMORY STATS");
    other.call("INSIGHT PREFIXES");
    // One key in 32 is on the script's shard, so not all of these are.
    let mut readers = [(); 6].map(|()| (server.client(), server.client()));
    readers.iter_mut().zip(&keys).for_each(|((_, reader), key)| reader.send(["GET", key]));
    wait_until("a key on another shard is read", || {
        readers.iter_mut().any(|(_, reader)| !reader.is_silent_for(Duration::from_millis(5)))
    });
    assert!(pairs.iter_mut().all(|(_, waiter)| waiter.is_silent_for(Duration::from_millis(1))));
}
