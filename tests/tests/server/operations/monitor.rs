//! `MONITOR`, and the secrecy of passwords.

use std::thread;

use ebbcache_tests::text;

use super::*;

fn monitor(server: &Server) -> Client {
    let mut monitor = server.client();
    monitor.check("MONITOR", OK);
    monitor
}

/// The next line without its time, which must have six decimals.
fn next_line(monitor: &mut Client) -> String {
    let line = text(&monitor.read());
    let (time, rest) = line.split_once(' ').unwrap();
    assert_eq!(time.split_once('.').map(|(_, micros)| micros.len()), Some(6), "{line}");
    rest.to_owned()
}

#[test]
fn commands_appear_in_order_with_those_of_transactions_and_scripts() {
    let server = start(&[]);
    let (mut monitor, mut client) = (monitor(&server), server.client());
    client.pipeline([
        r#"SET k "a\r\n\"\xff""#,
        "CONFIG GET port",
        "NOSUCH",
        "SELECT 2",
        "MULTI",
        "INCR n",
        r#"EVAL "redis.call('del','n')" 0"#,
        "EXEC",
    ]);
    let address = address_of(&client);
    for expected in [
        format!(r#"[0 {address}] "SET" "k" "a\r\n\"\xff""#),
        format!(r#"[2 {address}] "SELECT" "2""#),
        format!(r#"[2 {address}] "MULTI""#),
        format!(r#"[2 {address}] "INCR" "n""#),
        format!(r#"[2 {address}] "EVAL" "redis.call('del','n')" "0""#),
        r#"[2 lua] "del" "n""#.to_owned(),
        format!(r#"[2 {address}] "EXEC""#),
    ] {
        assert_eq!(next_line(&mut monitor), expected);
    }
}

#[test]
fn writes_to_one_key_from_several_workers_appear_in_the_order_that_they_ran() {
    let server = start(&[]);
    let mut monitor = monitor(&server);
    thread::scope(|scope| {
        for letter in ["a", "b", "c"] {
            let mut client = server.client();
            scope.spawn(move || (0..300).for_each(|_| _ = client.call(["APPEND", "k", letter])));
        }
    });
    let seen: String =
        (0..900).map(|_| next_line(&mut monitor).chars().nth_back(1).unwrap()).collect();
    assert_eq!(seen, server.client().text("GET k"));
}

#[test]
fn a_monitor_cannot_reach_keys_until_it_resets() {
    let server = start(&[]);
    let mut monitor = monitor(&server);
    monitor.check("GET k", "-ERR Replica can't interact with the keyspace\r\n");
    monitor.check("RESET", "+RESET\r\n");
    server.client().check("SET k v", OK);
    monitor.check("GET k", "$1\r\nv\r\n");
    monitor.pipeline(["MULTI", "MONITOR"]);
    monitor.check("EXEC", "*1\r\n-ERR MONITOR isn't allowed for DENY BLOCKING client\r\n");
}

#[test]
fn a_monitor_that_stops_reading_is_closed_and_costs_no_data() {
    let server = start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (_deaf, mut client) = (monitor(&server), server.client());
    let value = "v".repeat(100_000);
    wait_until("the monitor is closed", || {
        client.check(["SET", "k", &value], OK);
        client.info_number("connected_clients") == 1
    });
    assert_eq!(client.text("GET k"), value);
}

#[test]
fn passwords_reach_neither_monitors_nor_the_slow_log_nor_the_log() {
    let server = start(&["--slowlog-log-slower-than", "0", "--loglevel", "debug"]);
    let (mut monitor, mut client) = (monitor(&server), server.client());
    client.pipeline([
        "CONFIG SET hz 20 RequirePass secret",
        "CONFIG SET hz requirepass secret",
        "CONFIG SET masterauth secret",
        "AUTH secret",
        "AUTH default secret-typo",
        "HELLO 2 AUTH default secret SETNAME app",
        "HELLO 2 AUTH secret",
    ]);
    for expected in [
        r#""AUTH" "(redacted)""#,
        r#""AUTH" "(redacted)" "(redacted)""#,
        r#""HELLO" "2" "AUTH" "(redacted)" "(redacted)" "SETNAME" "app""#,
        r#""HELLO" "2" "AUTH" "(redacted)""#,
    ] {
        assert_eq!(next_line(&mut monitor).split_once("] ").unwrap().1, expected);
    }
    let slowlog = format!("{:?}", client.call("SLOWLOG GET -1"));
    assert_eq!(slowlog.matches("(redacted)").count(), 9, "{slowlog}");
    client.send_raw("AUTH \"secret\r\n");
    client.read_until_closed();
    assert!(!(slowlog + &server.log()).contains("secret"));
}

#[test]
fn a_huge_request_is_shown_cut_short() {
    let server = start(&[]);
    let mut monitor = monitor(&server);
    server.client().check(["SET", "k", &"v".repeat(1 << 20), "NX"], OK);
    let shown = "v".repeat((256 << 10) - "SET k ".len());
    assert!(
        monitor.read_raw().ends_with(format!("] \"SET\" \"k\" \"{shown}\" \"...\"\r\n").as_bytes())
    );
}
