//! RESP2 and RESP3 requests and replies, and the text syntaxes that Redis defines for numbers,
//! patterns and quoted words. No I/O, and no knowledge of commands.

mod frame;
pub mod glob;
mod loans;
pub mod number;
mod output;
pub mod quoting;
mod reply;
mod request;
mod token;

pub use frame::Frame;
pub use reply::{Deferred, Reply, Resp};
pub use request::{AwaitedArgument, Limits, Parsed, ProtocolError, RequestParser, encode_request};
pub use token::{MalformedReply, Token};
