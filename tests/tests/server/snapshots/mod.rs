//! Snapshots: what a restart brings back, and what becomes of the file when things go wrong.

mod backup;
mod cluster;
mod commands;
mod faults;
mod functions;
mod loading;
mod restarts;
mod staleness;

use std::fs;
use std::path::PathBuf;

use ebbcache_tests::{Client, Exit, Launch, Product, Server, wait_until};
use tempfile::TempDir;

const OK: &str = "+OK\r\n";
const NULL: &str = "$-1\r\n";
const STARTED: &str = "+Background saving started\r\n";

/// A `dir` that outlives its servers.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn launch(&self, flags: &[&str]) -> Launch {
        let dir = ["--dir", self.0.path().to_str().unwrap(), "--threads", "2"];
        Launch::new(Product::Ebbcache).default_saving().metrics().flags(&dir).flags(flags)
    }

    /// Returns once the snapshot is loaded.
    #[track_caller]
    fn start(&self, flags: &[&str]) -> (Server, Client) {
        loaded(self.launch(flags).start())
    }

    /// The log of a start that fails, before or during the load.
    #[track_caller]
    fn refusal(&self, flags: &[&str]) -> String {
        let exit = self.launch(flags).try_start().map_or_else(|exit| exit, |mut it| it.wait());
        assert_eq!(exit.status.code(), Some(1), "{}", exit.log);
        exit.log
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("dump.rdb")
    }

    fn read(&self) -> Vec<u8> {
        fs::read(self.file()).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// With the file of a clean stop, or if not `clean` of a `SAVE`, that `fill` has filled.
    fn holding(count: usize, clean: bool) -> Self {
        let folder = Self::new();
        let (server, mut client) = folder.start(&[]);
        fill(&mut client, count, "old");
        if clean {
            stop(server);
        } else {
            client.check("SAVE", OK);
        }
        folder
    }
}

#[track_caller]
fn loaded(server: Server) -> (Server, Client) {
    let mut client = server.client();
    wait_until("the load ends", || client.info_number("loading") == 0);
    (server, client)
}

fn terminate(mut server: Server) -> Exit {
    server.signal(libc::SIGTERM);
    server.wait()
}

#[track_caller]
fn stop(server: Server) {
    let exit = terminate(server);
    assert!(exit.status.success(), "{}", exit.log);
}

/// Dropping a server kills it.
fn crash(server: Server) {
    drop(server);
}

/// Sets `key:0` and on to `value`.
fn fill(client: &mut Client, count: usize, value: &str) {
    for first in (0..count).step_by(500) {
        let pairs =
            (first..count.min(first + 500)).flat_map(|n| [format!("key:{n}"), value.into()]);
        client.check(["MSET".to_owned()].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
    }
}

fn await_save(client: &mut Client) {
    wait_until("the save ends", || client.info_number("rdb_bgsave_in_progress") == 0);
}
