//! What `CLUSTER` reports.

use ebbcache_tests::text;

use super::*;

const IDS: [&str; 3] = [
    "c73fd7821c9c2bc3df5f16af5d785297f97dd22c",
    "5cb67a7fa99dcdf0013317e4994f91ab3572fb7f",
    "7b419c4ae333fe93c11e31557edff6c816d08343",
];

#[test]
fn slots_lists_the_ranges_alike_on_every_node() {
    let [one, two, three] = IDS;
    let expected = wire(&format!(
        "*3 *3 :0 :5461 *4 $3 one :7001 $40 {one} *0 \
         *3 :5462 :10922 *4 $3 ::3 :7003 $40 {three} *0 \
         *3 :10923 :16383 *4 $3 two :7002 $40 {two} *0"
    ));
    let other_spelling = "ONE:7001\ttwo:07002  [0:0::3]:7003";
    let second = Server::start(&["--cluster-nodes", other_spelling, "--cluster-self", "Two:7002"]);
    for (server, id) in [(node(THREE), one), (second, two)] {
        server.client().check("CLUSTER SLOTS", &expected);
        server.client().resp3().check("CLUSTER SLOTS", expected.replace("*0", "%0"));
        assert_eq!(server.client().text("CLUSTER MYID"), id);
    }
}

#[test]
fn shards_gives_each_node_with_its_slots() {
    let shard = |slots: &str, id: &str, host: &str, port: u16| {
        format!(
            "%2 $5 slots *2 {slots} $5 nodes *1 %7 $2 id $40 {id} $4 port :{port} $2 ip $3 {host} \
             $8 endpoint $3 {host} $4 role $6 master $18 replication-offset :0 $6 health $6 online"
        )
    };
    let shards =
        [shard(":0 :8191", IDS[0], "one", 7001), shard(":8192 :16383", IDS[1], "two", 7002)];
    let server = node("one:7001 two:7002");
    server.client().resp3().check("CLUSTER SHARDS", wire(&format!("*2 {}", shards.join(" "))));
}

#[test]
fn nodes_and_info_follow_the_list() {
    let (server, [one, two, three]) = (node("one:7001"), IDS);
    let client = &mut server.client();
    set_list(client, THREE);
    let expected = format!(
        "{one} one:7001@0 myself,master - 0 0 1 connected 0-5461\n\
         {two} two:7002@0 master - 0 0 2 connected 10923-16383\n\
         {three} ::3:7003@0 master - 0 0 3 connected 5462-10922\n"
    );
    assert_eq!(client.text("CLUSTER NODES"), expected);
    let info = client.text("CLUSTER INFO");
    let start = "cluster_state:ok cluster_slots_assigned:16384 cluster_slots_ok:16384 \
        cluster_slots_pfail:0 cluster_slots_fail:0 cluster_known_nodes:3 cluster_size:3 \
        cluster_current_epoch:3 cluster_my_epoch:1";
    assert!(info.starts_with(&wire(start)), "{info}");
    client.check(["CLUSTER", "REPLICAS", two], "*0\r\n");
    client.check("CLUSTER SLAVES x", "-ERR Unknown node x\r\n");
    let shard_id = client.text("CLUSTER MYSHARDID");
    assert!(shard_id.len() == 40 && shard_id != one, "{shard_id}");
}

#[test]
fn keys_are_found_by_slot() {
    let server = node(THREE);
    let client = &mut server.client();
    client.check("CLUSTER KEYSLOT a", ":15495\r\n");
    client.check("CLUSTER KEYSLOT x{b}{a}", ":3300\r\n");
    client.check("MSET {b}1 v {b}2 v {b}3 v", OK);
    client.check("SET f v", OK);
    client.check("CLUSTER COUNTKEYSINSLOT 3300", ":3\r\n");
    client.check("CLUSTER COUNTKEYSINSLOT 15495", ":0\r\n");
    client.check("CLUSTER GETKEYSINSLOT 3168 10", wire("*1 $1 f"));
    let Frame::Array(keys) = client.call("CLUSTER GETKEYSINSLOT 3300 2") else { panic!() };
    assert!(keys.len() == 2 && keys.iter().all(|key| text(key).starts_with("{b}")), "{keys:?}");
    client.check("CLUSTER COUNTKEYSINSLOT 16384", "-ERR Invalid slot\r\n");
    client.check("CLUSTER GETKEYSINSLOT 1 -1", "-ERR Invalid slot or number of keys\r\n");
}

#[test]
fn a_search_in_slices_finds_each_key_once() {
    const KEYS: usize = 30_000;
    let server = node(THREE);
    let client = &mut server.client();
    let mut names: Vec<_> = (0..KEYS).map(|n| format!("{{b}}{n}")).collect();
    let pairs = names.iter().flat_map(|name| [name.as_str(), "v"]);
    client.check(["MSET"].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
    client.check("SET f v", OK);
    let Frame::Array(keys) = client.call("CLUSTER GETKEYSINSLOT 3300 99999") else { panic!() };
    let mut found: Vec<_> = keys.iter().map(text).collect();
    [&mut found, &mut names].into_iter().for_each(|list| list.sort());
    assert!(found == names, "{} keys", found.len());
    let Frame::Array(some) = client.call("CLUSTER GETKEYSINSLOT 3300 20000") else { panic!() };
    assert_eq!(some.len(), 20_000);

    let counts = ["CLUSTER COUNTKEYSINSLOT 3300", "CLUSTER COUNTKEYSINSLOT 3168"];
    let expected = [Frame::Integer(KEYS as i64), Frame::Integer(1)];
    assert_eq!(client.pipeline(counts), expected);
    let replies = client.pipeline(["MULTI", counts[0], counts[1], "EXEC"]);
    assert_eq!(replies[3], Frame::Array(expected.into()));
}

#[test]
fn a_node_says_that_it_is_one() {
    let server = node(THREE);
    let client = &mut server.client();
    assert_eq!(client.info_field("redis_mode").as_deref(), Some("cluster"));
    assert_eq!(client.info_number("cluster_enabled"), 1);
    let Frame::Array(hello) = client.call("HELLO 2") else { panic!() };
    assert_eq!([text(&hello[8]), text(&hello[9])], ["mode", "cluster"]);
    client.check("CONFIG GET cluster-enabled", wire("*2 $15 cluster-enabled $3 yes"));
    client.check("CONFIG GET databases", wire("*2 $9 databases $1 1"));
    ["READONLY", "READWRITE", "ASKING"].iter().for_each(|request| client.check(request, OK));
    client.check("GET a", MOVED_A);
}

#[test]
fn a_server_on_its_own_refuses_the_cluster_commands() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let subcommands = ["SLOTS", "SHARDS", "NODES", "INFO", "MYID", "HELP", "COUNTKEYSINSLOT x"];
    let others = ["CLUSTER KEYSLOT a", "READONLY", "READWRITE", "ASKING"].map(String::from);
    for request in subcommands.map(|it| format!("CLUSTER {it}")).iter().chain(&others) {
        client.check(request, "-ERR This instance has cluster support disabled\r\n");
    }
    client.check("MSET a 1 b 2", OK);
    client.check(["EVAL", "#!lua flags=no-cluster\nreturn 1", "0"], ":1\r\n");
}
