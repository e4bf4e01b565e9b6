//! An interpreter's copies of what the server knows. Each is compiled when it is first called.

mod libraries;
mod scripts;

pub use libraries::CompiledLibraries;
pub use scripts::{CompiledScripts, NO_SCRIPT, Named};
