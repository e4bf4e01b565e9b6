//! `SLOWLOG` and `LATENCY`.

use ebbcache_tests::text;

use super::*;

/// Takes well over a millisecond on any machine.
const SLOW_SCRIPT: &str = "EVAL 'for i = 1, 5000000 do end' 0";

/// The words of each entry, newest first.
fn logged(client: &mut Client, request: &str) -> Vec<String> {
    let words =
        |entry| items(items(entry).remove(3)).iter().map(text).collect::<Vec<_>>().join(" ");
    items(client.call(request)).into_iter().map(words).collect()
}

#[test]
fn an_entry_says_who_ran_what_when_and_for_how_long() {
    let server = start(&["--slowlog-log-slower-than", "-1"]);
    let mut client = server.client();
    client.pipeline(["CLIENT SETNAME app", SLOW_SCRIPT]);
    client.check("SLOWLOG LEN", ":0\r\n");
    let now = |client: &mut Client| text(&items(client.call("TIME"))[0]).parse::<i64>().unwrap();
    let before = now(&mut client);
    client.pipeline(["CONFIG SET slowlog-log-slower-than 1000", SLOW_SCRIPT]);
    let entry = items(items(client.call("SLOWLOG GET 1")).remove(0));
    let [_, Frame::Integer(when), Frame::Integer(micros), words, address, name] = &entry[..] else {
        panic!("{entry:?}");
    };
    assert!((before..=now(&mut client)).contains(when) && *micros >= 1000, "{entry:?}");
    assert_eq!(text(&items(words.clone())[0]), "EVAL");
    assert_eq!((text(address), text(name)), (address_of(&client), "app".to_owned()));
}

#[test]
fn the_newest_entries_are_kept_and_exec_is_not_among_them() {
    let server = start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "3"]);
    let mut client = server.client();
    client.pipeline(["GET a", "GET b", "MULTI", "GET c", "EXEC"]);
    assert_eq!(logged(&mut client, "SLOWLOG GET"), ["GET c", "MULTI", "GET b"]);
    assert_eq!(logged(&mut client, "SLOWLOG GET 2"), ["SLOWLOG GET", "GET c"]);
    let ids: Vec<_> =
        items(client.call("SLOWLOG GET")).into_iter().map(|it| items(it).remove(0)).collect();
    // The first command of all was the `PING` that saw the server start.
    assert_eq!(ids, [6, 5, 4].map(Frame::Integer));
    client.check("CONFIG SET slowlog-max-len 1 slowlog-log-slower-than -1", OK);
    client.check("SLOWLOG LEN", ":1\r\n");
    client.check("SLOWLOG RESET", OK);
    client.check("SLOWLOG GET -1", "*0\r\n");
    client.check("SLOWLOG GET -2", "-ERR count should be greater than or equal to -1\r\n");
}

#[test]
fn long_requests_are_abridged() {
    let server = start(&["--slowlog-log-slower-than", "0"]);
    let mut client = server.client();
    let (word, keys) = ("w".repeat(128), |count| " k".repeat(count));
    for (request, expected) in [
        (format!("GET {word}"), format!("GET {word}")),
        (format!("GET {word}xy"), format!("GET {word}... (2 more bytes)")),
        (format!("DEL{}", keys(31)), format!("DEL{}", keys(31))),
        (format!("DEL{}", keys(32)), format!("DEL{} ... (2 more arguments)", keys(30))),
    ] {
        client.call(request);
        assert_eq!(logged(&mut client, "SLOWLOG GET 1"), [expected]);
    }
}

#[test]
fn spikes_are_recorded_once_a_threshold_is_set() {
    let server = start(&[]);
    let mut client = server.client();
    client.call(SLOW_SCRIPT);
    client.check("LATENCY LATEST", "*0\r\n");
    client.check("LATENCY GRAPH command", "-ERR No samples available for event 'command'\r\n");
    assert!(client.text("LATENCY DOCTOR").starts_with("The latency monitor is off."));

    client.pipeline(["CONFIG SET latency-monitor-threshold 1", SLOW_SCRIPT]);
    let members: Vec<_> = (0..200_000).map(|n| format!("m{n}")).collect();
    let add = ["SADD", "big"].into_iter().chain(members.iter().map(String::as_str));
    client.check(add.collect::<Vec<_>>(), ":200000\r\n");
    client.check("CONFIG SET latency-monitor-threshold 0", OK);
    let latest: Vec<_> = items(client.call("LATENCY LATEST")).into_iter().map(items).collect();
    assert_eq!([text(&latest[0][0]), text(&latest[1][0])], ["command", "fast-command"]);
    let last = items(client.call("LATENCY HISTORY command")).pop().unwrap();
    assert_eq!(items(last), latest[0][1..3]);
    assert!(client.text("LATENCY GRAPH command").starts_with("command - high "));
    assert!(client.text("LATENCY DOCTOR").contains("fast-command: "));
    client.check("LATENCY RESET command nosuch", ":1\r\n");
    client.check("LATENCY HISTORY command", "*0\r\n");
    assert_eq!(client.integer("LATENCY RESET"), latest.len() as i64 - 1);
}

#[test]
fn a_histogram_counts_each_call_since_the_statistics_were_reset() {
    let server = start(&[]);
    let mut client = server.client().resp3();
    client.pipeline(["GET k", "CONFIG RESETSTAT", "GET k", "GET k", "CLIENT ID", "PING"]);
    let Frame::Map(commands) = client.call("LATENCY HISTOGRAM GET client set nosuch get") else {
        panic!("expected a map");
    };
    assert_eq!(
        commands.iter().map(|(name, _)| text(name)).collect::<Vec<_>>(),
        ["client|id", "get"]
    );
    let Frame::Map(get) = &commands[1].1 else { panic!("{commands:?}") };
    let [(_, calls), (_, Frame::Map(buckets))] = &get[..] else { panic!("{get:?}") };
    assert_eq!([calls, &buckets.last().unwrap().1], [&Frame::Integer(2); 2]);
}
