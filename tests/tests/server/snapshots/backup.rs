//! `SYNC`, as `redis-cli --rdb` uses it.

use super::*;

/// The length of the snapshot that follows.
fn request_backup(client: &mut Client) -> usize {
    client.check("REPLCONF capa eof rdb-only 1", OK);
    client.send("SYNC");
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n") {
        head.extend(client.read_exact(1));
    }
    str::from_utf8(&head).unwrap().trim().strip_prefix('$').unwrap().parse().unwrap()
}

#[test]
fn a_slow_reader_gets_the_keys_of_its_request_and_holds_up_nobody() {
    let (folder, restored) = (Folder::new(), Folder::new());
    let (server, mut client) = folder.start(&["--rdbcompression", "no"]);
    fill(&mut client, 2000, &"o".repeat(10_000));
    let mut reader = server.client();
    let len = request_backup(&mut reader);
    fill(&mut client, 2001, "new");
    client.check("SAVE", OK);
    assert!(client.info_number("mem_clients_normal") < 1 << 20);
    let bytes = reader.read_until_closed();
    assert_eq!(bytes.len(), len);
    assert_eq!(folder.names(), ["dump.rdb", "dump.rdb.lock"]);

    fs::write(restored.file(), bytes).unwrap();
    let (_server, mut client) = restored.start(&[]);
    client.check("DBSIZE", ":2000\r\n");
    client.check("STRLEN key:1999", ":10000\r\n");
}

#[test]
fn a_backup_needs_permission() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("REPLCONF a", "-ERR syntax error\r\n");
    client.check("REPLCONF a b", "-ERR Unrecognized REPLCONF option: a\r\n");
    client.check("ACL SETUSER app on nopass ~* +@all -@admin", OK);
    client.check("AUTH app x", OK);
    client.check("SYNC", "-NOPERM User app has no permissions to run the 'sync' command\r\n");
}
