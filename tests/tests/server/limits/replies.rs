//! No single reply is larger than the client budget.

use ebbcache_tests::{Frame, wait_until};

use super::{MIB, OK, PONG, charged, holding, start_with_budget};

const TOO_LARGE: &str = "OOM the reply would be larger than memory allows";

#[test]
fn a_reply_past_the_budget_is_refused_and_changes_nothing() {
    let server = start_with_budget("1mb");
    let mut client = server.client();
    client.integer(format!("SETRANGE string {} x", 2 * MIB));
    for index in 0..20 {
        let member = format!("{index}{}", "m".repeat(100_000));
        for add in ["RPUSH list", "SADD set", "ZADD zset 1", &format!("HSET hash f{index}")] {
            client.integer(format!("{add} {member}"));
        }
    }
    let fields: String = (0..20).map(|index| format!(" f{index}")).collect();
    for request in [
        "GET string",
        "GETEX string EX 100",
        "GETDEL string",
        "GETSET string new",
        "SET string new GET",
        "LRANGE list 0 -1",
        "LPOP list 20",
        "BLMPOP 0 1 list RIGHT COUNT 20",
        "SORT list ALPHA",
        "SPOP set 19",
        "SPOP set 20",
        "ZPOPMIN zset 20",
        "ZMPOP 1 zset MAX COUNT 20",
        &format!("HGETDEL hash FIELDS 20{fields}"),
        &format!("HGETEX hash EX 100 FIELDS 20{fields}"),
    ] {
        client.check(request, format!("-{TOO_LARGE}\r\n"));
    }
    client.check("STRLEN string", format!(":{}\r\n", 2 * MIB + 1));
    client.check("TTL string", ":-1\r\n");
    for count in ["LLEN list", "SCARD set", "ZCARD zset", "HLEN hash"] {
        client.check(count, ":20\r\n");
    }
    assert_eq!(client.text("LPOP list").len(), 100_001);
}

#[test]
fn the_commands_of_a_transaction_share_one_limit_and_what_ran_says_so() {
    let server = start_with_budget("1mb");
    let mut client = server.client();
    let value = "v".repeat(400_000);
    client.check(["SET", "k", &value], OK);
    client.check(["RPUSH", "list", &value], ":1\r\n");
    let script = "EVAL \"redis.call('INCR', 'n') return ('x'):rep(4e5)\" 0";
    client.pipeline(["MULTI", "GET k", "GET k", "GET k", "RPOPLPUSH list to", script, "INCR n"]);
    let (value, refused) = (Frame::Bulk(value.into()), Frame::Error(TOO_LARGE.into()));
    let dropped = "ERR the command ran, but its reply is larger than memory allows";
    let expected = vec![
        value.clone(),
        value.clone(),
        refused,
        Frame::Error(dropped.into()),
        Frame::Error(dropped.into()),
        Frame::Integer(2),
    ];
    assert!(client.call("EXEC") == Frame::Array(expected));
    client.check("EXISTS list", ":0\r\n");
    client.check("LLEN to", ":1\r\n");
    assert!(client.pipeline(["GET k"; 8]) == vec![value; 8]);
    client.check("PING", PONG);
}

#[test]
fn a_reply_that_fits_the_budget_is_not_charged_for_more() {
    let server = start_with_budget("17mb");
    let [mut viewer, mut client] = [(); 2].map(|()| server.client());
    let element = "e".repeat(100_000);
    (0..130).for_each(|_| _ = viewer.integer(["RPUSH", "list", &element]));
    client.send("SORT list BY nosort");
    client.socket().peek(&mut [0]).unwrap();
    assert!(charged(&mut viewer) <= 17 * MIB);
    assert!(client.read() == Frame::Array(vec![Frame::Bulk(element.into()); 130]));
    client.check("PING", PONG);
}

#[test]
fn a_transaction_that_cannot_wait_replies_from_the_reserve() {
    let server = start_with_budget("8mb");
    let [mut viewer, mut client] = [(); 2].map(|()| server.client());
    let value = "v".repeat(300_000);
    viewer.check(["SET", "k", &value], OK);
    wait_until("nothing is charged", || charged(&mut viewer) == 0);
    let _holder = holding(&server, &mut viewer, 8 * MIB - MIB / 4);
    client.pipeline(["MULTI", "INCR n", "GET k"]);
    assert!(
        client.call("EXEC") == Frame::Array(vec![Frame::Integer(1), Frame::Bulk(value.into())])
    );
}

#[test]
fn the_replies_that_a_script_takes_in_are_no_part_of_the_budget() {
    let server = start_with_budget("1mb");
    let mut client = server.client();
    let len = client.integer(format!("SETRANGE large {} x", 2 * MIB));
    let script = "redis.call('SET', 'len', 0) \
        return redis.call('INCRBY', 'len', #redis.call('GET', 'large'))";
    assert_eq!(client.integer(["EVAL", script, "0"]), len);
    client.check("GET large", format!("-{TOO_LARGE}\r\n"));
}

#[test]
fn a_read_only_script_may_reply_as_much_as_any_other() {
    let server = start_with_budget("4mb");
    let mut client = server.client();
    for command in ["EVAL", "EVAL_RO"] {
        assert_eq!(client.text([command, "return ('x'):rep(1e6)", "0"]).len(), 1_000_000);
    }
}

#[test]
fn a_reply_past_the_hard_limit_closes_its_client_even_if_the_socket_has_room() {
    let server = start_with_budget("0");
    let [mut viewer, mut client] = [(); 2].map(|()| server.client());
    viewer.check("CONFIG SET client-output-buffer-limit 'normal 10 0 0'", OK);
    client.check("SETRANGE k 20000 x", ":20001\r\n");
    client.send("GET k");
    assert_eq!(client.read_until_closed(), b"");
    assert_eq!(viewer.info_number("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn a_large_value_is_sent_as_it_was_when_it_was_read() {
    let server = start_with_budget("64mb");
    let mut client = server.client();
    let value = "v".repeat(MIB);
    client.check(format!("SET key {value}"), OK);
    client.check("MULTI", OK);
    for request in ["GET key", "SETRANGE key 0 w", "GET key", "APPEND key x", "GETDEL key"] {
        client.check(request, "+QUEUED\r\n");
    }
    let (changed, longer) = (format!("w{}", &value[1..]), MIB + 1);
    client.check(
        "EXEC",
        format!(
            "*5\r\n${MIB}\r\n{value}\r\n:{MIB}\r\n${MIB}\r\n{changed}\r\n:{longer}\r\n\
             ${longer}\r\n{changed}x\r\n"
        ),
    );
}
