//! A *round*: the clients that one wake-up of a worker finds ready.
//!
//! The larger a round, the less each of its requests costs. A worker naps to collect more only as
//! `lull` allows, since doing so under any load triples the usual wait of a request.

use std::cell::Cell;

/// With more, the kernel's state of a socket would leave the cache between its read and its write.
pub const CLIENTS_MAX: usize = 64;
/// Lets each of them take all its steps before the next round is fetched.
pub const POLLS_MAX: u32 = 5 * CLIENTS_MAX as u32;
/// Fewer gain nothing by keeping in step.
const CROWD_MIN: usize = 4;

thread_local! {
    static CLIENTS: Cell<usize> = const { Cell::new(0) };
    static CLIENTS_BEFORE: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn begin() {
    CLIENTS_BEFORE.set(CLIENTS.take());
}

/// Counts a client, and says whether the round is crowded.
#[inline]
pub fn join() -> bool {
    CLIENTS.set(CLIENTS.get() + 1);
    is_crowded()
}

/// A round's size is not known until it ends, so the one before stands in.
#[inline]
pub fn is_crowded() -> bool {
    CLIENTS.get().max(CLIENTS_BEFORE.get()) >= CROWD_MIN
}
