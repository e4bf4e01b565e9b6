//! The commands that a client has queued since `MULTI`.

use smallvec::SmallVec;

use super::named_slots::NamedSlots;
use super::{Command, Effect, Flags, Upload};
use crate::keyspace::Wanted;

/// Most transactions have no more words than this.
const USUAL_WORDS: usize = 32;

/// Whether the running transaction can be taken back, to wait for memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restart {
    Impossible,
    /// It has only read so far.
    Possible,
    Wanted,
}

#[derive(Default)]
pub struct Transaction {
    /// The words of all queued requests, end to end.
    text: Vec<u8>,
    word_ends: Vec<usize>,
    /// The words that are not in `text`, each with its index in `word_ends`.
    uploads: Vec<(usize, Upload)>,
    upload_bytes: usize,
    /// Each command, with where its words end in `word_ends`.
    commands: Vec<(&'static Command, usize)>,
    pub(super) wanted: Wanted,
    pub(super) slots: NamedSlots,
    /// What the last queued `SELECT` names.
    pub(super) database: Option<usize>,
    /// Those of all queued commands.
    pub(super) flags: Flags,
    pub(super) effect: Effect,
    /// How many of them may write.
    pub(super) writers: usize,
    /// The room that the queued commands need.
    pub(super) need: usize,
    /// The part of that which uploads take already.
    pub(super) kept_bytes: usize,
    /// Whether a command was refused, so that `EXEC` must be too.
    pub(super) doomed: bool,
}

impl Transaction {
    pub(super) fn new() -> Self {
        Self {
            text: Vec::with_capacity(USUAL_WORDS * 16),
            word_ends: Vec::with_capacity(USUAL_WORDS),
            ..Self::default()
        }
    }

    /// Lets go of the queued commands, none of which will run.
    pub(super) fn doom(&mut self) {
        *self = Self { doomed: true, slots: self.slots, ..Self::default() };
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        command: &'static Command,
        request: &[&[u8]],
        uploads: &[Upload],
    ) {
        for word in request {
            match Upload::behind(word, uploads) {
                Some(upload) => {
                    self.uploads.push((self.word_ends.len(), upload.clone()));
                    self.upload_bytes += word.len();
                }
                None => self.text.extend_from_slice(word),
            }
            self.word_ends.push(self.text.len());
        }
        self.commands.push((command, self.word_ends.len()));
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn bytes(&self) -> usize {
        let lists = size_of_val(&self.word_ends[..]) + size_of_val(&self.commands[..]);
        self.text.len() + self.upload_bytes + lists
    }

    pub(super) fn uploads(&self) -> impl Iterator<Item = &Upload> {
        self.uploads.iter().map(|(_, upload)| upload)
    }

    #[inline]
    pub(super) fn for_each_request(&self, mut visit: impl FnMut(&'static Command, &[&[u8]])) {
        let mut start = 0;
        let word = |&end: &usize| &self.text[std::mem::replace(&mut start, end)..end];
        let mut words: SmallVec<[&[u8]; USUAL_WORDS]> = self.word_ends.iter().map(word).collect();
        self.uploads.iter().for_each(|(index, upload)| words[*index] = upload.bytes());
        let mut first = 0;
        for &(command, end) in &self.commands {
            visit(command, &words[std::mem::replace(&mut first, end)..end]);
        }
    }
}
