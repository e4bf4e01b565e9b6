//! A server that follows another, and changes of role.

mod faults;
mod following;
mod handover;
mod played;
mod roles;

use ebbcache_tests::{Client, Launch, Port, Product, Server, wait_until};

const OK: &str = "+OK\r\n";
const READ_ONLY: &str = "-READONLY You can't write against a read only replica.\r\n";

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "2"], flags].concat())
}

/// A server that can be killed and started again in the same place.
struct Node {
    folder: tempfile::TempDir,
    port: Port,
}

impl Node {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), port: Port::reserve() }
    }

    fn start(&self, flags: &[&str]) -> Server {
        let place = ["--threads", "2", "--dir", self.folder.path().to_str().unwrap()];
        Launch::new(Product::Ebbcache).on_port(&self.port).flags(&place).flags(flags).start()
    }
}

fn address(port: u16) -> String {
    format!("127.0.0.1 {port}")
}

/// The reply as text, whatever its type.
fn reply_to(client: &mut Client, request: &str) -> String {
    client.send(request);
    String::from_utf8_lossy(&client.read_raw()).into()
}

#[track_caller]
fn wait_for(client: &mut Client, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || {
        client.info_field(field).as_deref() == Some(value)
    });
}

/// Gives a replica of `primary` whose link is up.
#[track_caller]
fn follow(primary: &Server, flags: &[&str]) -> (Server, Client) {
    let replica = start(&[&["--replicaof", &address(primary.port())], flags].concat());
    let mut client = replica.client();
    wait_for(&mut client, "master_link_status", "up");
    (replica, client)
}

#[track_caller]
fn catch_up(replica: &mut Client, primary: &mut Client) {
    let offset = primary.info_number("master_repl_offset");
    wait_until("the replica has caught up", || replica.info_number("master_repl_offset") >= offset);
}
