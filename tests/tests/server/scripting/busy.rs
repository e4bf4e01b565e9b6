//! Scripts that run too long, with one worker and with several.

use ebbcache_tests::{Client, Server, wait_until};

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
    // A worker's first run of a script takes the wide token.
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
