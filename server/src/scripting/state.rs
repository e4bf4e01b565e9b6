//! What all workers share of scripting.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::busy::Busy;
use super::functions::Functions;
use super::scripts::Scripts;

#[derive(Default)]
pub struct Scripting {
    pub scripts: Scripts,
    pub functions: Functions,
    pub busy: Busy,
    /// What the interpreters held when each last said so.
    pub(super) lua_bytes: AtomicUsize,
}

impl Scripting {
    pub fn lua_bytes(&self) -> usize {
        self.lua_bytes.load(Relaxed)
    }
}
