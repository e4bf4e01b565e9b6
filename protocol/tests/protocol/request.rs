use ebbcache_protocol::quoting::split_words;
use ebbcache_protocol::{Limits, Parsed, RequestParser, encode_request};
use rand::prelude::*;

type Words = Vec<Vec<u8>>;

/// The requests in `stream` and the error that ends it, as it arrives `piece` bytes at a time.
fn read(stream: &[u8], piece: usize, limits: &Limits) -> (Vec<Words>, Option<String>) {
    let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
    let (mut start, mut arrived, mut needed) = (0, 0, 0);
    loop {
        let mut args = vec![&b"earlier"[..]];
        let result = parser.parse(&stream[start..arrived], limits, &mut args);
        assert_eq!(args.remove(0), b"earlier");
        assert!(args.is_empty() || matches!(result, Ok(Parsed::Complete { .. })));
        let (consumed, words) = match result {
            Err(error) => return (requests, Some(error.to_string())),
            Ok(Parsed::Complete { consumed }) => {
                (consumed, args.into_iter().map(Vec::from).collect())
            }
            Ok(Parsed::Inline { consumed, words }) => (consumed, words),
            Ok(Parsed::Incomplete { .. }) if arrived == stream.len() => return (requests, None),
            Ok(Parsed::Incomplete { wanted }) => {
                assert!(wanted > arrived - start);
                (needed, arrived) = (wanted, arrived.saturating_add(piece).min(stream.len()));
                continue;
            }
        };
        assert!(consumed >= needed, "the parser wanted bytes beyond the request");
        requests.push(words);
        (start, needed) = (start + consumed, 0);
    }
}

fn words(words: &[&str]) -> Words {
    words.iter().map(|word| word.as_bytes().to_vec()).collect()
}

#[track_caller]
fn check_refused(stream: &str, limits: &Limits, cause: &str) {
    for piece in [1, usize::MAX] {
        let expected = (vec![], Some(format!("Protocol error: {cause}")));
        assert_eq!(read(stream.as_bytes(), piece, limits), expected, "{stream:.40?}");
    }
}

#[test]
fn pipelined_requests_survive_any_split() {
    let mut random = StdRng::seed_from_u64(1);
    let requests: Vec<Words> = [0, 1, 9, 10, 99, 100, 999, 1000, 9999, 10_000]
        .map(|len| vec![b"SET".to_vec(), (0..len).map(|_| random.random()).collect(), vec![]])
        .into();
    let mut stream = Vec::new();
    requests.iter().for_each(|request| encode_request(&mut stream, request));
    for piece in [1, 2, 3, 7, 64, 1000, usize::MAX] {
        assert_eq!(read(&stream, piece, &Limits::default()), (requests.clone(), None));
    }
}

#[test]
fn a_request_is_encoded_after_what_the_buffer_holds() {
    let mut out = b"x".to_vec();
    encode_request(&mut out, &["GET", ""]);
    assert_eq!(out, b"x*2\r\n$3\r\nGET\r\n$0\r\n\r\n");
}

#[test]
fn empty_requests_have_no_arguments() {
    let stream = b"\r\n\n \t\r\n*0\r\n*-1\r\n*-5\r\n";
    assert_eq!(read(stream, 1, &Limits::default()), (vec![vec![]; 6], None));
}

#[test]
fn inline_commands_are_borrowed_unless_quoted() {
    let (mut parser, limits, mut args) = (RequestParser::default(), Limits::default(), vec![]);
    let bare = parser.parse(b" SET\tk  a\\n\r\nPING", &limits, &mut args);
    assert_eq!(bare, Ok(Parsed::Complete { consumed: 13 }));
    assert_eq!(args, [&b"SET"[..], b"k", b"a\\n"]);
    let quoted = parser.parse(b"ECHO \"a b\\n\"\n", &limits, &mut args);
    assert_eq!(quoted, Ok(Parsed::Inline { consumed: 13, words: words(&["ECHO", "a b\n"]) }));
}

#[test]
fn bare_and_quoted_lines_split_alike() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..2000 {
        let mut line: Vec<u8> =
            (0..8).map(|_| *b"ab \t\r\x0b\x0c\\\0".choose(&mut random).unwrap()).collect();
        line.push(b'\n');
        assert_eq!(read(&line, 99, &Limits::default()).0, [split_words(&line).unwrap()]);
    }
}

#[test]
fn malformed_requests_get_redis_texts() {
    let limits = Limits::default();
    for count in ["x", "", "01", "-0", "+1", "1 ", "2147483648", "99999999999999999999"] {
        check_refused(&format!("*{count}\r\n"), &limits, "invalid multibulk length");
    }
    for len in ["x", "", "04", "-1", "536870913", "9223372036854775807"] {
        check_refused(&format!("*1\r\n${len}\r\n"), &limits, "invalid bulk length");
    }
    check_refused("*2\r\n$1\r\na\r\n:1\r\n", &limits, "expected '$', got ':'");
    check_refused("*1\r\n\r\n", &limits, "expected '$', got ' '");
    check_refused("ECHO \"a\r\n", &limits, "unbalanced quotes in request");
    check_refused("ECHO 'a'b\r\n", &limits, "unbalanced quotes in request");
}

#[test]
fn a_wrong_length_is_refused_rather_than_cutting_the_value() {
    for stream in ["*1\r\n$2\r\nPING\r\n", "*1\rx", "*1\r\n$4\rxPING\r\n"] {
        check_refused(stream, &Limits::default(), "invalid CRLF in request");
    }
}

#[test]
fn lines_are_limited_to_64_kib() {
    let (limits, filler) = (Limits::default(), "1".repeat(65536));
    let longest = read(format!("{filler}\n").as_bytes(), 1, &limits);
    assert_eq!(longest, (vec![words(&[&filler])], None));
    check_refused(&format!("{filler}1\n"), &limits, "too big inline request");
    check_refused(&format!("*{filler}"), &limits, "too big mbulk count string");
    check_refused(&format!("*1\r\n${filler}"), &limits, "too big bulk count string");
}

#[test]
fn limits_apply_before_the_bytes_arrive() {
    let stranger = Limits { authenticated: false, ..Limits::default() };
    assert_eq!(read(b"*10\r\n$16384\r\n", 1, &stranger), (vec![], None));
    check_refused("*11\r\n", &stranger, "unauthenticated multibulk length");
    check_refused("*1\r\n$16385\r\n", &stranger, "unauthenticated bulk length");
    let tight = Limits { max_bulk_bytes: 3, max_arguments: 2, authenticated: true };
    assert_eq!(read(b"*2\r\n$3\r\n", 1, &tight), (vec![], None));
    check_refused("*3\r\n", &tight, "invalid multibulk length");
    check_refused("*1\r\n$4\r\n", &tight, "invalid bulk length");
}

#[test]
fn declared_lengths_reserve_nothing() {
    let (input, mut args) = (b"*2147483647\r\n$536870912\r\n", Vec::new());
    let parsed = RequestParser::default().parse(input, &Limits::default(), &mut args);
    assert_eq!(parsed, Ok(Parsed::Incomplete { wanted: input.len() + (512 << 20) + 2 }));
    assert_eq!(args.capacity(), 0);
}

#[test]
fn resuming_does_not_read_the_checked_arguments_again() {
    let (mut parser, limits) = (RequestParser::default(), Limits::default());
    let mut parse = |input| parser.parse(input, &limits, &mut Vec::new());
    assert_eq!(parse(b"*3\r\n$1\r\na\r\n"), Ok(Parsed::Incomplete { wanted: 12 }));
    assert_eq!(parse(b"*..........$1\r\nb\r\n$1\r\n"), Ok(Parsed::Incomplete { wanted: 25 }));
}

#[test]
fn a_refused_request_can_be_read_again_under_wider_limits() {
    let (mut parser, mut stream, mut args) = (RequestParser::default(), Vec::new(), Vec::new());
    encode_request(&mut stream, &["ECHO", &"x".repeat(20_000)]);
    let stranger = Limits { authenticated: false, ..Limits::default() };
    assert!(parser.parse(&stream, &stranger, &mut args).is_err());
    let parsed = parser.parse(&stream, &Limits::default(), &mut args);
    assert_eq!((parsed, args.len()), (Ok(Parsed::Complete { consumed: stream.len() }), 2));
}

#[test]
fn garbage_reads_the_same_however_it_is_split() {
    let pieces = [
        "*",
        "$",
        "\r\n",
        "\r",
        "\n",
        "1",
        "0",
        "-",
        "a",
        "\"",
        " ",
        "*2\r\n",
        "*1\r\n",
        "$1\r\na\r\n",
        "$0\r\n\r\n",
    ];
    let (mut random, limits) = (StdRng::seed_from_u64(3), Limits::default());
    for _ in 0..10_000 {
        let stream: String = (0..8).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        let split = read(stream.as_bytes(), random.random_range(1..5), &limits);
        assert_eq!(split, read(stream.as_bytes(), usize::MAX, &limits), "{stream:?}");
    }
}
