//! Debian's `prometheus-redis-exporter`.

use std::net::TcpStream;

use ebbcache_tests::{Port, http_get, wait_until};

use super::*;

#[test]
fn a_scrape_has_the_servers_figures_and_no_error() {
    let server = start(&["--maxmemory", "50mb", "--latency-monitor-threshold", "1"]);
    let mut client = server.client();
    client.pipeline(["SET a 1 EX 1000", "RPUSH list a b c", "GET a", "GET a", "GET missing"]);
    client.pipeline(["CONFIG SET slowlog-log-slower-than 0", "EVAL 'for i = 1, 5e6 do end' 0"]);

    let (port, log) = (Port::reserve(), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new("prometheus-redis-exporter");
    command.arg(format!("--redis.addr=redis://{}", server.address()));
    command.arg(format!("--web.listen-address={}", port.address()));
    command.args(["--check-keys=db0=l*", "--export-client-list"]).stderr(log.reopen().unwrap());
    let mut exporter = os::spawn_tethered(command, &[]).expect("tests/compat.sh installs it");
    wait_until("the exporter listens", || TcpStream::connect(port.address()).is_ok());
    let page = http_get(port.address(), "/metrics");
    exporter.kill().and_then(|()| exporter.wait()).unwrap();

    for (series, value) in [
        ("redis_up", 1.0),
        (r#"redis_exporter_last_scrape_error{err=""}"#, 0.0),
        (r#"redis_db_keys{db="db0"}"#, 2.0),
        (r#"redis_db_keys_expiring{db="db0"}"#, 1.0),
        ("redis_keyspace_hits_total", 2.0),
        ("redis_keyspace_misses_total", 1.0),
        ("redis_connected_clients", 2.0),
        ("redis_memory_max_bytes", f64::from(50 << 20)),
        (r#"redis_commands_total{cmd="get"}"#, 3.0),
        (r#"redis_key_size{db="db0",key="list"}"#, 3.0),
    ] {
        assert_eq!(page.metric(series), Some(value), "{series} in:\n{}", page.body);
    }
    for series in
        ["redis_slowlog_length", r#"redis_latency_spike_duration_seconds{event_name="command"}"#]
    {
        assert!(page.metric(series) > Some(0.0), "{series} in:\n{}", page.body);
    }
    assert_eq!(page.body.matches("\nredis_connected_clients_details{").count(), 2);
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(!log.contains("level=error"), "{log}");
}
