//! The argument forms and the errors that the stream commands share.

use smallvec::SmallVec;

use crate::command::common::parse_cursor;
use crate::command::prelude::*;
use crate::value::stream::{Id, References};

const BAD_ID: CommandError =
    CommandError::new("ERR Invalid stream ID specified as stream command argument");
const ID_TEXT_MAX: usize = 127;

pub type Ids = SmallVec<[Id; 8]>;

/// The milliseconds, and the text of the sequence number if there is one.
#[inline]
pub fn split_id(text: &[u8]) -> Result<(u64, Option<&[u8]>)> {
    if text.len() > ID_TEXT_MAX {
        return Err(BAD_ID);
    }
    let dash = text.iter().position(|&byte| byte == b'-');
    let ms = parse_part(&text[..dash.unwrap_or(text.len())])?;
    Ok((ms, dash.map(|dash| &text[dash + 1..])))
}

/// Redis reads it as it reads a cursor.
#[inline]
fn parse_part(text: &[u8]) -> Result<u64> {
    parse_cursor(text).or(Err(BAD_ID))
}

#[inline]
fn parse_id_or(text: &[u8], missing_sequence: u64) -> Result<Id> {
    let (ms, sequence) = split_id(text)?;
    Ok(Id { ms, sequence: sequence.map_or(Ok(missing_sequence), parse_part)? })
}

#[inline]
pub fn parse_id(text: &[u8]) -> Result<Id> {
    parse_id_or(text, 0)
}

pub fn parse_ids(texts: &[&[u8]]) -> Result<Ids> {
    texts.iter().map(|text| parse_id(text)).collect()
}

/// An ID, or `-` or `+` for the lowest or highest.
pub fn parse_position(text: &[u8], missing_sequence: u64) -> Result<Id> {
    match text {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => parse_id_or(text, missing_sequence),
    }
}

/// The first ID of an interval, which `(` leaves out.
pub fn parse_start(text: &[u8]) -> Result<Id> {
    let Some(excluded) = text.strip_prefix(b"(") else { return parse_position(text, 0) };
    parse_id(excluded)?.next().ok_or(CommandError::new("ERR invalid start ID for the interval"))
}

pub fn parse_end(text: &[u8]) -> Result<Id> {
    let Some(excluded) = text.strip_prefix(b"(") else { return parse_position(text, u64::MAX) };
    let end = parse_id_or(excluded, u64::MAX)?.previous();
    end.ok_or(CommandError::new("ERR invalid end ID for the interval"))
}

/// `word` is in lower case.
pub fn references_named(word: &[u8]) -> Option<References> {
    match word {
        b"keepref" => Some(References::Keep),
        b"delref" => Some(References::Delete),
        b"acked" => Some(References::Acknowledged),
        _ => None,
    }
}

/// Any integer; anything else gets `error`.
pub fn integer_or(args: &mut Args, error: &'static str) -> Result<i64> {
    args.integer_or(i64::MIN..=i64::MAX, CommandError::new(error))
}

pub fn amount(args: &mut Args, if_negative: &'static str) -> Result<usize> {
    args.integer()?.try_into().or(Err(CommandError::new(if_negative)))
}

/// A count of which zero, or less, means no limit.
pub fn count_or_all(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

#[cold]
pub fn no_key_or_group(key: &[u8], group: &[u8], after: &str) -> CommandError {
    let head = b"NOGROUP No such key '";
    CommandError::text(
        [head, key, b"' or consumer group '", group, b"'", after.as_bytes()].concat(),
    )
}

#[cold]
pub fn no_group(key: &[u8], group: &[u8]) -> CommandError {
    let head = b"NOGROUP No such consumer group '";
    CommandError::text([head, group, b"' for key name '", key, b"'"].concat())
}
