//! A bit for each handle of an arena, in blocks that are made when their first bit is set.
//!
//! Cost: at most 1/32 of the arena, and nothing where no entry has been marked.

use crate::memory::Handle;

const WORDS: usize = 64;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Default)]
pub struct Marks {
    blocks: Vec<Option<Box<[u64; WORDS]>>>,
    made: usize,
}

/// The block, the word within it, and the mask.
#[inline]
fn place_of(entry: Handle) -> (usize, usize, u64) {
    let bit = bytemuck::cast::<_, u32>(entry) as usize;
    (bit / WORD_BITS / WORDS, bit / WORD_BITS % WORDS, 1 << (bit % WORD_BITS))
}

impl Marks {
    #[inline]
    pub fn has(&self, entry: Handle) -> bool {
        let (block, word, mask) = place_of(entry);
        matches!(self.blocks.get(block), Some(Some(words)) if words[word] & mask != 0)
    }

    pub fn set(&mut self, entry: Handle, is_marked: bool) {
        if self.has(entry) == is_marked {
            return;
        }
        let (block, word, mask) = place_of(entry);
        if block >= self.blocks.len() {
            self.blocks.resize(block + 1, None);
        }
        self.made += usize::from(self.blocks[block].is_none());
        self.blocks[block].get_or_insert_with(|| Box::new([0; WORDS]))[word] ^= mask;
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.blocks[..]) + self.made * size_of::<[u64; WORDS]>()
    }
}
