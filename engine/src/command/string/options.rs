//! The options that `SET`, `MSETEX`, `GETEX`, `DELEX` and `INCREX` share.

use std::mem::discriminant;

use xxhash_rust::xxh3::xxh3_64;

use crate::command::deadline::TimeForm;
use crate::command::prelude::*;

/// A value's XXH3 hash in hexadecimal.
pub fn digest_of(value: &[u8]) -> [u8; 16] {
    let hash = xxh3_64(value);
    std::array::from_fn(|at| b"0123456789abcdef"[(hash >> (60 - 4 * at)) as usize & 0xF])
}

/// How a value is compared with a command's argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    /// Whether it holds when the two are equal, or when they differ.
    pub wants_equal: bool,
}

impl Comparison {
    pub fn named(option: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match option {
            b"ifeq" => (false, true),
            b"ifne" => (false, false),
            b"ifdeq" => (true, true),
            b"ifdne" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    pub fn holds(self, value: &[u8], operand: &[u8]) -> Result<bool> {
        let equal = match operand.len() {
            _ if !self.by_digest => value == operand,
            16 => digest_of(value).eq_ignore_ascii_case(operand),
            _ => return Err(CommandError::new("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(equal == self.wants_equal)
    }
}

/// What a command's options ask of the key's deadline.
#[derive(Clone, Copy, Default)]
pub enum Expiry<'a> {
    #[default]
    Unspecified,
    /// `KEEPTTL` or `PERSIST`: the opposite of what the command does unasked.
    Opposite,
    /// The amount is read only once the rest of the options have been accepted.
    After(TimeForm, &'a [u8]),
}

impl<'a> Expiry<'a> {
    /// Takes `option`, with its amount if it has one. An option may be repeated, but not mixed
    /// with another.
    #[inline]
    pub fn take(&mut self, option: &[u8], opposite: &[u8], args: &mut Args<'a>) -> Result {
        let new = match TimeForm::named(option) {
            Some(form) => Self::After(form, args.bytes()?),
            None if option == opposite => Self::Opposite,
            None => return Err(CommandError::SYNTAX),
        };
        let agrees = match (*self, new) {
            (Self::Unspecified, _) => true,
            (Self::After(old, _), Self::After(new, _)) => old == new,
            (old, new) => discriminant(&old) == discriminant(&new),
        };
        *self = new;
        if agrees { Ok(()) } else { Err(CommandError::SYNTAX) }
    }

    /// `unasked` is `Ttl::Clear` or `Ttl::Keep`.
    #[inline]
    pub fn resolve(self, unasked: Ttl, now: u64, command: &str) -> Result<Ttl> {
        match self {
            Self::Unspecified => Ok(unasked),
            Self::Opposite => Ok(if unasked == Ttl::Keep { Ttl::Clear } else { Ttl::Keep }),
            Self::After(form, amount) => form.parse_positive(amount, now, command).map(Ttl::Until),
        }
    }
}

#[derive(Default)]
pub struct SetOptions<'a> {
    /// True for `XX`, false for `NX`.
    pub must_exist: Option<bool>,
    pub comparison: Option<(Comparison, &'a [u8])>,
    pub get: bool,
    pub expiry: Expiry<'a>,
}

impl<'a> SetOptions<'a> {
    #[inline]
    pub fn parse(mut args: Args<'a>) -> Result<Self> {
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            match (&*word, Comparison::named(&word)) {
                (b"nx", _) if options.must_exist != Some(true) => options.must_exist = Some(false),
                (b"xx", _) if options.must_exist != Some(false) => options.must_exist = Some(true),
                (b"get", _) => options.get = true,
                (_, Some(comparison)) if options.can_take(comparison) => {
                    options.comparison = Some((comparison, args.bytes()?));
                }
                (option, _) => options.expiry.take(option, b"keepttl", &mut args)?,
            }
        }
        Ok(options)
    }

    fn can_take(&self, comparison: Comparison) -> bool {
        self.must_exist.is_none() && self.comparison.is_none_or(|(old, _)| old == comparison)
    }

    /// Whether the conditions let the key be written.
    #[inline]
    pub fn allow(&self, cx: &mut Context, key: &[u8]) -> Result<bool> {
        if self.must_exist.is_none() && self.comparison.is_none() {
            return Ok(true);
        }
        let exists = cx.entry(key, Lookup::STAMP).is_some();
        match self.comparison {
            _ if self.must_exist == Some(!exists) => Ok(false),
            None => Ok(true),
            Some((comparison, _)) if !exists => Ok(!comparison.wants_equal),
            Some((comparison, operand)) => {
                comparison.holds(cx.get_string(key)?.unwrap_or_default(), operand)
            }
        }
    }
}
