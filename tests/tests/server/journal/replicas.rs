//! The file beside replication.

use ebbcache_tests::{Port, is_in_step};

use super::disk::Disk;
use super::*;

fn follow(replica: &mut Client, primary: &Server) {
    replica.check(format!("REPLICAOF 127.0.0.1 {}", primary.port()), OK);
    wait_for(replica, "master_link_status", "up");
}

#[test]
fn a_replicas_log_starts_again_at_a_full_copy_and_counts_for_waitaof() {
    let (folder, primary) = (Folder::new(), Server::start(&[]));
    let (replica, mut operator) = folder.start(ALWAYS);
    let (without_file, mut writer) = (Server::start(&[]), primary.client());
    operator.check("SET own 1", OK);
    writer.check("SET copied 1", OK);
    follow(&mut operator, &primary);
    follow(&mut without_file.client(), &primary);
    run(&mut writer, "SELECT 3\nSET streamed 1");
    writer.check("WAIT 2 0", ":2\r\n");
    writer.check("WAITAOF 0 1 0", "*2\r\n:0\r\n:1\r\n");
    // The stream does not select the database again, so the next increment must.
    await_rewrite(&mut operator);
    rewrite(&mut operator);
    writer.check("INCR streamed", ":2\r\n");
    writer.check("WAITAOF 0 1 0", "*2\r\n:0\r\n:1\r\n");
    writer.check("WAITAOF 0 2 1", "*2\r\n:0\r\n:1\r\n");
    assert_has(&error(operator.call("WAITAOF 0 0 0")), &["cannot be used with replica instances"]);
    let expected = contents_of(&primary, &["0", "3"]);
    drop((replica, primary));
    assert!(contents_of(&folder.start(&[]).0, &["0", "3"]) == expected);
}

#[test]
fn a_promoted_replica_goes_on_in_its_log() {
    let (folder, primary) = (Folder::new(), Server::start(&[]));
    let (replica, mut client) = folder.start(&[]);
    client.check("SET own 1", OK);
    primary.client().check("SET copied 1", OK);
    follow(&mut client, &primary);
    run(&mut client, "REPLICAOF NO ONE\nSET promoted 1");
    drop(replica);
    folder.start(&[]).1.check("MGET own copied promoted", "*3\r\n$-1\r\n$1\r\n1\r\n$1\r\n1\r\n");
}

#[test]
fn a_replica_that_is_promoted_before_its_copy_has_a_base_does_not_lead_again_with_the_old_keys() {
    let (folder, disk, primary) = (Folder::new(), Disk::new(), Server::start(&[]));
    let port = Port::reserve();
    let (replica, mut client) = loaded(disk.launch(&folder, &[]).on_port(&port).start());
    primary.client().check("SET copied 1", OK);
    disk.set("slow-sync", true);
    follow(&mut client, &primary);
    assert_eq!(client.info_number("aof_rewrite_in_progress"), 1);
    client.check("REPLICAOF NO ONE", OK);
    drop(replica);
    let (replica, mut client) = loaded(folder.launch(&[]).on_port(&port).start());
    assert_has(&replica.log(), &["so it goes on as a replica"]);
    wait_for(&mut client, "master_link_status", "up");
    run(&mut client, "REPLICAOF NO ONE\nSET promoted 1");
    drop(replica);
    let (_leader, mut client) = loaded(folder.launch(&[]).on_port(&port).start());
    client.check("EXISTS copied promoted", ":2\r\n");
    assert_eq!(client.info_field("role").unwrap(), "master");
}

#[test]
fn a_writable_replicas_own_keys_reach_its_log_at_a_promotion_or_a_stop() {
    for is_promoted in [true, false] {
        let (folder, primary) = (Folder::new(), Server::start(&[]));
        let (replica, mut client) = folder.start(&["--replica-read-only", "no"]);
        follow(&mut client, &primary);
        wait_for(&mut client, "aof_rewrites", "2");
        client.check("RPUSH list a b", ":2\r\n");
        if is_promoted {
            run(&mut client, "REPLICAOF NO ONE\nLSET list 1 b");
            drop(replica);
        } else {
            stop(replica);
        }
        drop(primary);
        folder.start(&[]).1.check("LLEN list", ":2\r\n");
    }
}

#[test]
fn a_clean_restart_of_the_primary_needs_no_full_copy() {
    let (folder, port, replica) = (Folder::new(), Port::reserve(), Server::start(&[]));
    let (primary, mut client) = loaded(folder.launch(&[]).on_port(&port).start());
    follow(&mut replica.client(), &primary);
    client.check("INCR n", ":1\r\n");
    stop(primary);
    let (_primary, mut client) = loaded(folder.launch(&[]).on_port(&port).start());
    client.check("INCR n", ":2\r\n");
    wait_until("the replica is in step", || is_in_step(&mut client, &mut replica.client()));
    replica.client().check("GET n", bulk("2"));
    assert_eq!(client.info_number("sync_full"), 0);
}

#[test]
fn a_script_whose_effects_are_too_long_for_the_log_is_answered_after_a_rewrite() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    let script = "local v = string.rep('v', 2^20) for i = 1, 120 do redis.call('set', 'k', v) end \
                  return redis.call('incr', 'n')";
    client.check(["EVAL", script, "0"], ":1\r\n");
    drop(server);
    assert_has(&folder.read(MANIFEST), &["appendonly.aof.2.base.rdb"]);
    folder.start(&[]).1.check("EXISTS k n", ":2\r\n");
}
