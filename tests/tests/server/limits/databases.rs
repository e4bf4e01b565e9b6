//! The greatest number of databases, all in use.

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
