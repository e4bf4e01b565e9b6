//! The rounds are too short for a lock to become shared, so here one key is read without pause.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use ebbcache_tests::{Server, text};

const READERS: usize = 3;
const WRITES: usize = 100;

/// Its length changes too, so its record moves.
fn value(version: usize) -> String {
    format!("{version:06}").repeat(1 + version % 40)
}

#[test]
fn readers_without_the_lock_see_each_write_whole_and_as_soon_as_it_is_answered() {
    let server = Server::start(&["--threads", "4", "--active-threads", "4"]);
    let mut writer = server.client();
    writer.check(format!("SET k {}", value(0)), "+OK\r\n");
    let answered = AtomicUsize::new(0);
    let (progress, batches) = std::sync::mpsc::sync_channel(0);
    thread::scope(|scope| {
        for progress in vec![progress; READERS] {
            let (mut reader, answered) = (server.client(), &answered);
            scope.spawn(move || {
                while progress.send(()).is_ok() {
                    let mut least = answered.load(SeqCst);
                    for seen in reader.pipeline(["GET k"; 200]).iter().map(text) {
                        let version = seen[..6].parse().unwrap();
                        assert!(version >= least && seen == value(version), "{least}: {seen}");
                        least = version;
                    }
                }
            });
        }
        for (version, ()) in (1..=WRITES).zip(batches) {
            writer.check(format!("SET k {}", value(version)), "+OK\r\n");
            answered.store(version, SeqCst);
        }
    });
    assert!(writer.info_number("shard_shared_reads") > 10_000);
}
