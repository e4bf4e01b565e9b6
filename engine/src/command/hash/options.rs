//! The arguments of the commands that name their fields after `FIELDS numfields`.
//!
//! Redis words the same mistakes differently from one command to the next, and so does this.

use ebbcache_protocol::number::parse_i64;

use crate::command::deadline::{Conditions, TimeForm, invalid_expire_time};
use crate::command::prelude::*;
use crate::dispatch::Keyword;
use crate::value::NEVER;
use crate::value::hash::FIELD_DEADLINE_MAX;

const FIELDS_MAX: i64 = i32::MAX as i64;
const FIELDS_TWICE: CommandError = CommandError::new("ERR FIELDS keyword specified multiple times");
const FIELDS_MISSING: CommandError = CommandError::new("ERR missing FIELDS argument");
const TOO_FEW: CommandError = CommandError::new("ERR wrong number of arguments");

pub type Words<'a> = &'a [&'a [u8]];

fn unknown(word: &Keyword) -> CommandError {
    CommandError::quoting("ERR unknown argument: ", word.original, "")
}

/// `FIELDS numfields field [field ...]` and nothing else.
pub fn only_fields(mut args: Args<'_>) -> Result<Words<'_>> {
    if !args.eat("fields") {
        let text = "ERR Mandatory argument FIELDS is missing or not at the right position";
        return Err(CommandError::new(text));
    }
    let not_positive = CommandError::new("ERR Number of fields must be a positive integer");
    if args.integer_or(1..=i64::MAX, not_positive)? as usize != args.len() {
        let text = "ERR The `numfields` parameter must match the number of arguments";
        return Err(CommandError::new(text));
    }
    Ok(args.rest())
}

fn parse_deadline(amount: &[u8], form: TimeForm, cx: &Context, args: &Args) -> Result<u64> {
    let amount = parse_i64(amount).ok_or(CommandError::NOT_AN_INTEGER)?;
    let negative = CommandError::new("ERR invalid expire time, must be >= 0");
    let amount = u64::try_from(amount).or(Err(negative))?;
    let (origin, unit) = form.origin_and_unit(cx.now());
    match amount.saturating_mul(unit).saturating_add(origin) {
        deadline @ ..=FIELD_DEADLINE_MAX => Ok(deadline),
        // Valkey allows later ones. They are brought forward, as they are in its files.
        _ if cx.session.replays => Ok(FIELD_DEADLINE_MAX),
        _ => Err(invalid_expire_time(&String::from_utf8_lossy(&Keyword::new(args.request()[0])))),
    }
}

/// The arguments of `HEXPIRE` and its kin, after the key.
pub struct ExpireOptions<'a> {
    pub deadline: u64,
    pub conditions: Conditions,
    pub fields: Words<'a>,
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(mut args: Args<'a>, form: TimeForm, cx: &Context) -> Result<Self> {
        let deadline = parse_deadline(args.bytes()?, form, cx, &args)?;
        let (mut conditions, mut fields) = (Conditions::empty(), None);
        while let Some(word) = args.keyword() {
            match &*word {
                b"fields" if fields.is_some() => return Err(FIELDS_TWICE),
                b"fields" => fields = Some(Self::parse_fields(&mut args)?),
                other => conditions |= Conditions::named(other).ok_or_else(|| unknown(&word))?,
            }
        }
        let fields = fields.ok_or(FIELDS_MISSING)?;
        if conditions.bits().count_ones() > 1 {
            return Err(CommandError::new("ERR Multiple condition flags specified"));
        }
        Ok(Self { deadline, conditions, fields })
    }

    fn parse_fields(args: &mut Args<'a>) -> Result<Words<'a>> {
        if args.len() < 2 {
            let text = "ERR FIELDS requires at least numfields and one field argument";
            return Err(CommandError::new(text));
        }
        let not_positive = CommandError::new("ERR Parameter `numFields` should be greater than 0");
        let count = args.integer_or(1..=FIELDS_MAX, not_positive)?;
        args.take(count as usize).or(Err(TOO_FEW))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    Set,
}

/// The arguments of `HGETEX` and `HSETEX`, after the key.
pub struct AccessOptions<'a> {
    /// `None` leaves the fields' deadlines as they are, and `NEVER` takes them away.
    pub deadline: Option<u64>,
    /// Whether all the fields must exist, or none may.
    pub must_exist: Option<bool>,
    /// Names; for `HSETEX`, each followed by its value.
    pub fields: Words<'a>,
}

impl<'a> AccessOptions<'a> {
    pub fn parse(mut args: Args<'a>, verb: Verb, cx: &Context) -> Result<Self> {
        let (mut deadline, mut must_exist, mut fields) = (None, None, None);
        while let Some(word) = args.keyword() {
            match (&*word, verb) {
                (b"fields", _) if fields.is_some() => return Err(FIELDS_TWICE),
                (b"fields", _) => fields = Some(Self::parse_fields(&mut args, verb)?),
                (b"fnx" | b"fxx", Verb::Set) if must_exist.is_some() => {
                    let text = "ERR Only one of FXX or FNX arguments can be specified";
                    return Err(CommandError::new(text));
                }
                (b"fnx" | b"fxx", Verb::Set) => must_exist = Some(&*word == b"fxx"),
                (b"persist", Verb::Get) if deadline.is_none() => deadline = Some(Some(NEVER)),
                (b"keepttl", Verb::Set) if deadline.is_none() => deadline = Some(None),
                (b"persist", Verb::Get) | (b"keepttl", Verb::Set) => return Err(two_times(verb)),
                (other, _) => {
                    let form = TimeForm::named(other).ok_or_else(|| unknown(&word))?;
                    if deadline.is_some() {
                        return Err(two_times(verb));
                    }
                    let missing = CommandError::new("ERR missing expire time");
                    let amount = args.optional().ok_or(missing)?;
                    deadline = Some(Some(parse_deadline(amount, form, cx, &args)?));
                }
            }
        }
        let deadline = deadline.unwrap_or((verb == Verb::Set).then_some(NEVER));
        Ok(Self { deadline, must_exist, fields: fields.ok_or(FIELDS_MISSING)? })
    }

    fn parse_fields(args: &mut Args<'a>, verb: Verb) -> Result<Words<'a>> {
        let (name, words_each) = if verb == Verb::Set { ("hsetex", 2) } else { ("hgetex", 1) };
        if args.is_empty() {
            return Err(CommandError::wrong_arity(name));
        }
        let invalid = CommandError::new("ERR invalid number of fields");
        let count = args.integer_or(1..=FIELDS_MAX, invalid)?;
        args.take(count as usize * words_each).or(Err(TOO_FEW))
    }
}

fn two_times(verb: Verb) -> CommandError {
    let last = if verb == Verb::Set { "KEEPTTL" } else { "PERSIST" };
    CommandError::text(format!(
        "ERR Only one of EX, PX, EXAT, PXAT or {last} arguments can be specified"
    ))
}
