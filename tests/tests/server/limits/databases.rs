//! Many databases.

use ebbcache_tests::{Server, wait_until};

#[test]
fn keys_expire_and_writes_are_refused_or_make_room_with_every_database_in_use() {
    const DATABASES: u64 = 16384;
    let server = Server::start(&["--databases", "16384", "--threads", "8"]);
    let mut client = server.client();
    for first in (0..DATABASES).step_by(512) {
        client.pipeline((first..first + 512).flat_map(|number| {
            let life_ms = if number % 16 == 0 { 1 } else { 3_600_000 };
            [format!("SELECT {number}"), format!("SET k{number} v PX {life_ms}")]
        }));
    }
    wait_until("the brief keys expire", || client.info_number("expired_keys") == DATABASES / 16);
    let limit = client.info_number("used_memory") * 9 / 10;
    client.check(format!("CONFIG SET maxmemory {limit}"), "+OK\r\n");
    client.check("SET k v", "-OOM command not allowed when used memory > 'maxmemory'.\r\n");
    client.check("CONFIG SET maxmemory-policy volatile-lru", "+OK\r\n");
    client.check("SET k v", "+OK\r\n");
    wait_until("the excess is evicted", || client.info_number("used_memory") <= limit);
}

#[test]
fn the_highest_numbers_work_like_the_lowest() {
    let server = Server::start(&["--databases", "65536"]);
    let mut client = server.client();
    client.pipeline([
        "SELECT 65535",
        "SET k v",
        "COPY k k DB 300",
        "SWAPDB 300 40000",
        "MOVE k 255",
    ]);
    let keyspace = client.text("INFO keyspace");
    let names: Vec<_> = keyspace.lines().filter_map(|line| Some(line.split_once(':')?.0)).collect();
    assert_eq!(names, ["db255", "db40000"]);
    client.check("SELECT 65536", "-ERR DB index is out of range\r\n");
}
