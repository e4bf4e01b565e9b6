//! The words for the stream commands.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::words::Words;

/// IDs lie beyond this, so that `*` counts up from the last one and does not read the clock.
pub const FAR_OFF_MS: u64 = 9_000_000_000_000;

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
