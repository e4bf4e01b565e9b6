//! Waiting for something that another process does.

use std::thread;
use std::time::{Duration, Instant};

/// How long any wait may last. Generous, since only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Polls until `done` holds, and panics naming `what` if it does not within [`TIMEOUT`].
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !done() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}
