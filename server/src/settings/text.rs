//! The text files that people edit: reads them, splits them into lines, and replaces them.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use ebbcache_protocol::quoting::split_words;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const SPELLED_BYTES_MAX: usize = 128;
const FILE_BYTES_MAX: usize = 16 << 20;

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read(File::open(path)?)
}

pub fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut text)?;
    if text.len() > FILE_BYTES_MAX {
        return Err(io::Error::other(format!("larger than {} MiB", FILE_BYTES_MAX >> 20)));
    }
    Ok(text)
}

/// Each line with its ending: LF, CRLF or CR.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|&byte, &next| byte != b'\n' && (byte != b'\r' || next == b'\n'))
}

/// Fails with the number of the first line that shows a text to be UTF-16, or no text at all.
pub fn check_encoding(text: &[u8]) -> Result<(), (usize, &'static str)> {
    let found = lines(text).position(|line| line.contains(&0));
    found.map_or(Ok(()), |at| Err((at + 1, "the line holds a NUL byte; save the file as UTF-8")))
}

/// The words of a line; none for a comment.
pub fn directive(line: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    // Files that were joined together have a mark before more than the first line.
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    if line.starts_with(b"#") {
        return Ok(Vec::new());
    }
    split_words(line).map_err(|error| error.to_string())
}

/// A word for an error, in quotes. Whatever is not plain ASCII is given by its number, since it may
/// be invisible or look like something else.
pub fn spelled(word: &[u8]) -> String {
    let (word, mut text) = (without_login(word), String::new());
    for chunk in word[..word.len().min(SPELLED_BYTES_MAX)].utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                ' '..='~' => text.push(character),
                _ => text += &format!("<U+{:04X}>", u32::from(character)),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    format!("\"{text}\"")
}

/// A URL may be given where it does not belong, with its password.
pub fn without_login(word: &[u8]) -> Vec<u8> {
    let start = memchr::memmem::find(word, b"://").map(|at| at + 3);
    match start.zip(memchr::memrchr(b'@', word)).filter(|(start, end)| start < end) {
        Some((start, end)) => [&word[..start], b"...", &word[end..]].concat(),
        None => word.into(),
    }
}

/// Without a `mode`, the file keeps its own.
pub fn replace(path: &Path, text: &[u8], mode: Option<u32>) -> io::Result<()> {
    // A symbolic link stays one. A file that was deleted has nothing to resolve.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        // Only root may give a file away, and only a member may give it to a group.
        let _ = fchown(&new, None, Some(old.gid()));
        let _ = fchown(&new, Some(old.uid()), None);
        new.as_file().set_permissions(mode.map_or(old.permissions(), Permissions::from_mode))?;
    }
    new.write_all(text)?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    File::open(folder)?.sync_all()
}
