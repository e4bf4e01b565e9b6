//! Append-only files traded with running servers.

use std::process::Command;

use super::*;

const PEERS: [Product; 2] = [Product::Redis, Product::Valkey];
const LIBRARY: &str = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";

fn start(folder: &TempDir, product: Product, flags: &[&str]) -> Server {
    let server = launch_in(folder, product, &["--appendonly", "yes"]).flags(flags).start();
    wait_until("the load ends", || server.client().info_number("loading") == 0);
    server
}

fn stop(mut server: Server) {
    server.signal(libc::SIGTERM);
    assert!(server.wait().status.success());
}

fn rewrite(server: &Server) {
    let mut client = server.client();
    client.call("BGREWRITEAOF");
    wait_until("the rewrite ends", || client.info_number("aof_rewrite_in_progress") == 0);
}

fn assert_passes_check(peer: Product, folder: &TempDir) {
    let program = peer.binary().with_file_name(format!("{peer}-check-aof"));
    let manifest = folder.path().join("appendonlydir/appendonly.aof.manifest");
    let output = Command::new(program).arg(manifest).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn a_folder_goes_to_a_peer_and_back_with_its_snapshot_in_either_form() {
    for (peer, form) in PEERS.into_iter().flat_map(|peer| [(peer, "yes"), (peer, "no")]) {
        let (folder, what) = (TempDir::new().unwrap(), format!("{peer}, preamble {form}"));
        let flags =
            ["--aof-use-rdb-preamble", form, "--aof-timestamp-enabled", "yes", "--save", "3600 1"];
        let ours = start(&folder, Product::Ebbcache, &flags);
        run(&ours, &["keys.txt", "streams.txt"]);
        ours.client().check(["FUNCTION", "LOAD", LIBRARY], "$3\r\nlib\r\n");
        rewrite(&ours);
        run(&ours, &["field-deadlines.txt"]);
        ours.client().pipeline([
            "MULTI",
            "INCR turn",
            "PUBLISH channel message",
            "INCR turn",
            "EXEC",
        ]);
        let expected = fixtures::timeless(contents(&ours));
        stop(ours);
        assert_passes_check(peer, &folder);

        let theirs = start(&folder, peer, &flags);
        assert_same(&fixtures::timeless(contents(&theirs)), &expected, &what);
        theirs.client().check("INCR turn", ":3\r\n");
        stop(theirs);
        let ours = start(&folder, Product::Ebbcache, &flags);
        ours.client().check("INCR turn", ":4\r\n");
        drop(ours);

        let theirs = start(&folder, peer, &flags);
        rewrite(&theirs);
        theirs.client().check("INCR turn", ":5\r\n");
        let expected = fixtures::timeless(contents(&theirs));
        stop(theirs);
        let ours = start(&folder, Product::Ebbcache, &flags);
        assert_same(&fixtures::timeless(contents(&ours)), &expected, &what);
        ours.client().check("FCALL one 0", ":1\r\n");
    }
}

#[test]
fn waitaof_counts_a_peers_file_and_a_peer_counts_ours() {
    let pairs = PEERS.map(|peer| [(peer, Product::Ebbcache), (Product::Ebbcache, peer)]);
    for (first, second) in pairs.into_iter().flatten() {
        let folders = [(); 2].map(|()| TempDir::new().unwrap());
        let primary = start(&folders[0], first, &["--repl-diskless-sync-delay", "0"]);
        let port = primary.port().to_string();
        let replica = start(
            &folders[1],
            second,
            &["--appendfsync", "always", "--replicaof", "127.0.0.1", &port],
        );
        let mut client = primary.client();
        wait_until("the link is up", || {
            replica.client().info_field("master_link_status").unwrap() == "up"
        });
        client.check("SET k v", OK);
        client.check("WAITAOF 1 1 0", "*2\r\n:1\r\n:1\r\n");
        drop((primary, replica));
        assert_passes_check(Product::Redis, &folders[1]);
        start(&folders[1], second, &[]).client().check("GET k", "$1\r\nv\r\n");
    }
}
