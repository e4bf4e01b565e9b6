//! The append-only file: what survives, what clients wait for, and which file a start loads.

mod choosing;
mod crashes;
mod damage;
mod disk;
mod replicas;
mod restarts;
mod waiting;

use std::fs;
use std::path::{Path, PathBuf};

use ebbcache_tests::{Client, Frame, Launch, Product, Server, contents_of, wait_until};
use tempfile::TempDir;

const OK: &str = "+OK\r\n";
const NULL: &str = "$-1\r\n";
const OFF: &[&str] = &["--appendonly", "no"];
const ALWAYS: &[&str] = &["--appendfsync", "always"];
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const FIRST_INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

/// A `dir` that outlives its servers. They have the file on, and dropping one kills it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn launch(&self, flags: &[&str]) -> Launch {
        let own =
            ["--dir", self.0.path().to_str().unwrap(), "--threads", "2", "--appendonly", "yes"];
        Launch::new(Product::Ebbcache).default_saving().flags(&own).flags(flags)
    }

    #[track_caller]
    fn start(&self, flags: &[&str]) -> (Server, Client) {
        loaded(self.launch(flags).start())
    }

    /// The log of a start that fails, and that must leave the data as it is.
    #[track_caller]
    fn refusal(&self, flags: &[&str]) -> String {
        let before = self.data();
        let exit = self.launch(flags).try_start().map_or_else(|exit| exit, |mut it| it.wait());
        assert_eq!(exit.status.code(), Some(1), "{}", exit.log);
        assert!(self.data() == before, "a file has changed:\n{}", exit.log);
        exit.log
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into()
    }

    /// All but the locks.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| !name.ends_with(".lock")).collect();
        names.sort();
        names
    }

    fn data(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = [".", "appendonlydir"].into_iter().flat_map(|folder| {
            self.names(folder).into_iter().map(move |name| self.path(folder).join(name))
        });
        paths
            .filter(|path| path.is_file())
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }
}

#[track_caller]
fn loaded(server: Server) -> (Server, Client) {
    let mut client = server.client();
    wait_for(&mut client, "loading", "0");
    (server, client)
}

#[track_caller]
fn wait_for(client: &mut Client, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || {
        client.info_field(field).as_deref() == Some(value)
    });
}

#[track_caller]
fn stop(mut server: Server) {
    server.signal(libc::SIGTERM);
    let exit = server.wait();
    assert!(exit.status.success(), "{}", exit.log);
}

#[track_caller]
fn await_rewrite(client: &mut Client) {
    wait_for(client, "aof_rewrite_in_progress", "0");
    assert_eq!(client.info_field("aof_last_bgrewrite_status").unwrap(), "ok");
}

#[track_caller]
fn rewrite(client: &mut Client) {
    client.check("BGREWRITEAOF", "+Background append only file rewriting started\r\n");
    await_rewrite(client);
}

#[track_caller]
fn run(client: &mut Client, script: &str) {
    let replies = client.pipeline(script.lines().map(str::trim));
    assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))), "{replies:?}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in:\n{text}");
}

#[track_caller]
fn error(reply: Frame) -> String {
    let Frame::Error(error) = reply else { panic!("{reply:?} is no error") };
    error
}

fn bulk(value: &str) -> String {
    format!("${}\r\n{value}\r\n", value.len())
}
