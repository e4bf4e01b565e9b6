//! How other threads reach a connection: they leave bytes for it to send, and wake it.
//!
//! Mail is collected only between replies, and all that has gathered leaves in one socket write.
//! The sender applies `client-output-buffer-limit pubsub`, so the bound holds even while the
//! recipient's worker is stuck.

use std::borrow::Cow;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::Instant;

use ebbcache_engine::dispatch::{Context, Origin};
use ebbcache_protocol::{Reply, Resp};
use parking_lot::{Mutex, MutexGuard};

use super::{Client, ClientFlags};

/// An empty mailbox keeps a buffer up to this size.
const KEPT_BYTES_MAX: usize = 4 << 10;
/// The most that is set aside for a delivery because the one before was large.
const EXPECTED_BYTES_MAX: usize = 256 << 10;
/// Mail is charged in multiples of this.
const CHARGE_STEP: usize = 16 << 10;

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
    fn append<const N: usize>(&mut self, parts: [&[u8]; N]) {
        let start = self.bytes.len();
        if start == 0 {
            self.bytes.reserve(self.expected_bytes);
        }
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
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
    task: Mutex<Option<Waker>>,
}

impl Mailbox {
    /// Called by each task that serves the connection, before it first checks `answer`.
    pub fn attach(&self, task: &Waker) {
        *self.task.lock() = Some(task.clone());
    }

    pub fn task(&self) -> Option<Waker> {
        self.task.lock().clone()
    }

    /// Has the connection look at its flags and its mail, and retry a deferred request.
    pub fn ring(&self) {
        if !self.rung.swap(true, SeqCst) {
            self.task.lock().iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Whether it has been rung since the last call.
    #[inline]
    pub fn answer(&self) -> bool {
        self.rung.load(Relaxed) && self.rung.swap(false, SeqCst)
    }
}

impl Client {
    /// Moves the mail to the end of `reply`.
    pub fn collect_mail(&self, reply: &mut Reply) {
        self.empty_mailbox(self.mailbox.mail.lock(), |bytes| reply.raw_owned(bytes));
    }

    pub(crate) fn discard_mail(&self) {
        self.drop_mail(&mut self.mailbox.mail.lock());
    }

    fn empty_mailbox(&self, mut mail: MutexGuard<Mail>, deliver: impl FnOnce(Cow<[u8]>)) {
        self.account().charge_mail(0, 0);
        if mail.bytes.is_empty() {
            return;
        }
        let unwritten = &self.mailbox.unwritten;
        unwritten.store(unwritten.load(Relaxed) + mail.bytes.len(), Relaxed);
        mail.expected_bytes = mail.bytes.len().min(EXPECTED_BYTES_MAX);
        if mail.bytes.capacity() <= KEPT_BYTES_MAX {
            deliver(Cow::Borrowed(&mail.bytes));
            return mail.bytes.clear();
        }
        let bytes = std::mem::take(&mut mail.bytes);
        drop(mail);
        deliver(Cow::Owned(bytes));
    }

    /// Whether the `pubsub` limit covers its replies as well as its mail.
    #[inline]
    pub fn is_in_pubsub_class(&self) -> bool {
        self.is(ClientFlags::SUBSCRIBED | ClientFlags::MONITOR)
    }

    /// Told by the connection after each write.
    #[inline]
    pub fn note_unwritten(&self, bytes: usize) {
        if bytes < self.mailbox.unwritten.load(Relaxed) || self.is_in_pubsub_class() {
            self.mailbox.unwritten.store(bytes, Relaxed);
        }
    }

    /// After a reply: adds what has come meanwhile, such as what that very command caused.
    pub(crate) fn send_mail_behind(&self, reply: &mut Reply) {
        if self.is(ClientFlags::MAIL_PINNED) {
            self.set(ClientFlags::MAIL_PINNED, false);
        }
        if self.mailbox.rung.load(Relaxed) {
            self.collect_mail(reply);
        }
    }

    /// For a command after which the client expects no more mail, or mail in another RESP version:
    /// puts what is queued ahead of its reply. Later mail is in the version of `reply`.
    pub fn send_mail_ahead(&self, cx: &mut Context, reply: &mut Reply) {
        let mut mail = self.mailbox.mail.lock();
        mail.version = reply.version();
        // An invalidation must not overtake the read that it is about.
        if cx.origin() == Origin::Client
            || !self.is(ClientFlags::MAIL_PINNED | ClientFlags::TRACKING)
        {
            self.empty_mailbox(mail, |bytes| cx.push_ahead(&bytes, reply));
        }
    }

    /// In a transaction, keeps the mail that this command may lead to behind its reply.
    #[inline]
    pub fn pin_mail(&self, cx: &Context) {
        if cx.origin() != Origin::Client && cx.session.receives_pushes {
            self.set(ClientFlags::MAIL_PINNED, true);
        }
    }

    /// Queues one encoded message behind the replies already owed, from any thread. A RESP3 push
    /// becomes an array for a RESP2 client. A client that is too far behind is disconnected.
    #[inline]
    pub fn post(&self, encoded: &[u8]) {
        self.post_with(|_| Some([encoded]));
    }

    /// As `post`, for a message in parts that depends on the client's RESP version.
    #[inline]
    pub(crate) fn post_with<'a, const N: usize>(
        &self,
        message: impl FnOnce(Resp) -> Option<[&'a [u8]; N]>,
    ) {
        let mut mail = self.mailbox.mail.lock();
        let Some(parts) = message(mail.version) else { return };
        let (queued, floor) = (mail.bytes.len(), self.server.mail_limit_floor.load(Relaxed));
        let before = queued + self.mailbox.unwritten.load(Relaxed);
        if before < floor {
            mail.over_soft_limit = None;
        }
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let waiting = before + len;
        if waiting >= floor {
            self.enforce_limit(&mut mail, waiting);
        }
        if self.is(ClientFlags::KILLED | ClientFlags::EVICTED) {
            return;
        }
        let charge = queued + len - (queued + len) % CHARGE_STEP;
        if charge > 0 && !self.account().charge_mail(charge, len) {
            return self.drop_mail(&mut mail);
        }
        mail.append(parts);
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
            self.drop_mail(mail);
            self.signal(ClientFlags::KILLED);
        }
    }

    fn drop_mail(&self, mail: &mut Mail) {
        mail.bytes = Vec::new();
        self.account().charge_mail(0, 0);
    }
}
