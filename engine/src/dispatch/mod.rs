//! From a request to its handler: declarations, lookup, admission, locking and statistics.
//! Sockets, transactions and scripts all come through here.

mod allowance;
mod args;
mod batch;
mod blocked;
mod blocking;
mod category;
mod context;
mod declaration;
mod effect;
mod engine;
mod handler;
mod host;
mod key_watch;
mod keys;
mod named_slots;
mod nested;
mod outermost;
mod progress;
mod queue;
mod registration;
mod registry;
mod renaming;
mod reservation;
mod routing;
mod session;
mod snapshot;
mod transaction;
mod upload;

pub use allowance::{UNASKED_WORK_MAX, reply_within};
pub use args::{Args, Keyword};
pub use batch::Batch;
pub use blocked::Blocked;
pub use blocking::Wait;
pub use category::Categories;
pub use context::Context;
pub use declaration::{Arity, Command, Family, Flags, Group, Handler, Locking};
pub use effect::Effect;
pub use engine::{Engine, Worker};
pub use host::{Admission, Call, Grant, Host, Need, Origin};
pub use key_watch::KeyWatch;
pub use keys::{Access, KeySpec, Keys};
pub use progress::{Progress, Stop};
pub use registry::Registry;
pub use session::{Replies, Routing, Session};
pub use upload::{UPLOAD_BYTES_MIN, Upload};
