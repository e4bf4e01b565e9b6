//! `redis-cli` and `redis-benchmark`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::*;

fn tool(program: &str, server: &Server, arguments: &str) -> Command {
    let mut command = bounded(program);
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]).args(arguments.split(' '));
    command
}

#[track_caller]
fn assert_prints(server: &Server, arguments: &str, expected: &[&str]) {
    let printed = run(tool("redis-cli", server, arguments));
    for part in expected {
        assert!(printed.contains(part), "redis-cli {arguments} lacks {part:?}:\n{printed}");
    }
}

/// A server with 300 small strings and one larger value of each type.
fn filled(flags: &[&str]) -> Server {
    let server = start(flags);
    let each = |n| {
        [
            format!("SET small:{n} v"),
            format!("HSET hash {n} v"),
            format!("RPUSH list {n}"),
            format!("SADD set m{n}"),
            format!("ZADD zset {n} m{n}"),
            "APPEND string 0123456789".to_owned(),
        ]
    };
    server.client().pipeline((0..300).flat_map(each));
    server
}

#[test]
fn scan_lists_the_keys_that_match() {
    let printed = run(tool("redis-cli", &filled(&[]), "--scan --pattern small:*"));
    let keys: BTreeSet<_> = printed.lines().map(str::to_owned).collect();
    assert_eq!(keys, (0..300).map(|n| format!("small:{n}")).collect());
}

#[test]
fn bigkeys_finds_the_longest_of_each_type() {
    let expected = [
        "Sampled 305 keys",
        r#"string found "string" has 3000 bytes"#,
        r#"hash found "hash" has 300 fields"#,
        r#"list found "list" has 300 items"#,
        r#"set found "set" has 300 members"#,
        r#"zset found "zset" has 300 members"#,
    ];
    assert_prints(&filled(&[]), "--bigkeys", &expected);
}

#[test]
fn memkeys_reports_memory_usage() {
    let server = filled(&[]);
    for key in ["string", "hash", "list", "set", "zset"] {
        let bytes = server.client().integer(["MEMORY", "USAGE", key]);
        assert_prints(&server, "--memkeys", &[&format!(r#"found "{key}" has {bytes} bytes"#)]);
    }
}

#[test]
fn hotkeys_ranks_the_most_read_key_first() {
    let server = start(&["--lfu-log-factor", "0"]);
    let mut client = server.client();
    client.pipeline((0..100).map(|n| format!("SET key:{n} v")));
    client.pipeline(["GET key:7"; 100]);
    let printed = run(tool("redis-cli", &server, "--hotkeys"));
    let hottest = printed.lines().find(|line| line.starts_with("hot key found"));
    assert!(hottest.is_some_and(|line| line.ends_with(r#"keyname: "key:7""#)), "{printed}");
}

#[test]
fn pipe_loads_a_file_of_commands() {
    let server = start(&[]);
    let mut file = tempfile::tempfile().unwrap();
    let commands: String = (0..50_000).map(|n| format!("SET key:{n} {n}\r\n")).collect();
    file.write_all(commands.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let mut command = tool("redis-cli", &server, "--pipe");
    command.stdin(file);
    assert!(run(command).ends_with("errors: 0, replies: 50000\n"));
    server.client().check("DBSIZE", ":50000\r\n");
}

#[test]
fn stat_shows_keys_and_clients() {
    let server = filled(&[]);
    let mut command = tool("redis-cli", &server, "--stat -i 0.01");
    command.stdout(Stdio::piped());
    let mut child = os::spawn_tethered(command, &[]).unwrap();
    // It runs until its output is closed.
    let row = BufReader::new(child.stdout.take().unwrap()).lines().nth(9).unwrap().unwrap();
    child.wait().unwrap();
    let columns: Vec<_> = row.split_whitespace().collect();
    assert!(matches!(columns[..], ["305", _, "1", "0", _, "(+1)", _]), "{row}");
}

#[test]
fn the_benchmark_completes_each_default_test() {
    let server = start(&[]);
    let printed = run(tool("redis-benchmark", &server, "--csv -n 1000"));
    let names: Vec<_> = printed.lines().map(|row| row.split(['"', ' ']).nth(1).unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "test PING_INLINE PING_MBULK SET GET INCR LPUSH RPUSH LPOP RPOP SADD HSET SPOP ZADD \
         ZPOPMIN LPUSH LRANGE_100 LRANGE_300 LRANGE_500 LRANGE_600 MSET XADD",
        "{printed}"
    );
    let mut client = server.client();
    client.check("GET counter:__rand_int__", "$4\r\n1000\r\n");
    client.check("XLEN mystream", ":1000\r\n");
    assert_eq!(client.info_number("total_error_replies"), 0);
}
