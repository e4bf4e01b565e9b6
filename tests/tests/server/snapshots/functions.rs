//! Function libraries in snapshots.

use super::*;

const LIBRARY: &str = "#!lua name=it\nredis.register_function('f', function() return 7 end)";
const NOT_FOUND: &str = "-ERR Function not found\r\n";

#[test]
fn libraries_outlast_a_restart_and_flushall_until_they_are_deleted() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.check(["FUNCTION", "LOAD", LIBRARY], "$2\r\nit\r\n");
    assert_eq!(client.info_number("rdb_changes_since_last_save"), 1);
    stop(server);
    let (server, mut client) = folder.start(&["--save", "3600 1"]);
    client.check("FLUSHALL", OK);
    crash(server);
    let (server, mut client) = folder.start(&[]);
    client.check("FCALL f 0", ":7\r\n");
    client.check("FUNCTION DELETE it", OK);
    stop(server);
    folder.start(&[]).1.check("FCALL f 0", NOT_FOUND);
}

#[test]
fn a_snapshot_has_the_libraries_of_its_start() {
    let (folder, flags) = (Folder::new(), ["--save", "3600 1"]);
    let (server, mut client) = folder.start(&flags);
    client.check(["FUNCTION", "LOAD", LIBRARY], "$2\r\nit\r\n");
    client.pipeline(["BGSAVE", "FUNCTION FLUSH"]);
    await_save(&mut client);
    crash(server);
    folder.start(&flags).1.check("FCALL f 0", ":7\r\n");
}

#[test]
fn a_library_that_does_not_compile_stops_the_start_unless_it_may_be_passed_over() {
    let folder = Folder::new();
    let file = b"REDIS0010\xF5\x0E#!lua name=a\n(\0\x01k\x01v\xFF\0\0\0\0\0\0\0\0";
    fs::write(folder.file(), file).unwrap();
    let log = folder.refusal(&[]);
    assert!(log.contains("a library of functions is refused: ERR Error compiling"), "{log}");
    folder.start(&["--rdb-load-partial", "yes"]).1.check("GET k", "$1\r\nv\r\n");
}
