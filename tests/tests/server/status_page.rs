//! The status page's files and report, over plain HTTP. `clients/status_page.rs` uses a browser.

use std::io::{Read, Write};
use std::net::TcpStream;

use ebbcache_tests::{Launch, Product, Server, TIMEOUT, wait_until};
use serde_json::{Value, json};

fn start(flags: &[&str]) -> Server {
    Launch::new(Product::Ebbcache).metrics().flags(flags).start()
}

fn report(server: &Server) -> Value {
    serde_json::from_str(&server.http_get("/status.json").body).unwrap()
}

#[track_caller]
fn wait_for_advice(server: &Server, words: &str) {
    wait_until(words, || report(server)["advice"]["sentence"].as_str().unwrap().contains(words));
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
    wait_until("there is a curve", || report(&server)["curve"][4]["factor"] == 4.0);
    let report = report(&server);
    let misses = json!({ "expired": 0, "evicted": 0, "deleted": 0, "unknown": 1 });
    assert_eq!(report["recent"]["misses"], misses);
    assert_eq!(report["info"]["maxmemory"], 10 << 20);
    assert_eq!(report["info"]["run_id"], client.info_field("run_id").unwrap());
}

#[test]
fn advice_follows_the_traffic_and_ends_once_it_is_taken() {
    let server = start(&[
        "--maxmemory",
        "2mb",
        "--maxmemory-policy",
        "noeviction",
        "--value-compression",
        "no",
    ]);
    let mut client = server.client();
    wait_for_advice(&server, "too few recent reads");
    client.pipeline((0..2000).map(|n| format!("SETRANGE k{n} 2000 x")));
    wait_for_advice(&server, "Writes are being refused because memory is full");
    client.check("CONFIG SET maxmemory-policy allkeys-adaptive", "+OK\r\n");
    assert_eq!(report(&server)["advice"]["tone"], "neutral");

    client.pipeline(["FLUSHALL", "SET brief 1 PX 1"]);
    wait_until("longer TTLs are advised", || {
        client.pipeline(["GET brief"; 100]);
        report(&server)["advice"]["sentence"].as_str().unwrap().starts_with("Longer TTLs")
    });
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
