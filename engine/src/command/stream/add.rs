//! `XADD` and `XSETID`, which move a stream's last ID.

use super::access::{edit, find};
use super::arguments::{amount, parse_id, split_id};
use super::effects::record_with_ids;
use super::idempotence::Sender;
use super::trim::{TRIMMED, TrimOptions, conclude};
use crate::command::prelude::*;
use crate::dispatch::Keyword;
use crate::value::Editor;
use crate::value::stream::{ENTRY_BYTES_MAX, Id, Stream, Trim, Trimmed};

const ADDED: Event = Event::stream("xadd");

/// The ID that `XADD` is asked to give.
#[derive(Clone, Copy, PartialEq)]
enum NewId {
    FromClock,
    Within { ms: u64 },
    Exactly(Id),
}

impl NewId {
    fn parse(text: &[u8]) -> Result<Self> {
        Ok(match split_id(text)? {
            (ms, Some(b"*")) => Self::Within { ms },
            _ => Self::Exactly(parse_id(text)?),
        })
    }

    #[inline]
    fn after(self, last: Id, now: u64) -> Result<Id> {
        let next = last.next().ok_or(CommandError::new(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        match self {
            Self::FromClock => Ok(next.max(Id { ms: now, sequence: 0 })),
            Self::Within { ms } if ms >= next.ms => Ok(next.max(Id { ms, sequence: 0 })),
            Self::Exactly(id) if id >= next => Ok(id),
            _ => Err(CommandError::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

struct Addition<'a> {
    may_create: bool,
    trim: Option<Trim>,
    sender: Option<Sender<'a>>,
    id: NewId,
    fields: &'a [&'a [u8]],
}

enum Added {
    New(Id, Option<Trimmed>),
    /// Its producer has sent it before.
    Duplicate(Id),
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(mut args: Args<'a>, cx: &Context) -> Result<Self> {
        let (mut trim, mut may_create, mut sender) = (TrimOptions::default(), true, None);
        let id = loop {
            let word = match args.optional() {
                None | Some(b"*") => break NewId::FromClock,
                Some(word) => Keyword::new(word),
            };
            if *word == *b"nomkstream" {
                may_create = false;
            } else if !(trim.take(&word, &mut args)?
                || Sender::take(&mut sender, &word, &mut args)?)
            {
                break NewId::parse(word.original)?;
            }
        };
        // Redis sends its replicas the ID that it chose, and leaves the option beside it.
        if sender.is_some() && id != NewId::FromClock && !cx.session.replays {
            return Err(CommandError::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let (trim, fields) = (trim.finish(false, cx)?, args.rest());
        if fields.is_empty() || !fields.len().is_multiple_of(2) {
            return Err(CommandError::wrong_arity("xadd"));
        }
        if id == NewId::Exactly(Id::ZERO) {
            return Err(CommandError::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        if fields.iter().map(|text| text.len()).sum::<usize>() > ENTRY_BYTES_MAX {
            return Err(CommandError::new("ERR Elements are too large to be stored"));
        }
        Ok(Self { may_create, trim, sender, id, fields })
    }

    /// It cannot fail on a new stream.
    #[inline]
    fn apply(&self, editor: &mut Editor<Stream>, now: u64) -> Result<Added> {
        let (packing, stream) = (editor.packing, editor.stream());
        stream.producers.sweep(now);
        let sent = self.sender.as_ref().map(|it| (it.producer, it.message_name(self.fields)));
        let unjudged = sent.as_ref().filter(|_| self.id == NewId::FromClock);
        if let Some(id) = unjudged.and_then(|(by, name)| stream.producers.find(by, name, now)) {
            stream.producers.duplicates = stream.producers.duplicates.saturating_add(1);
            return Ok(Added::Duplicate(id));
        }
        let id = self.id.after(stream.log.last_id(), now)?;
        stream.log.append(id, self.fields, packing);
        if let Some((producer, name)) = &sent {
            stream.producers.record(producer, name, id);
        }
        let trimmed = self.trim.as_ref().map(|trim| stream.trim(trim));
        if trimmed.as_ref().is_some_and(|trimmed| trimmed.entries > 0) {
            editor.events = Some(&[ADDED, TRIMMED]);
        }
        editor.mark_changed();
        Ok(Added::New(id, trimmed))
    }

    fn record(&self, cx: &mut Context, key: &[u8], id: Id) {
        record_with_ids(cx, &[b"XADD", key], &[id], self.fields);
        if let Some(sender) = &self.sender {
            let name = sender.message_name(self.fields);
            record_with_ids(cx, &[b"XIDMPRECORD", key, sender.producer, &name], &[id], &[]);
        }
    }
}

pub fn xadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, now) = (args.bytes()?, cx.now());
    let addition = Addition::parse(args, cx)?;
    if !addition.may_create && find(cx, key, Lookup::STAMP)?.is_none() {
        reply.null();
        return Ok(());
    }
    match cx.upsert::<Stream, _>(key, ADDED, |editor, _| addition.apply(editor, now))? {
        Added::New(id, trimmed) => {
            if cx.is_recording() {
                addition.record(cx, key, id);
            }
            trimmed.into_iter().for_each(|trimmed| _ = conclude(cx, key, trimmed));
            id.reply(reply);
        }
        Added::Duplicate(id) => id.reply(reply),
    }
    Ok(())
}

pub fn xsetid(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let too_small = |what: &str, than: &str| {
        Err(CommandError::text(format!(
            "ERR The {what} specified in XSETID is smaller than {than}"
        )))
    };
    let (key, id) = (args.bytes()?, parse_id(args.bytes()?)?);
    let (mut added, mut max_deleted) = (None, Id::ZERO);
    while let Some(word) = args.keyword() {
        match &*word {
            b"entriesadded" => {
                added = Some(amount(&mut args, "ERR entries_added must be positive")?)
            }
            b"maxdeletedid" => max_deleted = parse_id(args.bytes()?)?,
            _ => return Err(CommandError::SYNTAX),
        }
        if id < max_deleted {
            return too_small("ID", "the provided max_deleted_entry_id");
        }
    }
    let log = &find(cx, key, Lookup::STAMP)?.ok_or(CommandError::NO_SUCH_KEY)?.log;
    if id < log.max_deleted {
        return too_small("ID", "current max_deleted_entry_id");
    }
    if log.has_after(id) {
        return too_small("ID", "the target stream top item");
    }
    if added.is_some_and(|added| added < log.len()) {
        return too_small("entries_added", "the target stream length");
    }
    edit(cx, key, |Stream { log, .. }| {
        log.set_last_id(id);
        log.added = added.map_or(log.added, |added| added as u64);
        if max_deleted != Id::ZERO {
            log.max_deleted = max_deleted;
        }
    });
    cx.note_quiet_change(key, Some(Event::stream("xsetid")));
    reply.ok();
    Ok(())
}
