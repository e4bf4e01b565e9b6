//! `XTRIM`, and the options for trimming that `XADD` has too.

use super::arguments::{amount, parse_id, references_named};
use super::effects::record_trim;
use crate::command::prelude::*;
use crate::dispatch::Keyword;
use crate::value::stream::{References, Stream, Threshold, Trim, Trimmed};

pub const TRIMMED: Event = Event::stream("xtrim");
/// An approximate trim with no `LIMIT` removes at most this many full chunks' worth, or entries.
const DEFAULT_LIMIT_CHUNKS: usize = 100;
const DEFAULT_LIMIT_MAX: usize = 1_000_000;
const DEFAULT_LIMIT_OF_UNBOUNDED_CHUNKS: usize = 10_000;

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// False if `word` is none of these options.
    pub fn take(&mut self, word: &Keyword, args: &mut Args) -> Result<bool> {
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
    pub fn finish(self, is_required: bool, cx: &Context) -> Result<Option<Trim>> {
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
pub fn conclude(cx: &mut Context, key: &[u8], trimmed: Trimmed) -> usize {
    if trimmed.entries > 0 && cx.is_recording() {
        record_trim(cx, key, trimmed.left, trimmed.references);
    }
    let bytes = trimmed.garbage.heap_bytes();
    if bytes > 0 {
        cx.free(Box::new(trimmed.garbage), bytes);
    }
    trimmed.entries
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
