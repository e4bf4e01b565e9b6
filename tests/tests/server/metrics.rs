//! `/metrics` and `/healthz`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use ebbcache_tests::{HttpResponse, Launch, Product, Server, TIMEOUT, wait_until};

fn start(flags: &[&str]) -> Server {
    Launch::new(Product::Ebbcache).metrics().flags(flags).start()
}

/// What the port says to `request` before it closes or resets the connection.
fn exchange(server: &Server, request: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(server.metrics_address()).unwrap(), vec![]);
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    _ = socket.write_all(request.as_bytes());
    _ = socket.read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

fn sum(page: &HttpResponse, prefix: &str) -> f64 {
    let lines = page.body.lines().filter(|line| line.starts_with(prefix));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn the_four_headline_counters_equal_those_of_info_and_outlast_resetstat() {
    let server = start(&[
        "--maxmemory",
        "2mb",
        "--maxmemory-policy",
        "allkeys-lru",
        "--value-compression",
        "no",
    ]);
    let mut client = server.client();
    client.pipeline(["SET a 1", "GET a", "GET a", "GET absent", "SET brief 1 PX 1"]);
    wait_until("the key expires", || client.info_number("expired_keys") == 1);
    client.pipeline((0..400).map(|n| format!("SETRANGE k{n} 10000 x")));
    client.check("FLUSHALL", "+OK\r\n");
    let names = ["keyspace_hits", "keyspace_misses", "expired_keys", "evicted_keys"];
    let in_info = names.map(|name| client.info_number(name));
    assert!(matches!(in_info, [2, 1, 1, 100..400]), "{in_info:?}");
    let scrape = || {
        let page = server.http_get("/metrics");
        names.map(|name| page.metric(&format!("ebbcache_{name}_total")).unwrap() as u64)
    };
    assert_eq!(scrape(), in_info);
    client.check("CONFIG RESETSTAT", "+OK\r\n");
    assert_eq!((scrape(), names.map(|name| client.info_number(name))), (in_info, [0; 4]));
}

#[test]
fn an_emptied_database_leaves_no_series_behind() {
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline(["SET a 1", "SELECT 5", "MSET b 2 c 3", "EXPIRE b 1000"]);
    let page = server.http_get("/metrics");
    assert_eq!(page.metric(r#"ebbcache_db_keys{db="db5"}"#), Some(2.0));
    assert_eq!(page.metric(r#"ebbcache_db_keys_expiring{db="db5"}"#), Some(1.0));
    assert_eq!(sum(&page, "ebbcache_shard_keys{"), 3.0);
    client.check("FLUSHALL", "+OK\r\n");
    let page = server.http_get("/metrics");
    assert!(!page.body.contains("db5"));
    assert_eq!(page.metric(r#"ebbcache_db_keys{db="db0"}"#), Some(0.0));
}

#[test]
fn histograms_are_cumulative_and_count_every_event() {
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline((0..50).map(|n| format!("SET k{n} v PX 1")));
    wait_until("the keys expire", || client.info_number("expired_keys") == 50);
    let page = server.http_get("/metrics");
    for (name, labels, bounds) in
        [("commands_latencies_seconds", r#"cmd="set","#, 12), ("expiry_lag_seconds", "", 10)]
    {
        assert!(page.body.contains(&format!("# TYPE ebbcache_{name} histogram\n")));
        let prefix = format!("ebbcache_{name}_bucket{{{labels}le=");
        let buckets = page.body.lines().filter_map(|line| line.strip_prefix(&prefix));
        let counts: Vec<u32> =
            buckets.map(|rest| rest.split_once(' ').unwrap().1.parse().unwrap()).collect();
        assert!(counts.len() == bounds && counts.is_sorted(), "{name}: {counts:?}");
        assert!(counts.ends_with(&[50, 50]), "{name}: {counts:?}");
    }
    client.check("CONFIG SET latency-tracking no", "+OK\r\n");
    let page = server.http_get("/metrics");
    assert!(!page.body.contains("ebbcache_commands_latencies_seconds_bucket"));
    assert_eq!(page.metric(r#"ebbcache_commands_total{cmd="set"}"#), Some(50.0));
}

#[test]
fn a_script_that_holds_every_shard_for_ever_stops_no_scrape() {
    let server = start(&["--threads", "1", "--busy-reply-threshold", "1"]);
    let (mut client, mut stuck) = (server.client(), server.client());
    client.check("SET k v", "+OK\r\n");
    assert_eq!(sum(&server.http_get("/metrics"), "ebbcache_db_keys{"), 1.0);
    stuck.send(["EVAL", "redis.call('DBSIZE') while true do end", "0"]);
    wait_until("the script is running", || format!("{:?}", client.call("PING")).contains("BUSY"));
    assert_eq!(sum(&server.http_get("/metrics"), "ebbcache_db_keys{"), 1.0);
    assert_eq!(server.http_get("/healthz").status, 200);
}

#[test]
fn only_the_two_pages_are_served_and_only_for_reading() {
    let server = start(&["--requirepass", "secret"]);
    let health = server.http_get("/healthz?probe=1");
    assert_eq!((health.status, &*health.body), (200, "ok\n"));
    let page = server.http_get("/metrics");
    assert_eq!(page.header("content-type"), Some("text/plain; version=0.0.4; charset=utf-8"));
    assert_eq!(server.http_get("/other").status, 404);
    assert!(exchange(&server, "POST /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405 "));
    assert!(exchange(&server, "*1\r\n$4\r\nPING\r\n").starts_with("HTTP/1.1 400 "));
    let huge = format!("GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(40_000));
    assert!(exchange(&server, &huge).starts_with("HTTP/1.1 431 "));
}

#[test]
fn silent_connections_are_closed_to_make_way_for_a_scrape() {
    let server = start(&[]);
    let mut silent: Vec<_> =
        (0..16).map(|_| TcpStream::connect(server.metrics_address()).unwrap()).collect();
    server.client().check("PING", "+PONG\r\n");
    assert_eq!(server.http_get("/metrics").status, 200);
    silent[0].set_read_timeout(Some(TIMEOUT)).unwrap();
    assert!(silent[0].read_to_end(&mut Vec::new()).is_ok());
}

#[test]
fn a_chosen_port_that_is_taken_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let launch = Launch::new(Product::Ebbcache).flags(&["--metrics-port", &port]);
    let exit = launch.try_start().unwrap_err();
    let cause = format!("metrics-port: cannot listen on 127.0.0.1:{port}");
    assert!(!exit.status.success() && exit.log.contains(&cause), "{exit:?}");
}

#[test]
fn the_role_the_link_and_the_lag_have_metrics() {
    let primary = start(&["--repl-ping-replica-period", "3600"]);
    let mut replica = start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    let labels = format!(r#"{{slave_ip="127.0.0.1",slave_port="{}"}}"#, replica.port());
    let lag = format!("connected_slave_lag_bytes{labels}");
    let read = |server: &Server, name: &str| {
        server.http_get("/metrics").metric(&format!("ebbcache_{name}"))
    };
    wait_until("the replica has confirmed its copy", || read(&primary, &lag) == Some(0.0));
    let names = ["is_replica", "master_link_up", "connected_slaves"];
    assert_eq!(names.map(|name| read(&primary, name)), [Some(0.0), None, Some(1.0)]);
    assert_eq!(names.map(|name| read(&replica, name)), [Some(1.0), Some(1.0), Some(0.0)]);

    replica.signal(libc::SIGSTOP);
    wait_until("a write is owed", || {
        primary.client().check(["SET", "k", &"v".repeat(1000)], "+OK\r\n");
        read(&primary, &lag) > Some(1000.0)
    });
    replica.signal(libc::SIGCONT);
    wait_until("it is confirmed", || read(&primary, &lag) == Some(0.0));
    drop(primary);
    wait_until("the link is down", || read(&replica, "master_link_up") == Some(0.0));
}
