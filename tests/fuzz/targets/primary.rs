//! Whatever a primary sends after the copy, in whatever pieces, a replica applies it or stops. Its
//! keyspace stays sound, its settings stay as they are, and it relays only bytes that it was sent.
#![no_main]

use std::sync::{Arc, LazyLock, Mutex};

use ebbcache::client::Endpoints;
use ebbcache::replication::replica::Applier;
use ebbcache::server::Server;
use ebbcache::settings::Settings;
use ebbcache_engine::dispatch::Worker;
use ebbcache_fuzz::{change_vocabulary, encode_lines, spell};

const CAPACITY: usize = 64 << 20;

static REPLICA: LazyLock<(&Server, Mutex<Worker>)> = LazyLock::new(|| {
    let settings = Settings::default().with_text(b"threads 1\nsave \"\"").unwrap();
    let server = Server::new(settings, &ebbcache::REGISTRY);
    let keyspace = &server.engine.keyspace;
    keyspace.set_capacity(CAPACITY);
    keyspace.hold_removals(true);
    keyspace.log().set_relay(true);
    (server, Worker::new(Arc::clone(&server.engine)).into())
});

static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(change_vocabulary);

fn feed(server: &'static Server, worker: &mut Worker, stream: &[u8], piece_len: usize) {
    let mut applier = Applier::new(server, worker, (Endpoints::Unix, -1), Some(0));
    applier.begin(Vec::new()).unwrap();
    for piece in stream.chunks(piece_len) {
        let Some(input) = applier.input() else { break };
        input.extend(piece);
        if applier.apply().is_err() {
            break;
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&piece_len, input)) = input.split_first() else { return };
    let (server, worker) = &*REPLICA;
    let (keyspace, settings) = (&server.engine.keyspace, server.settings_version());
    let (stream, mut reader) =
        (encode_lines(&spell(input, &VOCABULARY)), keyspace.log().reader(u64::MAX));
    feed(server, &mut worker.lock().unwrap(), &stream, usize::from(piece_len) + 1);
    let mut relayed = Vec::new();
    while let bytes @ [_, ..] = reader.read().unwrap() {
        relayed.extend(bytes);
    }
    assert!(stream.starts_with(&relayed));
    assert_eq!(server.settings_version(), settings);
    keyspace.validate();
    feed(
        server,
        &mut worker.lock().unwrap(),
        &encode_lines(b"flushall\nfunction flush"),
        usize::MAX,
    );
});
