//! Quoted words read back as they were, and an inline command has the words of its line.
#![no_main]

use ebbcache_protocol::quoting::{quote, split_words};
use ebbcache_protocol::{Limits, Parsed, ProtocolError, RequestParser};

fn check_inline(line: &[u8]) {
    let (request, mut args) = ([line, b"\r\n"].concat(), Vec::new());
    let words = match RequestParser::default().parse(&request, &Limits::default(), &mut args) {
        Ok(Parsed::Complete { .. }) => Some(args.into_iter().map(Vec::from).collect()),
        Ok(Parsed::Inline { words, .. }) => Some(words),
        Err(ProtocolError::UnbalancedQuotes) => None,
        Err(ProtocolError::Http | ProtocolError::InlineTooLong) => return,
        other => panic!("a whole line gave {other:?}"),
    };
    assert_eq!(words, split_words(line).ok());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let quoted = quote(input);
    assert!(quoted.bytes().all(|byte| matches!(byte, b' '..=b'~')));
    assert_eq!(split_words(quoted.as_bytes()), Ok(vec![input.to_vec()]));

    if let Ok(words) = split_words(input) {
        let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        assert_eq!(split_words(line.as_bytes()), Ok(words));
    }
    // As in Redis, a line with a NUL byte in it never ends.
    let line = input.split(|byte| b"\n\0".contains(byte)).next().unwrap();
    if !line.starts_with(b"*") {
        check_inline(line);
    }
});
