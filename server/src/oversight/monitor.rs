//! `MONITOR`: a line for each command, sent to every client that has asked.
//!
//! A line is queued while its command's shards are held, and under one lock for all monitors. So
//! they all see one order, and for any key it is the order in which the commands ran.

use std::sync::Arc;

use ebbcache_engine::dispatch::{Origin, Registry};
use ebbcache_protocol::quoting::quote;
use parking_lot::Mutex;

use super::redaction::redacted;
use crate::client::{Client, ClientFlags};

#[derive(Default)]
pub struct Monitors(Mutex<Vec<Arc<Client>>>);

/// Of one request, with a byte for each word. Quoting and copying multiply it, outside any budget.
const SHOWN_BYTES_MAX: usize = 256 << 10;

/// Each word follows a space.
fn quoted_words(registry: &Registry, request: &[&[u8]]) -> String {
    let (mut text, mut room) = (String::new(), SHOWN_BYTES_MAX);
    for word in redacted(registry, request) {
        text.extend([" ", &quote(&word[..word.len().min(room)])]);
        let Some(left) = room.checked_sub(word.len() + 1) else { return text + " \"...\"" };
        room = left;
    }
    text
}

impl Monitors {
    pub fn add(&self, client: &Client) {
        let mut monitors = self.0.lock();
        client.set(ClientFlags::MONITOR, true);
        monitors.extend(client.server.clients.find(client.id as i64));
        client.server.clients.set_on_all(ClientFlags::MONITORED, !monitors.is_empty());
    }

    pub fn remove(&self, client: &Client) {
        if client.is(ClientFlags::MONITOR) {
            let mut monitors = self.0.lock();
            client.set(ClientFlags::MONITOR, false);
            monitors.retain(|monitor| monitor.id != client.id);
            client.server.clients.set_on_all(ClientFlags::MONITORED, !monitors.is_empty());
        }
    }

    /// Shows one of a client's commands to the monitors.
    #[cold]
    pub fn show(&self, client: &Client, request: &[&[u8]], database: usize, origin: Origin) {
        let source = match origin {
            Origin::Script => "lua".to_owned(),
            _ => {
                client.unix_socket().map_or_else(|| client.address(), |path| format!("unix:{path}"))
            }
        };
        let words = quoted_words(client.server.engine.registry, request);
        let monitors = self.0.lock();
        let now = client.server.oversight.unix_time();
        let (seconds, micros) = (now.as_secs(), now.subsec_micros());
        let line = format!("+{seconds}.{micros:06} [{database} {source}]{words}\r\n");
        monitors.iter().for_each(|monitor| monitor.post(line.as_bytes()));
    }
}
