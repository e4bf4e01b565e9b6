//! Consumer groups on several workers, with consumers that time out and disconnect.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ebbcache_tests::{Client, Frame, Server, text, wait_until};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const KEYS: [&str; 3] = ["north", "south", "west"];
const ENTRIES_EACH: usize = 400;
const CONSUMERS: u64 = 6;

/// An entry's stream and ID, and the consumer that has it.
type Owned = ((String, String), String);

fn items(frame: &Frame) -> &[Frame] {
    if let Frame::Array(items) = frame { items } else { &[] }
}

fn read_request(consumer: &str, block_ms: u32) -> String {
    format!(
        "XREADGROUP GROUP g {consumer} COUNT 3 BLOCK {block_ms} STREAMS {} > > >",
        KEYS.join(" ")
    )
}

/// Gives what it received. Now and then it hangs up on a read, under a name used for nothing else.
fn consume(server: &Server, seed: u64, is_over: &AtomicBool) -> Vec<Owned> {
    let (mut client, mut rng) = (server.client(), SmallRng::seed_from_u64(seed));
    let (name, mut received) = (format!("steady{seed}"), Vec::new());
    while !is_over.load(Relaxed) {
        if rng.random_bool(0.1) {
            server.client().send(read_request("gone", 0));
        }
        let reply = client.call(read_request(&name, rng.random_range(1..4)));
        assert!(!matches!(reply, Frame::Error(_)), "{reply:?}");
        for stream in items(&reply).iter().map(items) {
            let ids = items(&stream[1]).iter().map(|entry| text(&items(entry)[0]));
            received.extend(ids.map(|id| ((text(&stream[0]), id), name.clone())));
        }
    }
    received
}

fn pending(client: &mut Client) -> Vec<Owned> {
    let of_stream = |key: &str| {
        let rows = client.call(format!("XPENDING {key} g - + 9999"));
        let owned = |row: &[Frame]| {
            assert_eq!(row[3], Frame::Integer(1), "it was delivered once");
            ((key.to_owned(), text(&row[0])), text(&row[1]))
        };
        items(&rows).iter().map(items).map(owned).collect::<Vec<_>>()
    };
    KEYS.into_iter().flat_map(of_stream).collect()
}

#[test]
fn each_entry_goes_to_exactly_one_consumer_and_none_is_lost() {
    let (server, is_over) = (&Server::start(&["--threads", "4"]), &AtomicBool::new(false));
    let mut client = server.client();
    KEYS.iter()
        .for_each(|key| client.check(format!("XGROUP CREATE {key} g $ MKSTREAM"), "+OK\r\n"));
    let mut received = thread::scope(|scope| {
        let consumers: Vec<_> = (0..CONSUMERS)
            .map(|seed| scope.spawn(move || consume(server, seed, is_over)))
            .collect();
        let producers = KEYS.map(|key| {
            scope.spawn(move || {
                let mut client = server.client();
                (0..ENTRIES_EACH).for_each(|_| _ = client.text(format!("XADD {key} * a b")));
            })
        });
        let is_sent = producers.map(|producer| producer.join().is_ok());
        wait_until("all is read", || pending(&mut client).len() == KEYS.len() * ENTRIES_EACH);
        is_over.store(true, Relaxed);
        assert_eq!(is_sent, [true; 3]);
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect::<Vec<_>>()
    });
    let owners: BTreeMap<_, _> = pending(&mut client).into_iter().collect();
    let steady: Vec<_> = owners.into_iter().filter(|(_, owner)| owner != "gone").collect();
    received.sort();
    assert!(!steady.is_empty() && received == steady);
}

#[test]
fn a_blocked_consumer_claims_an_entry_once_it_has_been_idle_long_enough() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.pipeline([
        "XADD s 1-1 a b",
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g slow STREAMS s >",
    ]);
    let reply = client.call("XREADGROUP GROUP g quick BLOCK 0 CLAIM 150 STREAMS s >");
    let entry = items(&items(&items(&items(&reply)[0])[1])[0]);
    assert!(text(&entry[0]) == "1-1" && matches!(entry[2], Frame::Integer(150..)), "{reply:?}");
}

#[test]
fn info_counts_the_keys_whose_deletion_would_end_a_wait() {
    let server = Server::start(&[]);
    let [mut client, mut reader, mut consumer] = [(); 3].map(|()| server.client());
    client.check("XGROUP CREATE s g $ MKSTREAM", "+OK\r\n");
    reader.send("XREAD BLOCK 0 STREAMS s t $ $");
    consumer.send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    wait_until("both wait", || client.info_number("blocked_clients") == 2);
    let counts = ["total_blocking_keys", "total_blocking_keys_on_nokey"];
    assert_eq!(counts.map(|name| client.info_number(name)), [2, 1]);
}
