//! The parts of the stream commands' replies that follow the clock.

use ebbcache_tests::{Frame, text};

const CLOCK_SLACK_MS: u64 = 10_000;
const TIMES: [&str; 4] = ["idle", "inactive", "seen-time", "active-time"];
/// It describes how Redis stores a stream.
const UNSPECIFIED: &str = "radix-tree-nodes";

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
