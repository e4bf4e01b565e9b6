//! Slots move with their keys, and nothing stale comes of an interruption.

use ebbcache_tests::{Contents, contents_of, is_in_step};

use super::*;

fn contents(nodes: &Nodes, which: &[usize]) -> Contents {
    which.iter().flat_map(|&node| contents_of(&nodes[node], &["0"])).collect()
}

#[test]
fn every_type_and_deadline_survives_growth_and_shrinking() {
    let mut nodes = Nodes::reserve(4, PATIENT).form("0");
    let client = &mut nodes.client(0);
    for n in 0..12 {
        let replies = client.pipeline([
            format!("SET string:{n} v EX 9999"),
            format!("RPUSH list:{n} x y z"),
            format!("SADD set:{n} 1 two"),
            format!("ZADD zset:{n} 1.5 x"),
            format!("EXPIRE zset:{n} 9999"),
            format!("HSET hash:{n} f v g w"),
            format!("HEXPIRE hash:{n} 9999 FIELDS 1 f"),
            format!("EXPIRE hash:{n} 99999"),
            format!("XADD stream:{n} * f v"),
            format!("XGROUP CREATE stream:{n} g 0"),
            format!("XREADGROUP GROUP g c STREAMS stream:{n} >"),
        ]);
        assert!(!replies.iter().any(|it| matches!(it, Frame::Error(_))), "{replies:?}");
    }
    let before = contents(&nodes, &[0]);
    nodes.set_list(&[0], "0 1 2 3");
    (1..4).for_each(|node| nodes.start(node, "0 1 2 3", &[]));
    nodes.await_settled("0 1 2 3");
    assert!((0..4).all(|node| nodes.client(node).integer("DBSIZE") > 0));
    assert_eq!(contents(&nodes, &[0, 1, 2, 3]), before);

    nodes.set_list(&[0, 1, 2, 3], "3 1");
    nodes.await_settled("3 1");
    assert_eq!(contents(&nodes, &[1, 3]), before);
    nodes.client(0).check("DBSIZE", ":0\r\n");
    await_reply(&mut nodes.client(0), "GET a", &moved_a(nodes.address(1)));
}

#[test]
fn slots_move_between_two_nodes_before_a_third_has_the_list() {
    let mut nodes = Nodes::reserve(3, PATIENT).form("0 1");
    nodes.client(1).check("SET a v", OK);
    nodes.start(2, "0 2", &[]);
    await_reply(&mut nodes.client(2), "GET a", &moved_a(nodes.address(1)));
    await_reason(&nodes, 2, "under another list");
    nodes.set_list(&[1], "0 2");
    await_reply(&mut nodes.client(2), "GET a", &wire("$1 v"));
    await_reply(&mut nodes.client(0), "GET a", &moved_a(nodes.address(2)));
}

#[test]
fn a_restart_applies_a_list_and_keeps_the_keys() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0 1");
    nodes.client(1).check("SET a v", OK);
    nodes.stop(1);
    nodes.set_list(&[0], "0");
    await_reason(&nodes, 0, "had them, and does not answer");
    nodes.start(1, "0", &[]);
    await_reply(&mut nodes.client(0), "GET a", &wire("$1 v"));
}

#[test]
fn the_append_only_files_keep_a_move_through_a_crash_of_both_nodes() {
    for form in ["yes", "no"] {
        let flags = ["--appendonly", "yes", "--aof-use-rdb-preamble", form];
        let mut nodes = Nodes::reserve(2, &[PATIENT, &flags].concat()).form("0");
        nodes.client(0).pipeline(["SET a old", "SET b stays"]);
        nodes.set_list(&[0], "0 1");
        nodes.start(1, "0 1", &[]);
        nodes.await_settled("0 1");
        nodes.client(1).check("SET a new", OK);
        // First the move is in the increments, and then in the bases.
        for _ in 0..2 {
            (0..2).for_each(|node| nodes.kill(node));
            nodes.start(0, "0", &[]);
            await_reply(&mut nodes.client(0), "GET b", &wire("$5 stays"));
            nodes.client(0).check("KEYS *", wire("*1 $1 b"));
            nodes.set_list(&[0], "0 1");
            nodes.start(1, "0 1", &[]);
            await_reply(&mut nodes.client(1), "GET a", &wire("$3 new"));
            nodes.await_settled("0 1");
            for node in 0..2 {
                nodes.client(node).call("BGREWRITEAOF");
                nodes.await_figure(node, "aof_rewrites", 1);
                nodes.await_figure(node, "aof_rewrite_in_progress", 0);
            }
        }
    }
}

#[test]
fn an_append_only_file_that_was_turned_off_does_not_bring_back_slots_that_have_moved() {
    let flags = ["--appendonly", "yes", "--save", "3600 1"];
    let mut nodes = Nodes::reserve(2, &[PATIENT, &flags].concat()).form("0");
    nodes.client(0).pipeline(["SET a old", "CONFIG SET appendonly no", "SAVE"]);
    nodes.set_list(&[0], "0 1");
    nodes.start(1, "0 1", &[]);
    nodes.await_settled("0 1");
    nodes.client(1).check("SET a new", OK);
    (0..2).for_each(|node| nodes.kill(node));
    nodes.start(0, "0", &[]);
    await_reply(&mut nodes.client(0), "EXISTS a", ":0\r\n");
}

#[test]
fn a_stopped_cluster_grows_without_loss_though_the_new_node_starts_first() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0");
    nodes.client(0).check("SET a v", OK);
    nodes.stop(0);
    nodes.start(1, "0 1", &[]);
    await_reason(&nodes, 1, &format!("{} may have them", nodes.address(0)));
    nodes.start(0, "0 1", &[]);
    await_reply(&mut nodes.client(1), "GET a", &wire("$1 v"));
}

/// Node 0, which has the key `a` and would give it to node 1, and a client that plays that node.
fn giver(flags: &[&str]) -> (Nodes, Client, String) {
    let nodes = Nodes::reserve(2, flags).form("0");
    let mut taker = nodes.client(0);
    taker.check("SET a old", OK);
    nodes.set_list(&[0], "0 1");
    let begin = format!("CLUSTER HANDOVER 7 BEGIN {} 15495", nodes.address(1));
    (nodes, taker, begin)
}

/// The commands that are left, with a space for each line's end.
fn drain(taker: &mut Client) -> String {
    let mut commands = String::new();
    loop {
        let Frame::Array(step) = taker.call("CLUSTER HANDOVER 7 NEXT") else { panic!() };
        commands += &ebbcache_tests::text(&step[1]).replace("\r\n", " ");
        if step[0] == Frame::Integer(0) {
            return commands;
        }
    }
}

#[test]
fn what_changes_during_the_copy_is_sent_again_and_requests_wait_out_the_freeze() {
    let (nodes, mut taker, begin) = giver(PATIENT);
    let client = &mut nodes.client(0);
    client.pipeline(["XADD {a}s 1 f v", "SET {a}gone v"]);
    taker.check(&begin, OK);
    assert!(drain(&mut taker).contains("SET $1 a $3 old"));
    client.pipeline(["SET a new", "DEL {a}gone", "XGROUP CREATE {a}s g 0", "SET b unmoved"]);
    taker.check("CLUSTER HANDOVER 7 FREEZE", OK);
    client.send("SET a late");
    nodes.await_figure(0, "blocked_clients", 1);
    nodes.client(0).check("GET b", wire("$7 unmoved"));
    let rest = drain(&mut taker);
    let changes = ["SET $1 a $3 new", "DEL $7 {a}gone", "RESTORE $4 {a}s"];
    assert!(changes.iter().all(|it| rest.contains(it)) && !rest.contains("unmoved"), "{rest}");
    taker.check("CLUSTER HANDOVER 7 COMMIT", OK);
    client.expect(moved_a(nodes.address(1)));
}

#[test]
fn a_giver_serves_on_if_the_taker_falls_silent_in_the_freeze() {
    let (nodes, mut taker, begin) = giver(IMPATIENT);
    wait_until("it is frozen", || {
        taker.pipeline([&begin, "CLUSTER HANDOVER 7 FREEZE"])[1] == Frame::Simple("OK".into())
    });
    nodes.client(0).check("SET a new", OK);
    assert!(error(&mut taker, "CLUSTER HANDOVER 7 COMMIT").contains("given up"));
    taker.check("GET a", wire("$3 new"));
}

#[test]
fn a_flush_or_a_reversed_list_ends_a_handover() {
    let (nodes, mut taker, begin) = giver(PATIENT);
    for undo in ["FLUSHALL".into(), format!("CONFIG SET cluster-nodes {}", nodes.spell("0"))] {
        await_reply(&mut taker, &begin, OK);
        taker.check("CLUSTER HANDOVER 7 FREEZE", OK);
        nodes.client(0).check(undo, OK);
        assert!(error(&mut taker, "CLUSTER HANDOVER 7 COMMIT").contains("given up"));
        taker.check("SET a new", OK);
    }
    assert!(error(&mut taker, &begin).starts_with("TRYAGAIN"));
    assert!(error(&mut taker, "CLUSTER HOLD x").contains("cannot be set"));
}

#[test]
fn a_taker_without_room_leaves_the_keys_where_they_are_and_says_so() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0");
    let client = &mut nodes.client(0);
    client.check(["SET", "a", &"x".repeat(4 << 20)], OK);
    nodes.set_list(&[0], "0 1");
    nodes.start(1, "0 1", &["--maxmemory", "2mb", "--maxmemory-policy", "noeviction"]);
    await_reason(&nodes, 1, "OOM");
    client.check("STRLEN a", ":4194304\r\n");
    nodes.client(1).check("CONFIG SET maxmemory 0", OK);
    await_reply(&mut nodes.client(1), "STRLEN a", ":4194304\r\n");
}

/// Node 2 has a copy of a key, and cannot finish until its suspended replica 3 has it too.
/// The key is in slot 8363, among the first to move.
fn half_way() -> Nodes {
    let mut nodes = Nodes::reserve(4, PATIENT).form("0+1");
    nodes.client(0).check("SET foo{}{bar} old", OK);
    nodes.start(2, "0+1 2+3", &[]);
    nodes.start_replica(3, "0+1 2+3", 2);
    wait_until("it follows", || is_in_step(&mut nodes.client(2), &mut nodes.client(3)));
    nodes.suspend(3);
    nodes.set_list(&[0, 1], "0+1 2+3");
    nodes.await_figure(2, "cluster_keys_received", 1);
    nodes.client(2).check("KEYS *", "*0\r\n");
    nodes.client(0).check("SET foo{}{bar} new", OK);
    wait_until("it is replicated", || is_in_step(&mut nodes.client(0), &mut nodes.client(1)));
    nodes
}

#[test]
fn a_handover_is_made_again_after_either_side_fails_over() {
    for (dead, successor, owner) in [(0, 1, 2), (2, 3, 3)] {
        let mut nodes = half_way();
        nodes.kill(dead);
        nodes.resume(3);
        nodes.client(successor).check("REPLICAOF NO ONE", OK);
        await_reply(&mut nodes.client(owner), "GET foo{}{bar}", &wire("$3 new"));
    }
}

#[test]
fn nothing_is_frozen_until_the_replicas_of_both_nodes_are_in_step() {
    let (mut nodes, list) = (Nodes::reserve(4, PATIENT).form("0+1"), "0+1 2+3");
    nodes.client(0).check("SET foo{}{bar} v", OK);
    nodes.start(2, list, &[]);
    nodes.start(3, list, &["--replicaof", "127.0.0.1", &ABSENT[0].number().to_string()]);
    nodes.await_figure(2, "cluster_links_up", 3);
    nodes.suspend(1);
    nodes.set_list(&[0], list);
    await_reason(&nodes, 2, "a replica or the disk here is behind");
    nodes.client(3).check(["REPLICAOF", "127.0.0.1", &nodes[2].port().to_string()], OK);
    await_reason(&nodes, 2, "a replica or the disk is behind");
    nodes.client(0).check("GET foo{}{bar}", wire("$1 v"));
    nodes.resume(1);
    await_reply(&mut nodes.client(2), "GET foo{}{bar}", &wire("$1 v"));
}

#[test]
fn a_part_of_a_copy_is_never_served() {
    let mut nodes = half_way();
    [0, 1, 3].into_iter().for_each(|node| nodes.kill(node));
    nodes.start(0, "0 2", &[]);
    nodes.set_list(&[2], "0 2");
    await_reply(&mut nodes.client(2), "GET foo{}{bar}", NULL);
}

#[test]
fn replicas_gain_and_lose_slots_with_their_primaries() {
    let mut nodes = half_way();
    nodes.resume(3);
    nodes.await_settled("0+1 2+3");
    nodes.client(1).check("DBSIZE", ":0\r\n");
    nodes.kill(2);
    nodes.client(3).check("REPLICAOF NO ONE", OK);
    await_reply(&mut nodes.client(3), "GET foo{}{bar}", &wire("$3 new"));
}
