//! Promotion, `FAILOVER`, and what a restart remembers.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_tests::{Frame, text};

use super::*;

#[test]
fn after_sentinels_transaction_the_others_follow_the_new_primary_without_a_copy() {
    let primary = start(&[]);
    let ((successor, mut writer), (_other, mut reader)) =
        (follow(&primary, &[]), follow(&primary, &[]));
    let mut old = primary.client();
    old.pipeline(["SELECT 4", "SET n 1"]);
    old.check("WAIT 2 0", ":2\r\n");
    [&mut writer, &mut reader].into_iter().for_each(|replica| catch_up(replica, &mut old));
    let reconfigure = |client: &mut Client, primary: &str| {
        let change = format!("SLAVEOF {primary}");
        client.pipeline(["MULTI", &change, "CONFIG REWRITE", "CLIENT KILL TYPE normal"]);
        assert!(matches!(client.call("EXEC"), Frame::Array(replies) if text(&replies[0]) == "OK"));
        client.check("SELECT 4", OK);
    };
    reconfigure(&mut writer, "NO ONE");
    writer.check("INCR n", ":2\r\n");
    for replica in [&mut reader, &mut old] {
        reconfigure(replica, &address(successor.port()));
        wait_for(replica, "master_link_status", "up");
        catch_up(replica, &mut writer);
        replica.check("GET n", "$1\r\n2\r\n");
    }
    assert_eq!(writer.info_number("sync_full"), 0);
}

#[test]
fn a_failover_under_load_loses_no_acknowledged_write() {
    let primary = start(&[]);
    let (_replica, mut successor) = follow(&primary, &[]);
    let (mut operator, mut writer, has_written) =
        (primary.client(), primary.client(), AtomicBool::new(false));
    wait_until("the replica is online", || {
        operator.info_field("slave0").unwrap().contains("online")
    });
    let acknowledged = std::thread::scope(|scope| {
        let writes = scope.spawn(|| {
            let counts = std::iter::repeat_with(|| writer.call("INCR n"));
            let counts = counts.take_while(|reply| matches!(reply, Frame::Integer(_)));
            counts.inspect(|_| has_written.store(true, Relaxed)).count()
        });
        wait_until("there are writes", || has_written.load(Relaxed));
        operator.check("FAILOVER", OK);
        writes.join().unwrap()
    });
    assert_eq!(successor.integer("INCR n") as usize, acknowledged + 1);
    wait_for(&mut operator, "master_link_status", "up");
    catch_up(&mut operator, &mut successor);
    assert_eq!(operator.text("GET n"), (acknowledged + 1).to_string());
    assert_eq!(operator.info_field("master_failover_state").unwrap(), "no-failover");
    assert_eq!(successor.info_number("sync_full"), 0);
}

#[test]
fn a_failover_to_a_replica_that_is_stuck_ends_by_its_timeout_or_by_abort() {
    let primary = start(&[]);
    let (mut operator, mut writer) = (primary.client(), primary.client());
    operator.check("FAILOVER", "-ERR FAILOVER requires connected replicas.\r\n");
    let (mut replica, _) = follow(&primary, &[]);
    replica.signal(libc::SIGSTOP);
    wait_until("a write goes unconfirmed", || {
        writer.call("SET k v");
        writer.integer("WAIT 1 20") == 0
    });
    operator.check(
        "FAILOVER TO 127.0.0.1 1",
        "-ERR FAILOVER target HOST and PORT is not a replica.\r\n",
    );
    // Valkey's Sentinel sends it in a transaction.
    let mut run = |first| operator.pipeline(["MULTI", first, "FAILOVER TIMEOUT 30", "EXEC"]).pop();
    assert!(format!("{:?}", run("DEL k")).contains("not valid in a transaction that writes"));
    let ok = Frame::Simple("OK".into());
    assert_eq!(run("CLIENT PAUSE 30 WRITE"), Some(Frame::Array(vec![ok.clone(), ok])));
    writer.check("SET k v", OK);
    operator.check("FAILOVER", OK);
    writer.send("SET k v");
    operator.check("CLIENT UNPAUSE", OK);
    wait_for(&mut operator, "blocked_clients", "1");
    operator.check("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.\r\n");
    operator.check("FAILOVER ABORT", OK);
    writer.expect(OK);
    replica.signal(libc::SIGCONT);
}

#[test]
fn a_role_that_was_set_at_run_time_outranks_the_settings_until_they_are_edited() {
    let (node, primaries) = (Node::new(), [Port::reserve(), Port::reserve()]);
    let start = |at: usize| node.start(&["--replicaof", &address(primaries[at].number())]);
    start(0).client().check("REPLICAOF NO ONE", OK);
    for _ in 0..2 {
        let restarted = start(0);
        restarted.client().check("SET k v", OK);
        assert!(restarted.log().contains("outranks the setting"));
    }
    start(1).client().check("SET k v", READ_ONLY);
    start(0).client().check("SET k v", READ_ONLY);
}

/// Crashes a primary that has a key and a replica.
fn crash(node: &Node, is_watched: bool) -> (Server, Client) {
    let primary = node.start(&[]);
    let (mut client, mut sentinel) = (primary.client(), primary.client());
    client.check("SET k v", OK);
    let replica = follow(&primary, &[]);
    if is_watched {
        sentinel.call("SUBSCRIBE __sentinel__:hello");
        let memo = node.folder.path().join(format!("replication-{}.state", node.port.number()));
        wait_until("it has taken note", || memo.exists());
    }
    replica
}

#[test]
fn a_watched_primary_that_comes_back_empty_acts_dead_until_it_is_made_a_replica() {
    let node = Node::new();
    let (replica, mut survivor) = crash(&node, true);
    let restarted = node.start(&[]);
    let mut client = restarted.client();
    for request in ["PING", "GET k", "SET k v", "PSYNC ? -1"] {
        client.send(request);
        assert!(client.read_raw().starts_with(b"-NODATA"), "{request}");
    }
    wait_until("the replica is turned away", || replica.log().contains("NODATA"));
    survivor.check("REPLICAOF NO ONE", OK);
    client.pipeline(["MULTI", &format!("SLAVEOF {}", address(replica.port())), "EXEC"]);
    wait_for(&mut client, "master_link_status", "up");
    client.check("GET k", "$1\r\nv\r\n");
}

#[test]
fn a_primary_that_is_stopped_while_it_acts_dead_still_does_after_the_restart() {
    let node = Node::new();
    let _replica = crash(&node, true);
    let mut stopped = node.start(&[]);
    let mut operator = stopped.client();
    operator.send("SHUTDOWN SAVE");
    assert!(stopped.wait().status.success());
    let restarted = node.start(&[]);
    assert!(reply_to(&mut restarted.client(), "PSYNC ? -1").contains("NODATA"));
}

#[test]
fn an_empty_primary_is_copied_once_its_time_is_up_or_if_no_sentinel_watched() {
    for (is_watched, seconds) in [(true, "1"), (false, "1000")] {
        let node = Node::new();
        let (_replica, mut reader) = crash(&node, is_watched);
        let _restarted = node.start(&["--empty-primary-timeout", seconds]);
        wait_until("the replica is empty", || reader.call("DBSIZE") == Frame::Integer(0));
    }
}
