//! All that one connection holds between two turns, apart from its socket.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Session;
use ebbcache_protocol::RequestParser;

use super::input::Input;
use super::output::Output;
use crate::client::{Client, ClientFlags};
use crate::journal::rounds::Round;
use crate::settings::Settings;
use crate::worker::Seat;
use crate::worker::buffers::BUFFER_BYTES;

/// Before authentication: the longest request, and the most replies that may wait.
pub const UNAUTHENTICATED_BYTES_MAX: usize = 8 << 10;
/// No request starts while this many bytes of replies wait, so a client that does not read
/// slows down instead of filling memory. With a quarter of it, large values cost a fifth more.
const UNWRITTEN_MAX: usize = 1 << 20;

pub struct State {
    pub client: Arc<Client>,
    pub session: Session,
    pub input: Input,
    pub output: Output,
    pub hold: Hold,
    pub parser: RequestParser,
    pub seat: Seat,
    /// What the blocking command that it waits in holds.
    pub blocked_bytes: usize,
    /// It is over a limit, and closes after one more write.
    pub dismissed: bool,
    /// As of `settings_version`.
    pub settings: Arc<Settings>,
    settings_version: u64,
}

/// Whether its replies wait for the append-only file; see `hold`.
#[derive(Default)]
pub struct Hold {
    /// The round that it waits for, and whether it has written.
    pub waiting: Option<(Round, bool)>,
    /// How many commands had been answered when its replies were last let go.
    pub answered: u64,
}

impl Hold {
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }
}

impl State {
    pub fn new(client: Arc<Client>, output: Output) -> Self {
        let server = client.server;
        Self {
            session: Session::new(Arc::clone(&server.engine)),
            input: Input::default(),
            output,
            hold: Hold::default(),
            blocked_bytes: 0,
            dismissed: false,
            parser: RequestParser::default(),
            seat: Seat::new(client.id, client.home),
            settings_version: server.settings_version(),
            settings: server.settings(),
            client,
        }
    }

    #[inline]
    pub fn refresh_settings(&mut self) {
        let version = self.client.server.settings_version();
        if version != self.settings_version {
            (self.settings_version, self.settings) = (version, self.client.server.settings());
        }
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        self.input.may_hold_request()
            && (self.output.len() == 0 || self.has_room_for_replies())
            && !self.client.is(ClientFlags::CLOSING | ClientFlags::KILLED)
    }

    /// A buffer that a long reply has stretched is given back only once all of it is written.
    #[inline]
    fn has_room_for_replies(&self) -> bool {
        self.output.len() < self.unwritten_max()
            && self.output.buffer_bytes() <= self.session.reply_budget.max(BUFFER_BYTES)
    }

    /// A long backlog earns more: many requests take more memory than their replies.
    #[inline]
    pub fn unwritten_max(&self) -> usize {
        UNWRITTEN_MAX.max(self.input.bytes().len() / 2).min(self.session.reply_budget)
    }

    /// Whether no more may be read until some of the input has run.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.input.bytes().len() > UNAUTHENTICATED_BYTES_MAX && self.client.must_authenticate()
    }

    #[inline]
    pub fn note_written(&self, len: usize) {
        let (client, unwritten) = (&self.client, self.output.len());
        client.server.workers[client.worker()].bytes_out.add(len as u64);
        client.activity.bytes_out.add(len as u64);
        client.activity.output_bytes.store(unwritten, Relaxed);
        client.note_unwritten(unwritten);
    }

    /// Runs nothing more, and says why unless the client is too far behind to hear it.
    #[cold]
    pub fn dismiss(&mut self, error: &str) {
        if !std::mem::replace(&mut self.dismissed, true) && self.output.len() < UNWRITTEN_MAX {
            self.output.reply().error(error);
        }
        self.client.set(ClientFlags::CLOSING, true);
    }
}
