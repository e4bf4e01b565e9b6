//! When two replies count as the same. Each exception is something that Redis leaves unspecified.

use ebbcache_protocol::number::parse_f64;
use ebbcache_tests::Frame;
use ebbcache_tests::generate::{Words, items};

use crate::streams;

/// How far apart the two servers may have run the same command.
const CLOCK_SLACK_SECONDS: u64 = 10;

/// The elements in a fixed order, `width` at a time; a map's entries are pairs.
pub fn sorted(elements: &[Frame], width: usize) -> Vec<Frame> {
    let mut groups: Vec<_> = elements.chunks(width).collect();
    groups.sort_by_cached_key(|group| format!("{group:?}"));
    groups.concat()
}

fn unordered(reply: &Frame, width: usize) -> Frame {
    match reply {
        Frame::Array(elements) => Frame::Array(sorted(elements, width)),
        Frame::Set(elements) => Frame::Set(sorted(elements, width)),
        Frame::Map(entries) => {
            let mut entries = entries.clone();
            entries.sort_by_cached_key(|entry| format!("{entry:?}"));
            Frame::Map(entries)
        }
        other => other.clone(),
    }
}

/// Keeps the types and lengths, and any error.
fn shape(reply: &Frame) -> Frame {
    match reply {
        Frame::Array(elements) => Frame::Array(elements.iter().map(shape).collect()),
        Frame::Set(elements) => Frame::Set(elements.iter().map(shape).collect()),
        Frame::Bulk(_) => Frame::Bulk(Vec::new()),
        Frame::Integer(_) => Frame::Integer(0),
        Frame::Double(_) => Frame::Double(0.0),
        other => other.clone(),
    }
}

/// Whether a score of -0 keeps its sign depends on the set's encoding.
pub fn without_negative_zero(reply: &Frame) -> Frame {
    match reply {
        Frame::Array(elements) => {
            Frame::Array(elements.iter().map(without_negative_zero).collect())
        }
        Frame::Bulk(text) if text == b"-0" => Frame::Bulk(b"0".to_vec()),
        other => other.clone(),
    }
}

/// So does the number of digits that `ZSCAN` prints.
pub fn scanned_score(score: &Frame) -> Frame {
    let Frame::Bulk(text) = score else { return score.clone() };
    parse_f64(text).map_or(score.clone(), Frame::Double)
}

fn nearly_equal(ours: &Frame, theirs: &Frame, slack: u64) -> bool {
    match (ours, theirs) {
        (&Frame::Integer(a @ 1..), &Frame::Integer(b @ 1..)) => a.abs_diff(b) <= slack,
        (Frame::Array(a), Frame::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| nearly_equal(a, b, slack))
        }
        _ => ours == theirs,
    }
}

pub fn agree(request: &Words, ours: &Frame, theirs: &Frame) -> bool {
    let same = |normalised: fn(&Frame) -> Frame| normalised(ours) == normalised(theirs);
    match request.name() {
        "ttl" | "httl" | "expiretime" | "hexpiretime" => {
            nearly_equal(ours, theirs, CLOCK_SLACK_SECONDS)
        }
        "pttl" | "hpttl" | "pexpiretime" | "hpexpiretime" => {
            nearly_equal(ours, theirs, CLOCK_SLACK_SECONDS * 1000)
        }
        "keys" | "hkeys" | "hvals" | "smembers" | "sinter" | "sunion" | "sdiff" => {
            same(|reply| unordered(reply, 1))
        }
        "hgetall" => same(|reply| unordered(reply, 2)),
        // `Episode` looks further into the picks and scans that run outside a transaction.
        "randomkey" | "hrandfield" | "srandmember" | "zrandmember" | "spop" => same(shape),
        "scan" | "hscan" | "sscan" | "zscan" if items(theirs).len() == 2 => items(ours).len() == 2,
        // ebbcache counts uses under every policy.
        "object" if request.word(1) == "freq" && matches!(ours, Frame::Integer(_)) => {
            matches!(theirs, Frame::Error(error) if error.starts_with("ERR An LFU maxmemory"))
        }
        // These describe how a value is stored.
        "object" | "dump" => same(shape),
        "xinfo" | "xpending" | "xreadgroup" => streams::agree(ours, theirs),
        name if name.starts_with('z') || name.starts_with("bz") => same(without_negative_zero),
        _ => ours == theirs,
    }
}
