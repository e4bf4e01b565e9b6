//! The commands that run and manage Lua.

pub mod functions;
pub mod scripts;
