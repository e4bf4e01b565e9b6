//! The metrics as Prometheus takes them. `prometheus` and `promtool` must be on the `PATH`.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use ebbcache_tests::{Launch, Port, Product, Server, http_get, os, wait_until};

/// Seven hits, among misses, errors, expiry and eviction.
fn loaded_server() -> Server {
    let limit =
        ["--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru", "--value-compression", "no"];
    let server = Launch::new(Product::Ebbcache).metrics().flags(&limit).start();
    let mut client = server.client();
    client.pipeline(["SET k v", "MGET k k k k k k k absent", "GET", "LPOP k", "SET brief v PX 1"]);
    wait_until("the key expires", || client.info_number("expired_keys") == 1);
    client.pipeline(["CONFIG GET hz", "SELECT 2"]);
    client.pipeline((0..400).map(|n| format!("SETRANGE k{n} 10000 x")));
    server
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn promtool_finds_no_fault_in_a_scrape() {
    let server = loaded_server();
    let (page, path) = (server.http_get("/metrics"), server.dir().join("scrape.txt"));
    assert!(page.metric("ebbcache_evicted_keys_total") > Some(0.0));
    fs::write(&path, page.body).unwrap();
    let mut promtool = Command::new("promtool");
    let output = promtool.args(["check", "metrics"]).stdin(File::open(path).unwrap()).output();
    let output = output.expect("promtool is installed");
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!((output.status.success(), &*said), (true, ""));
}

#[test]
fn prometheus_scrapes_with_the_shipped_config_and_answers_a_query() {
    let (server, port) = (loaded_server(), Port::reserve());
    let shipped = include_str!("../../../deploy/prometheus.yml");
    assert!(shipped.contains("127.0.0.1:9379"), "the config names the default port");
    let config = shipped.replace("127.0.0.1:9379", &server.metrics_address().to_string());
    fs::write(server.dir().join("prometheus.yml"), config.replace("15s", "1s")).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(server.dir()).stdin(Stdio::null());
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=warn"]);
    command.arg(format!("--web.listen-address={}", port.address()));
    let _prometheus = Running(os::spawn_tethered(command, &[]).expect("prometheus is installed"));

    wait_until("Prometheus listens", || TcpStream::connect(port.address()).is_ok());
    let query =
        || http_get(port.address(), "/api/v1/query?query=ebbcache_keyspace_hits_total").body;
    wait_until("Prometheus has scraped", || query().contains(r#""job":"ebbcache""#));
    let answer = query();
    assert!(answer.contains(r#","7"]"#), "{answer}");
}
