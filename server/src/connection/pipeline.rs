//! Turns a client's input into batches for the engine. It does no I/O.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Batch, Progress, Session, Stop};
use ebbcache_protocol::{Limits, Parsed, ProtocolError, RequestParser};

use super::input::Input;
use super::output::Output;
use crate::settings::Settings;
use crate::state::{Client, ClientFlags};
use crate::worker;

const BATCH_REQUESTS_MAX: usize = 64;
/// After this long a connection lets the worker's other clients have a turn.
const TURN_NANOS: u64 = 200_000;
/// No request starts while this many bytes of replies wait, so a client that does not read
/// slows down instead of filling memory.
pub const UNWRITTEN_MAX: usize = 256 << 10;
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
    pub fn new(client: Arc<Client>) -> Self {
        let server = client.server;
        Self {
            session: Session::new(Arc::clone(&server.engine)),
            input: Input::default(),
            output: Output::new(),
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
            && self.output.len() < UNWRITTEN_MAX
            && !self.client.is(ClientFlags::CLOSING | ClientFlags::KILLED)
    }

    /// Runs requests for one turn. Also says whether that got anywhere.
    pub fn run_turn(&mut self) -> (Stop, bool) {
        let (mut nanos, mut done) = (0, 0);
        while self.can_run() && nanos < TURN_NANOS {
            let Some(progress) = self.run_batch() else { continue };
            self.client.activity.last_ms.store(progress.now_ms, Relaxed);
            (nanos, done) = (nanos + progress.nanos, done + progress.done);
            if progress.stop != Stop::Done {
                return (progress.stop, done > 0 || nanos >= TURN_NANOS);
            }
        }
        (Stop::Done, true)
    }

    /// `None` if there was no request to run.
    fn run_batch(&mut self) -> Option<Progress> {
        self.refresh_settings();
        let limits = Limits {
            max_bulk_bytes: self.settings.engine.max_string_bytes,
            authenticated: !self.client.must_authenticate(),
            ..Limits::default()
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
        let progress = (ends.count > 0).then(|| {
            let unwritten = self.output.len();
            let reply = self.output.reply();
            let reply_bytes_max = reply.len() - unwritten + UNWRITTEN_MAX;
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
    let mut start = 0;
    while ends.count < BATCH_REQUESTS_MAX {
        let words_before = words.len();
        match parser.parse(&input[start..], limits, words) {
            Ok(Parsed::Complete { consumed }) => start += consumed,
            Ok(Parsed::Inline { consumed, words }) if words.is_empty() => start += consumed,
            Ok(Parsed::Inline { consumed, words }) => {
                return Tail::Unquoted(words, start + consumed);
            }
            Ok(Parsed::Incomplete { wanted }) => return Tail::Partial { start, wanted },
            Err(error) => return Tail::Malformed(error),
        }
        if words.len() > words_before {
            (ends.words[ends.count], ends.bytes[ends.count]) = (words.len(), start);
            ends.count += 1;
        }
    }
    Tail::More(start)
}
