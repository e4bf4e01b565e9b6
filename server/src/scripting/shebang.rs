//! The first line: a script's optional `#!lua flags=no-writes`, and a library's `#!lua name=jobs`.
//!
//! The code after it starts with the line break, to keep line numbers.

use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::quoting::split_words;

use super::facts::Flags;
use super::functions::{BAD_NAME, is_valid_name};

fn split_line(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}

/// Gives the flags, if there is such a line, and the code.
pub fn split_script(source: &[u8]) -> Result<(Option<Flags>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let (line, code) = split_line(source).ok_or(CommandError::new("ERR Invalid script shebang"))?;
    let words = split_words(line).unwrap_or_default();
    let Some((engine, options)) = words.split_first() else {
        return Err(CommandError::new("ERR Invalid engine in script shebang"));
    };
    if engine != b"#!lua" {
        return Err(CommandError::quoting("ERR Unexpected engine in script shebang: ", engine, ""));
    }
    let mut flags = Flags::empty();
    for option in options {
        let unknown = || CommandError::quoting("ERR Unknown lua shebang option: ", option, "");
        let names = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for name in names.split(|byte| *byte == b',').filter(|_| !names.is_empty()) {
            let intro = "ERR Unexpected flag in script shebang: ";
            flags |= Flags::named(name).ok_or_else(|| CommandError::quoting(intro, name, ""))?;
        }
    }
    Ok((Some(flags), code))
}

/// Gives the library's name, and the code.
pub fn split_library(source: &[u8]) -> Result<(Box<[u8]>, &[u8])> {
    const INVALID: CommandError = CommandError::new("ERR Invalid library metadata");
    if !source.starts_with(b"#!") {
        return Err(CommandError::new("ERR Missing library metadata"));
    }
    let (line, code) = split_line(source).ok_or(INVALID)?;
    let words = split_words(line).unwrap_or_default();
    let (engine, options) = words.split_first().ok_or(INVALID)?;
    let mut name = None;
    for option in options {
        let parts = option.split_at_checked("name=".len());
        let Some((_, value)) = parts.filter(|(key, _)| key.eq_ignore_ascii_case(b"name=")) else {
            return Err(CommandError::quoting("ERR Invalid metadata value given: ", option, ""));
        };
        if name.replace(value).is_some() {
            return Err(CommandError::new(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or(CommandError::new("ERR Library name was not given"))?;
    if !is_valid_name(name) {
        return Err(CommandError::text(format!("ERR {BAD_NAME}")));
    }
    match &engine["#!".len()..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok((name.into(), code)),
        engine => Err(CommandError::quoting("ERR Engine '", engine, "' not found")),
    }
}
