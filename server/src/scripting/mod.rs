//! Lua scripts and function libraries.
//!
//! ```text
//! commands     EVAL, SCRIPT, FCALL and FUNCTION
//! changes      adds and removes libraries
//! execute      chooses the interpreter: the worker's own, or the one that all share
//! compiled     an interpreter's copies of the scripts and the libraries
//! interpreter  one Lua state: compiles code, runs it, and keeps its memory bounded
//!   sandbox    `redis`, `cjson` and the other globals
//!   proof      what is certain about code before it runs
//!   convert    between RESP and Lua values
//!   lua        Lua itself, behind safe types
//!   run        one run: its commands, its time, its failure
//! state        what all workers share: `scripts`, `functions` and `busy`
//! ```
//!
//! A script leaves nothing behind, so it does not matter which worker runs it. The same holds for
//! a library that is proved never to change its variables. Any other library runs in the shared
//! interpreter, under the wide token, so that its variables exist once.

mod busy;
mod changes;
pub mod commands;
mod compiled;
mod convert;
mod execute;
mod facts;
mod functions;
mod interpreter;
mod lists;
mod lua;
mod proof;
mod run;
mod sandbox;
mod scripts;
mod shebang;
mod state;
mod task;

pub use changes::adopt_library;
pub use commands::{allows_stale, effect_of};
pub use state::Scripting;
