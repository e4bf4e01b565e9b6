//! Which of the log and the snapshot a start loads.

use super::*;

const NO_SAVING: &[&str] = &["--save", ""];

fn is_set_aside(folder: &Folder) -> bool {
    folder.names("appendonlydir").iter().any(|name| name.starts_with("unloaded-"))
}

#[test]
fn turning_it_on_starts_from_the_snapshot() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(OFF);
    client.check("SET k snapshot", OK);
    stop(server);
    drop(folder.start(&[]));
    folder.start(&[]).1.check("GET k", bulk("snapshot"));
}

#[test]
fn after_a_clean_stop_it_can_be_turned_off_and_never_comes_back() {
    for is_clean in [true, false] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(&[]);
        client.check("SET k old", OK);
        stop(server);
        let (server, mut client) = folder.start(OFF);
        client.check("GETSET k new", bulk("old"));
        assert!(is_set_aside(&folder));
        if is_clean {
            stop(server)
        } else {
            drop(server)
        }
        folder.start(&[]).1.check("GET k", if is_clean { bulk("new") } else { NULL.into() });
    }
}

#[test]
fn starting_without_it_stops_if_it_has_the_only_current_copy() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    run(&mut client, "SET k old\nSAVE\nSET k new");
    drop(server);
    assert_has(&folder.refusal(OFF), &["appendonly is off", MANIFEST, "dump.rdb"]);
    folder.start(&[]).1.check("GET k", bulk("new"));
}

#[test]
fn one_that_was_turned_off_yields_to_a_later_snapshot_and_by_default_to_nothing() {
    for (flags, ending, expected) in [
        (NO_SAVING, "SAVE", bulk("new")),
        (NO_SAVING, "PING", bulk("old")),
        (&[], "SAVE", bulk("new")),
        (&[], "PING", NULL.into()),
    ] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(flags);
        for command in ["SET k old", "CONFIG SET appendonly no", "SET k new", ending] {
            run(&mut client, command);
        }
        drop(server);
        folder.start(flags).1.check("GET k", &expected);
        assert_eq!(is_set_aside(&folder), expected != bulk("old"));
    }
}

#[test]
fn one_that_was_set_aside_loads_if_it_is_put_back() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    for command in ["SET k v", "CONFIG SET appendonly no"] {
        run(&mut client, command);
    }
    drop(server);
    drop(folder.start(OFF));
    let kept = format!("appendonlydir/{}", folder.names("appendonlydir")[0]);
    for name in folder.names(&kept) {
        fs::rename(folder.path(&kept).join(&name), folder.path("appendonlydir").join(&name))
            .unwrap();
    }
    folder.start(&[]).1.check("GET k", bulk("v"));
}

#[test]
fn an_older_copy_of_it_yields_to_the_snapshot() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.check("SET k old", OK);
    let copy = folder.data();
    client.check("SET k new", OK);
    stop(server);
    copy.into_iter().for_each(|(path, bytes)| fs::write(path, bytes.unwrap()).unwrap());
    let (server, mut client) = folder.start(&[]);
    client.check("GET k", bulk("new"));
    assert_has(&server.log(), &["is not loaded", "dump.rdb is newer"]);
}

#[test]
fn a_snapshot_that_was_put_beside_it_stops_start_up() {
    let folder = Folder::new();
    folder.start(&[]).1.check("SET k v", OK);
    fs::write(folder.path("dump.rdb"), include_bytes!("../../../fixtures/redis-7.2.rdb")).unwrap();
    assert_has(&folder.refusal(&[]), &["cannot tell whether", MANIFEST, "dump.rdb"]);
}

#[test]
fn one_from_outside_a_cluster_is_set_aside_and_a_nodes_own_is_loaded() {
    let (folder, port) = (Folder::new(), ebbcache_tests::Port::reserve());
    folder.start(&[]).1.check("SET outside 1", OK);
    let own = format!("127.0.0.1:{}", port.number());
    for (form, expected) in [("no", 0), ("yes", 1), ("yes", 2)] {
        let flags = ["--cluster-nodes", &own, "--aof-use-rdb-preamble", form];
        let (_server, mut client) = loaded(folder.launch(&flags).on_port(&port).start());
        client.check("GET outside", NULL);
        assert_eq!(client.integer("INCR inside"), expected + 1);
        rewrite(&mut client);
        assert!(is_set_aside(&folder));
    }
}
