//! The memory that clients hold: their requests, replies, messages and subscriptions.
//!
//! Clients may use whatever the process's total has left beside the data, up to `maxmemory-clients`.
//! A small request takes its memory and is charged afterwards, so it never waits. For anything larger
//! the client asks first (`account`), and waits in `line` if the answer is "later". Clients are closed
//! (`closing`) only when one has stalled the line, or when what could not wait has passed the bound.

mod account;
mod closing;
mod holdings;
mod keeper;
mod line;
mod pool;

pub use account::Account;
pub use closing::{EVICTED, must_pause};
pub use holdings::{Holdings, cost_of_names};
pub use keeper::keep_within_bounds;
pub use line::{Ask, Purpose};
pub use pool::ClientMemory;
