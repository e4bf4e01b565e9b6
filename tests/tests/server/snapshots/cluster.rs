//! A snapshot serves only the node and the list that it was taken under.

use std::io::Write;

use super::loading::{LOADING, start_held};
use super::*;

const ALONE: &str = "one:1";
const TWO: &str = "one:1 two:2";
const ON_ITS_OWN: [&str; 0] = [];

fn node<'a>(list: &'a str, own: &'a str) -> [&'a str; 4] {
    ["--cluster-nodes", list, "--cluster-self", own]
}

fn set_list(client: &mut Client, list: &str) {
    client.check(["CONFIG", "SET", "cluster-nodes", list], OK);
}

/// Keys of a slot that the first of two nodes does not have.
fn fill_second_half(client: &mut Client, count: usize) {
    let pairs = (0..count).flat_map(|at| [format!("{{a}}{at}"), "old".into()]);
    client.check(["MSET".into()].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
}

/// With a file that every start would load, and that holds the key `b`.
fn saved_by(flags: &[&str]) -> Folder {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(flags);
    client.check("SET b old", OK);
    client.check("SAVE", OK);
    folder
}

#[test]
fn a_node_restarts_warm_under_the_list_that_it_stopped_with() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&node(ALONE, "one:1"));
    client.check("SET b kept", OK);
    set_list(&mut client, TWO);
    stop(server);
    let (_server, mut client) = folder.start(&node("ONE:1  two:02", "one:1"));
    client.check("GET b", "$4\r\nkept\r\n");
}

#[test]
fn a_file_from_elsewhere_is_kept_but_never_loaded() {
    let here = node(TWO, "one:1");
    for (saver, starter, origin) in [
        (&here[..], &node(ALONE, "one:1")[..], "under another list"),
        (&here, &node("one:1 other:2", "one:1"), "under another list"),
        (&here, &node(TWO, "two:2"), "by another node"),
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
fn a_change_outdates_the_file_even_if_the_old_list_returns() {
    for save in ["", "on-stop", "3600 1"] {
        let flags = [&node(ALONE, "one:1")[..], &["--save", save]].concat();
        let folder = saved_by(&flags);
        let (server, mut client) = folder.start(&flags);
        set_list(&mut client, ALONE);
        assert!(folder.file().exists(), "the same list is no change");
        set_list(&mut client, TWO);
        crash(server);
        let (_server, mut client) = folder.start(&flags);
        client.check("DBSIZE", ":0\r\n");
    }
}

#[test]
fn a_save_under_way_brings_back_no_key_of_a_regained_slot() {
    let (folder, flags) = (Folder::new(), node(ALONE, "one:1"));
    let (server, mut client) = folder.start(&flags);
    fill_second_half(&mut client, 20_000);
    client.send_raw(format!(
        "BGSAVE\r\nCONFIG SET cluster-nodes '{TWO}'\r\nCONFIG SET cluster-nodes {ALONE}\r\nDBSIZE\r\n"
    ));
    client.expect([STARTED, OK, OK, ":0\r\n"].concat());
    await_save(&mut client);
    crash(server);
    let (_server, mut client) = folder.start(&flags);
    client.check("DBSIZE", ":0\r\n");
}

#[test]
fn lost_keys_that_were_saved_before_the_sweep_are_not_loaded() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&node(ALONE, "one:1"));
    fill_second_half(&mut client, 20_000);
    client.check("SET b kept", OK);
    client.send_raw(format!("CONFIG SET cluster-nodes '{TWO}'\r\nBGSAVE\r\n"));
    client.expect([OK, STARTED].concat());
    await_save(&mut client);
    crash(server);
    let (_server, mut client) = folder.start(&node(TWO, "one:1"));
    set_list(&mut client, ALONE);
    client.check("KEYS *", "*1\r\n$1\r\nb\r\n");
}

#[test]
fn the_list_cannot_change_during_a_load() {
    let (folder, flags) = (Folder::new(), node(ALONE, "one:1"));
    let (server, mut client) = folder.start(&flags);
    fill_second_half(&mut client, 20_000);
    stop(server);
    let (server, mut pipe, end) = start_held(&folder, folder.launch(&flags));
    server.client().check(["CONFIG", "SET", "cluster-nodes", TWO], LOADING);
    pipe.write_all(&end).unwrap();
    drop(pipe);
    let (_server, mut client) = loaded(server);
    client.check("DBSIZE", ":20000\r\n");
}
