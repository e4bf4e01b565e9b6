//! Compression in a running server: in its spare time, for a waiting write, and across a restart.

use ebbcache_tests::{Client, Frame, Launch, Product, Server, wait_until};

const OK: &str = "+OK\r\n";
const LIMIT: usize = 2 << 20;
const LEN: usize = 4000;
const FLAGS: [&str; 4] = ["--threads", "1", "--maxmemory", "2mb"];

fn value(key: usize) -> String {
    let field = |n: usize| format!("\"field {n}\": \"of {}\", ", (key + n * n) % 7);
    let mut text: String = (0..LEN / 15).map(field).collect();
    text.truncate(LEN);
    text
}

/// A write waits for compression only so long, which a starved machine may use up.
fn store(client: &mut Client, request: &[&str]) {
    wait_until("the write fits", || !matches!(client.call(request), Frame::Error(_)));
}

fn write(client: &mut Client, keys: usize) {
    (0..keys).for_each(|key| store(client, &["SET", &format!("k{key}"), &value(key)]));
}

#[test]
fn spare_time_makes_room_and_the_figures_show_it_until_a_flush() {
    let server = Launch::new(Product::Ebbcache).metrics().flags(&["--threads", "2"]).start();
    let mut client = server.client();
    write(&mut client, 3 * LIMIT / 2 / LEN);
    client.check(format!("CONFIG SET maxmemory {LIMIT}"), OK);
    wait_until("there is room", || client.info_number("used_memory") <= LIMIT as u64 * 7 / 8);
    assert!(client.info_number("compression_saved_bytes") > LIMIT as u64 / 2);
    let ratio: f64 = client.info_field("compression_ratio").unwrap().parse().unwrap();
    assert!(ratio > 3.0, "{ratio}");
    assert!(server.http_get("/metrics").body.contains("\nebbcache_compression_cpu_seconds_total "));

    wait_until("a dictionary is trained", || client.info_number("compression_dictionaries") > 0);
    client.check("FLUSHALL", OK);
    wait_until("it is gone", || client.info_number("compression_dictionaries") == 0);
    wait_until("so are the buffers", || client.info_number("compression_overhead_bytes") == 0);
}

#[test]
fn three_times_the_limit_is_written_under_noeviction_saved_and_loaded_whole() {
    let (folder, keys) = (tempfile::tempdir().unwrap(), 3 * LIMIT / LEN);
    let flags = [&FLAGS[..], &["--dir", folder.path().to_str().unwrap()]].concat();
    let server = Server::start(&flags);
    let mut client = server.client();
    write(&mut client, keys);
    client.check("SAVE", OK);
    drop(server);

    let server = Server::start(&flags);
    let mut client = server.client();
    wait_until("it is loaded", || client.info_number("loading") == 0);
    assert!(client.info_number("used_memory") <= LIMIT as u64);
    client.check("CONFIG SET value-compression no", OK);
    (0..keys).for_each(|key| assert!(client.text(format!("GET k{key}")) == value(key)));
}

#[test]
fn a_script_that_has_written_edits_compressed_values_in_a_full_cache() {
    let server = Server::start(&FLAGS);
    let (mut client, big) = (server.client(), "x".repeat(100_000));
    (0..60).for_each(|key| store(&mut client, &["HSET", &format!("h{key}"), "a", "1", "b", &big]));
    let script = "for key = 0, 59 do redis.call('HINCRBY', 'h' .. key, 'a', key) end \
                  return redis.call('HGET', 'h59', 'a')";
    client.check(["EVAL", script, "0"], "$2\r\n60\r\n");
    // A training that starts now takes its working memory first, and makes room for it afterwards.
    let info = client.text("INFO ALL");
    let [used, overhead] = ["used_memory:", "compression_overhead_bytes:"].map(|name| {
        info.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse::<usize>().unwrap()
    });
    assert!(used - overhead <= LIMIT, "{used} less {overhead}");
}
