//! What scripts find in their globals: Redis's choice of Lua's libraries, and its additions.
//!
//! All scripts and functions of a worker share these tables, so each is sealed.

mod base;
mod bit;
mod define;
mod failure;
mod globals;
mod json;
mod msgpack;
mod random;
mod records;
mod redis;
mod register;

pub use failure::{error_text, record_failure};
pub use globals::install;
