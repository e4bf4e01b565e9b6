//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` before a special byte.
//!
//! Every pattern is valid: a class that is never closed runs to the end of the pattern, and a
//! final backslash stands for itself.
//!
//! Cost: linear. Everything but `*` matches exactly one byte, so only the latest `*` ever has to
//! take more. Those retries could still cost pattern length times text length, so they have an
//! allowance, past which the text counts as not matching.

/// Pattern bytes that retries may read. That is always enough if the pattern has no run of over 64
/// bytes after a star, or if the two lengths multiply to no more than the base.
const RETRY_BYTES_BASE: usize = 4 << 20;
const RETRY_BYTES_PER_TEXT_BYTE: usize = 64;

pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Ignores the case of ASCII letters.
pub fn matches_ignore_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        // As in Redis's KEYS, where even `**` does not find the empty key.
        return matches!(pattern, b"" | b"*");
    }
    // The pattern after the latest star, and the text where it was last tried.
    let mut retry: Option<(&[u8], &[u8])> = None;
    let mut allowance = RETRY_BYTES_BASE + RETRY_BYTES_PER_TEXT_BYTE * text.len();
    while let [byte, later_text @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, text));
            continue;
        }
        let (matched, later_pattern) = match_byte(pattern, *byte, fold);
        if matched {
            (pattern, text) = (later_pattern, later_text);
        } else if let Some((after_star, [_, untried @ ..])) = retry
            && let Some(left) = allowance.checked_sub(after_star.len() - later_pattern.len())
        {
            allowance = left;
            (pattern, text) = (after_star, untried);
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Whether the pattern's first element matches `byte`, and the rest of the pattern.
#[inline]
fn match_byte(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    }
}

/// Whether the class holds `byte`, and the pattern after the class.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (holds, rest) = match class {
            [] => return (found, class),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [b']', rest @ ..] => return (found, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis takes the ends in either order, and compares bytes as signed.
                let mut ends = [*from, *to];
                ends.sort_by_key(|end| end.cast_signed());
                let [low, high] = ends.map(|end| fold(end).cast_signed());
                ((low..=high).contains(&fold(byte).cast_signed()), rest)
            }
            [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
        };
        found |= holds;
        class = rest;
    }
}
