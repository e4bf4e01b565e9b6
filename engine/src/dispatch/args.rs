//! A cursor over a command's arguments. Running out of them is a syntax error.

use std::ops::{Deref, RangeInclusive};

use ebbcache_protocol::glob;
use ebbcache_protocol::number::{parse_f64, parse_i64};

use crate::error::{CommandError, Result};

/// Two words, so that it travels in registers.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    request: &'a &'a [&'a [u8]],
    next: usize,
}

/// An option's name in lower case, to `match` against byte strings.
pub struct Keyword<'a> {
    lower: [u8; Keyword::LEN_MAX],
    /// As the client wrote it.
    pub original: &'a [u8],
}

impl<'a> Keyword<'a> {
    const LEN_MAX: usize = 24;

    #[inline]
    pub fn new(original: &'a [u8]) -> Self {
        let mut lower = [0; Keyword::LEN_MAX];
        lower.iter_mut().zip(original).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        Self { lower, original }
    }
}

impl Deref for Keyword<'_> {
    type Target = [u8];

    /// A word too long to be an option is left as it is.
    #[inline]
    fn deref(&self) -> &[u8] {
        self.lower.get(..self.original.len()).unwrap_or(self.original)
    }
}

impl<'a> Args<'a> {
    /// Starts after the first `name_len` words of the request.
    #[inline]
    pub fn new(request: &'a &'a [&'a [u8]], name_len: usize) -> Self {
        Self { request, next: name_len }
    }

    /// The whole request, name included.
    pub fn request(&self) -> &'a [&'a [u8]] {
        self.request
    }

    /// The arguments not yet taken.
    #[inline]
    pub fn rest(&self) -> &'a [&'a [u8]] {
        &self.request[self.next..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.request.len() - self.next
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.request.get(self.next).copied().inspect(|_| self.next += 1)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.optional().ok_or(CommandError::SYNTAX)
    }

    /// A glob that is not too costly to match.
    pub fn pattern(&mut self) -> Result<&'a [u8]> {
        let pattern = self.bytes()?;
        glob::check(pattern).map(|()| pattern).map_err(CommandError::new)
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [&'a [u8]]> {
        self.rest().get(..count).inspect(|_| self.next += count).ok_or(CommandError::SYNTAX)
    }

    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.optional().map(Keyword::new)
    }

    /// Takes the next argument if it is `word`, in any letter case.
    #[inline]
    pub fn eat(&mut self, word: &str) -> bool {
        self.rest().first().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
            && self.optional().is_some()
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64> {
        parse_i64(self.bytes()?).ok_or(CommandError::NOT_AN_INTEGER)
    }

    /// An integer within `range`; anything else gets `error`.
    #[inline]
    pub fn integer_or(&mut self, range: RangeInclusive<i64>, error: CommandError) -> Result<i64> {
        parse_i64(self.bytes()?).filter(|value| range.contains(value)).ok_or(error)
    }

    /// An integer within `range`, with Redis's general error for one outside it.
    pub fn integer_in(&mut self, range: RangeInclusive<i64>) -> Result<i64> {
        Some(self.integer()?).filter(|value| range.contains(value)).ok_or_else(|| {
            let (min, max) = range.into_inner();
            CommandError::text(format!(
                "ERR value is out of range, value must between {min} and {max}"
            ))
        })
    }

    /// Zero or more.
    pub fn count(&mut self) -> Result<usize> {
        Ok(self.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)? as usize)
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64> {
        parse_f64(self.bytes()?).ok_or(CommandError::NOT_A_FLOAT)
    }

    /// The error of a subcommand that cannot take the arguments that its arity admits.
    #[cold]
    pub fn subcommand_error(&self) -> CommandError {
        let parent = String::from_utf8_lossy(self.request[0]).to_uppercase();
        let before = "ERR unknown subcommand or wrong number of arguments for '";
        CommandError::quoting(before, self.request[1], &format!("'. Try {parent} HELP."))
    }

    /// Fails if any argument is left.
    #[inline]
    pub fn finish(&self) -> Result {
        if self.is_empty() { Ok(()) } else { Err(CommandError::SYNTAX) }
    }
}
