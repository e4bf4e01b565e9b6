//! One replica, as its primary sees it.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::feed::Feed;
use super::handshake::Handshake;
use crate::client::{Client, ClientFlags, Endpoints};
use crate::replication::settings::Address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    AwaitingCopy,
    ReceivingCopy,
    Online,
}

impl Stage {
    /// As `INFO` names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AwaitingCopy => "wait_bgsave",
            Self::ReceivingCopy => "send_bulk",
            Self::Online => "online",
        }
    }
}

pub struct Progress {
    pub stage: Stage,
    /// The offset up to which the socket has taken the stream.
    pub sent: u64,
    /// The offset that it has applied. `None` until it has loaded its copy and said so.
    pub acked: Option<u64>,
    /// The offset up to which its append-only file is synced, if it has one.
    pub(super) synced: Option<u64>,
    pub heard: Instant,
    pub(super) over_soft_limit: Option<Instant>,
}

pub struct Follower {
    pub client: Arc<Client>,
    /// Where it says that its own clients reach it.
    pub host: String,
    pub port: u16,
    /// One that asked with `SYNC` knows no offsets, and so never answers.
    pub(super) acknowledges: bool,
    pub(super) feed: Mutex<Feed>,
    progress: Mutex<Progress>,
}

impl Follower {
    pub(super) fn new(
        client: Arc<Client>,
        handshake: Handshake,
        acknowledges: bool,
        (feed, stage): (Feed, Stage),
    ) -> Self {
        let host = handshake.host.unwrap_or_else(|| match client.endpoints {
            Endpoints::Tcp { peer, .. } => peer.ip().to_canonical().to_string(),
            _ => "localhost".into(),
        });
        let (sent, heard) = (feed.next(), Instant::now());
        let progress =
            Progress { stage, sent, acked: None, synced: None, heard, over_soft_limit: None };
        let (port, feed, progress) = (handshake.port, feed.into(), progress.into());
        Self { client, host, port, acknowledges, feed, progress }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    pub fn is_at(&self, address: &Address) -> bool {
        self.host.eq_ignore_ascii_case(&address.host) && self.port == address.port
    }

    pub fn has_applied(&self, offset: u64) -> bool {
        self.progress().acked.is_some_and(|acked| acked >= offset)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is(ClientFlags::KILLED)
    }

    pub(super) fn close(&self, cause: impl std::fmt::Display) {
        if !self.is_closed() {
            tracing::warn!("closed the link to the replica {}:{}: {cause}", self.host, self.port);
            self.client.kill();
        }
    }
}
