//! A stream of requests reads the same however it is split, and again after being encoded.
#![no_main]

use ebbcache_fuzz::{EDGES, spell};
use ebbcache_protocol::{Limits, Parsed, ProtocolError, RequestParser, encode_request};

type Words = Vec<Vec<u8>>;

const PIECES: [&str; 6] = ["\r\n", "*1\r\n", "*2\r\n", "$1\r\na\r\n", "$0\r\n\r\n", "POST "];

/// The requests in `stream` and the error that ends it, as it arrives in pieces of these lengths.
fn read(stream: &[u8], pieces: &[usize], limits: &Limits) -> (Vec<Words>, Option<ProtocolError>) {
    let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
    let (mut start, mut arrived) = (0, 0);
    let mut pieces = pieces.iter().cycle();
    loop {
        let mut args = Vec::new();
        let (consumed, words) = match parser.parse(&stream[start..arrived], limits, &mut args) {
            Err(error) => return (requests, Some(error)),
            Ok(Parsed::Complete { consumed }) => {
                (consumed, args.into_iter().map(Vec::from).collect())
            }
            Ok(Parsed::Inline { consumed, words }) => (consumed, words),
            Ok(Parsed::Incomplete { wanted }) => {
                assert!(args.is_empty() && wanted > arrived - start);
                // As a connection does, ask again only once what is wanted is there.
                while arrived - start < wanted {
                    if arrived == stream.len() {
                        return (requests, None);
                    }
                    arrived = stream.len().min(arrived + pieces.next().unwrap());
                }
                continue;
            }
        };
        requests.push(words);
        start += consumed;
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, first, second, rest @ ..] = input else { return };
    let mut stream = spell(rest, &[&PIECES[..], &EDGES].concat());
    if (*mode >> 2, *second) == (0x2A, 0xA5) {
        // Seldom, since it is slow: brings the last line near the limit on a line's length.
        stream.resize(stream.len() + (64 << 10) - usize::from(*first % 16), b'1');
        stream.extend(b"\r\n");
    }
    let mut limits = Limits { authenticated: mode & 1 == 0, ..Limits::default() };
    if mode & 2 != 0 {
        (limits.max_bulk_bytes, limits.max_arguments) = (12, 3);
    }
    let whole = read(&stream, &[stream.len()], &limits);
    assert_eq!(read(&stream, &[1], &limits), whole);
    assert_eq!(read(&stream, &[first, second].map(|&len| usize::from(len) + 1), &limits), whole);

    let mut encoded = Vec::new();
    whole.0.iter().for_each(|request| encode_request(&mut encoded, request));
    assert_eq!(read(&encoded, &[encoded.len()], &Limits::default()), (whole.0, None));
});
