//! Positions with replicas. The tests do what Sentinel would.

use ebbcache_tests::is_in_step;

use super::*;

const LIST: &str = "0+1 2";

fn with_b(flags: &[&str]) -> Nodes {
    let nodes = Nodes::reserve(3, flags).form(LIST);
    await_reply(&mut nodes.client(0), "SET b old", OK);
    wait_until("it is replicated", || is_in_step(&mut nodes.client(0), &mut nodes.client(1)));
    nodes
}

fn moved_b(nodes: &Nodes, node: usize) -> String {
    format!("-MOVED 3300 {}\r\n", nodes.address(node))
}

#[test]
fn a_replica_serves_only_the_reads_that_ask_for_it() {
    let nodes = with_b(PATIENT);
    let client = &mut nodes.client(1);
    let script = ["EVAL_RO", "return redis.call('get', KEYS[1])", "1", "b"];
    for undo in ["READWRITE", "RESET"] {
        client.check("GET b", moved_b(&nodes, 0));
        client.check("READONLY", OK);
        client.check("GET b", wire("$3 old"));
        client.check(script, wire("$3 old"));
        client.check("SET b new", moved_b(&nodes, 0));
        client.check("GET a", moved_a(nodes.address(2)));
        client.call(undo);
    }
    client.check("GET b", moved_b(&nodes, 0));
    client.check("SSUBSCRIBE b", wire("*3 $10 ssubscribe $1 b :1"));
    nodes.client(0).check("SPUBLISH b x", ":0\r\n");
    client.expect(wire("*3 $8 smessage $1 b $1 x"));
}

#[test]
fn a_promotion_is_announced_and_the_old_primary_does_not_serve_again() {
    let mut nodes = with_b(PATIENT);
    nodes.stop(0);
    nodes.await_figure(1, "cluster_links_down", 1);
    nodes.client(1).check("REPLICAOF NO ONE", OK);
    nodes.client(1).check("SET b new GET", wire("$3 old"));
    await_reply(&mut nodes.client(2), "GET b", &moved_b(&nodes, 1));
    nodes.start(0, LIST, &[]);
    await_reason(&nodes, 0, "is a primary of the same position");
    nodes.client(0).check("GET b", moved_b(&nodes, 1));
    nodes.client(1).check("GET b", wire("$3 new"));
}

#[test]
fn a_primary_gives_way_to_a_replica_that_is_promoted_beside_it() {
    let nodes = with_b(PATIENT);
    nodes.client(1).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(1), "SET b new", OK);
    nodes.client(0).check("GET b", moved_b(&nodes, 1));
}

#[test]
fn failover_holds_writes_and_then_redirects_them() {
    let nodes = with_b(PATIENT);
    let client = &mut nodes.client(0);
    client.send_raw("FAILOVER\r\nSET b new\r\n");
    client.expect([OK, &moved_b(&nodes, 1)].concat());
    await_reply(&mut nodes.client(1), "GET b", &wire("$3 old"));
}

#[test]
fn a_primary_stops_only_when_cut_off_from_its_replica_and_from_most_nodes() {
    let mut nodes = with_b(IMPATIENT);
    let client = &mut nodes.client(0);
    nodes.suspend(1);
    nodes.await_figure(0, "cluster_links_down", 1);
    await_reply(client, "GET b", &wire("$3 old"));
    nodes.suspend(2);
    await_reason(&nodes, 0, "cut off");
    assert!(error(client, "GET b").starts_with("CLUSTERDOWN"));
    nodes.resume(1);
    await_reply(client, "GET b", &wire("$3 old"));
}

#[test]
fn a_primary_that_was_suspended_and_replaced_serves_no_request_that_waited() {
    let mut nodes = with_b(IMPATIENT);
    let client = &mut nodes.client(0);
    client.check("PING", "+PONG\r\n");
    nodes.suspend(0);
    // Sentinel waits for longer than the node timeout.
    std::thread::sleep(std::time::Duration::from_millis(IMPATIENT[1].parse().unwrap()));
    nodes.client(1).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(1), "SET b new", OK);
    client.send("GET b");
    nodes.resume(0);
    assert!(matches!(client.read(), Frame::Error(_)));
}

#[test]
fn replicas_may_be_listed_before_they_start() {
    let nodes = Nodes::reserve(3, IMPATIENT).form("0");
    nodes.set_list(&[0], "0+1+2");
    wait_until("it has tried them", || nodes[0].log().matches("no link").count() == 2);
    nodes.client(0).check("SET b v", OK);
}

#[test]
fn a_promoted_replica_waits_for_a_primary_that_only_other_nodes_reach() {
    let nodes = with_b(PATIENT);
    // Only the third node takes the login that these two now use.
    nodes.client(2).check("ACL SETUSER links on >secret +cluster|link", OK);
    for node in 0..2 {
        nodes.client(node).check("CONFIG SET masteruser links masterauth secret", OK);
    }
    for node in 0..2 {
        nodes.client(1 - node).call("CLIENT KILL TYPE normal");
        wait_until("its link is refused", || nodes[node].log().contains("WRONGPASS"));
    }
    let (old, new) = (&mut nodes.client(0), &mut nodes.client(1));
    new.check("REPLICAOF NO ONE", OK);
    await_reply(new, "SET b new", OK);
    old.check("GET b", moved_b(&nodes, 1));
}

#[test]
fn a_replaced_primary_does_not_serve_in_place_of_a_dead_successor_until_it_is_promoted() {
    let mut nodes = with_b(PATIENT);
    nodes.stop(0);
    nodes.await_figure(1, "cluster_links_down", 1);
    nodes.client(1).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(1), "SET b new", OK);
    await_reply(&mut nodes.client(2), "GET b", &moved_b(&nodes, 1));
    nodes.kill(1);
    nodes.start(0, LIST, &[]);
    await_reason(&nodes, 0, "is a primary of the same position");
    nodes.client(0).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(0), "GET b", &wire("$3 old"));
}

#[test]
fn a_replica_outside_the_cluster_stops_when_slots_move_and_says_why() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0");
    let outsider = Server::start(&["--replicaof", "127.0.0.1", &nodes[0].port().to_string()]);
    let client = &mut outsider.client();
    wait_until("it follows", || is_in_step(&mut nodes.client(0), client));
    nodes.start(1, "0 1", &[]);
    nodes.set_list(&[0], "0 1");
    wait_until("it stops", || client.info_field("master_link_stopped_because").is_some());
    assert!(error(client, "GET a").contains("only a replica in cluster-nodes"));
}

#[test]
fn a_dead_primary_that_has_been_replaced_does_not_hold_back_its_restarted_successor() {
    let mut nodes = with_b(PATIENT);
    nodes.kill(0);
    nodes.await_figure(2, "cluster_links_down", 1);
    nodes.client(1).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(1), "SET b new", OK);
    await_reply(&mut nodes.client(2), "GET b", &moved_b(&nodes, 1));
    nodes.kill(1);
    nodes.start(1, LIST, &[]);
    await_reply(&mut nodes.client(1), "GET b", NULL);
}
