//! The arguments of `MIGRATE`.

use std::time::Duration;

use ebbcache_engine::dispatch::Keyword;
use ebbcache_protocol::number::parse_i64;

use super::transfer::Target;
use crate::commands::prelude::*;

/// Where the one key is, and where the options begin.
const KEY_AT: usize = 3;
pub const OPTIONS_AT: usize = 6;
const DEFAULT_TIMEOUT_MS: u64 = 1000;

pub struct Request<'a> {
    pub target: Target,
    pub keys: &'a [&'a [u8]],
    pub copies: bool,
    pub replaces: bool,
}

impl<'a> Request<'a> {
    pub fn parse(mut args: Args<'a>) -> Result<Self> {
        let (host, port, mut keys) = (args.bytes()?, args.bytes()?, args.take(1)?);
        let (database, timeout) = (args.bytes()?, args.bytes()?);
        let (mut copies, mut replaces, mut login) = (false, false, &[][..]);
        while let Some(word) = args.keyword() {
            match &*word {
                b"copy" => copies = true,
                b"replace" => replaces = true,
                b"auth" => login = args.take(1)?,
                b"auth2" => login = args.take(2)?,
                b"keys" if keys[0].is_empty() => keys = args.take(args.len())?,
                b"keys" => {
                    return Err(CommandError::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the \
                         empty string",
                    ));
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let number = |word| parse_i64(word).ok_or(CommandError::NOT_AN_INTEGER);
        let timeout_ms = u64::try_from(number(timeout)?).ok().filter(|&ms| ms > 0);
        let target = Target {
            host: String::from_utf8_lossy(host).into(),
            port: number(port)?.try_into().or(Err(CommandError::NOT_AN_INTEGER))?,
            login: login.iter().map(|word| word.to_vec()).collect(),
            database: number(database)?,
            patience: Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)),
        };
        Ok(Self { target, keys, copies, replaces })
    }
}

/// The position after `KEYS`. A password may be that word too.
pub fn listed_keys(request: &[&[u8]]) -> Option<usize> {
    let mut at = OPTIONS_AT;
    loop {
        at += match &*Keyword::new(request.get(at)?) {
            b"keys" => return Some(at + 1),
            b"auth" => 2,
            b"auth2" => 3,
            _ => 1,
        };
    }
}

pub fn only_key(request: &[&[u8]]) -> Option<usize> {
    listed_keys(request).is_none().then_some(KEY_AT)
}
