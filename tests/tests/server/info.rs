//! `INFO`, `MEMORY STATS` and `ROLE`.

use std::io::Write;

use ebbcache_tests::{Client, Frame, Server, text, wait_until};

fn titles(client: &mut Client, request: &str) -> String {
    let info = client.text(request);
    info.lines().filter_map(|line| line.strip_prefix("# ")).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn field(client: &mut Client, name: &str) -> String {
    client.info_field(name).expect("INFO has the field")
}

#[test]
fn sections_are_chosen_by_name_and_keep_their_order() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let first = "Server Clients Memory Persistence Stats Replication CPU Compression";
    assert_eq!(
        titles(client, "INFO"),
        format!("{first} Insight Errorstats Missing Cluster Keyspace")
    );
    let all =
        format!("{first} Insight Commandstats Errorstats Missing Latencystats Cluster Keyspace");
    assert_eq!(titles(client, "INFO everything"), all);
    assert_eq!(titles(client, "INFO default latencystats commandstats"), all);
    assert_eq!(titles(client, "INFO CPU server cpu"), "Server CPU");
    client.check("INFO nothing", "$0\r\n\r\n");
    let two = "# Cluster\r\ncluster_enabled:0\r\n\r\n# Keyspace\r\n";
    client.check("INFO keyspace cluster", format!("$44\r\n{two}\r\n"));
    server.client().resp3().check("INFO keyspace cluster", format!("=48\r\ntxt:{two}\r\n"));
}

#[test]
fn clients_find_the_fields_that_they_check() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let fields = ["redis_version", "arch_bits", "loading", "role", "maxmemory_policy"];
    assert_eq!(
        fields.map(|name| field(client, name)),
        ["8.8.0", "64", "0", "master", "noeviction"]
    );
    assert_eq!(client.info_number("process_id"), u64::from(server.pid()));
    assert_eq!(client.info_number("tcp_port"), u64::from(server.port()));
    assert_eq!(field(client, "run_id").len(), 40);
    client.check("ROLE", "*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n");
}

#[test]
fn the_keyspace_section_has_a_line_for_each_database_with_keys() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    client.pipeline(["MSET a 1 b 2", "SELECT 3", "SET c 3 EX 1000", "SET d 4 EX 3000", "SET e 5"]);
    assert_eq!(field(client, "db0"), "keys=2,expires=0,avg_ttl=0");
    let ttl = field(client, "db3").replace("keys=3,expires=2,avg_ttl=", "");
    assert!((1_900_000..=2_000_000).contains(&ttl.parse().unwrap()), "{ttl}");
    client.check("FLUSHDB", "+OK\r\n");
    assert_eq!(client.info_field("db3"), None);
}

#[test]
fn calls_and_errors_are_counted_over_all_workers_until_resetstat() {
    let server = Server::start(&["--threads", "2"]);
    let (client, other) = (&mut server.client(), &mut server.client());
    client.pipeline(["LPUSH list x", "SET k v", "GET k", "GET absent"]);
    other.pipeline(["GET k", "GET list", "GET"]);
    let calls = field(client, "cmdstat_get");
    assert!(calls.starts_with("calls=4,usec="), "{calls}");
    assert!(calls.ends_with(",rejected_calls=1,failed_calls=1"), "{calls}");
    assert_eq!(field(client, "errorstat_WRONGTYPE"), "count=1");
    let counts = ["keyspace_hits", "keyspace_misses", "total_error_replies"];
    assert_eq!(counts.map(|name| client.info_number(name)), [3, 1, 2]);

    client.check("CONFIG RESETSTAT", "+OK\r\n");
    assert_eq!(client.info_number("total_commands_processed"), 1);
    assert_eq!(client.info_number("total_connections_received"), 0);
    assert_eq!(
        (client.info_field("cmdstat_get"), client.info_field("errorstat_ERR")),
        (None, None)
    );
    other.call("GET k");
    assert_eq!(counts.map(|name| client.info_number(name)), [1, 0, 0]);
}

#[test]
fn without_latency_tracking_calls_are_counted_but_have_no_percentiles() {
    let server = Server::start(&["--latency-tracking", "no"]);
    let client = &mut server.client();
    client.call("GET k");
    client.check(["CONFIG", "SET", "latency-tracking-info-percentiles", "0 99.9"], "+OK\r\n");
    client.pipeline(["CONFIG SET latency-tracking yes", "SET k v"]);
    assert!(field(client, "cmdstat_get").starts_with("calls=1,"));
    assert_eq!(client.info_field("latency_percentiles_usec_get"), None);
    let percentiles = field(client, "latency_percentiles_usec_set");
    let (least, most) = percentiles.strip_prefix("p0=").unwrap().split_once(",p99.9=").unwrap();
    assert!(least == most && most.parse::<f64>().unwrap() > 0.0, "{percentiles}");
}

#[test]
fn connected_and_blocked_clients_come_and_go() {
    let server = Server::start(&[]);
    let (client, mut waiting) = (&mut server.client(), server.client());
    waiting.send("BLPOP queue 0");
    wait_until("it is blocked", || client.info_number("blocked_clients") == 1);
    assert_eq!(client.info_number("connected_clients"), 2);
    drop(waiting);
    wait_until("it is gone", || client.info_number("connected_clients") == 1);
    assert_eq!(client.info_number("blocked_clients"), 0);
    wait_until("there is a rate", || client.info_number("instantaneous_ops_per_sec") > 0);
}

#[test]
fn waits_and_watches_are_counted_by_key_and_an_unblocking_error_as_a_failure() {
    let server = Server::start(&[]);
    let (client, mut waiting) = (&mut server.client(), server.client());
    let id = waiting.integer("CLIENT ID");
    client.check("WATCH a b c", "+OK\r\n");
    waiting.send("BLPOP a b 0");
    wait_until("it is blocked", || client.info_number("blocked_clients") == 1);
    let keys = ["total_watched_keys", "total_blocking_keys"];
    assert_eq!(keys.map(|name| client.info_number(name)), [3, 2]);
    client.check(format!("CLIENT UNBLOCK {id} ERROR"), ":1\r\n");
    assert!(field(client, "cmdstat_blpop").ends_with("failed_calls=1"));
}

#[test]
fn a_client_closed_for_too_much_input_is_counted() {
    let server = Server::start(&["--client-query-buffer-limit", "1mb"]);
    let (client, sender) = (&mut server.client(), server.client());
    _ = sender.socket().write_all(format!("*1\r\n$9000000\r\n{}", "x".repeat(2 << 20)).as_bytes());
    wait_until("it is closed", || {
        client.info_number("client_query_buffer_limit_disconnections") == 1
    });
}

#[test]
fn memory_figures_follow_the_data_and_the_peak_stays() {
    let server = Server::start(&["--maxmemory", "1536mb"]);
    let client = &mut server.client().resp3();
    assert_eq!(field(client, "maxmemory_human"), "1.50G");
    client.pipeline(["SETRANGE big 8000000 x", "SET small x"]);
    let used = client.info_number("used_memory");
    assert!((8_000_000..12_000_000).contains(&used), "{used}");
    let Frame::Map(stats) = client.call("MEMORY STATS") else { panic!("not a map") };
    let stat = |name| match stats.iter().find(|(key, _)| text(key) == name) {
        Some(&(_, Frame::Integer(value))) => value as u64,
        other => panic!("{name} is {other:?}"),
    };
    assert_eq!((stat("keys.count"), stat("total.allocated")), (2, used));
    assert!((8_000_000..used).contains(&stat("dataset.bytes")));

    client.check("FLUSHALL ASYNC", "+OK\r\n");
    wait_until("all is freed", || client.info_number("lazyfree_pending_objects") == 0);
    assert!(client.info_number("used_memory_committed") < 100_000);
    assert_eq!(client.info_number("used_memory_peak"), used);
    let resident = client.info_number("used_memory_rss");
    assert!((1 << 20..2 * server.peak_resident_bytes() as u64).contains(&resident), "{resident}");
}

#[test]
fn wait_finds_no_replica() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("WAIT 0 0", ":0\r\n");
    client.check("WAIT 1 1", ":0\r\n");
    client.check("WAIT x 0", "-ERR value is not an integer or out of range\r\n");
    client.check("WAIT 0 -1", "-ERR timeout is negative\r\n");
}

#[test]
fn waitaof_finds_no_file_and_no_replica() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("WAITAOF 0 0 0", "*2\r\n:0\r\n:0\r\n");
    client.check("WAITAOF 0 1 1", "*2\r\n:0\r\n:0\r\n");
    for (arguments, error) in [
        ("1 0 0", "WAITAOF cannot be used when numlocal is set but appendonly is disabled."),
        ("2 0 0", "value is out of range, value must between 0 and 1"),
        ("x 0 0", "value is not an integer or out of range"),
        ("1 x 0", "value is out of range, must be positive"),
        ("0 -1 0", "value is out of range, must be positive"),
        ("1 0 -1", "timeout is negative"),
    ] {
        client.check(&*format!("WAITAOF {arguments}"), format!("-ERR {error}\r\n"));
    }
}

#[test]
fn info_in_a_transaction_or_script_leaves_it_its_shards() {
    let server = Server::start(&["--threads", "2"]);
    let mut client = server.client();
    let replies = client.pipeline(["MULTI", "INFO cpu", "INCR n", "EXEC"]);
    assert!(matches!(&replies[3], Frame::Array(it) if it[1] == Frame::Integer(1)), "{replies:?}");
    let script = "redis.call('INFO') return redis.call('INCR', KEYS[1])";
    client.check(["EVAL", script, "1", "n"], ":2\r\n");
}
