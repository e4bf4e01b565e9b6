//! The status page's files and report, over plain HTTP. `clients/status_page.rs` uses a browser.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use ebbcache_tests::{Frame, Launch, Product, Server, TIMEOUT, wait_until};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tempfile::TempDir;

/// It only spares the processor.
const ROUND_PAUSE: Duration = Duration::from_millis(100);

fn start(flags: &[&str]) -> Server {
    Launch::new(Product::Ebbcache).metrics().flags(flags).start()
}

fn report(server: &Server) -> Value {
    serde_json::from_str(&server.http_get("/status.json").body).unwrap()
}

fn advice(server: &Server) -> String {
    report(server)["advice"]["sentence"].as_str().unwrap().into()
}

/// The whole answer, as a browser gets it that reached the server under the name `host`.
fn get_as(server: &Server, host: &str, path: &str) -> String {
    let mut socket = TcpStream::connect(server.metrics_address()).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200 "), "{answer}");
    answer
}

#[test]
fn every_answer_has_its_type_and_keeps_other_sites_out() {
    let server = start(&[]);
    for (path, media_type) in [
        ("/", "text/html"),
        ("/?from=a-link", "text/html"),
        ("/style.css", "text/css"),
        ("/main.js", "text/javascript"),
        ("/icon.svg", "image/svg+xml"),
        ("/status.json", "application/json"),
        ("/metrics", "text/plain"),
    ] {
        let answer = server.http_get(path);
        assert_eq!(answer.status, 200, "{path}");
        assert!(answer.header("content-type").unwrap().starts_with(media_type), "{path}");
        let policy = answer.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(answer.header("cross-origin-resource-policy"), Some("same-origin"));
        assert_eq!(answer.header("cache-control"), Some("no-store"));
        assert_eq!(answer.header("access-control-allow-origin"), None);
    }
    assert_eq!(server.http_get("/../Cargo.toml").status, 404);
}

#[test]
fn the_history_holds_traffic_from_before_the_first_request_and_outlasts_resetstat() {
    let server = start(&["--maxmemory", "10mb"]);
    let mut client = server.client();
    client.pipeline(["SET a 1", "GET a", "GET a", "GET absent", "CONFIG RESETSTAT"]);
    let total = |count: &str| -> u64 {
        let report = report(&server);
        report["history"].as_array().unwrap().iter().map(|it| it[count].as_u64().unwrap()).sum()
    };
    wait_until("the reads are in the history", || (total("hits"), total("misses")) == (2, 1));
    wait_until("there is a curve", || report(&server)["curve"]["points"][4]["factor"] == 4.0);
    let report = report(&server);
    let misses = json!({ "expired": 0, "evicted": 0, "deleted": 0, "unknown": 1 });
    assert_eq!(report["recent"]["misses"], misses);
    assert_eq!(report["info"]["maxmemory"], 10 << 20);
    assert_eq!(report["info"]["run_id"], client.info_field("run_id").unwrap());
}

/// Reads keys, and stores those that it misses.
struct Application {
    rng: SmallRng,
    keys: usize,
    ttl_ms: &'static str,
}

impl Application {
    fn new(keys: usize, ttl_ms: &'static str) -> Self {
        Self { rng: SmallRng::seed_from_u64(1), keys, ttl_ms }
    }

    /// Enough reads for advice, each key about as likely as the reciprocal of its rank.
    fn round(&mut self, server: &Server) {
        let mut key = || format!("item:{}", (self.keys as f64).powf(self.rng.random()) as usize);
        let (keys, mut client) = (Vec::from_iter((0..250).map(|_| key())), server.client());
        let lengths = client.pipeline(keys.iter().map(|key| ["STRLEN", key]));
        let missed = keys.iter().zip(lengths).filter(|(_, length)| *length == Frame::Integer(0));
        let value = "v".repeat(2000);
        client.pipeline(missed.map(|(key, _)| ["SET", key, &value, "PX", self.ttl_ms]));
    }

    /// Goes on until the advice has `words`. On the way it must never have one of `wrong`.
    #[track_caller]
    fn run_until(&mut self, server: &Server, words: &str, wrong: &[&str]) {
        wait_until(words, || {
            self.round(server);
            let advice = advice(server);
            assert!(!wrong.iter().any(|wrong| advice.contains(wrong)), "{advice}");
            thread::sleep(ROUND_PAUSE);
            advice.contains(words)
        });
    }
}

#[test]
fn advice_survives_being_followed_a_flush_and_a_restart() {
    const WRONG: [&str; 4] = ["Not even", "would do little", "Updating keys", "nothing calls for"];
    let folder = TempDir::new().unwrap();
    let flags = ["--dir", folder.path().to_str().unwrap(), "--maxmemory", "1mb", "--threads", "1"];
    let launch = Launch::new(Product::Ebbcache).metrics().flags(&flags);
    let launch =
        launch.flags(&["--maxmemory-policy", "allkeys-adaptive", "--value-compression", "no"]);
    let (server, mut application) = (launch.start(), Application::new(5000, "3600000"));
    let mut client = server.client();
    application.run_until(&server, "More memory would help", &WRONG);
    client.pipeline(["SAVE", "CONFIG SET maxmemory 16mb"]);
    assert!(advice(&server).starts_with("It is too early to tell: maxmemory was raised"));
    application.run_until(&server, "The cache is filling its new memory", &WRONG);
    let limits = || {
        Vec::from_iter(
            report(&server)["history"].as_array().unwrap().iter().map(|it| it["limit"].clone()),
        )
    };
    assert_eq!(
        [limits().first(), limits().last()],
        [Some(&json!(1 << 20)), Some(&json!(16 << 20))]
    );
    client.check("FLUSHALL", "+OK\r\n");
    assert!(advice(&server).starts_with("It is too early to tell: the cache was flushed"));
    application.run_until(&server, "The cache is refilling after a flush", &WRONG);

    drop(server);
    let server = launch.start();
    wait_until("the keys are in", || server.client().info_number("loading") == 0);
    assert!(
        server.client().integer("DBSIZE") > 0 && advice(&server).contains("too few recent reads")
    );
    application.run_until(&server, "It is too early to tell why reads miss", &WRONG);
}

#[test]
fn advice_names_the_family_whose_ttl_to_lengthen_if_it_may_and_ends_once_that_is_done() {
    let server = start(&["--maxmemory", "8mb", "--threads", "1"]);
    let mut application = Application::new(50, "1");
    application.run_until(&server, "Longer TTLs would help", &["item"]);
    server.client().check("CONFIG SET metrics-key-names yes", "+OK\r\n");
    application.run_until(&server, "had expired, mostly those named like “item:*”.", &[]);
    application.ttl_ms = "3600000";
    application.run_until(&server, "misses are falling", &[]);
}

#[test]
fn a_replica_does_not_take_its_primarys_expiries_for_the_applications_deletions() {
    let primary = start(&["--threads", "1"]);
    let replica = start(&["--threads", "1", "--maxmemory", "8mb"]);
    let (mut writer, mut reader) = (primary.client(), replica.client());
    reader.check(format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK\r\n");
    writer.check("SET synced 1", "+OK\r\n");
    wait_until("the replica follows", || reader.call("EXISTS synced") == Frame::Integer(1));
    wait_until("the replica has judged its misses", || {
        writer.pipeline((0..250).map(|n| format!("SET k{n} v PX 1")));
        thread::sleep(ROUND_PAUSE);
        reader.pipeline((0..250).map(|n| format!("GET k{n}")));
        advice(&replica).ends_with("see its primary's page for advice.")
    });
    reader.check("REPLICAOF NO ONE", "+OK\r\n");
    wait_until("it starts afresh", || advice(&replica).contains("the server's role changed"));
}

#[test]
fn key_names_need_the_opt_in_and_a_host_name_that_no_stranger_can_own() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("SET private:name 1", "+OK\r\n");
    client.pipeline(["GET private:name"; 2000]);
    let shows_names = |host| {
        ["/status.json", "/metrics"].map(|path| get_as(&server, host, path).contains("private:"))
    };
    assert_eq!(shows_names("localhost"), [false; 2]);
    assert_eq!(report(&server)["names"], json!({ "withheld_by": "metrics-key-names" }));

    client.check("CONFIG SET metrics-key-names yes", "+OK\r\n");
    assert_eq!(["localhost", "127.0.0.1:9379"].map(shows_names), [[true; 2]; 2]);
    assert_eq!(shows_names("cache.example:9379"), [false; 2]);
    let answer = get_as(&server, "cache.example", "/status.json");
    assert!(answer.contains(r#""names":{"withheld_by":"metrics-hostnames"}"#), "{answer}");

    client.check(["CONFIG", "SET", "metrics-hostnames", "a.example Cache.example"], "+OK\r\n");
    assert_eq!(shows_names("cache.example:9379"), [true; 2]);
    assert_eq!(shows_names("other.example:9379"), [false; 2]);
    client.check(
        "CONFIG SET metrics-hostnames cache.example:9379",
        "-ERR CONFIG SET failed (possibly related to argument 'metrics-hostnames') - argument \
         must be host names without ports, separated by spaces\r\n",
    );
}

#[test]
fn the_report_tells_how_and_whether_snapshots_are_saved() {
    let server = start(&[]);
    let mut client = server.client();
    assert_eq!(report(&server)["saving"], "off");
    client.pipeline(["SET a 1", "SAVE", "SET b 2"]);
    client.check(["CONFIG", "SET", "save", "3600 1"], "+OK\r\n");
    let report = report(&server);
    assert_eq!(report["saving"], "periodic");
    assert_eq!(report["info"]["rdb_saves"], 1);
    assert_eq!(report["info"]["rdb_changes_since_last_save"], 1);
    assert_eq!(report["loaded_ratio"], Value::Null);
}
