//! All that a server holds, in a form that can be compared between products.

use std::collections::BTreeMap;

use crate::generate::items;
use crate::{Client, Frame, Server, text};

/// The deadline and value of each key, by database and name.
pub type Contents = BTreeMap<(&'static str, Vec<u8>), Vec<Frame>>;

pub fn bytes(reply: Frame) -> Vec<u8> {
    let Frame::Bulk(bytes) = reply else { panic!("{reply:?} is no string") };
    bytes
}

pub fn sorted_texts(reply: Frame) -> Vec<Vec<u8>> {
    assert!(!matches!(reply, Frame::Error(_)), "{reply:?} is no list");
    let mut texts: Vec<_> = items(&reply).iter().cloned().map(bytes).collect();
    texts.sort();
    texts
}

pub fn contents_of(server: &Server, databases: &[&'static str]) -> Contents {
    let (mut client, mut contents) = (server.client().resp3(), Contents::new());
    for &database in databases {
        client.check(["SELECT", database], "+OK\r\n");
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
