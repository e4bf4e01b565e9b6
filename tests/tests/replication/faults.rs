//! What can befall a group. Each fault begins with both replicas in step with the primary.

use ebbcache_tests::{Frame, wait_until};
use rand::RngExt;

use crate::group::{Group, OK};

type Fault = fn(&mut Group);

pub const FAULTS: [(&str, Fault); 9] = [
    ("a link is cut", cut_link),
    ("a full copy is cut", cut_copy),
    ("a replica stalls", stall_replica),
    ("a replica is killed", kill_replica),
    ("a replica restarts", restart_replica),
    ("the primary restarts", restart_primary),
    ("the primary is killed", kill_primary),
    ("the primary hands over", hand_over),
    ("the replicas form a chain", chain),
];

/// Runs `fault`, which must cost no replica a full copy.
fn resuming(group: &mut Group, fault: impl FnOnce(&mut Group)) {
    let before = group.full_copies();
    fault(group);
    group.catch_up();
    assert_eq!(group.full_copies(), before, "a replica needed a full copy");
}

fn cut_link(group: &mut Group) {
    resuming(group, |group| {
        group.nodes[0].wire.cut_after(group.writer.rng.random_range(0..4000));
        group.write();
        group.tick_until("the link is cut", || group.nodes[0].wire.has_cut());
        group.write();
    });
}

/// A replica that has taken a write of its own needs a full copy.
fn cut_copy(group: &mut Group) {
    group.nodes[1].replicate("NO", "ONE");
    group.nodes[1].server.client().check("SET astray 1", OK);
    group.write();
    group.nodes[0].wire.cut_after(group.writer.rng.random_range(100..1500));
    group.gather();
    group.tick_until("the link is cut", || group.nodes[0].wire.has_cut());
    group.write();
}

/// The replica gets commands whose keys have expired in the meantime.
fn stall_replica(group: &mut Group) {
    resuming(group, |group| {
        group.nodes[1].server.signal(libc::SIGSTOP);
        (0..3).for_each(|_| group.write());
        group.nodes[1].server.signal(libc::SIGCONT);
    });
}

fn kill_replica(group: &mut Group) {
    group.write();
    group.nodes[1].kill();
    group.write();
    group.nodes[1].revive(Some(group.nodes[0].wire.port));
    group.write();
}

fn restart_replica(group: &mut Group) {
    resuming(group, |group| {
        group.write();
        group.nodes[1].stop();
        group.write();
        group.nodes[1].revive(Some(group.nodes[0].wire.port));
        group.write();
    });
}

fn restart_primary(group: &mut Group) {
    group.write();
    group.nodes[0].server.client().check("SET last kept", OK);
    group.nodes[0].stop();
    group.nodes[0].revive(None);
    group.nodes[0].server.client().check("GETDEL last", "$4\r\nkept\r\n");
    group.write();
}

/// The other replica is dead, so `WAIT` can only have counted the one that is promoted.
fn kill_primary(group: &mut Group) {
    group.nodes[2].kill();
    group.write();
    let mut client = group.nodes[0].server.client();
    client.check("SET confirmed yes", OK);
    client.check("WAIT 1 0", ":1\r\n");
    group.nodes[1].server.signal(libc::SIGSTOP);
    wait_until("a write goes unconfirmed", || {
        client.check("SET unconfirmed maybe", OK);
        client.integer("WAIT 1 20") == 0
    });
    group.nodes[0].kill();
    group.nodes[1].server.signal(libc::SIGCONT);
    group.nodes.swap(0, 1);
    group.nodes[0].replicate("NO", "ONE");
    group.nodes[0].server.client().check("GETDEL confirmed", "$3\r\nyes\r\n");
    let port = group.nodes[0].wire.port;
    group.nodes[1..].iter_mut().for_each(|node| node.revive(Some(port)));
    group.write();
}

/// A client counts until it is turned away, and the new primary must have its last count.
fn hand_over(group: &mut Group) {
    group.write();
    let (mut counter, mut control) =
        (group.nodes[0].server.client(), group.nodes[0].server.client());
    // Redis hands over only to a replica that has confirmed its copy.
    counter.check("SET count 0", OK);
    counter.check("WAIT 2 0", ":2\r\n");
    control.send(["FAILOVER", "TO", "127.0.0.1", &group.nodes[1].server.port().to_string()]);
    let mut count = 0;
    wait_until("the writer is turned away", || {
        counter.send("INCR count");
        let Ok(Frame::Integer(latest)) = counter.try_read() else { return true };
        count = latest;
        false
    });
    control.expect(OK);
    wait_until("the handover ends", || {
        let state = group.nodes[0].server.client().info_field("master_failover_state");
        state.as_deref() == Some("no-failover")
    });
    group.nodes.swap(0, 1);
    assert_eq!(group.nodes[0].server.client().text("GET count"), count.to_string());
    group.gather();
    group.write();
}

fn chain(group: &mut Group) {
    group.nodes[2].follow(&group.nodes[1]);
    group.write();
    group.catch_up();
    group.nodes[0].wire.cut_after(group.writer.rng.random_range(0..4000));
    group.write();
    group.tick_until("the link is cut", || group.nodes[0].wire.has_cut());
    group.compare();
    group.gather();
}
