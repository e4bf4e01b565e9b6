//! Channels, patterns and shard channels.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ebbcache_tests::{Client, Frame, Server, text, wait_until};

const OK: &str = "+OK\r\n";

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "4"], flags].concat())
}

/// An array (`*`) or a push (`>`) of the words; one that starts with `:` is an integer.
fn list(kind: char, words: &str) -> String {
    let element = |word: &str| match word.starts_with(':') {
        true => format!("{word}\r\n"),
        false => format!("${}\r\n{word}\r\n", word.len()),
    };
    let elements: Vec<_> = words.split(' ').map(element).collect();
    format!("{kind}{}\r\n{}", elements.len(), elements.concat())
}

fn both_versions(server: &Server) -> [(Client, char); 2] {
    [(server.client(), '*'), (server.client().resp3(), '>')]
}

fn subscriber(server: &Server, channel: &str) -> Client {
    let mut client = server.client();
    client.check(["SUBSCRIBE", channel], list('*', &format!("subscribe {channel} :1")));
    client
}

/// Runs `work` while another client publishes on `news` as fast as it can.
fn under_a_stream(server: &Server, work: impl FnOnce() + Send) {
    let (mut publisher, done) = (server.client(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                publisher.pipeline((0..50).map(|_| "PUBLISH news m"));
            }
        });
        let outcome = scope.spawn(work).join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// The next reply that is not the stream's message in the version of `kind`.
fn after_messages(client: &mut Client, kind: char) -> String {
    let mut replies = std::iter::repeat_with(|| String::from_utf8(client.read_raw()).unwrap());
    replies.find(|reply| *reply != list(kind, "message news m")).unwrap()
}

#[test]
fn a_message_reaches_channels_and_patterns_but_shard_channels_are_apart() {
    let server = start(&[]);
    let mut publisher = server.client();
    for (mut client, kind) in both_versions(&server) {
        client.check("SUBSCRIBE news news", list(kind, "subscribe news :1").repeat(2));
        client.check("PSUBSCRIBE n*", list(kind, "psubscribe n* :2"));
        client.check("SSUBSCRIBE news", list(kind, "ssubscribe news :1"));
        publisher.check("PUBLISH news a", ":2\r\n");
        publisher.check("PUBLISH other b", ":0\r\n");
        publisher.check("SPUBLISH news c", ":1\r\n");
        for words in ["message news a", "pmessage n* news a", "smessage news c"] {
            client.expect(list(kind, words));
        }
        client.check("UNSUBSCRIBE", list(kind, "unsubscribe news :1"));
        client.check("PUNSUBSCRIBE n*", list(kind, "punsubscribe n* :0"));
        client.check("SUNSUBSCRIBE other", list(kind, "sunsubscribe other :1"));
        client.check("SUNSUBSCRIBE", list(kind, "sunsubscribe news :0"));
        publisher.check("PUBLISH news a", ":0\r\n");
    }
    publisher.check("UNSUBSCRIBE", "*3\r\n$11\r\nunsubscribe\r\n$-1\r\n:0\r\n");
}

#[test]
fn a_resp2_subscriber_is_restricted_until_it_resets() {
    let server = start(&[]);
    let mut client = subscriber(&server, "news");
    client.check(
        "GET k",
        "-ERR Can't execute 'get': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
         are allowed in this context\r\n",
    );
    client.check("PING", list('*', "pong "));
    client.check("PING hi", list('*', "pong hi"));
    client.check("RESET", "+RESET\r\n");
    client.check("PING", "+PONG\r\n");
    client.check("PUBLISH news a", ":0\r\n");
}

#[test]
fn a_message_to_oneself_follows_the_whole_reply() {
    let server = start(&[]);
    let mut client = server.client().resp3();
    client.check("SUBSCRIBE news", list('>', "subscribe news :1"));
    client.send_raw("PUBLISH news a\r\nPING\r\nMULTI\r\nPUBLISH news b\r\nUNSUBSCRIBE\r\nEXEC\r\n");
    client.expect(format!(":1\r\n{}+PONG\r\n", list('>', "message news a")));
    client.expect(format!("{OK}+QUEUED\r\n+QUEUED\r\n"));
    client.expect(format!("*2\r\n:1\r\n{}", list('>', "unsubscribe news :0")));
    client.expect(list('>', "message news b"));
}

#[test]
fn a_script_publishes_unless_it_is_read_only() {
    let server = start(&[]);
    let (mut client, script) =
        (server.client().resp3(), "return redis.pcall('publish', 'news', 'm')");
    client.check("SUBSCRIBE news", list('>', "subscribe news :1"));
    client.check(["EVAL", script, "0"], format!(":1\r\n{}", list('>', "message news m")));
    let refusal = "-ERR Write commands are not allowed from read-only scripts.\r\n";
    client.check(["EVAL_RO", script, "0"], refusal);
}

#[test]
fn pushes_come_while_replies_are_off() {
    let server = start(&[]);
    let mut client = server.client().resp3();
    client.send_raw("CLIENT REPLY OFF\r\nSUBSCRIBE a\r\nPUBLISH a m\r\nUNSUBSCRIBE\r\nPING\r\n");
    for words in ["subscribe a :1", "message a m", "unsubscribe a :0"] {
        client.expect(list('>', words));
    }
    client.check("CLIENT REPLY ON", OK);
}

#[test]
fn subscriptions_are_counted_until_their_client_goes() {
    let server = start(&[]);
    let (mut observer, _other) = (server.client(), subscriber(&server, "a"));
    let mut client = server.client().resp3();
    client.pipeline(["SUBSCRIBE a", "SUBSCRIBE b", "PSUBSCRIBE p*", "SSUBSCRIBE s"]);
    observer.check("PUBSUB NUMSUB a b s", list('*', "a :2 b :1 s :0"));
    observer.check("PUBSUB SHARDNUMSUB a s", list('*', "a :0 s :1"));
    observer.check("PUBSUB CHANNELS [b-z]", list('*', "b"));
    observer.check("PUBSUB SHARDCHANNELS", list('*', "s"));
    observer.check("PUBSUB NUMPAT", ":1\r\n");
    assert!(client.text("CLIENT INFO").contains(" flags=P db=0 sub=2 psub=1 ssub=1 "));
    let names = ["pubsub_clients", "pubsub_channels", "pubsub_patterns", "pubsubshard_channels"];
    assert_eq!(names.map(|name| observer.info_number(name)), [2, 2, 1, 1]);
    drop(client);
    wait_until("it is forgotten", || names.map(|name| observer.info_number(name)) == [1, 1, 0, 0]);
}

#[test]
fn each_publishers_messages_arrive_in_order_across_workers() {
    const MESSAGES: usize = 2000;
    let server = start(&[]);
    let subscribers = [(); 4].map(|()| subscriber(&server, "news"));
    thread::scope(|scope| {
        for sender in 0..3 {
            let mut client = server.client();
            let requests = (0..MESSAGES).map(move |n| format!("PUBLISH news {sender}:{n}"));
            scope.spawn(move || client.pipeline(requests));
        }
    });
    for mut client in subscribers {
        let mut next = [0; 3];
        while next != [MESSAGES; 3] {
            let Frame::Array(words) = client.read() else { panic!("not a message") };
            let message = text(&words[2]);
            let sender: usize = message[..1].parse().unwrap();
            assert_eq!(message, format!("{sender}:{}", next[sender]));
            next[sender] += 1;
        }
    }
}

#[test]
fn messages_come_only_between_the_two_confirmations() {
    let server = start(&[]);
    let mut client = server.client();
    let endings =
        [("UNSUBSCRIBE", list('*', "unsubscribe news :0")), ("RESET", "+RESET\r\n".into())];
    under_a_stream(&server, || {
        for (request, reply) in endings.iter().cycle().take(200) {
            client.check("SUBSCRIBE news", list('*', "subscribe news :1"));
            client.send(*request);
            assert_eq!(after_messages(&mut client, '*'), *reply);
        }
    });
}

#[test]
fn no_message_follows_a_transaction_that_unsubscribes() {
    let server = start(&[]);
    let mut client = server.client().resp3();
    let result = format!("*2\r\n+PONG\r\n{}", list('>', "unsubscribe news :0"));
    under_a_stream(&server, || {
        for _ in 0..100 {
            client.check("SUBSCRIBE news", list('>', "subscribe news :1"));
            client.send_raw("MULTI\r\nPING\r\nUNSUBSCRIBE\r\nEXEC\r\n");
            for reply in [OK, "+QUEUED\r\n", "+QUEUED\r\n", &result] {
                assert_eq!(after_messages(&mut client, '>'), reply);
            }
        }
    });
}

#[test]
fn messages_change_version_exactly_at_the_reply_to_hello() {
    let server = start(&[]);
    under_a_stream(&server, || {
        for _ in 0..50 {
            let mut client = server.client().resp3();
            client.check("SUBSCRIBE news", list('>', "subscribe news :1"));
            client.send_raw("HELLO 2\r\nPING\r\n");
            assert!(after_messages(&mut client, '>').starts_with("*14\r\n"));
            assert_eq!(after_messages(&mut client, '*'), list('*', "pong "));
        }
    });
}

#[test]
fn a_subscriber_that_stops_reading_is_dropped_at_the_hard_limit() {
    let server = start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let [mut stalled, mut reading] = [(); 2].map(|()| subscriber(&server, "news"));
    let (mut publisher, message) = (server.client(), "m".repeat(100_000));
    wait_until("one subscriber is left", || {
        let receivers = publisher.integer(["PUBLISH", "news", &message]);
        reading.expect(list('*', &format!("message news {message}")));
        receivers == 1
    });
    stalled.read_until_closed();
    assert_eq!(publisher.info_number("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn the_soft_limit_is_enforced_without_further_messages() {
    let server = start(&["--client-output-buffer-limit", "pubsub 0 1mb 0"]);
    let (_stalled, mut publisher) = (subscriber(&server, "news"), server.client());
    publisher.check(["PUBLISH", "news", &"m".repeat(32 << 20)], ":1\r\n");
    wait_until("the subscriber is gone", || publisher.info_number("pubsub_clients") == 0);
    assert_eq!(publisher.info_number("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn mail_is_bounded_while_the_subscribers_worker_cannot_run() {
    let limit = ["--threads", "1", "--client-output-buffer-limit", "pubsub 1mb 0 0"];
    let server = Server::start(&limit);
    let (mut client, mut publisher) = (subscriber(&server, "news"), server.client());
    let publish = format!("PUBLISH news {}", "m".repeat(10_000));
    let publishes = std::iter::repeat_n(publish.as_str(), 200);
    publisher.pipeline(["MULTI"].into_iter().chain(publishes));
    // The transaction itself sees the disconnection, before the subscriber has had a turn.
    publisher.check("INFO stats", "+QUEUED\r\n");
    let Frame::Array(results) = publisher.call("EXEC") else { panic!("EXEC failed") };
    assert!(text(&results[200]).contains("client_output_buffer_limit_disconnections:1\r\n"));
    assert_eq!(client.read_until_closed(), b"");
}

#[test]
fn a_subscriber_that_has_just_been_killed_is_not_counted_as_a_receiver() {
    let server = start(&["--threads", "1"]);
    let (_subscriber, mut client) = (subscriber(&server, "news"), server.client());
    client.send_raw("CLIENT KILL TYPE pubsub\r\nPUBLISH news lost\r\n");
    client.expect(":1\r\n:0\r\n");
}
