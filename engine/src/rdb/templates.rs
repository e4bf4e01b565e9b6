//! From Redis 8.10, hashes with the same fields may share a template of their names. A file gives
//! each template once, before the hashes that refer to it by its ID.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::error::{Cause, Result};

pub type Names = Arc<[Vec<u8>]>;

/// The splitter adds to them while decoders read.
#[derive(Default)]
pub struct Templates(RwLock<BTreeMap<u64, Names>>);

impl Templates {
    pub fn add(&self, id: u64, names: Names) -> Result {
        match self.0.write().insert(id, names) {
            None => Ok(()),
            Some(_) => Err(Cause::Corrupt("two templates have one ID")),
        }
    }

    pub fn names(&self, id: u64) -> Result<Names> {
        self.0.read().get(&id).cloned().ok_or(Cause::Corrupt("a hash's template is missing"))
    }
}
