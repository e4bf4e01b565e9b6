//! `CLIENT PAUSE`.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_write_pause_holds_writes_in_order_and_lets_reads_through() {
    let server = start(&[]);
    let (mut operator, mut old) = (server.client(), server.client());
    old.pipeline(["SET k 1", "MULTI", "INCR queued"]);
    operator.check("CLIENT PAUSE 600000 WRITE", OK);
    old.send("EXEC");
    let [mut new, mut script, mut publisher] = [(); 3].map(|()| server.client());
    new.send_raw("GET k\r\nINCR k\r\nGET k\r\n");
    new.expect("$1\r\n1\r\n");
    script.send("EVAL 'return 7' 0");
    publisher.send("PUBLISH news hello");
    wait_for_blocked(&mut operator, 4);
    operator.check("MGET k queued", "*2\r\n$1\r\n1\r\n$-1\r\n");
    operator.check("EVAL_RO 'return 8' 0", ":8\r\n");
    operator.check("SET k", "-ERR wrong number of arguments for 'set' command\r\n");

    operator.check("CLIENT UNPAUSE", OK);
    old.expect("*1\r\n:1\r\n");
    new.expect(":2\r\n$1\r\n2\r\n");
    script.expect(":7\r\n");
    publisher.expect(":0\r\n");
    assert_eq!(operator.info_number("blocked_clients"), 0);
}

#[test]
fn a_later_pause_neither_shortens_nor_loosens_one_and_it_ends_by_itself() {
    let server = start(&[]);
    let mut client = server.client();
    let started = Instant::now();
    client.pipeline(["MULTI", "CLIENT PAUSE 200 ALL", "CLIENT PAUSE 1 WRITE", "EXEC"]);
    client.check("PING", PONG);
    assert!(started.elapsed() >= Duration::from_millis(200));
}

#[test]
fn expiry_and_eviction_wait_for_the_pause_to_end() {
    let server = start(&["--hz", "500", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.client();
    client.check("CONFIG SET value-compression no", OK);
    client.pipeline((0..100).map(|key| format!("SETRANGE {key} 100000 x")));
    client.pipeline(["MULTI", "SET brief v PX 50", "CLIENT PAUSE 600000 WRITE", "EXEC"]);
    client.check("CONFIG SET maxmemory 5mb", OK);
    assert!(client.is_silent_for(Duration::from_millis(300)));
    assert_eq!((client.info_number("expired_keys"), client.info_number("evicted_keys")), (0, 0));
    client.check("CLIENT UNPAUSE", OK);
    wait_until("keys are evicted", || client.info_number("evicted_keys") >= 40);
    client.check("EXISTS brief", ":0\r\n");
}

#[test]
fn the_write_of_a_client_that_left_during_the_pause_is_dropped() {
    let server = start(&[]);
    let (mut operator, mut writer) = (server.client(), server.client());
    operator.check("CLIENT PAUSE 9000000000000000000 WRITE", OK);
    writer.send("SET k v");
    wait_for_blocked(&mut operator, 1);
    drop(writer);
    wait_for_blocked(&mut operator, 0);
    operator.check("CLIENT UNPAUSE", OK);
    operator.check("EXISTS k", ":0\r\n");
}

#[test]
fn a_pause_is_answered_only_once_the_scripts_that_are_running_have_ended() {
    let server = start(&[]);
    let (mut runner, mut operator) = (server.client(), server.client());
    // The first reaches a key that it has not declared. The second has no key, and so no shard.
    for (last_call, count) in
        [("'set', 'late', 1", "set:calls=2,"), ("'spublish', 'late', 1", "spublish:calls=2,")]
    {
        let source = format!(
            "redis.call('publish', 'running', '') for i = 1, ARGV[1] do end redis.call({last_call})"
        );
        runner.check(["EVAL", &source, "0", "0"], "$-1\r\n");
        operator.call("SUBSCRIBE running");
        runner.send(["EVAL", &source, "0", "5000000"]);
        operator.read();
        operator.call("UNSUBSCRIBE");
        operator.check("CLIENT PAUSE 600000 WRITE", OK);
        assert!(
            operator.text("INFO commandstats").contains(&format!("cmdstat_{count}")),
            "{count}"
        );
        operator.check("CLIENT UNPAUSE", OK);
        runner.expect("$-1\r\n");
    }
}

#[test]
fn a_transaction_of_reads_and_read_only_scripts_runs_during_a_write_pause() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("CLIENT PAUSE 600000 WRITE", OK);
    client.pipeline(["MULTI", "EVAL_RO 'return 8' 0", "GET k"]);
    client.check("EXEC", "*2\r\n:8\r\n$-1\r\n");
}

#[test]
fn a_full_cache_refuses_a_subscription_but_does_not_make_it_wait_out_a_pause() {
    let server = start(&["--maxmemory", "1"]);
    let mut client = server.client();
    client.check("SUBSCRIBE a", "-OOM command not allowed when used memory > 'maxmemory'.\r\n");
    client.check("CONFIG SET maxmemory 1mb maxmemory-policy allkeys-lru", OK);
    client.pipeline((0..20).map(|key| format!("SETRANGE {key} 100000 x")));
    client.check("CLIENT PAUSE 600000 WRITE", OK);
    client.check("CONFIG SET maxmemory 512kb", OK);
    client.check("SUBSCRIBE a", "*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n");
}
