//! Framing, flow control and bad input.

use std::io::Write;
use std::net::Shutdown;

use ebbcache_tests::Frame;

use super::*;

const MEGABYTE: usize = 1 << 20;

/// Sends bytes and waits until the server has read them, so that they are not merged with the next.
fn send_alone(client: &mut Client, id: i64, total: usize, bytes: &[u8], viewer: &mut Client) {
    client.send_raw(bytes);
    let (request, field) = (format!("CLIENT LIST ID {id}"), format!(" tot-net-in={total} "));
    wait_until("the server has read the bytes", || viewer.text(&request).contains(&field));
}

/// A client, its id, and the number of bytes that it has sent.
fn identified(server: &Server) -> (Client, i64, usize) {
    let mut client = server.client();
    let id = client.integer("CLIENT ID");
    (client, id, "*2\r\n$6\r\nCLIENT\r\n$2\r\nID\r\n".len())
}

#[test]
fn requests_may_be_split_at_any_byte() {
    let requests = b"*3\r\n$3\r\nSET\r\n$3\r\n\r\n\0\r\n$10\r\n$1\r\n*2\r\n\xff\xfe\r\n\
                     PING\r\nECHO \"a b\"\n*0\r\n*2\r\n$3\r\nGET\r\n$3\r\n\r\n\0\r\n";
    let replies = b"+OK\r\n+PONG\r\n$3\r\na b\r\n$10\r\n$1\r\n*2\r\n\xff\xfe\r\n";
    let server = start(&[]);
    let (mut viewer, (mut client, id, mut total)) = (server.client(), identified(&server));
    let in_two = (1..requests.len()).map(|at| vec![&requests[..at], &requests[at..]]);
    for pieces in in_two.chain([requests.chunks(1).collect()]) {
        for piece in pieces {
            total += piece.len();
            send_alone(&mut client, id, total, piece, &mut viewer);
        }
        client.expect(replies);
    }
}

#[test]
fn inline_commands_follow_the_quoting_rules() {
    let server = start(&[]);
    let mut client = server.client();
    client.send_raw("\r\n\n  set  'it\\'s'\t\"a\\x41\\n\"\r\n*-1\r\nGeT \"it's\"\nECHO ''\r\n");
    client.expect("+OK\r\n$3\r\naA\n\r\n$0\r\n\r\n");
}

#[test]
fn keys_and_values_may_hold_any_bytes_and_span_many_reads() {
    let server = start(&[]);
    let mut client = server.client();
    let all_bytes: Vec<u8> = (0..=255).collect();
    for (key, value) in [(vec![], vec![]), (all_bytes.repeat(300), all_bytes.repeat(20_000))] {
        let replies = client.pipeline([vec![&b"SET"[..], &key, &value], vec![b"GET", &key]]);
        assert!(replies == [Frame::Simple("OK".into()), Frame::Bulk(value)]);
    }
}

#[test]
fn a_malformed_request_closes_only_its_connection_after_the_earlier_replies() {
    let server = start(&[]);
    let mut bystander = server.client();
    let endless = "9".repeat(70_000);
    for (malformed, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n$4\r\nPINGxx", "invalid CRLF in request"),
        ("ECHO \"a\r\n", "unbalanced quotes in request"),
        (&endless, "too big inline request"),
        (&format!("*{endless}"), "too big mbulk count string"),
        (&format!("*1\r\n${endless}"), "too big bulk count string"),
        ("POST / HTTP/1.1\r\n", "HTTP is not served on this port"),
        ("Host: localhost\r\n", "HTTP is not served on this port"),
    ] {
        let mut client = server.client();
        client.send_raw(format!("PING\r\n{malformed}SET after 1\r\n"));
        expect_last(&mut client, &format!("{PONG}-ERR Protocol error: {error}\r\n"));
        bystander.check("DBSIZE", ":0\r\n");
    }
}

#[test]
fn a_declared_length_reserves_no_memory() {
    let server = start(&["--maxmemory-clients", "0"]);
    let mut viewer = server.client();
    let address_space = || {
        let pages = std::fs::read_to_string(format!("/proc/{}/statm", server.pid())).unwrap();
        pages.split(' ').next().unwrap().parse::<usize>().unwrap() * 4096
    };
    let (resident, mapped) = (server.resident_bytes(), address_space());
    let start = b"*2000000000\r\n$3\r\nSET\r\n$536870912\r\nabc";
    let mut clients: Vec<_> = (0..40).map(|_| identified(&server)).collect();
    for (client, id, total) in &mut clients {
        send_alone(client, *id, *total + start.len(), start, &mut viewer);
        send_alone(client, *id, *total + start.len() + 1, b"d", &mut viewer);
    }
    assert!(server.resident_bytes() < resident + 16 * MEGABYTE);
    assert!(address_space() < mapped + 2048 * MEGABYTE);
}

#[test]
fn a_million_commands_may_be_written_before_the_first_reply_is_read() {
    const COUNT: usize = 1_000_000;
    let server = start(&[]);
    let mut client = server.client();
    client.send_raw("*2\r\n$4\r\nECHO\r\n$8\r\n12345678\r\n".repeat(COUNT) + "QUIT\r\n");
    assert!(client.read_until_closed() == ("$8\r\n12345678\r\n".repeat(COUNT) + OK).as_bytes());
}

#[test]
fn a_client_that_does_not_read_takes_little_memory_and_delays_nobody() {
    let server = Server::start(&[
        "--threads",
        "1",
        "--maxmemory",
        "8mb",
        "--maxmemory-policy",
        "allkeys-lru",
    ]);
    let (mut deaf, mut bystander) = (server.client(), server.client());
    bystander.check(format!("SETRANGE big {} x", MEGABYTE - 1), format!(":{MEGABYTE}\r\n"));
    let resident = server.resident_bytes();
    deaf.send_raw("GET big\r\n".repeat(200));
    wait_until("replies are held up", || bystander.text("CLIENT LIST").contains("events=rw"));
    (0..200).for_each(|_| bystander.check("SET k v", OK));
    assert!(server.resident_bytes() < resident + 32 * MEGABYTE);
    assert_eq!(bystander.info_number("evicted_keys"), 0);
    (0..200).for_each(|_| assert_eq!(deaf.read_raw().len(), MEGABYTE + 12));
}

#[test]
fn a_client_over_a_buffer_limit_is_closed() {
    let server = start(&[
        "--client-query-buffer-limit",
        "1mb",
        "--client-output-buffer-limit",
        "normal 1mb 0 0",
    ]);
    let [mut bystander, mut sender, mut reader] = [(); 3].map(|()| server.client());
    let request = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9000000\r\n{}", "v".repeat(2 * MEGABYTE));
    // The server may hang up before all of it is sent.
    _ = sender.socket().write_all(request.as_bytes());
    expect_last(&mut sender, "-ERR the input is larger than client-query-buffer-limit allows\r\n");

    reader.check("SETRANGE big 40000000 x", ":40000001\r\n");
    reader.send("GET big");
    wait_for_info(&mut bystander, "connected_clients", 1);
    assert!(reader.read_until_closed().len() < 40_000_000);
    bystander.check("EXISTS k big", ":1\r\n");
}

#[test]
fn a_client_that_has_finished_sending_still_gets_all_its_replies() {
    let server = start(&[]);
    let mut client = server.client();
    client.send_raw("SETRANGE big 999999 x\r\n".to_owned() + &"GET big\r\n".repeat(30));
    client.send_raw("INCR n\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn");
    client.socket().shutdown(Shutdown::Write).unwrap();
    let replies = client.read_until_closed();
    assert_eq!(replies.len(), ":1000000\r\n".len() + 30 * 1_000_012 + ":1\r\n".len());
    server.client().check("GET n", "$1\r\n1\r\n");
}

#[test]
fn quit_runs_nothing_after_it_and_loses_no_reply_to_unread_input() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("SETRANGE big 99999 x", ":100000\r\n");
    client.send_raw("GET big\r\nQUIT\r\n".to_owned() + &"DEL big\r\n".repeat(10_000));
    assert_eq!(client.read_until_closed().len(), 100_011 + OK.len());
    server.client().check("EXISTS big", ":1\r\n");
}
