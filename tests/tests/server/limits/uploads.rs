//! A large argument is held once, and arrives as it was sent.

use ebbcache_tests::{Frame, Server};

use super::{MIB, OK};

#[test]
fn a_huge_value_is_resident_once_on_its_way_in_and_out() {
    let value = "v".repeat(64 * MIB);
    for in_transaction in [false, true] {
        let server = Server::start(&["--threads", "1"]);
        let (mut client, resident) = (server.client(), server.resident_bytes());
        if in_transaction {
            client.check("MULTI", OK);
            client.check(["SET", "k", &value, "EX", "100"], "+QUEUED\r\n");
            client.check("EXEC", format!("*1\r\n{OK}"));
        } else {
            client.check(["SET", "k", &value, "EX", "100"], OK);
        }
        assert!(client.text("GET k") == value);
        let grown = server.peak_resident_bytes() - resident;
        assert!(grown < 72 * MIB, "{} MiB", grown / MIB);
    }
}

#[test]
fn large_arguments_keep_their_places_among_empty_and_small_ones() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let words = [0, 600_000, 0, 256 << 10, (256 << 10) - 1, 20_000, 3 * MIB, 1, MIB];
    let words =
        words.map(|len| (0..len).map(|at| char::from(b'a' + (at % 23) as u8)).collect::<String>());
    let push: Vec<&str> =
        ["RPUSH", "list"].into_iter().chain(words.iter().map(String::as_str)).collect();
    let (key, value) = (&*words[1], &*words[6]);
    let requests = [
        vec!["PING"],
        push,
        vec!["MSET", key, value, "empty", "", "other", key],
        vec!["APPEND", key, "!"],
        vec!["LRANGE", "list", "0", "-1"],
        vec!["MGET", key, "empty", "other"],
    ];
    let replies = client.pipeline(requests);
    let bulks = |texts: &[String]| {
        Frame::Array(texts.iter().map(|it| Frame::Bulk(it.clone().into())).collect())
    };
    assert!(replies[4] == bulks(&words));
    assert!(replies[5] == bulks(&[format!("{value}!"), String::new(), key.into()]));
}

#[test]
fn a_large_argument_must_end_as_any_other() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.send_raw(super::unfinished_set(MIB, MIB + 2));
    super::expect_ending(&mut client, "-ERR Protocol error: invalid CRLF in request\r\n");
    server.client().check("DBSIZE", ":0\r\n");
}
