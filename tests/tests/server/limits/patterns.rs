//! A glob gives the right answer or an error, however long it and the name are.

use ebbcache_tests::{Frame, Server};

use super::OK;

#[test]
fn every_user_of_globs_matches_a_long_run_against_a_long_name() {
    let server = Server::start(&[]);
    let [mut client, mut subscriber] = [(); 2].map(|()| server.client());
    let (name, pattern) = ("a".repeat(20_000) + "bc", format!("*{}b*", "a".repeat(10_000)));
    let found = Frame::Array(vec![Frame::Bulk(name.clone().into())]);
    client.check(["SADD", &name, &name], ":1\r\n");
    assert!(client.call(["KEYS", &pattern]) == found);
    let scanned = Frame::Array(vec![Frame::Bulk("0".into()), found.clone()]);
    assert!(client.call(["SSCAN", &name, "0", "MATCH", &pattern]) == scanned);
    subscriber.call(["PSUBSCRIBE", &pattern]);
    subscriber.call(["SUBSCRIBE", &name]);
    client.check(["PUBLISH", &name, "hello"], ":2\r\n");
    assert!(client.call(["PUBSUB", "CHANNELS", &pattern]) == found);
    client.check(format!("ACL SETUSER ada on nopass +@all ~{pattern}"), OK);
    client.check("AUTH ada any", OK);
    client.check(["SCARD", &name], ":1\r\n");
}

#[test]
fn a_pattern_that_would_cost_too_much_is_refused() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let pattern = format!("*{}*", "a?".repeat(3000));
    for command in ["KEYS", "SCAN 0 MATCH", "PSUBSCRIBE fine", "PUBSUB CHANNELS"] {
        client.check(
            format!("{command} {pattern}"),
            "-ERR the pattern has over 4096 characters between two stars, with ? or [\r\n",
        );
    }
    client.check("PUBSUB NUMPAT", ":0\r\n");
}
