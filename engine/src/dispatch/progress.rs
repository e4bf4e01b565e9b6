//! How far a batch of requests got.

/// Why a batch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// All ran, time is up, the replies want writing, or a handler called `end_batch`.
    Done,
    /// The next request waits for a lock or for room. Let other clients run, then try it again
    /// promptly or call `Session::stand_down`: others are waiting behind it.
    Retry,
    /// The host deferred the next request. The same choice follows as for `Retry`.
    Deferred,
    /// The last request that ran has no reply yet; see `Session::take_blocked`.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The number of requests that ran.
    pub done: usize,
    pub stop: Stop,
    /// How long they took.
    pub nanos: u64,
    /// When they ended, in UNIX milliseconds.
    pub now_ms: u64,
}
