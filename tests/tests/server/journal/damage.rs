//! Files that end too soon, or are wrong.

use ebbcache_protocol::encode_request;

use super::*;

pub fn encode(commands: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    commands.iter().for_each(|it| encode_request(&mut bytes, &it.split(' ').collect::<Vec<_>>()));
    bytes
}

/// A log of these increments, with no base.
fn holding(increments: &[&[u8]]) -> Folder {
    let (folder, mut manifest) = (Folder::new(), String::new());
    fs::create_dir(folder.path("appendonlydir")).unwrap();
    for (number, bytes) in (1..).zip(increments) {
        let name = format!("appendonly.aof.{number}.incr.aof");
        fs::write(folder.path("appendonlydir").join(&name), bytes).unwrap();
        manifest += &format!("file {name} seq {number} type i\n");
    }
    fs::write(folder.path(MANIFEST), manifest).unwrap();
    folder
}

#[test]
fn a_torn_end_is_cut_off_with_its_whole_transaction() {
    let sound = encode(&["SET a 1"]);
    let short = encode(&["MULTI", "SET a 2", "SET b 2", "EXEC"]);
    let filler = format!("SET a {}", "2".repeat(100_000));
    let long = encode(&[&["MULTI"], &[&*filler; 7][..], &["EXEC"]].concat());
    let padded = [&short[..20], &[0; 5000]].concat();
    for torn in [
        &short[..3],
        &short[..short.len() - 14],
        &short[..short.len() - 1],
        &long[..long.len() - 14],
        &padded,
        b"#TS:17",
    ] {
        let folder = holding(&[&[&sound, torn].concat()]);
        let (server, mut client) = folder.start(&[]);
        client.check("MGET a b", "*2\r\n$1\r\n1\r\n$-1\r\n");
        let cut = format!("cut off the last {} bytes", torn.len());
        assert_has(
            &server.log(),
            &[&cut, FIRST_INCREMENT, &format!("from offset {}", sound.len())],
        );
        client.check("INCR a", ":2\r\n");
        assert!(
            fs::read(folder.path(FIRST_INCREMENT)).unwrap()
                == encode(&["SET a 1", "SELECT 0", "INCR a"])
        );
    }
    holding(&[&long]).start(&[]).1.check("STRLEN a", ":100000\r\n");
}

#[test]
fn a_torn_end_stops_start_up_if_the_setting_says_so_or_a_part_follows() {
    let torn = &encode(&["SET a 1", "SET b 2"])[..40];
    let log = holding(&[torn]).refusal(&["--aof-load-truncated", "no"]);
    assert_has(&log, &[FIRST_INCREMENT, "at offset 27", "aof-load-truncated yes"]);
    assert_has(&holding(&[torn, b""]).refusal(&[]), &[FIRST_INCREMENT, "at offset 27"]);
}

#[test]
fn damage_stops_start_up_with_the_file_and_the_offset() {
    let sound = encode(&["SET a 1"]);
    for (damage, cause) in [
        (&b"garbage\r\n"[..], "no command starts here"),
        (b"*2\r\n$3\r\nDEL\r\n$1\r\nab\r\n", "invalid CRLF"),
        (b"*2\r\n$3\r\nDEL\r\n$9991\r\na\r\n", "a length reaches past"),
        (&encode(&["EXEC"]), "do not pair up"),
        (&encode(&["SEX a secret"]), "SEX failed: ERR unknown command"),
        (&encode(&["SELECT 99"]), "out of range"),
        (&encode(&["CONFIG SET port 1"]), "may not hold this command"),
    ] {
        let log = holding(&[&[&sound, damage, &sound].concat()]).refusal(&[]);
        assert_has(&log, &[FIRST_INCREMENT, "at offset 27", cause]);
        assert!(!log.contains("secret"));
    }
}

#[test]
fn damage_near_the_end_is_cut_off_if_the_setting_allows_it() {
    let folder = holding(&[&[&encode(&["SET a 1"]), &b"garbage"[..]].concat()]);
    folder.refusal(&["--aof-load-corrupt-tail-max-size", "6"]);
    folder.start(&["--aof-load-corrupt-tail-max-size", "7"]).1.check("GET a", bulk("1"));
}

#[test]
fn a_command_that_no_longer_fits_its_key_is_passed_over() {
    let folder = holding(&[&encode(&["SET a 1", "RPUSH a x", "LSET b 0 x", "INCR a"])]);
    let (server, mut client) = folder.start(&[]);
    client.check("GET a", bulk("2"));
    assert_has(&server.log(), &["passed over RPUSH at offset 27"]);
}

#[test]
fn a_missing_or_damaged_part_or_manifest_stops_start_up() {
    let (folder, base) = (Folder::new(), "appendonlydir/appendonly.aof.1.base.rdb");
    folder.start(&[]).1.check("SET k v", OK);
    for name in [MANIFEST, base, FIRST_INCREMENT] {
        let bytes = fs::read(folder.path(name)).unwrap();
        fs::remove_file(folder.path(name)).unwrap();
        assert_has(&folder.refusal(&[]), &[name]);
        fs::write(folder.path(name), [&bytes[..bytes.len() - 2], b"no"].concat()).unwrap();
        assert_has(&folder.refusal(&[]), &[name]);
        fs::write(folder.path(name), bytes).unwrap();
    }
    folder.start(&[]).1.check("GET k", bulk("v"));
}
