//! Changes a value in whichever encoding it has, and remembers what must be stored back.
//!
//! A packed value is changed where it lies while its length holds, and in a scratch buffer after.

use std::ops::Range;

use super::trail::Trail;
use super::{Large, PACKED_BYTES_MAX, ValueType, View};
use crate::config::Packing;
use crate::event::Event;

/// The stored value that an editor starts from.
pub enum Editing<'a, T: ?Sized> {
    Packed(&'a mut [u8]),
    Large(&'a mut T),
}

enum State<'a, T> {
    Stored(Editing<'a, T>),
    InScratch,
    Converted(Box<T>),
}

/// What an editor did.
pub enum Edit {
    Nothing,
    InPlace,
    /// The value is now the bytes in the scratch buffer.
    Packed,
    Large(Box<dyn Large>),
}

pub struct Editor<'a, T> {
    state: State<'a, T>,
    scratch: &'a mut Vec<u8>,
    pub packing: &'a Packing,
    changed: bool,
    /// If set, the events to announce in place of the one that the command named beforehand.
    pub events: Option<&'static [Event]>,
    /// If set, collects the names of the hash fields that are changed, for notifications.
    pub changed_fields: Option<&'a mut Vec<Vec<u8>>>,
    /// Set if a snapshot is reading the stored value, and must be given what an edit would change.
    pub trail: Option<&'a mut Trail>,
}

impl<'a, T: ValueType> Editor<'a, T> {
    #[inline]
    pub fn new(stored: Editing<'a, T>, scratch: &'a mut Vec<u8>, packing: &'a Packing) -> Self {
        Self {
            state: State::Stored(stored),
            scratch,
            packing,
            changed: false,
            events: None,
            changed_fields: None,
            trail: None,
        }
    }

    #[inline]
    pub fn view(&self) -> View<'_, T> {
        match &self.state {
            State::Stored(Editing::Packed(bytes)) => View::Packed(bytes),
            State::Stored(Editing::Large(large)) => View::Large(large),
            State::InScratch => View::Packed(self.scratch),
            State::Converted(large) => View::Large(large),
        }
    }

    /// The large form, if the value has it, and its trail. Call `mark_changed` on changing it.
    #[inline]
    pub(super) fn large_and_trail(&mut self) -> Option<(&mut T, Option<&mut Trail>)> {
        match &mut self.state {
            State::Stored(Editing::Large(large)) => Some((large, self.trail.as_deref_mut())),
            State::Converted(large) => Some((large, None)),
            _ => None,
        }
    }

    /// Likewise, for a change that no trail needs to hear of.
    #[inline]
    pub(super) fn large_mut(&mut self) -> Option<&mut T> {
        self.large_and_trail().map(|(large, _)| large)
    }

    /// Has the write stored and announced. The other changing methods do this themselves.
    #[inline]
    pub fn mark_changed(&mut self) {
        self.changed = true;
    }

    #[inline]
    pub(super) fn is_changed(&self) -> bool {
        self.changed
    }

    /// The bytes of a packed value, to change.
    #[inline]
    pub(super) fn packed_mut(&mut self) -> &mut [u8] {
        self.changed = true;
        match &mut self.state {
            State::Stored(Editing::Packed(bytes)) => bytes,
            State::InScratch => self.scratch,
            _ => unreachable!("the value is packed"),
        }
    }

    /// Replaces `range` of a packed value with `len` bytes, which the caller fills in.
    /// The result must stay within `PACKED_BYTES_MAX`.
    #[inline]
    pub(super) fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let gap = range.start..range.start + len;
        if len != range.len() {
            if let State::Stored(Editing::Packed(bytes)) = &self.state {
                self.scratch.clear();
                self.scratch.extend_from_slice(&bytes[..range.start]);
                self.scratch.resize(gap.end, 0);
                self.scratch.extend_from_slice(&bytes[range.end..]);
                self.state = State::InScratch;
            } else {
                let (old_len, new_len) =
                    (self.scratch.len(), self.scratch.len() - range.len() + len);
                self.scratch.resize(old_len.max(new_len), 0);
                self.scratch.copy_within(range.end..old_len, gap.end);
                self.scratch.truncate(new_len);
            }
            debug_assert!(self.scratch.len() <= PACKED_BYTES_MAX);
        }
        &mut self.packed_mut()[gap]
    }

    /// Replaces the whole value with a packed one.
    pub(super) fn set_packed(&mut self, bytes: &[u8]) {
        self.scratch.clear();
        self.scratch.extend_from_slice(bytes);
        (self.state, self.changed) = (State::InScratch, true);
    }

    /// Replaces the whole value with a large one.
    pub(super) fn set_large(&mut self, large: T) -> &mut T {
        (self.state, self.changed) = (State::Converted(Box::new(large)), true);
        self.large_mut().expect("it was just made large")
    }

    #[inline]
    pub fn finish(self) -> Edit {
        match self.state {
            _ if !self.changed => Edit::Nothing,
            State::Stored(_) => Edit::InPlace,
            State::InScratch => Edit::Packed,
            State::Converted(large) => Edit::Large(large),
        }
    }
}
