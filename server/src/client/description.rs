//! A client as a line of `name=value` fields, for `CLIENT LIST` and `ACL LOG`.

use std::sync::atomic::Ordering::Relaxed;

use super::{Client, ClientFlags};
use crate::messaging::{Topic, TrackingMode, tracking_redirect};

const USUAL_LINE_BYTES: usize = 384;

pub struct Description<'a> {
    pub client: &'a Client,
    pub now_ms: u64,
    /// The command that it is running, if that is later than the last one it published.
    pub running: Option<&'a str>,
}

/// Writes fields without `fmt`, which would take most of the time of a long list.
struct Line<'a>(&'a mut String);

impl Line<'_> {
    #[inline]
    fn text(&mut self, name: &str, value: &str) {
        self.0.push_str(name);
        self.0.push('=');
        self.0.push_str(value);
        self.0.push(' ');
    }

    #[inline]
    fn number(&mut self, name: &str, value: impl itoa::Integer) {
        self.text(name, itoa::Buffer::new().format(value));
    }

    fn end(self) {
        self.0.pop();
        self.0.push('\n');
    }
}

impl Description<'_> {
    fn flags(&self) -> String {
        let (client, activity) = (self.client, &self.client.activity);
        let letters = [
            ('O', client.is(ClientFlags::MONITOR)),
            ('M', client.is(ClientFlags::PRIMARY)),
            ('S', client.is(ClientFlags::REPLICA)),
            ('P', client.is(ClientFlags::SUBSCRIBED)),
            ('x', activity.queued().is_some()),
            ('b', client.is_blocked()),
            ('t', client.is(ClientFlags::TRACKING)),
            ('R', client.tracker.mode().contains(TrackingMode::BROKEN_REDIRECT)),
            ('B', client.tracker.mode().contains(TrackingMode::BCAST)),
            ('c', client.is(ClientFlags::CLOSING)),
            ('U', client.unix_socket().is_some()),
            ('e', client.is(ClientFlags::NO_EVICT)),
            ('T', activity.no_touch.load(Relaxed)),
        ];
        let flags: String =
            letters.iter().filter(|(_, on)| *on).map(|(letter, _)| letter).collect();
        if flags.is_empty() { "N".into() } else { flags }
    }

    pub fn add_to(&self, lines: &mut String) {
        let (client, activity) = (self.client, &self.client.activity);
        let labels = client.labels.lock();
        let seconds_since = |ms: u64| self.now_ms.saturating_sub(ms) / 1000;
        let input = activity.input_bytes.load(Relaxed);
        let queued = activity.queued_bytes.load(Relaxed);
        let output = activity.output_bytes.load(Relaxed);
        let held = client.holdings.charged().max(input + queued + output);
        let commands = client.server.engine.registry.commands();
        let last_command = activity.last_command_id().map_or("NULL", |id| commands[id].name);
        let account = client.identity.account();
        lines.reserve(USUAL_LINE_BYTES);
        let mut line = Line(lines);
        line.number("id", client.id);
        line.text("addr", &client.address());
        line.text("laddr", &client.local_address());
        line.number("fd", client.fd);
        line.text("name", &String::from_utf8_lossy(&labels.name));
        line.number("age", seconds_since(client.connected_ms));
        line.number("idle", seconds_since(activity.last_ms.load(Relaxed)));
        line.text("flags", &self.flags());
        line.number("db", activity.database.load(Relaxed));
        line.number("sub", client.subscriptions.count(Topic::Channel));
        line.number("psub", client.subscriptions.count(Topic::Pattern));
        line.number("ssub", client.subscriptions.count(Topic::ShardChannel));
        line.number("multi", activity.queued().map_or(-1, |count| count as i64));
        line.number("watch", activity.watched_keys.load(Relaxed));
        line.number("qbuf", input);
        // Arguments are borrowed from the input, and replies are one buffer with no list.
        // Clients read these fields all the same.
        line.number("qbuf-free", 0);
        line.number("argv-mem", 0);
        line.number("multi-mem", queued);
        line.number("obl", 0);
        line.number("oll", usize::from(output > 0));
        line.number("omem", output);
        line.number("tot-mem", size_of::<Client>() + held);
        line.text("events", if output > 0 { "rw" } else { "r" });
        line.text("cmd", self.running.unwrap_or(last_command));
        line.text("user", &String::from_utf8_lossy(&account.name));
        line.number("redir", tracking_redirect(client));
        line.number("resp", if client.is(ClientFlags::RESP3) { 3 } else { 2 });
        line.text("lib-name", &String::from_utf8_lossy(&labels.library));
        line.text("lib-ver", &String::from_utf8_lossy(&labels.library_version));
        line.number("io-thread", client.worker());
        line.number("tot-net-in", activity.bytes_in.get());
        line.number("tot-net-out", activity.bytes_out.get());
        line.number("tot-cmds", activity.commands.get());
        line.end();
    }
}
