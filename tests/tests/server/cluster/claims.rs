//! A node with an outdated or mistyped list, or with outdated keys, holds back only itself.

use super::*;

#[test]
fn a_node_that_restarts_with_its_old_list_takes_nothing_back() {
    let mut nodes = Nodes::reserve(3, PATIENT).form("0 1 2");
    // Slot 7365 is the third position's, and the first's in a list of two.
    nodes.client(2).check("SET c v", OK);
    nodes.kill(0);
    nodes.start(0, "0 1", &[]);
    nodes.await_figure(0, "cluster_slots_served", 5462);
    await_reason(&nodes, 0, &format!("{} has them, under another list", nodes.address(2)));
    nodes.client(0).check("SET c other", format!("-MOVED 7365 {}\r\n", nodes.address(2)));
    nodes.await_figure(2, "cluster_lists_differing", 1);
    assert!(nodes[2].log().contains(&format!("the node {} has another list", nodes.address(0))));

    // The others come back too while it is wrong, with their keys and without.
    nodes.stop(2);
    await_reason(&nodes, 0, "had them, and does not answer");
    nodes.start(2, "0 1 2", &[]);
    await_reply(&mut nodes.client(2), "GET c", &wire("$1 v"));
    nodes.kill(2);
    nodes.start(2, "0 1 2", &[]);
    await_reply(&mut nodes.client(2), "GET c", NULL);
    assert_eq!(nodes.client(0).info_number("cluster_slots_served"), 5462);
}

#[test]
fn a_mistyped_list_moves_and_drops_nothing() {
    let nodes = Nodes::reserve(4, PATIENT).form("0 1").form("2");
    nodes.client(0).check("SET b v", OK);
    nodes.client(1).check("SET a v", OK);
    nodes.client(2).check("SET a foreign", OK);
    // Swapped, cut short, without the node, with a wrong port, and with a node of another cluster.
    for list in ["1 0", "0", "1", "0 3", "2 0"] {
        nodes.set_list(&[0], list);
        nodes.await_figure(1, "cluster_lists_differing", 1);
        if list.contains('2') {
            nodes.await_figure(0, "cluster_links_up", 1);
        }
        nodes.client(0).check("GET b", wire("$1 v"));
        nodes.client(0).check("GET a", moved_a(nodes.address(1)));
        nodes.set_list(&[0], "0 1");
        nodes.await_figure(1, "cluster_lists_differing", 0);
    }
    nodes.client(0).check("GET b", wire("$1 v"));
    nodes.client(1).check("GET a", wire("$1 v"));
    nodes.client(2).check("GET a", wire("$7 foreign"));
}

#[test]
fn a_new_node_waits_for_an_old_owner_that_is_unreachable() {
    let mut nodes = Nodes::reserve(4, IMPATIENT).form("0 1 2");
    await_reply(&mut nodes.client(1), "SET a v", OK);
    nodes.set_list(&[0, 1, 2], "0 1 2 3");
    nodes.suspend(1);
    nodes.start(3, "0 1 2 3", &[]);
    nodes.await_figure(3, "cluster_slots_waiting", 1365);
    await_reason(&nodes, 3, &format!("{} had them, and does not answer", nodes.address(1)));
    assert!(error(&mut nodes.client(3), "GET a").starts_with("CLUSTERDOWN"));
    nodes.resume(1);
    await_reply(&mut nodes.client(3), "GET a", &wire("$1 v"));
}

#[test]
fn the_slots_of_a_silent_node_that_is_left_out_begin_empty_and_its_keys_never_return() {
    for returns_from_file in [false, true] {
        let mut nodes = Nodes::reserve(2, IMPATIENT).form("0 1");
        nodes.client(1).check("SET a old", OK);
        if returns_from_file {
            nodes.stop(1)
        } else {
            nodes.suspend(1)
        }
        nodes.set_list(&[0], "0");
        await_reply(&mut nodes.client(0), "GET a", NULL);
        nodes.client(0).check("SET a new", OK);
        if returns_from_file {
            nodes.start(1, "0 1", &[])
        } else {
            nodes.resume(1)
        }
        nodes.await_figure(1, "cluster_slots_held", 0);
        nodes.client(1).check("GET a", moved_a(nodes.address(0)));
        nodes.set_list(&[0], "0 1");
        await_reply(&mut nodes.client(1), "GET a", &wire("$3 new"));
    }
}

#[test]
fn a_node_that_has_served_alone_by_mistake_gives_way() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0 1");
    nodes.client(1).check("SET a v", OK);
    nodes.suspend(1);
    nodes.kill(0);
    nodes.start(0, "0", &[]);
    nodes.await_figure(0, "cluster_slots_served", 16384);
    nodes.resume(1);
    await_reply(&mut nodes.client(0), "GET a", &moved_a(nodes.address(1)));
    nodes.client(1).check("GET a", wire("$1 v"));
}

/// Waits until the node has recorded so many lists as settled.
fn await_settlings(nodes: &Nodes, node: usize, count: usize) {
    wait_until("it has settled", || nodes[node].log().matches("has settled").count() >= count);
}

#[test]
fn slots_wait_for_a_listed_node_that_took_them_in_a_change_that_never_settled() {
    let mut nodes = Nodes::reserve(4, PATIENT).form("0");
    nodes.client(0).check("SET a v", OK);
    await_settlings(&nodes, 0, 1);
    // Node 3 never starts.
    nodes.start(1, "0 1 3", &[]);
    nodes.set_list(&[0], "0 1 3");
    await_reply(&mut nodes.client(1), "GET a", &wire("$1 v"));
    nodes.stop(1);
    nodes.set_list(&[0], "0 2 1");
    nodes.start(2, "0 2 1", &[]);
    await_reason(&nodes, 2, &format!("{} had them, and does not answer", nodes.address(1)));
    nodes.start(1, "0 2 1", &[]);
    await_reply(&mut nodes.client(2), "GET a", &wire("$1 v"));
}

#[test]
fn a_giver_that_gets_its_list_back_waits_for_the_taker() {
    let mut nodes = Nodes::reserve(3, PATIENT).form("0");
    nodes.client(0).check("SET a v", OK);
    await_settlings(&nodes, 0, 1);
    // Node 2 never starts.
    nodes.start(1, "0 1 2", &[]);
    nodes.set_list(&[0], "0 1 2");
    await_reply(&mut nodes.client(1), "GET a", &wire("$1 v"));
    nodes.stop(1);
    nodes.stop(0);
    nodes.start(0, "0", &[]);
    await_reason(&nodes, 0, &format!("{} had them, and does not answer", nodes.address(1)));
    nodes.start(1, "0", &[]);
    await_reply(&mut nodes.client(0), "GET a", &wire("$1 v"));
}

#[test]
fn a_node_that_was_left_out_drops_its_old_keys_though_the_newer_owner_is_down() {
    let mut nodes = Nodes::reserve(3, IMPATIENT).form("0 1 2");
    // Slot 8363 is the third position's, and the second's in a list of two.
    await_reply(&mut nodes.client(2), "SET foo{}{bar} old", OK);
    await_settlings(&nodes, 0, 1);
    nodes.stop(2);
    nodes.set_list(&[0, 1], "0 1");
    await_reply(&mut nodes.client(1), "SET foo{}{bar} new", OK);
    await_settlings(&nodes, 0, 2);
    nodes.set_list(&[0, 1], "0 1 2");
    nodes.stop(1);
    nodes.start(2, "0 1 2", &[]);
    await_reason(&nodes, 2, &format!("{} had them", nodes.address(1)));
    assert!(matches!(nodes.client(2).call("GET foo{}{bar}"), Frame::Error(_)));
    nodes.start(1, "0 1 2", &[]);
    await_reply(&mut nodes.client(2), "GET foo{}{bar}", &wire("$3 new"));
}

#[test]
fn a_new_node_that_cannot_log_in_gives_way_and_the_list_does_not_settle() {
    let closed = ["--user", "default on nopass ~* &* +@all -cluster|link"];
    let login = ["--masteruser", "links", "--masterauth", "secret"];
    let user = ["--user", "links on >secret +cluster|link +cluster|handover"];
    let mut nodes = Nodes::reserve(3, &[PATIENT, &closed, &user].concat());
    (0..2).for_each(|node| nodes.start(node, "0 1", &login));
    nodes.await_settled("0 1");
    nodes.client(1).check("SET a v", OK);
    nodes.start(2, "0 2", &[]);
    nodes.await_figure(2, "cluster_slots_served", 8192);
    nodes.set_list(&[0, 1], "0 2");
    await_reason(&nodes, 2, &nodes.address(1));
    assert_eq!(nodes.client(0).info_number("cluster_settled"), 0);
    nodes.client(2).check("CONFIG SET masteruser links masterauth secret", OK);
    await_reply(&mut nodes.client(2), "GET a", &wire("$1 v"));
}

#[test]
fn a_new_node_that_crashes_before_the_list_has_settled_begins_its_slots_empty() {
    let (mut nodes, list) = (Nodes::reserve(3, PATIENT).form("0"), "0 1 2");
    await_settlings(&nodes, 0, 1);
    nodes.start(1, list, &[]);
    nodes.set_list(&[0], list);
    nodes.await_figure(1, "cluster_slots_served", 5461);
    nodes.kill(1);
    (1..3).for_each(|node| nodes.start(node, list, &[]));
    nodes.await_settled(list);
    assert!(!nodes[1].log().contains("dropped the keys"));
}
