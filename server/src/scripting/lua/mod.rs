//! A safe layer over Lua 5.1. All of scripting's `unsafe` is in this folder.
//!
//! Lua reports errors with `longjmp`, which runs no destructors. Here no jump ever crosses the
//! Rust code that holds a `Stack` or a `Frame`:
//!
//! - A native function fails by returning `Raised`. The jump is made once it has returned.
//! - Lua code runs only under a protected call.
//! - The other calls into Lua could fail only for want of memory, so the allocator does not refuse
//!   them. It marks the script as halted, and the method gives `Raised`. What could go far past the
//!   limit in one step is checked first, or protected.
//!
//! Binding generators instead protect every operation, which costs more than a whole one-command
//! script does here.

mod arguments;
mod errors;
mod frame;
mod heap;
mod layout;
mod objects;
mod registry;
mod shared;
mod stack;
mod state;
mod tables;
mod text;

pub use frame::{Frame, Native, Outcome, Return};
pub use heap::Halt;
pub use objects::{Closure, Object, Prototype, Table};
pub use registry::Kept;
pub use stack::{Raised, Result, Slot, Stack, Value};
pub use state::Lua;
