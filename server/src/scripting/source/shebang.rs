//! A script's optional first line, such as `#!lua flags=no-writes`.

use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::quoting::split_words;

use crate::scripting::scripts::Shebang;

/// The shebang, and the code after it. That starts with the line break, to keep line numbers.
pub fn split_shebang(source: &[u8]) -> Result<(Option<Shebang>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end = memchr::memchr(b'\n', source);
    let (line, code) = source.split_at(end.ok_or(CommandError::new("ERR Invalid script shebang"))?);
    let words = split_words(line).unwrap_or_default();
    let Some((engine, options)) = words.split_first() else {
        return Err(CommandError::new("ERR Invalid engine in script shebang"));
    };
    if engine != b"#!lua" {
        return Err(CommandError::quoting("ERR Unexpected engine in script shebang: ", engine, ""));
    }
    let mut shebang = Shebang::default();
    for option in options {
        let unknown = || CommandError::quoting("ERR Unknown lua shebang option: ", option, "");
        let flags = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        if !flags.is_empty() {
            flags.split(|byte| *byte == b',').try_for_each(|flag| set(&mut shebang, flag))?;
        }
    }
    Ok((Some(shebang), code))
}

fn set(shebang: &mut Shebang, flag: &[u8]) -> Result {
    match flag {
        b"no-writes" => shebang.no_writes = true,
        b"allow-oom" => shebang.allow_oom = true,
        b"no-cluster" => shebang.no_cluster = true,
        b"allow-cross-slot-keys" => shebang.allow_cross_slot_keys = true,
        // This holds as it is, with no replica.
        b"allow-stale" => {}
        _ => {
            return Err(CommandError::quoting("ERR Unexpected flag in script shebang: ", flag, ""));
        }
    }
    Ok(())
}
