//! The node list: what is refused, and how a node finds itself in it.

use std::fs;

use ebbcache_tests::{Launch, Product};

use super::*;

#[track_caller]
fn refusal_at_start(launch: Launch, flags: &[&str]) -> String {
    let exit = launch.flags(flags).try_start().expect_err("it must not start");
    assert!(!exit.status.success());
    exit.log
}

fn launch() -> Launch {
    Launch::new(Product::Ebbcache)
}

#[test]
fn a_bad_list_is_refused_with_its_cause_and_changes_nothing() {
    let server = node(&three());
    let client = &mut server.client();
    let too_many: String = (1..=1000).map(|port| format!("n:{port} ")).collect();
    for (others, cause) in [
        ("two", r#""two" is not host:port"#),
        ("two:0", "port from 1 to 65535"),
        ("two:65536", "port from 1 to 65535"),
        ("two:+1", "port from 1 to 65535"),
        (":1", "no valid host name"),
        ("redis://two:1", "no valid host name"),
        ("tw\u{f6}:1", "no valid host name"),
        ("two:1,three", r#""three" is not host:port"#),
        ("::1:7002", "needs brackets"),
        ("[::g]:1", "no valid IPv6 address"),
        ("127.1:1", "no valid IPv4 address"),
        ("010.0.0.1:1", "no valid IPv4 address"),
        ("0x7f000001:1", "no valid IPv4 address"),
        ("0.0.0.0:1", "no address that a client can reach"),
        ("ONE:7001", r#""one:7001" and "ONE:7001" are the same node"#),
        ("one.:07001", "are the same node"),
        ("[::a]:1 [0:0::A]:1", "are the same node"),
        ("10.0.0.1:1 [::ffff:10.0.0.1]:1", "are the same node"),
        ("localhost:1 127.0.0.1:1", "are the same node"),
        ("two:1+", "needs a node on each side of the +"),
        ("two:1+one:7001", "are the same node"),
        (&too_many, "more than 1000 nodes"),
    ] {
        let list = format!("one:7001 {others}");
        let at_run_time = error(client, ["CONFIG", "SET", "cluster-nodes", &list]);
        assert!(at_run_time.contains(cause), "{at_run_time}");
        let at_start = refusal_at_start(launch(), &["--cluster-nodes", &list]);
        assert!(at_start.contains("cluster-nodes: ") && at_start.contains(cause), "{at_start}");
    }
    assert!(error(client, "CONFIG SET cluster-nodes one:7001 hz x").contains("'hz'"));
    client.check("GET a", moved_a(absent(0)));
}

#[test]
fn a_list_is_the_same_however_it_is_typed() {
    let (running, three) = (node("one:7001"), three());
    let spell = |list: &str| list.replace("TWO", &absent(0)).replace("THREE", &absent(1));
    let assert_is_three = |server: &Server| {
        let reply = format!("*2\r\n$13\r\ncluster-nodes\r\n${}\r\n{three}\r\n", three.len());
        server.client().check("CONFIG GET cluster-nodes", reply);
    };
    let launch = launch().variable("EBBCACHE_CLUSTER_SELF", "\"ONE:7001\" \r");
    for list in [
        "one:7001,TWO, THREE,",
        "one:7001;TWO;THREE",
        "\tONE:07001\tTWO\u{a0} THREE ",
        "\"one:7001 TWO THREE\"",
        "'one:7001' 'TWO' 'THREE'",
        "\u{feff}one:7001 TWO THREE",
    ] {
        let list = &spell(list);
        set_list(&mut running.client(), "one:7001");
        set_list(&mut running.client(), list);
        assert_is_three(&running);
        assert_is_three(&launch.clone().flags(&["--cluster-nodes", list]).start());
        assert_is_three(&launch.clone().variable("EBBCACHE_CLUSTER_NODES", list).start());
        assert_is_three(&launch.clone().config_file(&format!("cluster-nodes {list}\r\n")).start());
    }
    let lines = spell("one:7001\r\n\r\nTWO\r\nTHREE\r\n");
    assert_is_three(&launch.variable("EBBCACHE_CLUSTER_NODES", &lines).start());
}

#[test]
fn the_settings_must_agree_at_start_up() {
    for (flags, cause) in [
        ("--cluster-enabled yes", "cluster-enabled: needs cluster-nodes"),
        ("--cluster-self a:1", "cluster-self: needs cluster-nodes"),
        ("--cluster-enabled no --cluster-nodes a:1 --cluster-self a:1", "is no, yet"),
        ("--cluster-nodes a:1,b:1 --cluster-self a:1,b:1", "takes one node, not 2"),
        ("--cluster-nodes 127.0.0.1:1", "or name it with cluster-self"),
    ] {
        let log = refusal_at_start(launch(), &flags.split(' ').collect::<Vec<_>>());
        assert!(log.contains(cause), "{log}");
    }
}

#[test]
fn the_mode_cannot_change_while_it_runs() {
    for (server, list) in [(Server::start(&[]), "one:7001"), (node(&three()), "")] {
        let refusal = error(&mut server.client(), ["CONFIG", "SET", "cluster-nodes", list]);
        assert!(refusal.ends_with("cannot be turned on or off without a restart"), "{refusal}");
    }
}

#[test]
fn a_node_finds_itself_by_its_address_and_port() {
    let port = Port::reserve();
    let (launch, number) = (launch().on_port(&port), port.number());
    for host in ["127.0.0.1", "localhost"] {
        let list = format!("{} 127.0.0.2:{number} {host}:{number}", absent(0));
        let server = launch.clone().flags(&["--cluster-nodes", &list]).start();
        let client = &mut server.client();
        let own = format!("{host}:{number}@0 myself,master - 0 0");
        assert!(client.text("CLUSTER NODES").contains(&format!("{own} 3 ")));
        set_list(client, &format!("{host}:{number} {}", absent(0)));
        assert!(client.text("CLUSTER NODES").contains(&format!("{own} 1 ")));
        set_list(client, &absent(0));
        assert!(server.log().contains(&format!("lacks this node, {host}:{number}")));
    }
    let list = format!("127.0.0.1:{number} 127.0.0.2:{number}");
    let log = refusal_at_start(launch, &["--bind", "*", "--cluster-nodes", &list]);
    assert!(log.contains(&format!("127.0.0.2:{number} lead to this node")), "{log}");
}

#[test]
fn rewrite_keeps_a_changed_list() {
    let text = "cluster-enabled yes\r\nCluster-Nodes \"One:7001\"\r\ncluster-self one:7001\r\n";
    let server = launch().config_file(text).start();
    set_list(&mut server.client(), &three());
    server.client().check("CONFIG REWRITE", OK);
    let text = fs::read_to_string(server.dir().join("redis.conf")).unwrap();
    assert!(text.contains(&format!("\r\ncluster-nodes {}\r\n", three())), "{text}");
    let restarted = launch().config_file(&text).start();
    restarted.client().check("GET a", moved_a(absent(0)));
}
