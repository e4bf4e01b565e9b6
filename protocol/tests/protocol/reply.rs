use ebbcache_protocol::{Frame, Reply, Resp, Token};

#[track_caller]
fn check(write: impl Fn(&mut Reply), v2: &str, v3: &str) {
    for (version, expected) in [(Resp::V2, v2), (Resp::V3, v3)] {
        let mut reply = Reply::new(version);
        write(&mut reply);
        assert_eq!(str::from_utf8(reply.as_bytes()), Ok(expected), "{version:?}");
    }
}

#[track_caller]
fn check_both(write: impl Fn(&mut Reply), expected: &str) {
    check(write, expected, expected);
}

#[test]
fn numbers_and_lengths_of_every_width_are_written() {
    for value in [0, 9, 10, 99, 100, 255, 256, 1000, -1, i64::MIN, i64::MAX] {
        let digits = value.to_string();
        check_both(|r| r.integer(value), &format!(":{digits}\r\n"));
        check_both(|r| r.bulk_integer(value), &format!("${}\r\n{digits}\r\n", digits.len()));
    }
    for len in 0..300 {
        let text = "x".repeat(len);
        check_both(|r| r.bulk(&text), &format!("${len}\r\n{text}\r\n"));
        check_both(|r| r.array(len), &format!("*{len}\r\n"));
    }
}

#[test]
fn a_line_cannot_smuggle_a_second_reply() {
    check_both(|r| r.simple("a\r\n+b"), "+a  +b\r\n");
    check_both(|r| r.error("ERR a\nb"), "-ERR a b\r\n");
    check(|r| r.big_number(b"1\r\n2"), "$4\r\n1  2\r\n", "(1  2\r\n");
}

#[test]
fn resp3_types_fall_back_in_resp2() {
    check(|r| r.optional_bulk(None), "$-1\r\n", "_\r\n");
    check(|r| r.null_array(), "*-1\r\n", "_\r\n");
    check(|r| r.double(2.5), "$3\r\n2.5\r\n", ",2.5\r\n");
    check(|r| r.boolean(true), ":1\r\n", "#t\r\n");
    check(|r| r.boolean(false), ":0\r\n", "#f\r\n");
    check(|r| r.verbatim("txt", b"hi"), "$2\r\nhi\r\n", "=6\r\ntxt:hi\r\n");
    check(|r| r.verbatim("a", b""), "$0\r\n\r\n", "=4\r\na  :\r\n");
    check(|r| r.verbatim("markdown", b""), "$0\r\n\r\n", "=4\r\nmar:\r\n");
    check(|r| r.map(2), "*4\r\n", "%2\r\n");
    check(|r| r.set(2), "*2\r\n", "~2\r\n");
    check(|r| r.push(2), "*2\r\n", ">2\r\n");
    check(|r| r.pairs(3), "*6\r\n", "*3\r\n");
    check(|r| r.pair(), "", "*2\r\n");
}

#[test]
fn deferred_lengths_nest() {
    let write = |reply: &mut Reply| {
        reply.ok();
        let (array, map) = (reply.defer(), reply.defer());
        reply.count(1);
        let set = reply.defer();
        reply.close_set(set, 0);
        reply.close_map(map, 1);
        reply.close_array(array, 1);
    };
    check(write, "+OK\r\n*1\r\n*2\r\n:1\r\n*0\r\n", "+OK\r\n*1\r\n%1\r\n:1\r\n~0\r\n");
}

#[test]
fn a_write_past_the_limit_is_dropped_whole() {
    let mut reply = Reply::new(Resp::V2);
    reply.set_limit(100);
    let deferred = reply.defer();
    (0..20).for_each(|_| reply.ok());
    assert_eq!((reply.len(), reply.overflowed()), (100, false));
    reply.bulk("x");
    reply.close_array(deferred, 21);
    assert_eq!((reply.as_bytes(), reply.overflowed()), (&b"+OK\r\n".repeat(20)[..], true));
    assert_eq!(reply.buffer_mut().capacity(), 100);
    reply.truncate(5);
    reply.error("ERR big");
    assert_eq!((reply.as_bytes(), reply.overflowed()), (&b"+OK\r\n-ERR big\r\n"[..], false));
}

#[test]
fn a_frame_of_every_type_is_read_only_once_it_is_whole() {
    let wire = b">13\r\n+OK\r\n-ERR x\r\n!3\r\na\nb\r\n:-7\r\n$2\r\n\r\n\r\n$-1\r\n_\r\n*-1\r\n\
        %1\r\n#t\r\n*0\r\n~1\r\n#f\r\n,-inf\r\n(12\r\n=5\r\ntxt:a\r\n";
    let expected = Frame::Push(vec![
        Frame::Simple("OK".into()),
        Frame::Error("ERR x".into()),
        Frame::Error("a\nb".into()),
        Frame::Integer(-7),
        Frame::Bulk(b"\r\n".into()),
        Frame::Null,
        Frame::Null,
        Frame::NullArray,
        Frame::Map(vec![(Frame::Boolean(true), Frame::Array(vec![]))]),
        Frame::Set(vec![Frame::Boolean(false)]),
        Frame::Double(f64::NEG_INFINITY),
        Frame::BigNumber("12".into()),
        Frame::Verbatim { format: "txt".into(), text: b"a".into() },
    ]);
    assert_eq!(Frame::parse(&[wire, &b"+next"[..]].concat()), Ok(Some((expected, wire.len()))));
    for len in 0..wire.len() {
        assert_eq!(Frame::parse(&wire[..len]), Ok(None));
    }
}

#[test]
fn a_token_is_one_header() {
    assert_eq!(Token::read(b"%2\r\n:1\r\n"), Ok(Some((Token::Map(2), 4))));
}

#[test]
fn malformed_replies_are_errors() {
    let deep = "*1\r\n".repeat(100_000);
    for wire in
        ["\n", "\r\n", "+a\n", "?\r\n", ":x\r\n", "$-2\r\n", "$1\r\nabc", "=1\r\na\r\n", &deep]
    {
        assert!(Frame::parse(wire.as_bytes()).is_err(), "{wire:.20?}");
    }
    assert_eq!(Frame::parse(b"*9223372036854775807\r\n$9223372036854775807\r\n"), Ok(None));
}

#[test]
fn a_frame_shows_its_bytes_as_text() {
    let frame = Frame::Array(vec![Frame::Bulk(b"a\xff".into()), Frame::Null]);
    assert_eq!(format!("{frame:?}"), r#"Array([Bulk("a\xff"), Null])"#);
}
