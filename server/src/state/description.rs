//! A client as a line of `name=value` fields, for `CLIENT LIST` and `ACL LOG`.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;

use super::messaging::{Topic, TrackingMode};
use super::{Client, ClientFlags};

pub struct Description<'a> {
    pub client: &'a Client,
    pub now_ms: u64,
    /// The command that it is running, if that is later than the last one it published.
    pub running: Option<&'a str>,
}

impl Description<'_> {
    fn flags(&self) -> String {
        let (client, activity) = (self.client, &self.client.activity);
        let letters = [
            ('O', client.is(ClientFlags::MONITOR)),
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
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (client, activity) = (self.client, &self.client.activity);
        let labels = client.labels.lock();
        let seconds_since = |ms: u64| self.now_ms.saturating_sub(ms) / 1000;
        let input = activity.input_bytes.load(Relaxed);
        let queued = activity.queued_bytes.load(Relaxed);
        let output = activity.output_bytes.load(Relaxed);
        let held = client.holdings.charged().max(input + queued + output);
        let commands = client.server.engine.registry.commands();
        let last_command = activity.last_command_id().map_or("NULL", |id| commands[id].name);
        let account = client.account();
        let fields: &[(&str, &dyn Display)] = &[
            ("addr", &client.address()),
            ("laddr", &client.local_address()),
            ("fd", &client.fd),
            ("name", &String::from_utf8_lossy(&labels.name)),
            ("age", &seconds_since(client.connected_ms)),
            ("idle", &seconds_since(activity.last_ms.load(Relaxed))),
            ("flags", &self.flags()),
            ("db", &activity.database.load(Relaxed)),
            ("sub", &client.subscription_count(Topic::Channel)),
            ("psub", &client.subscription_count(Topic::Pattern)),
            ("ssub", &client.subscription_count(Topic::ShardChannel)),
            ("multi", &activity.queued().map_or(-1, |count| count as i64)),
            ("watch", &activity.watched_keys.load(Relaxed)),
            ("qbuf", &input),
            // Arguments are borrowed from the input, and replies are one buffer with no list.
            // Clients read these fields all the same.
            ("qbuf-free", &0),
            ("argv-mem", &0),
            ("multi-mem", &queued),
            ("obl", &0),
            ("oll", &usize::from(output > 0)),
            ("omem", &output),
            ("tot-mem", &(size_of::<Client>() + held)),
            ("events", &if output > 0 { "rw" } else { "r" }),
            ("cmd", &self.running.unwrap_or(last_command)),
            ("user", &String::from_utf8_lossy(&account.name)),
            ("redir", &client.tracking_redirect()),
            ("resp", &if client.is(ClientFlags::RESP3) { 3 } else { 2 }),
            ("lib-name", &String::from_utf8_lossy(&labels.library)),
            ("lib-ver", &String::from_utf8_lossy(&labels.library_version)),
            ("io-thread", &client.worker),
            ("tot-net-in", &activity.bytes_in.get()),
            ("tot-net-out", &activity.bytes_out.get()),
            ("tot-cmds", &activity.commands.get()),
        ];
        write!(f, "id={}", client.id)?;
        fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
        writeln!(f)
    }
}
