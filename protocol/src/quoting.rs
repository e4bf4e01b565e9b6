//! Redis's quoting rules, shared by inline commands and `redis.conf`.
//!
//! Double quotes take `\n \r \t \a \b`, `\xHH` and a backslash before any other byte. Single quotes
//! take only `\'`. A quote may open in the middle of a word, but closing it ends the word.

use std::fmt;

/// Each control byte that has a letter, and that letter.
const ESCAPES: [(u8, u8); 5] = [(b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (7, b'a'), (8, b'b')];

/// A quote is never closed, or is closed with no space after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnbalancedQuotes;

impl fmt::Display for UnbalancedQuotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("unbalanced quotes")
    }
}

impl std::error::Error for UnbalancedQuotes {}

/// Splits a line into its words, unquoted.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    let mut rest = skip_spaces(line);
    while !rest.is_empty() {
        let bare_len = rest.iter().take_while(|&&byte| !ends_word(byte) && !is_quote(byte)).count();
        let mut word = rest[..bare_len].to_vec();
        rest = match &rest[bare_len..] {
            [quote, quoted @ ..] if is_quote(*quote) => unquote(*quote, quoted, &mut word)?,
            after => after,
        };
        words.push(word);
        rest = skip_spaces(rest);
    }
    Ok(words)
}

/// Any bytes as one word of printable ASCII in double quotes.
pub fn quote(word: &[u8]) -> String {
    let hex = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut quoted = String::with_capacity(word.len() + 2);
    quoted.push('"');
    for &byte in word {
        match byte {
            b'"' | b'\\' => quoted.extend(['\\', byte.into()]),
            b' '..=b'~' => quoted.push(byte.into()),
            _ => match ESCAPES.iter().find(|(control, _)| *control == byte) {
                Some(&(_, letter)) => quoted.extend(['\\', letter.into()]),
                None => quoted.extend(['\\', 'x', hex(byte >> 4), hex(byte & 15)]),
            },
        }
    }
    quoted.push('"');
    quoted
}

/// The words of a line that has no quotes.
pub(crate) fn bare_words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| ends_word(byte)).map(skip_spaces).filter(|word| !word.is_empty())
}

pub(crate) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// A vertical tab or form feed is skipped before a word, yet does not end one.
fn is_space(byte: u8) -> bool {
    ends_word(byte) || matches!(byte, 0x0b | 0x0c)
}

fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// Appends the text up to the closing `quote` to `word`, and returns what follows.
fn unquote<'a>(
    quote: u8,
    mut rest: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, len) = match *rest {
            [] => return Err(UnbalancedQuotes),
            [b'\\', letter, ref after @ ..] if quote == b'"' => unescape(letter, after),
            [b'\\', b'\'', ..] => (b'\'', 2),
            [byte, next, ..] if byte == quote && !is_space(next) => return Err(UnbalancedQuotes),
            [byte, ref after @ ..] if byte == quote => return Ok(after),
            [byte, ..] => (byte, 1),
        };
        word.push(byte);
        rest = &rest[len..];
    }
}

/// The byte that a backslash and `letter` stand for, and the length of the whole escape.
fn unescape(letter: u8, after: &[u8]) -> (u8, usize) {
    let nibble = |index: usize| char::from(*after.get(index)?).to_digit(16);
    if let (b'x', Some(high), Some(low)) = (letter, nibble(0), nibble(1)) {
        return ((high * 16 + low) as u8, 4);
    }
    (ESCAPES.iter().find(|(_, known)| *known == letter).map_or(letter, |(control, _)| *control), 2)
}
