//! The commands that work at the ends of the log: `XADD`, `XTRIM` and `XSETID`.

use super::access::{edit, find};
use super::arguments::{parse_id, references_named, split_id};
use super::effects::{record_trim, record_with_ids};
use super::idempotence::Sender;
use crate::command::prelude::*;
use crate::dispatch::Keyword;
use crate::value::Editor;
use crate::value::stream::{ENTRY_BYTES_MAX, Id, References, Stream, Threshold, Trim, Trimmed};

const ADDED: Event = Event::stream("xadd");
const TRIMMED: Event = Event::stream("xtrim");
/// An approximate trim with no `LIMIT` removes at most this many full chunks' worth, or entries.
const DEFAULT_LIMIT_CHUNKS: usize = 100;
const DEFAULT_LIMIT_MAX: usize = 1_000_000;
const DEFAULT_LIMIT_OF_UNBOUNDED_CHUNKS: usize = 10_000;

#[derive(Default)]
struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// False if `word` is none of these options.
    fn take(&mut self, word: &Keyword, args: &mut Args) -> Result<bool> {
        match &**word {
            name @ (b"maxlen" | b"minid") if !args.is_empty() => {
                if self.threshold.is_some() {
                    return Err(CommandError::new(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not \
                         compatible",
                    ));
                }
                if let [b"~" | b"=", _, ..] = args.rest() {
                    self.is_approximate = args.bytes()? == b"~";
                }
                self.threshold = Some(match name {
                    b"minid" => Threshold::Id(parse_id(args.bytes()?)?),
                    _ => Threshold::Length(amount(args, "ERR The MAXLEN argument must be >= 0.")?),
                });
            }
            b"limit" if !args.is_empty() => {
                self.limit = Some(amount(args, "ERR The LIMIT argument must be >= 0.")?);
            }
            name if self.references.is_none() => {
                self.references = references_named(name);
                return Ok(self.references.is_some());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    fn finish(self, is_required: bool, cx: &Context) -> Result<Option<Trim>> {
        let Self { threshold, is_approximate, limit, references } = self;
        // Redis makes an approximate trim exact for its replicas, and leaves the limit beside it.
        let limit = limit.filter(|_| !cx.session.replays);
        let fault = match (threshold, limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if is_required => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !is_approximate => "LIMIT cannot be used without the special ~ option",
            _ => "",
        };
        if !fault.is_empty() {
            return Err(CommandError::text(format!("ERR syntax error, {fault}")));
        }
        let limit = match (limit, cx.config().packing.stream_node_entries) {
            (Some(limit @ 1..), _) => limit,
            (None, 0) if is_approximate => DEFAULT_LIMIT_OF_UNBOUNDED_CHUNKS,
            (None, entries) if is_approximate => {
                entries.saturating_mul(DEFAULT_LIMIT_CHUNKS).min(DEFAULT_LIMIT_MAX)
            }
            _ => usize::MAX,
        };
        let references = references.unwrap_or_default();
        Ok(threshold.map(|threshold| Trim { threshold, is_approximate, limit, references }))
    }
}

/// Records a trim and frees what it has left over. Gives the number of entries that it removed.
#[inline]
fn conclude(cx: &mut Context, key: &[u8], trimmed: Trimmed) -> usize {
    if trimmed.entries > 0 && cx.is_recording() {
        record_trim(cx, key, trimmed.left, trimmed.references);
    }
    let bytes = trimmed.garbage.heap_bytes();
    if bytes > 0 {
        cx.free(Box::new(trimmed.garbage), bytes);
    }
    trimmed.entries
}

fn amount(args: &mut Args, if_negative: &'static str) -> Result<usize> {
    args.integer()?.try_into().or(Err(CommandError::new(if_negative)))
}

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
        if sender.is_some() && id != NewId::FromClock {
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
        if let Some(id) = sent.as_ref().and_then(|(by, name)| stream.producers.find(by, name, now))
        {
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

pub fn xtrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut options) = (args.bytes()?, TrimOptions::default());
    while let Some(word) = args.keyword() {
        if !options.take(&word, &mut args)? {
            return Err(CommandError::SYNTAX);
        }
    }
    let trim = options.finish(true, cx)?.expect("it is required");
    let trimmed = cx.update::<Stream, _>(key, TRIMMED, |editor| {
        let trimmed = editor.stream().trim(&trim);
        if trimmed.entries > 0 {
            editor.mark_changed();
        }
        Ok(trimmed)
    })?;
    reply.count(trimmed.map_or(0, |trimmed| conclude(cx, key, trimmed)));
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
