//! The messages that tell a tracking client to drop keys.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_protocol::Resp;

use super::tracker::TrackingMode;
use super::with_encoder;
use crate::client::{Client, ClientFlags};

/// As `CLIENT GETREDIR` has it: -1 without tracking, 0 without redirection.
pub fn tracking_redirect(client: &Client) -> i64 {
    if client.is(ClientFlags::TRACKING) { client.tracker.redirect.load(Relaxed) as i64 } else { -1 }
}

/// Gives `send` the keys as an encoded array, if there are any.
pub(super) fn with_key_list<'k>(keys: impl Iterator<Item = &'k [u8]>, send: impl FnOnce(&[u8])) {
    with_encoder(|list| {
        let header = list.defer();
        let count = keys.map(|key| list.bulk(key)).count();
        list.close_array(header, count);
        if count > 0 {
            send(list.as_bytes());
        }
    });
}

/// `keys` is an encoded array; `None` stands for all keys.
pub(super) fn invalidate(client: &Client, keys: Option<&[u8]>) {
    match tracking_redirect(client) {
        -1 => {}
        0 => post_invalidation(client, keys, false),
        id => match client.server.clients.find(id) {
            Some(target) if !target.is(ClientFlags::CLOSING | ClientFlags::KILLED) => {
                post_invalidation(&target, keys, true);
            }
            _ => report_broken_redirect(client, id),
        },
    }
}

fn post_invalidation(client: &Client, keys: Option<&[u8]>, redirected: bool) {
    client.post_with(|version| match version {
        Resp::V3 => Some([b">2\r\n$10\r\ninvalidate\r\n", keys.unwrap_or(b"_\r\n")]),
        // Only a subscriber expects what it has not asked for.
        Resp::V2 if redirected && client.is(ClientFlags::SUBSCRIBED) => Some([
            b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n",
            keys.unwrap_or(b"$-1\r\n"),
        ]),
        Resp::V2 => None,
    });
}

fn report_broken_redirect(client: &Client, target: i64) {
    client.tracker.set(TrackingMode::BROKEN_REDIRECT, true);
    with_encoder(|push| {
        push.push(2);
        push.bulk("tracking-redir-broken");
        push.integer(target);
        client.post_with(|version| (version == Resp::V3).then_some([push.as_bytes()]));
    });
}
