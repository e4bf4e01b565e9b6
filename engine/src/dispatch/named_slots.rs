//! What a cluster node routes a request by.

use crate::slots::Slot;

/// The slots that a request or a transaction names.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum NamedSlots {
    #[default]
    Nothing,
    One(Slot),
    Several,
}

impl NamedSlots {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, slots) | (slots, Self::Nothing) => slots,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}
