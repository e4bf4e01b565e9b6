//! Published messages, and what links need: a login, TLS, and a node that knows them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use ebbcache_tests::{Certificates, Launch, Product, text};
use tempfile::TempDir;

use super::*;

fn subscriber(mut client: Client, request: &str) -> Client {
    assert!(matches!(client.call(request), Frame::Array(_)));
    client
}

fn next_message(subscriber: &mut Client) -> String {
    let Frame::Array(push) = subscriber.read() else { panic!("expected a message") };
    text(push.last().unwrap())
}

#[test]
fn a_message_reaches_every_node_once_and_in_order_through_broken_connections() {
    let nodes = Nodes::reserve(3, PATIENT).form("0+1 2");
    let mut subscribers = [(0, "SUBSCRIBE news"), (1, "SUBSCRIBE news"), (2, "PSUBSCRIBE n*")]
        .map(|(node, request)| subscriber(nodes.client(node), request));
    for publisher in 0..3 {
        for round in 0..5 {
            let publish = |n| format!("PUBLISH news {publisher}.{}", 100 * round + n);
            nodes.client(publisher).pipeline((0..100).map(publish));
            nodes.client((publisher + 1) % 3).call("CLIENT KILL TYPE normal");
        }
        for subscriber in &mut subscribers {
            (0..500).for_each(|n| assert_eq!(next_message(subscriber), format!("{publisher}.{n}")));
        }
    }
    for subscriber in &mut subscribers {
        subscriber.check("PING", "*2\r\n$4\r\npong\r\n$0\r\n\r\n");
    }
}

#[test]
fn sentinels_of_one_position_are_not_heard_in_another() {
    let nodes = Nodes::reserve(2, PATIENT).form("0 1");
    let mut subscriber = subscriber(nodes.client(1), "PSUBSCRIBE *");
    nodes.client(0).pipeline(["PUBLISH __sentinel__:hello own", "PUBLISH news shared"]);
    assert_eq!(next_message(&mut subscriber), "shared");
}

#[test]
fn a_node_that_reads_nothing_holds_up_no_publisher_and_is_kept_only_so_much() {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0 1");
    let mut subscriber = subscriber(nodes.client(1), "SUBSCRIBE small");
    nodes.suspend(1);
    let (client, large) = (&mut nodes.client(0), "x".repeat(1 << 20));
    client.check("PUBLISH small kept", ":0\r\n");
    (0..48).for_each(|_| client.check(["PUBLISH", "large", &large], ":0\r\n"));
    assert!((15..=16).contains(&client.info_number("cluster_messages_dropped")));
    nodes.resume(1);
    assert_eq!(next_message(&mut subscriber), "kept");
    wait_until("it is logged", || nodes[0].log().contains("published messages were dropped"));
}

#[test]
fn links_and_handovers_use_the_password_and_tls() {
    let (folder, ports) = (TempDir::new().unwrap(), [Port::reserve(), Port::reserve()]);
    Certificates::create_in(folder.path());
    let file = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let [first, second] = ports.each_ref().map(|port| port.address().to_string());
    let start = |port: &Port, list: &str| {
        let server = Launch::new(Product::Ebbcache)
            .flags(&[
                "--tls-port",
                &port.number().to_string(),
                "--tls-ca-cert-file",
                &file("ca.crt"),
            ])
            .flags(&["--tls-cert-file", &file("server.crt"), "--tls-key-file", &file("server.key")])
            .flags(&["--requirepass", "secret", "--cluster-nodes", list])
            .start();
        let mut client = server.client();
        client.check("AUTH secret", OK);
        (server, client)
    };
    let (_first, mut giver) = start(&ports[0], &first);
    await_reply(&mut giver, "SET a v", OK);
    let list = format!("{first} {second}");
    let (_second, mut taker) = start(&ports[1], &list);
    set_list(&mut giver, &list);
    await_reply(&mut taker, "GET a", &wire("$1 v"));
}

#[test]
fn nodes_that_cannot_log_in_serve_by_the_list_and_keep_it_until_they_can() {
    let mut nodes = Nodes::reserve(3, PATIENT);
    (0..2).for_each(|node| {
        nodes.start(node, "0 1", &["--user", "default on nopass ~* &* +@all -cluster|link"])
    });
    for node in 0..2 {
        wait_until("it is refused", || nodes[node].log().contains("NOPERM"));
        nodes.await_figure(node, "cluster_slots_fail", 0);
    }
    let client = &mut nodes.client(0);
    client.check("SET b v", OK);
    client.check("GET a", moved_a(nodes.address(1)));
    let refusal = error(client, ["CONFIG", "SET", "cluster-nodes", &nodes.spell("0 1 2")]);
    assert!(refusal.contains("slots cannot move without a link"), "{refusal}");
    for node in 0..2 {
        nodes.client(node).check("ACL SETUSER links on >secret +cluster|link", OK);
        nodes.client(node).check("CONFIG SET masteruser links masterauth secret", OK);
    }
    nodes.await_settled("0 1");
}

#[test]
fn only_an_administrator_or_a_rule_that_names_them_grants_the_commands_between_nodes() {
    let server = node(&three());
    let client = &mut server.client();
    for (rules, is_allowed) in [
        ("+cluster +@write +@slow +@dangerous", false),
        ("+@all -@admin +cluster", false),
        ("+@all -@admin +cluster|link +cluster|handover", true),
        ("+@admin", true),
    ] {
        client.check(format!("ACL SETUSER app reset on ~* &* {rules}"), OK);
        for request in ["LINK a b c d e", "HANDOVER 1 NEXT"] {
            let verdict = client.call(format!("ACL DRYRUN app CLUSTER {request}"));
            assert_eq!(verdict == Frame::Simple("OK".into()), is_allowed, "{rules}: {request}");
        }
    }
}

#[test]
fn a_message_that_a_node_cannot_take_holds_up_neither_the_link_nor_later_messages() {
    let nodes = Nodes::reserve(2, IMPATIENT).form("0 1");
    let mut subscriber = subscriber(nodes.client(1), "SUBSCRIBE news");
    nodes.client(1).check("CONFIG SET proto-max-bulk-len 1mb", OK);
    let client = &mut nodes.client(0);
    client.check(["PUBLISH", "news", &"x".repeat(2 << 20)], ":0\r\n");
    client.check("PUBLISH news small", ":0\r\n");
    assert_eq!(next_message(&mut subscriber), "small");
    assert_eq!(client.info_number("cluster_messages_dropped"), 1);
}

/// Answers as the second of two nodes of a release without links, and passes on what is published.
fn play_unlinked_node(
    mut socket: TcpStream,
    [first, second]: [String; 2],
    published: mpsc::Sender<String>,
) {
    let table = format!(
        "1 {first}@0 master - 0 0 1 connected 0-8191\n2 {second}@0 myself,master - 0 0 2 connected 8192-16383\n"
    );
    let (mut input, mut chunk) = (Vec::new(), [0; 4096]);
    while let Ok(len @ 1..) = socket.read(&mut chunk) {
        input.extend(&chunk[..len]);
        while let Some((Frame::Array(words), len)) = Frame::parse(&input).unwrap() {
            input.drain(..len);
            let reply = match &*text(&words[1]) {
                "LINK" => "-ERR unknown subcommand 'LINK'. Try CLUSTER HELP.\r\n".into(),
                "NODES" => format!("${}\r\n{table}\r\n", table.len()),
                _ => published.send(text(&words[2])).map(|()| ":0\r\n".into()).unwrap(),
            };
            _ = socket.write_all(reply.as_bytes());
        }
    }
}

#[test]
fn a_node_without_links_is_watched_and_sent_messages() {
    let mut nodes = Nodes::reserve(2, PATIENT);
    let (listener, (sender, published)) =
        (TcpListener::bind(nodes.port(1).address()).unwrap(), mpsc::channel());
    let addresses = [nodes.address(0), nodes.address(1)];
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (addresses, sender) = (addresses.clone(), sender.clone());
            std::thread::spawn(|| play_unlinked_node(socket, addresses, sender));
        }
    });
    nodes.start(0, "0 1", &[]);
    nodes.await_figure(0, "cluster_settled", 1);
    nodes.client(0).check("GET a", moved_a(nodes.address(1)));
    nodes.client(0).check("PUBLISH news hello", ":0\r\n");
    assert_eq!(published.recv_timeout(ebbcache_tests::TIMEOUT).unwrap(), "hello");
}
