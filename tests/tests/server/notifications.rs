//! Keyspace notifications, as a subscriber gets them. The engine's tests have each command's events.

use ebbcache_tests::{Client, Frame, Server, text};

struct Listener {
    writer: Client,
    subscriber: Client,
    _server: Server,
}

impl Listener {
    fn new(letters: &str) -> Self {
        let server = Server::start(&["--threads", "4", "--notify-keyspace-events", letters]);
        let (writer, mut subscriber) = (server.client(), server.client());
        subscriber.call("PSUBSCRIBE *");
        Self { writer, subscriber, _server: server }
    }

    /// The channel and the message, with a space between them.
    fn next(&mut self) -> String {
        let Frame::Array(words) = self.subscriber.read() else { panic!("not a message") };
        format!("{} {}", text(&words[2]), text(&words[3]))
    }

    #[track_caller]
    fn check(&mut self, request: &str, expected: &[&str]) {
        self.writer.pipeline([request, "PUBLISH the end"]);
        let heard = std::iter::repeat_with(|| self.next()).take_while(|event| event != "the end");
        assert_eq!(heard.collect::<Vec<_>>(), expected, "{request}");
    }
}

#[test]
fn the_setting_chooses_channels_and_classes() {
    let mut events = Listener::new("KE$");
    events.check("SELECT 3", &[]);
    events.check("SET k v", &["__keyspace@3__:k set", "__keyevent@3__:set k"]);
    events.check("DEL k", &[]);
    events.check("CONFIG SET notify-keyspace-events Elmn", &[]);
    events.check("RPUSH k a", &["__keyevent@3__:new k", "__keyevent@3__:rpush k"]);
    events.check("GET absent", &["__keyevent@3__:keymiss absent"]);
    events.check("CONFIG SET notify-keyspace-events A", &[]);
    events.check("DEL k", &[]);
}

#[test]
fn expiry_is_announced_though_nobody_asks_for_the_key() {
    let mut events = Listener::new("Ex");
    events.writer.pipeline(["SELECT 2", "SET k v PX 10"]);
    assert_eq!(events.next(), "__keyevent@2__:expired k");
}

#[test]
fn eviction_is_announced() {
    let mut events = Listener::new("Ee");
    events.writer.pipeline(["SET k v", "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1"]);
    assert_eq!(events.next(), "__keyevent@0__:evicted k");
}

#[test]
fn the_field_channels_name_the_fields() {
    let mut events = Listener::new("hSTIV");
    events.check(
        "HSET h a 1 bb 2",
        &[
            "__subkeyspace@0__:h hset|1:a,2:bb",
            "__subkeyevent@0__:hset 1:h|1:a,2:bb",
            "__subkeyspaceitem@0__:h\na hset",
            "__subkeyspaceitem@0__:h\nbb hset",
            "__subkeyspaceevent@0__:hset|h 1:a,2:bb",
        ],
    );
    events.check("CONFIG SET notify-keyspace-events hI", &[]);
    events.check(r#"HSET "two\nlines" a 1"#, &[]);
    events.writer.call("HPEXPIRE h 10 FIELDS 1 a");
    assert_eq!(events.next(), "__subkeyspaceitem@0__:h\na hexpire");
    assert_eq!(events.next(), "__subkeyspaceitem@0__:h\na hexpired");
}
