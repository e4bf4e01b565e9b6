//! Turns a client's input into batches for the engine. It does no I/O.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Batch, Command, Flags, Progress, Session, Stop};
use ebbcache_protocol::{Limits, Parsed, ProtocolError, RequestParser};

use super::input::Input;
use super::output::Output;
use crate::client::{Client, ClientFlags};
use crate::settings::Settings;
use crate::worker;

const BATCH_REQUESTS_MAX: usize = 64;
/// Only a batch's first request may end beyond this many bytes. What a batch does not run is parsed
/// again, and this bounds that work whatever the backlog.
const BATCH_BYTES_MAX: usize = 128 << 10;
/// Before authentication: the longest request, and the most replies that may wait.
pub const UNAUTHENTICATED_BYTES_MAX: usize = 8 << 10;
/// The least that an argument takes: in the input, and in the list of words.
const ARGUMENT_BYTES_MIN: usize = "$0\r\n\r\n".len() + size_of::<&[u8]>();
/// After this long a connection lets the worker's other clients have a turn.
const TURN_NANOS: u64 = 200_000;
/// No request starts while this many bytes of replies wait, so a client that does not read
/// slows down instead of filling memory.
const UNWRITTEN_MAX: usize = 256 << 10;
/// The list of words is kept between batches up to this length.
const SPARE_WORDS_MAX: usize = 4096;

thread_local! {
    static SPARE_WORDS: Cell<Vec<&'static [u8]>> = const { Cell::new(Vec::new()) };
}

/// Empties a list of borrowed words, keeping its allocation for another lifetime.
fn recycle<'b>(mut words: Vec<&[u8]>) -> Vec<&'b [u8]> {
    words.clear();
    words.shrink_to(SPARE_WORDS_MAX);
    words.into_iter().map(|_| &[][..]).collect()
}

pub struct Pipeline {
    pub client: Arc<Client>,
    pub session: Session,
    pub input: Input,
    pub output: Output,
    /// What the blocking command that it waits in holds.
    pub blocked_bytes: usize,
    /// It is over a limit, and closes after one more write.
    pub dismissed: bool,
    parser: RequestParser,
    /// As of `settings_version`.
    pub settings: Arc<Settings>,
    settings_version: u64,
}

/// Where each request of a batch ends: among the words, and in the input.
struct Ends {
    words: [usize; BATCH_REQUESTS_MAX],
    bytes: [usize; BATCH_REQUESTS_MAX],
    count: usize,
}

/// What follows the requests of a batch.
enum Tail {
    /// Perhaps more requests, from this offset.
    More(usize),
    /// A request that starts at `start` and needs `wanted` bytes.
    Partial {
        start: usize,
        wanted: usize,
    },
    /// An inline request whose words had to be copied, ending at this offset.
    Unquoted(Vec<Vec<u8>>, usize),
    Malformed(ProtocolError),
}

impl Pipeline {
    pub fn new(client: Arc<Client>, output: Output) -> Self {
        let server = client.server;
        Self {
            session: Session::new(Arc::clone(&server.engine)),
            input: Input::default(),
            output,
            blocked_bytes: 0,
            dismissed: false,
            parser: RequestParser::default(),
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
            && self.output.len() < self.unwritten_max()
            && !self.client.is(ClientFlags::CLOSING | ClientFlags::KILLED)
    }

    /// A long backlog earns more: many requests take more memory than their replies.
    #[inline]
    fn unwritten_max(&self) -> usize {
        UNWRITTEN_MAX.max(self.input.bytes().len() / 2)
    }

    /// Whether no more may be read until some of the input has run.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.input.bytes().len() > UNAUTHENTICATED_BYTES_MAX && self.client.must_authenticate()
    }

    /// The most that one request or reply may take.
    #[inline]
    pub fn budget(&self) -> usize {
        let exempt = self.client.is(ClientFlags::NO_EVICT);
        if exempt { usize::MAX } else { self.settings.client_bytes_max() }
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        let buffers = self.input.held_bytes() + self.output.held_bytes();
        buffers + self.session.held_bytes() + self.blocked_bytes + self.client.holdings.name_bytes()
    }

    /// Runs nothing more, and says why unless the client is too far behind to hear it.
    #[cold]
    pub fn dismiss(&mut self, error: &str) {
        if !std::mem::replace(&mut self.dismissed, true) && self.output.len() < UNWRITTEN_MAX {
            self.output.reply().error(error);
        }
        self.client.set(ClientFlags::CLOSING, true);
    }

    /// Runs requests for one turn. Also says whether that got anywhere.
    pub fn run_turn(&mut self) -> (Stop, bool) {
        let (mut nanos, mut done) = (0, 0);
        while self.can_run() && nanos < TURN_NANOS {
            let Some(progress) = self.run_batch() else { break };
            self.client.activity.last_ms.store(progress.now_ms, Relaxed);
            (nanos, done) = (nanos + progress.nanos, done + progress.done);
            if progress.stop != Stop::Done {
                return (progress.stop, done > 0 || nanos >= TURN_NANOS);
            }
            if self.output.len() >= UNAUTHENTICATED_BYTES_MAX && self.client.must_authenticate() {
                break;
            }
        }
        (Stop::Done, true)
    }

    /// `None` if there was no request to run.
    fn run_batch(&mut self) -> Option<Progress> {
        self.refresh_settings();
        let budget = self.budget();
        self.session.reply_budget = budget;
        let limits = Limits {
            max_bulk_bytes: self.settings.engine.max_string_bytes,
            authenticated: !self.client.must_authenticate(),
            max_arguments: (budget / ARGUMENT_BYTES_MIN).min(Limits::default().max_arguments),
        };
        let mut words = recycle(SPARE_WORDS.take());
        let mut ends =
            Ends { words: [0; BATCH_REQUESTS_MAX], bytes: [0; BATCH_REQUESTS_MAX], count: 0 };
        let tail = parse(&mut self.parser, self.input.bytes(), &limits, &mut words, &mut ends);
        let mut runs_tail = false;
        if let (Tail::Unquoted(unquoted, end), 0) = (&tail, ends.count) {
            words.extend(unquoted.iter().map(Vec::as_slice));
            (ends.words[0], ends.bytes[0], ends.count, runs_tail) = (words.len(), *end, 1, true);
        }
        let unwritten_max =
            if limits.authenticated { self.unwritten_max() } else { UNAUTHENTICATED_BYTES_MAX };
        let progress = (ends.count > 0 && self.affords(&words, &ends)).then(|| {
            let unwritten = self.output.len();
            let reply = self.output.reply();
            let reply_bytes_max = reply.len() - unwritten + unwritten_max;
            let batch = Batch { words: &words, ends: &ends.words[..ends.count], reply_bytes_max };
            worker::with_engine(&self.client.server.engine, |worker| {
                worker.run(&mut self.session, &*self.client, batch, reply)
            })
        });
        let done = progress.map_or(0, |progress| progress.done);
        if ends.count > 0 {
            self.publish_activity(&words, &ends, done);
        }
        SPARE_WORDS.set(recycle(words));

        let ran = done.checked_sub(1).map_or(0, |last| ends.bytes[last]);
        let (consumed, wanted) = match tail {
            _ if done < ends.count || runs_tail => {
                self.parser = RequestParser::default();
                (ran, 0)
            }
            Tail::More(start) => (start, 0),
            Tail::Partial { start, wanted } => (start, wanted),
            Tail::Malformed(error) if ends.count == 0 => {
                self.refuse(error);
                (self.input.bytes().len(), 0)
            }
            // It is parsed again, since what ran may have changed the limits.
            Tail::Malformed(_) | Tail::Unquoted(..) => (ran, 0),
        };
        self.input.consume(consumed);
        self.input.wanted = wanted;
        progress
    }

    /// False if the charge for a long list of words had the client evicted.
    #[inline]
    fn affords(&self, words: &[&[u8]], ends: &Ends) -> bool {
        words.len() <= SPARE_WORDS_MAX || self.affords_many(words, ends)
    }

    /// Keys that are about to be watched or awaited count too.
    #[cold]
    fn affords_many(&self, words: &[&[u8]], ends: &Ends) -> bool {
        self.client.charge(self.held_bytes() + size_of_val(words));
        let (registry, mut start) = (self.client.server.engine.registry, 0);
        let holds_keys = |command: &Command| command.is(Flags::BLOCKING) || command.name == "watch";
        ends.words[..ends.count].iter().all(|&end| {
            let request = &words[std::mem::replace(&mut start, end)..end];
            let keys = if registry.lookup(request).is_some_and(holds_keys) { request } else { &[] };
            self.client.afford_names(keys).is_ok()
        })
    }

    #[inline]
    fn publish_activity(&self, words: &[&[u8]], ends: &Ends, done: usize) {
        let last = done.saturating_sub(1);
        let start = last.checked_sub(1).map_or(0, |before| ends.words[before]);
        let command = self.client.server.engine.registry.lookup(&words[start..ends.words[last]]);
        self.client.activity.publish(&self.session, self.session.database(), command);
        self.client.activity.commands.add(done as u64);
    }

    fn refuse(&mut self, error: ProtocolError) {
        tracing::debug!(client = self.client.id, "{}", error.to_string().escape_debug());
        self.output.reply().error(format!("ERR {error}"));
        self.client.set(ClientFlags::CLOSING, true);
    }
}

#[inline]
fn parse<'a>(
    parser: &mut RequestParser,
    input: &'a [u8],
    limits: &Limits,
    words: &mut Vec<&'a [u8]>,
    ends: &mut Ends,
) -> Tail {
    let (first_max, others_max) = match limits.authenticated {
        true => (usize::MAX, BATCH_BYTES_MAX),
        false => (UNAUTHENTICATED_BYTES_MAX, UNAUTHENTICATED_BYTES_MAX),
    };
    let (mut start, mut visible) = (0, &input[..input.len().min(first_max)]);
    let window = &input[..input.len().min(others_max)];
    while ends.count < BATCH_REQUESTS_MAX {
        let words_before = words.len();
        match parser.parse(visible.get(start..).unwrap_or_default(), limits, words) {
            Ok(Parsed::Complete { consumed }) => start += consumed,
            Ok(Parsed::Inline { consumed, words }) if words.is_empty() => start += consumed,
            Ok(Parsed::Inline { consumed, words }) => {
                return Tail::Unquoted(words, start + consumed);
            }
            Ok(Parsed::Incomplete { .. }) if start > 0 && visible.len() < input.len() => {
                *parser = RequestParser::default();
                break;
            }
            Ok(Parsed::Incomplete { wanted }) => return Tail::Partial { start, wanted },
            Err(error) => return Tail::Malformed(error),
        }
        visible = window;
        if words.len() > words_before {
            (ends.words[ends.count], ends.bytes[ends.count]) = (words.len(), start);
            ends.count += 1;
        }
    }
    Tail::More(start)
}
