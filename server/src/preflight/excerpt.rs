//! Reads a part of a value that is too large to be dumped.

use std::io;

use ebbcache_engine::estimate::Contents;
use ebbcache_protocol::Frame;

use super::report::Report;
use super::source::{Source, strings};
use super::survey::Key;

/// As the server counts them. Enough for a collection to have the form of a large one.
const BYTES: usize = 512 << 10;

/// Each type that ebbcache has: the requests for its length, for its first `N` elements, and to
/// store those.
const TYPES: [[&str; 4]; 6] = [
    ["string", "STRLEN", "GETRANGE 0 N", "SET"],
    ["list", "LLEN", "LRANGE 0 N", "RPUSH"],
    ["set", "SCARD", "SSCAN 0 COUNT N", "SADD"],
    ["hash", "HLEN", "HSCAN 0 COUNT N", "HSET"],
    ["zset", "ZCARD", "ZSCAN 0 COUNT N", "ZADD"],
    ["stream", "XLEN", "XRANGE - + COUNT N", "XADD"],
];

pub fn is_supported(kind: &str) -> bool {
    TYPES.iter().any(|[name, ..]| *name == kind)
}

/// `None` if the key has gone, or may not be read.
pub fn read(
    source: &mut Source,
    kind: &str,
    key: &Key,
    report: &mut Report,
) -> io::Result<Option<Contents>> {
    let Some([_, measure, fetch, store]) = TYPES.iter().find(|[name, ..]| *name == kind) else {
        return Ok(None);
    };
    let mut call = |request: &str| -> io::Result<Frame> {
        let mut words: Vec<_> = request.split(' ').map(str::as_bytes).collect();
        words.insert(1, &key.name);
        let reply = source.call(&words)?;
        if let Frame::Error(_) = reply {
            report.could_not_see("Some large values", &words[0].escape_ascii().to_string());
        }
        Ok(reply)
    };
    let Frame::Integer(length @ 1..) = call(measure)? else { return Ok(None) };
    let wanted = (length as f64 * BYTES as f64 / key.bytes as f64).ceil();
    let reply = call(&fetch.replace(" N", &format!(" {wanted}")))?;
    let (count, arguments) = match (kind, reply) {
        ("string", Frame::Bulk(bytes)) => (bytes.len(), vec![vec![bytes]]),
        ("stream", Frame::Array(entries)) => {
            (entries.len(), entries.into_iter().map(strings).collect())
        }
        (_, reply) => {
            let mut words = strings(reply);
            words.drain(..usize::from(fetch.contains("SCAN")).min(words.len()));
            if kind == "zset" {
                // A score comes after its member, and is given before it.
                words.reverse();
            }
            (words.len() / if matches!(kind, "hash" | "zset") { 2 } else { 1 }, vec![words])
        }
    };
    let request = |words| [vec![store.as_bytes().into(), key.name.clone()], words].concat();
    let requests = arguments.into_iter().map(request).collect();
    Ok((count > 0)
        .then_some(Contents::Excerpt { requests, fraction: count as f64 / length as f64 }))
}
