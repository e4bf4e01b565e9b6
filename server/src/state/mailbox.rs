//! How other threads reach a connection: they leave bytes for it to send, and wake it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use ebbcache_protocol::Reply;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Mailbox {
    /// Whole replies, already encoded.
    mail: Mutex<Vec<u8>>,
    rung: AtomicBool,
    task: OnceLock<Waker>,
}

impl Mailbox {
    /// Called by the connection's task before it first checks `answer`.
    pub fn attach(&self, task: &Waker) {
        self.task.get_or_init(|| task.clone());
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    /// Has the connection look at its flags and its mail, and retry a deferred request.
    pub fn ring(&self) {
        if !self.rung.swap(true, Ordering::SeqCst) {
            self.task.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Whether it has been rung since the last call.
    #[inline]
    pub fn answer(&self) -> bool {
        self.rung.load(Ordering::Relaxed) && self.rung.swap(false, Ordering::SeqCst)
    }

    /// Queues a message behind the replies already owed. Returns the bytes now waiting here.
    pub fn post(&self, encoded: &[u8]) -> usize {
        let mut mail = self.mail.lock();
        mail.extend_from_slice(encoded);
        let waiting = mail.len();
        drop(mail);
        self.ring();
        waiting
    }

    /// Moves the mail to the end of `reply`.
    pub fn collect(&self, reply: &mut Reply) {
        let mail = std::mem::take(&mut *self.mail.lock());
        reply.raw(&mail);
    }
}
