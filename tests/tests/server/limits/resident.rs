//! `maxmemory` bounds resident memory, also where freed blocks share pages with others.

use ebbcache_tests::Server;

use super::{MIB, OK};

#[test]
fn resident_memory_stays_near_the_limit_while_sets_give_way_to_strings() {
    const LIMIT: usize = 16 * MIB;
    let server = Server::start(&["--maxmemory", "16mb", "--maxmemory-policy", "allkeys-random"]);
    let mut client = server.client();
    let members: String = (0..130).map(|index| format!(" member:{index:020}")).collect();
    let value = "v".repeat(5000);
    client.check(format!("SADD first{members}"), ":130\r\n");
    client.check(format!("SET second {value}"), OK);
    let empty = server.resident_bytes();
    for index in 0..3500 {
        client.check(format!("SADD set:{index}{members}"), ":130\r\n");
    }
    for index in 0..3500 {
        client.check(format!("SET string:{index} {value}"), OK);
    }
    let grown = server.peak_resident_bytes() - empty;
    assert!((LIMIT * 9 / 10..LIMIT * 6 / 5).contains(&grown), "{grown}");
}
