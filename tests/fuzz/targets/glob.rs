//! The glob matcher agrees with one that follows every possibility.
#![no_main]

use ebbcache_protocol::glob::{matches, matches_ignore_case};

/// Takes one element other than a star off the pattern, and says whether it matches `byte`.
fn take_element(pattern: &mut &[u8], byte: u8) -> bool {
    match *pattern.split_off_first().unwrap() {
        b'?' => true,
        b'\\' => *pattern.split_off_first().unwrap_or(&b'\\') == byte,
        b'[' => take_class(pattern, byte),
        literal => literal == byte,
    }
}

fn take_class(pattern: &mut &[u8], byte: u8) -> bool {
    let negated = pattern.starts_with(b"^");
    *pattern = &pattern[usize::from(negated)..];
    let mut found = false;
    while let Some(&first) = pattern.split_off_first().filter(|&&first| first != b']') {
        if first == b'\\' && !pattern.is_empty() {
            found |= pattern.split_off_first() == Some(&byte);
        } else if let [b'-', last, rest @ ..] = *pattern {
            let [first, last, byte] = [first, *last, byte].map(u8::cast_signed);
            found |= first.min(last) <= byte && byte <= first.max(last);
            *pattern = rest;
        } else {
            found |= first == byte;
        }
    }
    found != negated
}

fn reference(mut pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|taken| reference(rest, &text[taken..])),
        ([], _) | (_, []) => pattern.is_empty() && text.is_empty(),
        (_, [byte, rest @ ..]) => take_element(&mut pattern, *byte) && reference(pattern, rest),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [split, rest @ ..] = input else { return };
    let (pattern, text) = rest.split_at(usize::from(*split).min(rest.len()));
    let (matched, ignoring_case) = (matches(pattern, text), matches_ignore_case(pattern, text));
    if !rest.iter().any(u8::is_ascii_uppercase) {
        assert_eq!(matched, ignoring_case);
    }
    if text.is_empty() {
        assert_eq!(matched, matches!(pattern, b"" | b"*"));
    } else if text.len() <= 10 && pattern.iter().filter(|&&byte| byte == b'*').count() <= 5 {
        assert_eq!(matched, reference(pattern, text));
    }
});
