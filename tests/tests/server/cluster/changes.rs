//! Nothing stale comes of changing the list.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use ebbcache_tests::{text, wait_until};

use super::*;

const ALONE: &str = "one:7001";

/// A node with one key that it keeps in `THREE`, and more that it loses than one slice can sweep.
fn filled_node() -> (Server, Client) {
    let server = node(ALONE);
    let mut client = server.client();
    let pairs = (0..20_000).flat_map(|at| [format!("{{a}}{at}"), "old".into()]);
    client.check(["MSET".into()].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
    client.check("SET b kept", OK);
    (server, client)
}

#[test]
fn lost_keys_are_unseen_at_once_and_then_freed() {
    let (_server, mut client) = filled_node();
    client.check(["SET", "{a}large", &"x".repeat(1 << 20)], OK);
    let before = client.info_number("used_memory");
    client.send_raw(format!(
        "CONFIG SET cluster-nodes '{THREE}'\r\nMULTI\r\nKEYS *\r\nSCAN 0 COUNT 99999\r\n\
         RANDOMKEY\r\nEXEC\r\nGET {{a}}7\r\n"
    ));
    client.expect(wire("+OK +OK +QUEUED +QUEUED +QUEUED *3 *1 $1 b *2 $1 0 *1 $1 b $1 b"));
    client.expect(MOVED_A);
    wait_until("the keys are dropped", || client.text("INFO keyspace").contains("keys=1,"));
    assert!(client.info_number("used_memory") < before / 10);
    client.check("GET b", wire("$4 kept"));
}

#[test]
fn lost_keys_expire_unannounced() {
    let server = node(ALONE);
    let (mut client, mut listener) = (server.client(), server.client());
    client.check("CONFIG SET notify-keyspace-events EA", OK);
    listener.check(
        "SUBSCRIBE __keyevent@0__:expired",
        wire("*3 $9 subscribe $22 __keyevent@0__:expired :1"),
    );
    let pairs: String = (0..20_000).map(|at| format!("{{a}}{at} v ")).collect();
    // The pause holds expiry back until the slot is lost.
    let fill = format!("MSETEX 20000 {pairs} PX 1");
    client.pipeline(["MULTI", &fill, "CLIENT PAUSE 600000 WRITE", "EXEC"]);
    assert!(listener.is_silent_for(Duration::from_millis(50)));
    set_list(&mut client, THREE);
    client.check("CLIENT UNPAUSE", OK);
    wait_until("the keys are gone", || !client.text("INFO keyspace").contains("keys="));
    assert!(client.info_number("expired_keys") > 0);
    listener.check("PING", "*2\r\n$4\r\npong\r\n$0\r\n\r\n");
}

/// One column of each row of an `INSIGHT` reply.
fn column(client: &mut Client, request: &str, at: usize) -> Vec<Frame> {
    let items = |frame| match frame {
        Frame::Array(items) => items,
        other => panic!("expected an array, not {other:?}"),
    };
    items(client.call(request)).into_iter().map(|row| items(row).swap_remove(at)).collect()
}

#[test]
fn no_lost_key_is_listed_as_hot() {
    let server = node(ALONE);
    let client = &mut server.client();
    // This key is lost, though the part of its name that is shown hashes to a kept slot.
    let long = format!("{{b{}}}", "y".repeat(200));
    let hot = ["a", "b", &long].map(|key| format!("SET {key} v"));
    client.pipeline(hot.iter().map(String::as_str).cycle().take(30));
    assert_eq!(column(client, "INSIGHT HOTKEYS", 1).len(), 3);
    set_list(client, THREE);
    assert_eq!(column(client, "INSIGHT HOTKEYS", 1).iter().map(text).collect::<Vec<_>>(), ["b"]);
}

#[test]
fn a_prefix_counts_no_lost_key() {
    let server = node(ALONE);
    let client = &mut server.client();
    // Few enough for the count to be exact, and too many to sweep at once. A pause stops the sweep.
    let pairs = (0..10_000).flat_map(|at| [format!("p:{{a}}{at}"), "old".into()]);
    client.check(["MSET".into()].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
    client.check("SET p:{b} kept", OK);
    client.check("CLIENT PAUSE 600000 WRITE", OK);
    set_list(client, THREE);
    // The lost keys' family keeps a row for its traffic.
    assert_eq!(column(client, "INSIGHT PREFIXES", 3), [1, 0].map(Frame::Integer));
}

#[test]
fn the_simulation_of_other_sizes_ends_with_a_loss_of_slots() {
    let (_server, mut client) = filled_node();
    client.check("CONFIG SET maxmemory 2mb", OK);
    let idle = client.info_number("insight_memory");
    wait_until("it has begun", || {
        client.pipeline(["GET b"; 100]);
        client.info_number("insight_memory") > idle + 10_000
    });
    let running = client.info_number("insight_memory");
    set_list(&mut client, THREE);
    assert!(client.info_number("insight_memory") < running - 10_000);
}

#[test]
fn dbsize_counts_no_lost_key() {
    let (_server, mut client) = filled_node();
    client.send_raw(format!("CONFIG SET cluster-nodes '{THREE}'\r\nDBSIZE\r\n"));
    client.expect(wire("+OK :1"));
}

#[test]
fn a_slot_that_is_lost_and_regained_at_once_starts_empty() {
    let (_server, mut client) = filled_node();
    // A pause stops housekeeping, so this also shows that the change does not depend on it.
    client.check("CLIENT PAUSE 600000 WRITE", OK);
    client.send_raw(format!(
        "CONFIG SET cluster-nodes '{THREE}'\r\nCONFIG SET cluster-nodes {ALONE}\r\nKEYS *\r\n\
         CLIENT UNPAUSE\r\nSET {{a}}7 new\r\nDBSIZE\r\n"
    ));
    client.expect(wire("+OK +OK *1 $1 b +OK +OK :2"));
}

#[test]
fn a_node_that_changes_position_keeps_only_the_slots_of_both() {
    let server = node("two:7002 one:7001");
    let client = &mut server.client();
    // Slots 15495 and 8363 start here, and only the second belongs to the third of three.
    client.check("SET a v", OK);
    client.check("SET foo{}{bar} v", OK);
    set_list(client, "two:7002 three:7003 one:7001");
    client.check("GET a", "-MOVED 15495 three:7003\r\n");
    client.check("KEYS *", wire("*1 $10 foo{}{bar}"));
    client.check("EXISTS c", ":0\r\n");
}

#[test]
fn a_queued_transaction_is_redirected_and_a_watch_fails() {
    let server = node(ALONE);
    let [mut admin, mut queued, mut watching, mut unaffected] = [(); 4].map(|()| server.client());
    queued.check("MULTI", OK);
    queued.check("SET a v", QUEUED);
    watching.check("WATCH a", OK);
    unaffected.check("WATCH b", OK);
    set_list(&mut admin, THREE);
    queued.check("EXEC", MOVED_A);
    set_list(&mut admin, ALONE);
    for (mut client, reply) in [(watching, "*-1"), (unaffected, "*1 :0")] {
        client.send_raw("MULTI\r\nEXISTS a\r\nEXEC\r\n");
        client.expect(wire(&format!("+OK +QUEUED {reply}")));
    }
}

#[test]
fn a_write_that_a_pause_held_is_routed_by_the_new_list() {
    let server = node(ALONE);
    let (mut admin, mut writer) = (server.client(), server.client());
    admin.check("CLIENT PAUSE 600000 WRITE", OK);
    writer.send("SET a v");
    wait_until("it is held", || admin.info_number("blocked_clients") == 1);
    set_list(&mut admin, THREE);
    admin.check("CLIENT UNPAUSE", OK);
    writer.expect(MOVED_A);
}

#[test]
fn the_list_cannot_change_under_a_transaction() {
    let server = node(ALONE);
    let client = &mut server.client();
    client.send_raw(format!("MULTI\r\nCONFIG SET cluster-nodes '{THREE}'\r\nSET a v\r\nEXEC\r\n"));
    client.expect(wire("+OK +QUEUED +QUEUED"));
    client.expect(
        "*2\r\n-ERR CONFIG SET failed (possibly related to argument 'cluster-nodes') - the list \
         cannot be changed inside a transaction\r\n+OK\r\n",
    );
}

#[test]
fn clients_blocked_on_lost_keys_are_redirected() {
    let server = node(ALONE);
    let [mut admin, mut popping, mut moving, mut unaffected] = [(); 4].map(|()| server.client());
    popping.send("BZPOPMIN a {a}x 0");
    moving.send("BLMOVE a {a}x LEFT LEFT 0");
    unaffected.send("BLPOP b 0");
    wait_until("all wait", || admin.info_number("blocked_clients") == 3);
    set_list(&mut admin, THREE);
    popping.expect(MOVED_A);
    moving.expect(MOVED_A);
    admin.check("RPUSH b v", ":1\r\n");
    unaffected.expect(wire("*2 $1 b $1 v"));
}

#[test]
fn tracking_clients_are_told_only_when_slots_are_lost() {
    let server = node(THREE);
    let (mut admin, mut tracking) = (server.client(), server.client().resp3());
    tracking.check("CLIENT TRACKING ON", OK);
    set_list(&mut admin, ALONE);
    tracking.check("GET a", "_\r\n");
    set_list(&mut admin, THREE);
    tracking.expect(wire(">2 $10 invalidate _"));
}

#[test]
fn subscribers_of_lost_shard_channels_are_unsubscribed() {
    let server = node(ALONE);
    let (mut admin, mut old, mut new) = (server.client(), server.client(), server.client().resp3());
    old.check("SSUBSCRIBE a", wire("*3 $10 ssubscribe $1 a :1"));
    new.check("SSUBSCRIBE a", wire(">3 $10 ssubscribe $1 a :1"));
    new.check("SSUBSCRIBE b", wire(">3 $10 ssubscribe $1 b :2"));
    set_list(&mut admin, THREE);
    old.expect(wire("*3 $12 sunsubscribe $1 a :0"));
    new.expect(wire(">3 $12 sunsubscribe $1 a :1"));
    old.check("GET b", "$-1\r\n");
    admin.check("PUBSUB SHARDCHANNELS", wire("*1 $1 b"));
}

#[test]
fn no_write_on_another_worker_outlasts_the_change() {
    let (server, stop) = (node(ALONE), AtomicBool::new(false));
    let admin = &mut server.client();
    let writes = [
        &["SET a v"][..],
        &["MULTI", "SET {a}queued v", "EXEC"],
        &["EVAL \"return redis.call('set', '{a}undeclared', 'v')\" 0"],
    ];
    let left = thread::scope(|scope| {
        for requests in writes {
            let (mut client, stop) = (server.client(), &stop);
            scope.spawn(move || {
                while !stop.load(Relaxed) {
                    client.pipeline(requests.repeat(8));
                }
            });
        }
        let round = |_| {
            wait_until("all have written", || admin.integer("DBSIZE") == 3);
            set_list(admin, THREE);
            let left = admin.integer("DBSIZE") + admin.integer("DBSIZE");
            set_list(admin, ALONE);
            left
        };
        let left =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (0..30).map(round).sum()));
        stop.store(true, Relaxed);
        left
    });
    assert_eq!(left.ok(), Some(0i64));
}
