//! Files and payloads traded with Redis, Valkey and earlier releases; see `tests/fixtures`.

mod fixtures;
#[cfg(feature = "peers")]
mod functions;
#[cfg(feature = "peers")]
mod peers;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use ebbcache_tests::{Client, Frame, Launch, Product, Server, text, wait_until};
use tempfile::TempDir;

const OK: &str = "+OK\r\n";
const KEYS: &[&str] = &["keys.txt"];
const KEYS_AND_FIELD_DEADLINES: &[&str] = &["keys.txt", "field-deadlines.txt"];
const DATABASES: [&str; 3] = ["0", "1", "15"];

/// The deadline and value of each key, by database and name.
type Contents = BTreeMap<(&'static str, Vec<u8>), Vec<Frame>>;

fn fixture(name: &str) -> Vec<u8> {
    fs::read(PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "fixtures", name])).unwrap()
}

/// A server that has run the commands in these files.
fn filled(product: Product, flags: &[&str], scripts: &[&str]) -> Server {
    let server = Launch::new(product).flags(flags).start();
    for script in scripts {
        let script = String::from_utf8(fixture(script)).unwrap();
        let replies = server.client().pipeline(script.lines());
        assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))), "{replies:?}");
    }
    server
}

fn folder_with(file: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("dump.rdb"), file).unwrap();
    folder
}

fn launch_in(folder: &TempDir, product: Product, flags: &[&str]) -> Launch {
    Launch::new(product).flags(&["--dir", folder.path().to_str().unwrap()]).flags(flags)
}

fn loaded(product: Product, flags: &[&str], file: &[u8]) -> Contents {
    let folder = folder_with(file);
    let server = launch_in(&folder, product, flags).start();
    wait_until("the load ends", || server.client().info_number("loading") == 0);
    contents(&server)
}

fn items(reply: Frame) -> Vec<Frame> {
    let (Frame::Array(items) | Frame::Set(items)) = reply else { panic!("{reply:?} is no list") };
    items
}

fn sorted_texts(reply: Frame) -> Vec<Vec<u8>> {
    let mut texts: Vec<_> = items(reply).into_iter().map(bytes).collect();
    texts.sort();
    texts
}

fn bytes(reply: Frame) -> Vec<u8> {
    let Frame::Bulk(bytes) = reply else { panic!("{reply:?} is no string") };
    bytes
}

fn contents(server: &Server) -> Contents {
    let (mut client, mut contents) = (server.client().resp3(), Contents::new());
    for database in DATABASES {
        client.check(["SELECT", database], OK);
        for key in sorted_texts(client.call("KEYS *")) {
            contents.insert((database, key.clone()), describe(&mut client, &key));
        }
    }
    contents
}

fn describe(client: &mut Client, key: &[u8]) -> Vec<Frame> {
    let mut ask = |name: &str, rest: &[&[u8]]| {
        let name: Vec<_> = name.split(' ').map(str::as_bytes).collect();
        client.call([&name[..], &[key], rest].concat())
    };
    let mut facts = vec![ask("TYPE", &[]), ask("PEXPIRETIME", &[])];
    match &*text(&facts[0]) {
        "string" => facts.push(ask("GET", &[])),
        "list" => facts.push(ask("LRANGE", &[b"0", b"-1"])),
        "zset" => facts.push(ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"])),
        "stream" => {
            facts.push(without_local_facts(ask("XINFO STREAM", &[b"FULL", b"COUNT", b"0"])));
        }
        "set" => facts.extend(sorted_texts(ask("SMEMBERS", &[])).into_iter().map(Frame::Bulk)),
        _ => {
            let names = sorted_texts(ask("HKEYS", &[]));
            let (count, fields) = (names.len().to_string(), names.iter().map(Vec::as_slice));
            let fields: Vec<_> = [b"FIELDS", count.as_bytes()].into_iter().chain(fields).collect();
            facts.extend([ask("HMGET", &fields[2..]), ask("HPEXPIRETIME", &fields)]);
            facts.extend(names.into_iter().map(Frame::Bulk));
        }
    }
    facts
}

/// Leaves out how a stream is stored, and the counts that only some servers have, while they are
/// at their defaults.
fn without_local_facts(info: Frame) -> Frame {
    let is_local = |(name, value): &(Frame, Frame)| match (&*text(name), value) {
        ("radix-tree-keys" | "radix-tree-nodes", _) => true,
        (name, Frame::Integer(100)) => name.starts_with("idmp-"),
        (name, Frame::Integer(0)) => name.contains("ids-") || name == "nacked-count",
        _ => false,
    };
    match info {
        Frame::Array(items) => Frame::Array(items.into_iter().map(without_local_facts).collect()),
        Frame::Map(fields) => {
            let shared = fields.into_iter().filter(|field| !is_local(field));
            Frame::Map(shared.map(|(name, value)| (name, without_local_facts(value))).collect())
        }
        other => other,
    }
}

#[track_caller]
fn assert_same(found: &Contents, expected: &Contents, what: &str) {
    let differing =
        expected.keys().chain(found.keys()).filter(|it| found.get(it) != expected.get(it));
    let differing: Vec<_> = differing.map(|(_, key)| key.escape_ascii().to_string()).collect();
    assert!(differing.is_empty() && expected.len() > 25, "{what} differs in {differing:?}");
}
