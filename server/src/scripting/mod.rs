//! Lua scripts.
//!
//! ```text
//! interpreter  one per worker: finds or compiles the script, and keeps memory bounded
//!   run        one script's run: its commands, its time, its failure
//!   convert    between RESP and Lua values
//!   library    the sandbox: `redis`, `cjson` and the rest, as natives
//!   source     the shebang, and the proof that a script stays within `KEYS`
//!   lua        the C API
//! ```
//!
//! A script leaves nothing behind, so it does not matter which worker runs it.

pub mod commands;
mod convert;
mod interpreter;
mod library;
mod lua;
mod run;
pub mod scripts;
mod source;

use ebbcache_engine::error::CommandError;

use crate::scripting::scripts::Digest;
pub use interpreter::{evaluate, flush, is_confined, load};

pub const NO_SCRIPT: CommandError =
    CommandError::new("NOSCRIPT No matching script. Please use EVAL.");
/// What Lua calls every script, in errors.
const CHUNK_NAME: &[u8] = b"@user_script";

/// How a request names its script.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    Source(&'a [u8]),
    Digest(&'a [u8]),
}

pub struct Invocation<'a> {
    pub script: Named<'a>,
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
    pub read_only: bool,
}

/// Takes either letter case.
#[inline]
pub fn parse_digest(text: &[u8]) -> Option<Digest> {
    let mut digest = Digest::try_from(text).ok()?;
    digest.make_ascii_lowercase();
    Some(digest)
}

fn digest_of(bytes: &[u8]) -> Digest {
    let (hash, mut digest) = (sha1_smol::Sha1::from(bytes).digest().bytes(), [0; _]);
    hex::encode_to_slice(hash, &mut digest).expect("a digest has two digits for each byte");
    digest
}
