//! How other threads reach a connection: they leave bytes for it to send, and wake it.
//!
//! Mail is collected only between replies, and all that has gathered leaves in one socket write.
//! The sender applies `client-output-buffer-limit pubsub`, so the bound holds even while the
//! recipient's worker is stuck.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::Instant;

use ebbcache_protocol::{Reply, Resp};
use parking_lot::Mutex;

use super::{Client, ClientFlags};

/// An empty mailbox keeps a buffer up to this size.
const KEPT_BYTES_MAX: usize = 4 << 10;
/// The most that is set aside for a delivery because the one before was large.
const EXPECTED_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
struct Mail {
    /// Whole messages, encoded in `version`.
    bytes: Vec<u8>,
    version: Resp,
    /// The size of the last delivery, so that a burst allocates once.
    expected_bytes: usize,
    over_soft_limit: Option<Instant>,
}

impl Mail {
    #[inline]
    fn append(&mut self, encoded: &[u8]) {
        let start = self.bytes.len();
        if start == 0 {
            self.bytes.reserve(self.expected_bytes);
        }
        self.bytes.extend_from_slice(encoded);
        if let (Resp::V2, Some(kind @ b'>')) = (self.version, self.bytes.get_mut(start)) {
            *kind = b'*';
        }
    }
}

#[derive(Default)]
pub struct Mailbox {
    mail: Mutex<Mail>,
    /// The connection's unwritten bytes that count toward the limit along with the mail.
    unwritten: AtomicUsize,
    rung: AtomicBool,
    task: OnceLock<Waker>,
}

impl Mailbox {
    /// Called by the connection's task before it first checks `answer`.
    pub fn attach(&self, task: &Waker) {
        self.task.get_or_init(|| task.clone());
        std::sync::atomic::fence(SeqCst);
    }

    /// Has the connection look at its flags and its mail, and retry a deferred request.
    pub fn ring(&self) {
        if !self.rung.swap(true, SeqCst) {
            self.task.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Whether it has been rung since the last call.
    #[inline]
    pub fn answer(&self) -> bool {
        self.rung.load(Relaxed) && self.rung.swap(false, SeqCst)
    }

    /// Moves the mail to the end of `reply`.
    pub fn collect(&self, reply: &mut Reply) {
        let mut mail = self.mail.lock();
        self.unwritten.store(self.unwritten.load(Relaxed) + mail.bytes.len(), Relaxed);
        mail.expected_bytes = mail.bytes.len().min(EXPECTED_BYTES_MAX);
        if mail.bytes.capacity() <= KEPT_BYTES_MAX {
            reply.raw(&mail.bytes);
            return mail.bytes.clear();
        }
        let bytes = std::mem::take(&mut mail.bytes);
        drop(mail);
        reply.raw(&bytes);
    }

    /// Told by the connection after each write.
    #[inline]
    pub fn note_unwritten(&self, bytes: usize) {
        if bytes < self.unwritten.load(Relaxed) {
            self.unwritten.store(bytes, Relaxed);
        }
    }

    pub fn set_version(&self, version: Resp) {
        self.mail.lock().version = version;
    }
}

impl Client {
    /// Queues one encoded message behind the replies already owed, from any thread. A RESP3 push
    /// becomes an array for a RESP2 client. A client that is too far behind is disconnected.
    #[inline]
    pub fn post(&self, encoded: &[u8]) {
        let mut mail = self.mailbox.mail.lock();
        let queued = mail.bytes.len();
        let waiting = queued + encoded.len() + self.mailbox.unwritten.load(Relaxed);
        if waiting < self.server.mail_limit_floor.load(Relaxed) {
            mail.over_soft_limit = None;
        } else {
            self.enforce_limit(&mut mail, waiting);
        }
        if self.is(ClientFlags::KILLED) {
            return;
        }
        mail.append(encoded);
        drop(mail);
        // Whoever left the earlier mail has rung.
        if queued == 0 {
            self.mailbox.ring();
        }
    }

    #[cold]
    fn enforce_limit(&self, mail: &mut Mail, waiting: usize) {
        let limit = self.server.settings().client_output_buffer_limit.pubsub;
        if limit.is_broken(waiting, &mut mail.over_soft_limit) && !self.is(ClientFlags::KILLED) {
            tracing::warn!(client = self.id, "closed: over client-output-buffer-limit");
            self.server.output_limit_disconnections.fetch_add(1, Relaxed);
            mail.bytes = Vec::new();
            self.signal(ClientFlags::KILLED);
        }
    }
}
