//! A large argument that is read straight into a block, which a string can then keep as it is.

use std::sync::Arc;

use super::Engine;
use crate::memory::Block;
use crate::value::Value;

/// A shorter argument is cheap to copy, and is read along with its neighbours.
pub const UPLOAD_BYTES_MIN: usize = 256 << 10;

#[derive(Clone)]
pub struct Upload {
    engine: Arc<Engine>,
    /// Taken only to be freed.
    block: Option<Arc<Block>>,
    len: usize,
}

impl Upload {
    /// Its memory becomes resident only as it is filled.
    pub fn new(engine: &Arc<Engine>, len: usize) -> Self {
        Self { engine: Arc::clone(engine), block: Some(Arc::new(Block::new(len))), len }
    }

    fn block(&self) -> &Arc<Block> {
        self.block.as_ref().expect("it has not been dropped")
    }

    pub fn bytes(&self) -> &[u8] {
        &self.block()[..self.len]
    }

    /// Only before it has been cloned.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let block = self.block.as_mut().and_then(Arc::get_mut).expect("it is not shared yet");
        &mut block[..self.len]
    }

    /// The one among `uploads` that `word` was borrowed from, whole.
    #[inline]
    pub(super) fn behind<'u>(word: &[u8], uploads: &'u [Self]) -> Option<&'u Self> {
        let candidates = if word.len() < UPLOAD_BYTES_MIN { &[] } else { uploads };
        candidates.iter().find(|upload| std::ptr::eq(upload.bytes(), word))
    }

    pub(super) fn to_string_value(&self) -> Value<'static> {
        Value::shared_string(Arc::clone(self.block()), self.len)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(block) = self.block.take().and_then(Arc::into_inner) {
            self.engine.keyspace.free_uncharged(Box::new(block), self.len);
        }
    }
}
