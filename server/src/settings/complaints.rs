//! The wording of what is wrong with a line. It names the word at fault, but never a secret.

use super::text::spelled;
use super::{table, unsupported};

/// The directives that are no setting: each line of one adds to the earlier ones.
pub const DIRECTIVES: [&str; 3] = ["include", "rename-command", "user"];

/// Whether what follows this word is a secret.
pub fn names_secret(word: &[u8]) -> bool {
    let name = word.to_ascii_lowercase();
    [&b"pass"[..], b"auth", b"requirepass-file", b"hash-seed", b"rename-command", b"user"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// For a setting that has refused its values with `cause`.
pub fn bad_values(name: &str, values: &[Vec<u8>], cause: &str) -> String {
    // Two lines may have been joined.
    let shown = values.split_inclusive(|word| names_secret(word)).next().unwrap_or_default();
    let is_named = shown.iter().any(|word| cause.contains(&spelled(word)));
    if shown.is_empty() || is_named || names_secret(name.as_bytes()) {
        return format!("{name}: {cause}");
    }
    format!("{name}: {cause}; found {}", spelled(&shown.join(&b' ')))
}

/// For a line that cannot be split into words.
pub fn bad_line(line: &[u8], cause: &str) -> String {
    let first = line.trim_ascii().split(u8::is_ascii_whitespace).next().unwrap_or_default();
    known_name(first).map_or(cause.into(), |name| format!("{name}: {cause}"))
}

fn known_name(word: &[u8]) -> Option<&'static str> {
    let directive = DIRECTIVES.into_iter().find(|name| word.eq_ignore_ascii_case(name.as_bytes()));
    directive.or_else(|| Some(table::find(word)?.0))
}

/// `awaits_secret` if the line before had the name of a secret and no value.
pub fn unknown_setting(word: &[u8], awaits_secret: bool) -> String {
    if awaits_secret || matches!(word, [b'>' | b'<' | b'!', ..]) {
        return "this looks like the rest of the line before, so it is not shown".into();
    }
    let is_glued = |name: &&str| {
        let (head, rest) = word.split_at_checked(name.len()).unwrap_or_default();
        head.eq_ignore_ascii_case(name.as_bytes())
            && rest.first().is_some_and(u8::is_ascii_alphanumeric)
    };
    if let Some(name) = ["requirepass", "masterauth", "primaryauth"].into_iter().find(is_glued) {
        return format!("put a space after \"{name}\"");
    }
    // After a wrong separator comes the value, which may be a password.
    let word = String::from_utf8_lossy(word);
    let indent = word.len() - word.trim_start().len();
    let is_separator = |&(at, it): &(usize, char)| {
        at > indent && (matches!(it, '=' | ':' | ',' | ';') || it.is_whitespace())
    };
    let separator = word.char_indices().find(is_separator);
    let name = &word[..word.floor_char_boundary(separator.map_or(64, |(at, _)| at.min(64)))];
    let shown = spelled(name.as_bytes());
    if let Some((_, separator)) = separator.filter(|_| known_name(name.as_bytes()).is_some()) {
        let separator = spelled(separator.to_string().as_bytes());
        return format!("put a space after {shown}, not {separator}");
    }
    if let Some(reason) = unsupported::reason(name.as_bytes()) {
        return format!("{shown} is not supported: {reason}");
    }
    match nearest_name(&name.to_lowercase()) {
        Some(nearest) => format!("unknown setting {shown}; did you mean \"{nearest}\"?"),
        None => format!("unknown setting {shown}"),
    }
}

/// The name that `typed` may be a slip for.
pub fn nearest_name(typed: &str) -> Option<&'static str> {
    let known = table::names().map(|(known, _)| known).chain(DIRECTIVES);
    let (distance, nearest) =
        known.map(|known| (strsim::osa_distance(typed, known), known)).min()?;
    (distance <= nearest.len() / 2).then_some(nearest)
}
