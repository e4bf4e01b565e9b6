//! The *shape* of a name: its words and separators, with a `*` for whatever cannot be a word.
//!
//! ```text
//! :1:product:7                        :1:product:*
//! celery-task-meta-0b7e9c1a-52f0-…    celery-task-meta-*
//! reset:ada@example.com:token         reset:*:token
//! user:ada                            user:ada
//! ```
//!
//! One name cannot tell that `ada` is no word of the application's. `grouping` sees that from many.
//! A name is made of *fields*, between strong separators, and a field of *pieces*, between weak ones.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::PrefixRule;

pub const STAR: u8 = b'*';
const LEN_MAX: usize = 64;
/// So much of a name is looked at.
const READ_MAX: usize = 256;
const WORD_LEN_MAX: usize = 20;
const CAMEL_CASE_LEN_MAX: usize = 40;
/// So many letters from `a` to `f` are part of a hash.
const HEX_LEN_MIN: usize = 8;

pub fn is_strong(byte: u8) -> bool {
    matches!(byte, b':' | b'/' | b'|' | b'{' | b'}')
}

/// Of either strength. The exceptions belong to addresses, encodings and patterns.
pub fn is_separator(byte: u8) -> bool {
    byte == b' ' || (byte.is_ascii_punctuation() && !matches!(byte, b'@' | b'%' | b'+' | STAR))
}

/// The text up to the first separator, that separator if there is one, and the rest.
#[inline]
pub fn split(text: &[u8], separates: impl Fn(u8) -> bool) -> (&[u8], Option<u8>, &[u8]) {
    match text.iter().position(|&byte| separates(byte)) {
        Some(at) => (&text[..at], Some(text[at]), &text[at + 1..]),
        None => (text, None, &[]),
    }
}

fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

fn is_number(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

/// Whether a person might have typed it: `user`, `GET`, `orderItems`, `v2`, `città`.
fn is_word(text: &[u8]) -> bool {
    if !text.iter().all(u8::is_ascii_alphabetic) {
        let is_letter = |it: char| !(it.is_ascii() || it.is_numeric()) || it.is_alphabetic();
        return match text {
            [b'v', version @ ..] if version.len() <= 2 && is_number(version) => true,
            _ if text.is_ascii() || text.len() > CAMEL_CASE_LEN_MAX => false,
            _ => str::from_utf8(text).is_ok_and(|text| text.chars().all(is_letter)),
        };
    }
    let humps = text.iter().skip(1).filter(|byte| byte.is_ascii_uppercase()).count();
    let fits = match humps == 0 || humps == text.len() - 1 {
        true => text.len() <= WORD_LEN_MAX,
        false => text.len() <= CAMEL_CASE_LEN_MAX && 3 * humps <= text.len(),
    };
    fits && !(text.len() >= HEX_LEN_MIN && is_hex(text))
}

/// A shape or a family's name, while it is being written.
#[derive(Clone, Default)]
pub struct Pattern {
    text: SmallVec<[u8; LEN_MAX]>,
    is_full: bool,
}

impl Pattern {
    pub fn push(&mut self, text: &[u8]) {
        if self.text.len() + text.len() >= LEN_MAX {
            self.push_star();
            self.is_full = true;
        } else if !self.is_full {
            self.text.extend_from_slice(text);
        }
    }

    /// Where the last word, star or brace ends.
    fn end_of_content(&self) -> usize {
        let is_content = |&byte: &u8| !is_separator(byte) || matches!(byte, b'{' | b'}');
        self.text.iter().rposition(is_content).map_or(0, |at| at + 1)
    }

    /// A token may have separators of its own, so a star takes in all before it but a word's.
    pub fn push_star(&mut self) {
        let end = self.end_of_content();
        self.text.truncate(match self.text[..end].last() {
            Some(&STAR) => end - 1,
            None | Some(b'{') => end,
            Some(_) => end + 1,
        });
        self.text.push(STAR);
    }

    pub fn finish(mut self) -> SmallVec<[u8; LEN_MAX]> {
        if matches!(self.text[..self.end_of_content()].last(), None | Some(&STAR)) {
            self.push_star();
        }
        self.text
    }

    fn push_field(&mut self, mut field: &[u8]) {
        let (mut follows_id, mut is_in_token) = (false, false);
        while !field.is_empty() {
            let (piece, separator, rest) = split(field, is_separator);
            let letters = piece.iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let (stem, number) = piece.split_at(letters);
            if !is_in_token && is_word(piece) && !(follows_id && is_hex(piece)) {
                self.push(piece);
                follows_id = false;
            } else {
                // As in `user17`.
                let is_numbered =
                    !is_in_token && is_number(number) && !is_hex(stem) && is_word(stem);
                self.push(if is_numbered { stem } else { &[] });
                self.push_star();
                (follows_id, is_in_token) = (true, is_in_token || !(is_numbered || is_hex(piece)));
            }
            is_in_token &= matches!(separator, Some(b'-' | b'_'));
            self.push(separator.as_slice());
            field = rest;
        }
        if follows_id {
            self.push_star();
        }
    }
}

fn shape_of(name: &[u8]) -> SmallVec<[u8; LEN_MAX]> {
    // Django begins each name with the cache's version, which is no id.
    let version = match name {
        [b':', b'0'..=b'9', b':', ..] => 3,
        [b':', b'0'..=b'9', b'0'..=b'9', b':', ..] => 4,
        _ => 0,
    };
    let (mut shape, is_cut) = (Pattern::default(), name.len() > READ_MAX);
    shape.push(&name[..version]);
    let mut left = &name[version..name.len().min(READ_MAX)];
    while !shape.is_full {
        let (field, separator, rest) = split(left, is_strong);
        // An e-mail address, which may be written as in a URL, is made of words.
        if field.iter().any(|byte| matches!(byte, b'@' | b'%')) || (is_cut && separator.is_none()) {
            shape.push_star();
        } else {
            shape.push_field(field);
        }
        let Some(separator) = separator else { break };
        shape.push(&[separator]);
        left = rest;
    }
    shape.finish()
}

/// What a name is counted under until `grouping` has seen it: its shape, or its fixed prefix.
pub fn label_of(name: &[u8], rule: PrefixRule) -> SmallVec<[u8; LEN_MAX]> {
    let Some((separator, depth)) = rule.fixed() else { return shape_of(name) };
    let separators = memchr::memchr_iter(separator, &name[..name.len().min(LEN_MAX)]);
    SmallVec::from_slice(&name[..separators.take(depth).last().map_or(0, |at| at + 1)])
}

/// Equal for names that are likely to be of one family. Without a star, the last field is the id.
pub fn kind_of(name: &[u8]) -> u64 {
    let shape = shape_of(name);
    let last_field = shape.iter().rposition(|&it| is_strong(it)).filter(|_| !shape.contains(&STAR));
    xxh3_64(&shape[..last_field.unwrap_or(shape.len())])
}
