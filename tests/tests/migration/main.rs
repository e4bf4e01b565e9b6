//! Files and payloads traded with Redis, Valkey and earlier releases; see `tests/fixtures`.

mod fixtures;
#[cfg(feature = "peers")]
mod functions;
#[cfg(feature = "peers")]
mod logs;
#[cfg(feature = "peers")]
mod peers;
#[cfg(feature = "peers")]
mod swapping;

use std::fs;
use std::path::PathBuf;

use ebbcache_tests::{Contents, Frame, Launch, Product, Server, contents_of, wait_until};
use tempfile::TempDir;

#[cfg(feature = "peers")]
const OK: &str = "+OK\r\n";
const KEYS: &[&str] = &["keys.txt"];
const KEYS_AND_FIELD_DEADLINES: &[&str] = &["keys.txt", "field-deadlines.txt"];
const DATABASES: [&str; 3] = ["0", "1", "15"];

fn fixture_path(name: &str) -> PathBuf {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "fixtures", name])
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixture_path(name)).unwrap()
}

/// A server that has run the commands in these files.
fn filled(product: Product, flags: &[&str], scripts: &[&str]) -> Server {
    let server = Launch::new(product).flags(flags).start();
    run(&server, scripts);
    server
}

fn run(server: &Server, scripts: &[&str]) {
    for script in scripts {
        let script = String::from_utf8(fixture(script)).unwrap();
        let replies = server.client().pipeline(script.lines());
        assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))), "{replies:?}");
    }
}

fn folder_with(file: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("dump.rdb"), file).unwrap();
    folder
}

fn launch_in(folder: &TempDir, product: Product, flags: &[&str]) -> Launch {
    Launch::new(product).flags(&["--dir", folder.path().to_str().unwrap()]).flags(flags)
}

fn loaded(product: Product, flags: &[&str], file: &[u8]) -> Contents {
    let folder = folder_with(file);
    let server = launch_in(&folder, product, flags).start();
    wait_until("the load ends", || server.client().info_number("loading") == 0);
    contents(&server)
}

fn contents(server: &Server) -> Contents {
    contents_of(server, &DATABASES)
}

#[track_caller]
fn assert_same(found: &Contents, expected: &Contents, what: &str) {
    let differing =
        expected.keys().chain(found.keys()).filter(|it| found.get(it) != expected.get(it));
    let differing: Vec<_> = differing.map(|(_, key)| key.escape_ascii().to_string()).collect();
    assert!(differing.is_empty() && expected.len() > 25, "{what} differs in {differing:?}");
}
