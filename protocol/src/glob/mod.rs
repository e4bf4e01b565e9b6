//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` before a special byte.
//!
//! Every pattern is valid: a class that is never closed runs to the end of the pattern, and a
//! final backslash stands for itself.
//!
//! Everything but `*` matches exactly one byte, so only the latest `*` ever has to take more. Trying
//! again from the next byte is the quickest way for ordinary names, but can cost the pattern's length
//! times the text's. So once retries have used up an allowance, `search` takes over.

mod element;
mod search;

use element::match_byte;

/// Retries may read this many pattern bytes for each byte of the pattern and of the text.
const RETRY_BYTES_PER_BYTE: usize = 16;
/// See [`check`].
const WILD_RUN_MAX: usize = 4096;

/// Fails, with the text of an error reply, for a pattern that could take over 64 steps for each byte
/// of a text. Such a pattern is still matched correctly, so only those of clients need refusing.
pub fn check(pattern: &[u8]) -> Result<(), &'static str> {
    if pattern.len() <= WILD_RUN_MAX {
        return Ok(());
    }
    let mut runs = search::runs(pattern).skip(1);
    let has_long_run = runs.any(|run| run.len > WILD_RUN_MAX && !run.is_literal);
    if has_long_run && runs.next().is_some() {
        return Err("ERR the pattern has over 4096 characters between two stars, with ? or [");
    }
    Ok(())
}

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
    let mut allowance = RETRY_BYTES_PER_BYTE * (pattern.len() + text.len());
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
        } else if let Some((after_star, [_, untried @ ..])) = retry {
            let Some(left) = allowance.checked_sub(after_star.len() - later_pattern.len()) else {
                return search::matches_after_star(after_star, untried, fold);
            };
            allowance = left;
            (pattern, text) = (after_star, untried);
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_search_agrees_with_retrying() {
        let mut rng = SmallRng::seed_from_u64(1);
        let parts = ["a", "a", "b", "B", "?", "*", "[ab]", "[^a]", r"\*", r"[\B*]", "[", "\\"];
        let folds: [fn(u8) -> u8; 2] = [|byte| byte, |byte| byte.to_ascii_lowercase()];
        let mut outcomes = [0; 2];
        for round in 0..20_000 {
            let pattern: String =
                (0..round % 7).map(|_| *parts.choose(&mut rng).unwrap()).collect();
            let text: Vec<u8> =
                (0..=round % 11).map(|_| b"aabB*"[rng.random_range(..5_usize)]).collect();
            for fold in folds {
                let found = search::matches_after_star(pattern.as_bytes(), &text, fold);
                let retried = matches_folded(format!("*{pattern}").as_bytes(), &text, fold);
                assert_eq!(found, retried, "*{pattern} on {}", text.escape_ascii());
                outcomes[usize::from(found)] += 1;
            }
        }
        assert!(outcomes.iter().all(|&count| count > 5000), "{outcomes:?}");
    }
}
