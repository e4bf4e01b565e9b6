//! What `CLUSTER` reports.

use ebbcache_tests::{Launch, Product, text};

use super::*;

fn ids<const N: usize>(nodes: &Nodes) -> [String; N] {
    std::array::from_fn(|node| nodes.client(node).text("CLUSTER MYID"))
}

#[test]
fn an_id_follows_from_the_address_which_is_spelled_as_redis_does() {
    let server =
        Server::start(&["--cluster-nodes", "[0:0::3]:7003", "--cluster-self", "[::3]:7003"]);
    let id = "7b419c4ae333fe93c11e31557edff6c816d08343";
    server
        .client()
        .check("CLUSTER SLOTS", wire(&format!("*1 *3 :0 :16383 *4 $3 ::3 :7003 $40 {id} *0")));
    let line = format!("{id} ::3:7003@0 myself,master - 0 0 1 connected 0-16383\n");
    assert_eq!(server.client().text("CLUSTER NODES"), line);
}

#[test]
fn every_node_reports_the_same_primaries_and_replicas() {
    let nodes = Nodes::reserve(3, PATIENT).form("0+1 2");
    let ids: [_; 3] = ids(&nodes);
    let entry = |node| format!("*4 $9 127.0.0.1 :{} $40 {} *0", nodes[node].port(), ids[node]);
    let slots =
        wire(&format!("*2 *4 :0 :8191 {} {} *3 :8192 :16383 {}", entry(0), entry(1), entry(2)));
    for node in 0..3 {
        await_reply(&mut nodes.client(node), "CLUSTER SLOTS", &slots);
        nodes.client(node).resp3().check("CLUSTER SLOTS", slots.replace("*0", "%0"));
    }
    let client = &mut nodes.client(2);
    let without_pong = |line: &str| {
        let mut words: Vec<_> = line.split(' ').collect();
        words.remove(5);
        words.join(" ")
    };
    let lines = [
        format!("{} {}@0 master - 0 1 connected 0-8191", ids[0], nodes.address(0)),
        format!("{} {}@0 slave {} 0 1 connected", ids[1], nodes.address(1), ids[0]),
        format!("{} {}@0 myself,master - 0 2 connected 8192-16383", ids[2], nodes.address(2)),
    ];
    assert_eq!(client.text("CLUSTER NODES").lines().map(without_pong).collect::<Vec<_>>(), lines);
    let Frame::Array(replicas) = client.call(["CLUSTER", "REPLICAS", &ids[0]]) else { panic!() };
    assert_eq!(replicas.iter().map(|it| without_pong(&text(it))).collect::<Vec<_>>(), lines[1..2]);
    client.check(["CLUSTER", "REPLICAS", &ids[1]], "-ERR The specified node is not a master\r\n");
    client.check("CLUSTER SLAVES x", "-ERR Unknown node x\r\n");
    let info = client.text("CLUSTER INFO");
    let start = "cluster_state:ok cluster_slots_assigned:16384 cluster_slots_ok:16384 \
        cluster_slots_pfail:0 cluster_known_nodes:3 cluster_size:2 cluster_current_epoch:2 \
        cluster_my_epoch:2";
    assert!(info.starts_with(&wire(start)), "{info}");
    let [first, second, third] = [0, 1, 2].map(|it| nodes.client(it).text("CLUSTER MYSHARDID"));
    assert!(first.len() == 40 && first == second && first != third, "{first}");
}

#[test]
fn a_dead_node_is_reported_everywhere_until_it_is_back() {
    let launch = Launch::new(Product::Ebbcache).metrics().flags(IMPATIENT);
    let mut nodes = Nodes::launched_by(2, launch).form("0 1");
    let (ids, mut client): ([_; 2], _) = (ids(&nodes), nodes.client(0).resp3());
    let shard = |slots: &str, node: usize, health: &str| {
        format!(
            "%2 $5 slots *2 {slots} $5 nodes *1 %7 $2 id $40 {} $4 port :{} $2 ip $9 127.0.0.1 \
             $8 endpoint $9 127.0.0.1 $4 role $6 master $18 replication-offset :0 $6 health {health}",
            ids[node],
            nodes.port(node).number()
        )
    };
    let shards = |health| {
        wire(&format!(
            "*2 {} {}",
            shard(":0 :8191", 0, "$6 online"),
            shard(":8192 :16383", 1, health)
        ))
    };
    let (sound, failed) = (shards("$6 online"), shards("$4 fail"));
    nodes.kill(1);
    await_reply(&mut client, "CLUSTER SHARDS", &failed);
    let client = &mut nodes.client(0);
    let line = client.text("CLUSTER NODES").lines().last().unwrap().to_owned();
    assert!(line.contains(" master,fail ") && line.contains(" disconnected 8192-16383"), "{line}");
    let info = client.text("CLUSTER INFO");
    assert!(info.starts_with("cluster_state:fail") && info.contains("slots_fail:8192"), "{info}");
    let link = format!("ebbcache_cluster_link_up{{node=\"{}\"}}", nodes.address(1));
    let metrics = nodes[0].http_get("/metrics");
    assert_eq!(metrics.metric(&link), Some(0.0));
    assert_eq!(metrics.metric("ebbcache_cluster_slots_served"), Some(8192.0));
    assert!(nodes[0].log().contains(&format!("no link to the node {}", nodes.address(1))));
    let page = nodes[0].http_get("/status.json").body;
    assert!(
        page.contains("No node serves 8192 slots") && page.contains(r#""slots":null"#),
        "{page}"
    );
    client.check("SET b v", OK);
    client.check("CONFIG SET cluster-require-full-coverage no", OK);
    assert!(client.text("CLUSTER INFO").starts_with("cluster_state:ok"));

    nodes.start(1, "0 1", &[]);
    await_reply(&mut nodes.client(0).resp3(), "CLUSTER SHARDS", &sound);
    nodes.suspend(1);
    await_reply(&mut nodes.client(0).resp3(), "CLUSTER SHARDS", &failed);
}

#[test]
fn keys_are_found_by_slot() {
    let server = node(&three());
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
    let server = node(&three());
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
fn searches_by_slot_stay_exact_once_they_have_an_index() {
    const KEYS: i64 = 20_000;
    let server = node(&three());
    let client = &mut server.client();
    client.pipeline((0..KEYS).map(|n| format!("SET {{b}}{n} v")));
    let unindexed = client.info_number("used_memory");
    wait_until("the keys are indexed", || {
        assert_eq!(client.integer("CLUSTER COUNTKEYSINSLOT 3300"), KEYS);
        client.info_number("used_memory") as i64 > unindexed as i64 + 8 * KEYS
    });
    client.pipeline(["DEL {b}1 {b}2", "SET f v", "SET {f}brief v PX 1", "APPEND {b}3 longer"]);
    wait_until("it expires", || client.integer("CLUSTER COUNTKEYSINSLOT 3168") == 1);
    client.check("CLUSTER GETKEYSINSLOT 3168 10", wire("*1 $1 f"));
    assert_eq!(client.integer("CLUSTER COUNTKEYSINSLOT 3300"), KEYS - 2);
    let Frame::Array(keys) = client.call("CLUSTER GETKEYSINSLOT 3300 99999") else { panic!() };
    assert_eq!(keys.len() as i64, KEYS - 2);
    client.check("FLUSHALL", OK);
    client.check("SET {b}new v", OK);
    assert_eq!(client.integer("CLUSTER COUNTKEYSINSLOT 3300"), 1);
}

#[test]
fn a_node_says_that_it_is_one() {
    let server = node(&three());
    let client = &mut server.client();
    assert_eq!(client.info_field("redis_mode").as_deref(), Some("cluster"));
    assert_eq!(client.info_number("cluster_enabled"), 1);
    let Frame::Array(hello) = client.call("HELLO 2") else { panic!() };
    assert_eq!([text(&hello[8]), text(&hello[9])], ["mode", "cluster"]);
    client.check("CONFIG GET cluster-enabled", wire("*2 $15 cluster-enabled $3 yes"));
    client.check("CONFIG GET databases", wire("*2 $9 databases $1 1"));
    ["READONLY", "READWRITE", "ASKING"].iter().for_each(|request| client.check(request, OK));
    client.check("GET a", moved_a(absent(0)));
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
