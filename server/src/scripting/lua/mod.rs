//! A thin layer over the C API of Lua 5.1. All of scripting's `unsafe` is in this folder.
//!
//! Lua reports errors with `longjmp`, which runs no destructors. So **code that holds a `Stack` or
//! a `Frame` keeps no value with a destructor** across a call that pushes, stores or fails. Buffers
//! live in the `Heap` or in the `Run` instead, both of which outlast the jump.
//!
//! Binding generators avoid that rule with a protected call around each operation, which costs
//! more than a whole one-command script does here.

mod arguments;
mod frame;
mod heap;
mod stack;
mod state;

pub use frame::{Frame, Native};
pub use heap::Halt;
pub use stack::{Kept, Slot, Stack, Value};
pub use state::Lua;
