//! The words for the stream commands, and the parts of their replies that follow the clock.

use ebbcache_tests::{Frame, text};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::request::Words;

/// IDs lie beyond this, so that `*` counts up from the last one and does not read the clock.
pub const FAR_OFF_MS: u64 = 9_000_000_000_000;
const CLOCK_SLACK_MS: u64 = 10_000;
const TIMES: [&str; 4] = ["idle", "inactive", "seen-time", "active-time"];
/// It describes how Redis stores a stream.
const UNSPECIFIED: &str = "radix-tree-nodes";

fn one_of(rng: &mut SmallRng, words: &[&str]) -> String {
    words[rng.random_range(0..words.len())].to_owned()
}

fn id(rng: &mut SmallRng, last_ms: u64) -> String {
    let ms = FAR_OFF_MS + rng.random_range(0..=last_ms);
    format!("{ms}{}", one_of(rng, &["", "-0", "-0", "-0", "-0", "-1"]))
}

/// A value for an argument that means something of its own to streams.
pub fn value(rng: &mut SmallRng, command: &str, argument: &str) -> Option<String> {
    Some(match (command, argument) {
        (_, "group") => one_of(rng, &["g1", "g1", "g1", "g2", "g2", "g3"]),
        (_, "consumer") => one_of(rng, &["c1", "c2", "c3", ""]),
        (_, "pid" | "iid" | "field") => one_of(rng, &["a", "a", "b", "7"]),
        (_, "min-idle-time" | "ms") => one_of(rng, &["0", "0", "1"]),
        (_, "idmp-duration") => one_of(rng, &["100", "500", "0"]),
        (_, "threshold") if rng.random() => rng.random_range(0..14).to_string(),
        ("xadd", "id") => {
            format!("{}{}", FAR_OFF_MS + rng.random_range(5..30), one_of(rng, &["", "-*", "-5"]))
        }
        ("xreadgroup", "id") if rng.random_bool(0.7) => ">".to_owned(),
        ("xread" | "xreadgroup", "id") if rng.random() => one_of(rng, &["0", "0", "$", "+", ">"]),
        ("xsetid", "last-id") => id(rng, 30),
        (_, "start" | "end") if rng.random() => {
            let widest = if argument == "start" { "-" } else { "+" };
            one_of(rng, &[widest, widest, widest, "0", "(0-0", "(+", "("])
        }
        (_, "start" | "end") => one_of(rng, &["", "", "("]) + &id(rng, 12),
        (_, "id" | "threshold" | "lastid" | "max-deleted-id" | "stream-id") => id(rng, 12),
        _ => return None,
    })
}

/// Requests that give a stream entries, groups and pending entries.
pub fn starting_data(rng: &mut SmallRng, key: &str) -> Vec<Words> {
    let mut lines = Vec::new();
    for ms in FAR_OFF_MS..FAR_OFF_MS + rng.random_range(1..12) {
        for _ in 0..rng.random_range(1..3) {
            let fields = one_of(rng, &["a 1", "a 1", "a 70000", "a text", "b 2", "a 1 b 2"]);
            lines.push(format!("xadd {key} {ms}-* {fields}"));
        }
    }
    lines.extend(["g1", "g2"].map(|group| format!("xgroup create {key} {group} 0")));
    for reader in ["g1 c1", "g1 c2", "g2 c1"] {
        let count = rng.random_range(1..6);
        lines.push(format!("xreadgroup group {reader} count {count} streams {key} >"));
    }
    lines.push(format!("xack {key} g{} {FAR_OFF_MS}", rng.random_range(1..3)));
    lines.iter().map(|line| Words::of(&line.split(' ').collect::<Vec<_>>())).collect()
}

/// Whether the replies are the same, but for the moment at which each was made.
pub fn agree(ours: &Frame, theirs: &Frame) -> bool {
    let flat = |map: &[(Frame, Frame)]| -> Vec<_> {
        map.iter().cloned().flat_map(<[_; 2]>::from).collect()
    };
    match (ours, theirs) {
        (Frame::Array(ours), Frame::Array(theirs)) => elements_agree(ours, theirs),
        (Frame::Map(ours), Frame::Map(theirs)) => elements_agree(&flat(ours), &flat(theirs)),
        _ => ours == theirs,
    }
}

fn elements_agree(ours: &[Frame], theirs: &[Frame]) -> bool {
    // A pending or claimed entry ends with a time and a count of deliveries.
    let is_row = matches!(theirs, [Frame::Bulk(_), .., Frame::Integer(_), Frame::Integer(_)]);
    let name_before = |at: usize| match at.checked_sub(1).map(|before| &theirs[before]) {
        Some(name @ Frame::Bulk(_)) => text(name),
        _ => String::new(),
    };
    let is_time =
        |at: usize| TIMES.contains(&&*name_before(at)) || (is_row && at + 2 == theirs.len());
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).enumerate().all(|(at, pair)| match pair {
            (Frame::Integer(_), Frame::Integer(_)) if name_before(at) == UNSPECIFIED => true,
            (&Frame::Integer(a @ 0..), &Frame::Integer(b @ 0..)) if is_time(at) => {
                a.abs_diff(b) <= CLOCK_SLACK_MS
            }
            (ours, theirs) => agree(ours, theirs),
        })
}
