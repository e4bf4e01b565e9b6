//! Any text is a manifest that reads back and names only plain files, or gives a one-line error.
//! Any increment is replayed or has a flaw at an offset inside it. The keyspace stays sound, no
//! setting changes, and what is left when a flaw is cut off has no flaw in its form.
#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use ebbcache::journal::manifest::Manifest;
use ebbcache::journal::replay::{Cause, Flaw, replay};
use ebbcache::server::Server;
use ebbcache::settings::Settings;
use ebbcache_engine::dispatch::Worker;
use ebbcache_fuzz::{change_vocabulary, encode_lines, spell};

const CAPACITY: usize = 64 << 20;
const MANIFEST_WORDS: [&str; 12] = [
    "\nfile ",
    " seq ",
    " type ",
    "b",
    "i",
    "h",
    "\"",
    "\\x00",
    "..",
    "\n# ebbcache-id ",
    "\n# ebbcache-off ",
    "9223372036854775807",
];

static LOADER: LazyLock<(&Server, Mutex<Worker>, File)> = LazyLock::new(|| {
    let settings = Settings::default().with_text(b"threads 1\nsave \"\"").unwrap();
    let server = Server::new(settings, &ebbcache::REGISTRY);
    server.engine.keyspace.set_capacity(CAPACITY);
    server.engine.keyspace.hold_removals(true);
    (server, Worker::new(Arc::clone(&server.engine)).into(), tempfile::tempfile().unwrap())
});

static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(change_vocabulary);

fn check_manifest(text: &[u8]) {
    match Manifest::parse(text) {
        Ok(manifest) => {
            let is_plain = |name| Path::new(name).file_name() == Some(name);
            assert!(manifest.parts().chain(&manifest.replaced).all(|part| is_plain(&*part.name)));
            assert_eq!(Manifest::parse(manifest.to_string().as_bytes()), Ok(manifest));
        }
        Err(error) => assert!(!error.contains(char::is_control)),
    }
}

/// Leaves the server empty.
fn load(bytes: &[u8]) -> Result<(), Flaw> {
    let (server, worker, file) = &*LOADER;
    let run = |bytes: &[u8]| {
        file.write_all_at(bytes, 0).unwrap();
        replay(server, &mut worker.lock().unwrap(), (file, bytes.len() as u64), 0)
    };
    let (settings, outcome) = (server.settings_version(), run(bytes));
    assert_eq!(server.settings_version(), settings);
    server.engine.keyspace.validate();
    assert!(run(&encode_lines(b"flushall\nfunction flush")).is_ok());
    outcome
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [cut, input @ ..] = input else { return };
    check_manifest(&spell(input, &MANIFEST_WORDS));
    let log = encode_lines(&spell(input, &VOCABULARY));
    let log = &log[..log.len().saturating_sub(usize::from(*cut) % 32)];
    let Err(Flaw { offset, sound_bytes, cause }) = load(log) else { return };
    assert!(sound_bytes <= offset && offset <= log.len() as u64);
    if !matches!(cause, Cause::Other(_)) {
        let flaw = load(&log[..sound_bytes as usize]).err();
        assert!(flaw.is_none_or(|flaw| matches!(flaw.cause, Cause::Other(_))));
    }
});
