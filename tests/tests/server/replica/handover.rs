//! `FAILOVER` to a successor that the test plays, and that answers badly or not at all.

use std::net::TcpListener;

use super::played::Link;
use super::*;

/// The replica is real, but announces the listener's port for its own.
fn primary_with_successor() -> (TcpListener, Client, [Server; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let primary = start(&["--repl-timeout", "3600"]);
    let (replica, _) = follow(&primary, &["--replica-announce-port", &port]);
    let mut client = primary.client();
    client.check("WAIT 1 0", ":1\r\n");
    (listener, client, [primary, replica])
}

#[track_caller]
fn accept_request(listener: &TcpListener) -> Link {
    let (link, request) = Link::accept(listener);
    assert!(request.ends_with(" FAILOVER"), "{request}");
    link
}

#[test]
fn a_primary_leads_again_if_its_one_request_is_turned_down() {
    let (listener, mut client, _servers) = primary_with_successor();
    client.check("FAILOVER", OK);
    accept_request(&listener).send("-ERR PSYNC FAILOVER replid must match my replid.\r\n");
    client.check("SET k v", OK);
}

#[test]
fn once_an_answer_is_lost_no_refusal_makes_it_lead_again() {
    let (listener, mut client, _servers) = primary_with_successor();
    client.check("FAILOVER", OK);
    drop(accept_request(&listener));
    let mut link = Link::open(&listener);
    assert_eq!(link.request(), "PING");
    link.send("-NOAUTH Authentication required.\r\n");
    accept_request(&listener).send("-LOADING Redis is loading the dataset in memory\r\n");
    accept_request(&listener).send("-ERR PSYNC FAILOVER can't be sent to a master.\r\n");
    client.check("SET k v", READ_ONLY);
    assert!(!Link::accept(&listener).1.contains("FAILOVER"));
}

#[test]
fn at_the_timeout_it_leads_again_if_it_has_not_asked() {
    let (_listener, mut client, _servers) = primary_with_successor();
    client.check("FAILOVER TIMEOUT 200", OK);
    client.check("SET k v", OK);
}

#[test]
fn at_the_timeout_it_stays_a_replica_if_it_has_asked_and_goes_on_asking() {
    let (listener, mut client, _servers) = primary_with_successor();
    let successor = std::thread::spawn(move || (accept_request(&listener), listener));
    wait_until("it asks before the time is up", || {
        client.check("WAIT 1 0", ":1\r\n");
        client.check("FAILOVER TIMEOUT 300", OK);
        reply_to(&mut client, "SET k v") == READ_ONLY
    });
    assert_eq!(client.info_field("master_failover_state").unwrap(), "no-failover");
    let (link, listener) = successor.join().unwrap();
    drop(link);
    accept_request(&listener).send("+CONTINUE\r\n");
}
