//! An entry's ID: a time in milliseconds, and a sequence number within it.

use std::fmt;
use std::ops::Deref;

use ebbcache_protocol::Reply;

use crate::memory::movable;

const TEXT_BYTES_MAX: usize = 2 * 20 + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub sequence: u64,
}

impl Id {
    /// No entry has it.
    pub const ZERO: Self = Self { ms: 0, sequence: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };

    #[inline]
    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    #[inline]
    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    #[inline]
    pub fn text(self) -> impl Deref<Target = [u8]> {
        let (mut bytes, mut digits) = ([b'-'; TEXT_BYTES_MAX], itoa::Buffer::new());
        let ms = digits.format(self.ms).as_bytes();
        let start = ms.len() + 1;
        bytes[..ms.len()].copy_from_slice(ms);
        let sequence = digits.format(self.sequence).as_bytes();
        let len = start + sequence.len();
        bytes[start..len].copy_from_slice(sequence);
        Text { bytes, len }
    }

    /// Writes it as a bulk string.
    #[inline]
    pub fn reply(self, reply: &mut Reply) {
        reply.bulk(&*self.text());
    }
}

struct Text {
    bytes: [u8; TEXT_BYTES_MAX],
    len: usize,
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

movable!(plain Id);

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.sequence)
    }
}

impl From<Id> for u128 {
    #[inline]
    fn from(id: Id) -> Self {
        Self::from(id.ms) << 64 | Self::from(id.sequence)
    }
}

impl From<u128> for Id {
    #[inline]
    fn from(bits: u128) -> Self {
        Self { ms: (bits >> 64) as u64, sequence: bits as u64 }
    }
}
