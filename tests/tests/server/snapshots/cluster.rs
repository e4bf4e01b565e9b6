//! A snapshot serves only the node that took it, and only for the slots that it still has.

use ebbcache_tests::Nodes;

use super::*;

const ON_ITS_OWN: [&str; 0] = [];

fn alone(name: &str) -> [&str; 4] {
    ["--cluster-nodes", name, "--cluster-self", name]
}

/// With a file that every start would load, and that holds the key `b`.
fn saved_by(flags: &[&str]) -> Folder {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(flags);
    wait_until("it serves", || {
        client.call("SET b old") == ebbcache_tests::Frame::Simple("OK".into())
    });
    client.check("SAVE", OK);
    folder
}

#[test]
fn a_whole_cluster_restarts_warm_in_any_order() {
    let mut nodes = Nodes::reserve(2, &[]).form("0 1");
    nodes.client(0).check("SET b kept", OK);
    nodes.client(1).check("SET a kept", OK);
    [0, 1].into_iter().for_each(|node| nodes.stop(node));
    for (node, key) in [(1, "a"), (0, "b")] {
        nodes.start(node, "0 1", &[]);
        nodes.await_figure(node, "cluster_slots_served", 8192);
        nodes.client(node).check(["GET", key], "$4\r\nkept\r\n");
    }
}

#[test]
fn a_file_from_before_slots_were_saved_loads_under_its_own_list() {
    let folder = Folder::new();
    fs::write(folder.file(), include_bytes!("../../../fixtures/ebbcache-0.1-node.rdb")).unwrap();
    let (_server, mut client) = folder.start(&alone("one:1"));
    wait_until("it serves", || client.info_number("cluster_slots_served") == 16384);
    client.check("GET b", "$4\r\nkept\r\n");
}

#[test]
fn a_file_from_elsewhere_is_kept_but_never_loaded() {
    let here = alone("one:1");
    for (saver, starter, origin) in [
        (&here[..], &alone("two:2")[..], "by another node"),
        (&here, &ON_ITS_OWN, "in cluster mode"),
        (&ON_ITS_OWN, &here, "without cluster-nodes"),
    ] {
        let folder = saved_by(saver);
        let saved = folder.read();
        let (server, mut client) = folder.start(&[starter, &["--save", ""]].concat());
        client.check("DBSIZE", ":0\r\n");
        assert!(server.log().contains(origin), "{}", server.log());
        crash(server);
        let kept = folder.names().into_iter().find(|name| name.contains(".unloaded-")).unwrap();
        assert_eq!(fs::read(folder.0.path().join(kept)).unwrap(), saved);
        let (_server, mut client) = folder.start(saver);
        client.check("DBSIZE", ":0\r\n");
    }
}

#[test]
fn a_loss_of_slots_outdates_the_file_even_if_the_old_list_returns() {
    for save in ["", "on-stop", "3600 1"] {
        let mut nodes = Nodes::reserve(2, &["--save", save]).form("0");
        nodes.client(0).pipeline(["SET a old", "SAVE"]);
        nodes.set_list(&[0], "0 1");
        nodes.start(1, "0 1", &[]);
        nodes.await_settled("0 1");
        [0, 1].into_iter().for_each(|node| nodes.kill(node));
        nodes.start(0, "0", &[]);
        nodes.client(0).check("DBSIZE", ":0\r\n");
    }
}
