//! Turns a client's input into batches for the engine. It does no I/O.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Batch, Grant, Progress, Stop, UNASKED_WORK_MAX};
use ebbcache_protocol::{Limits, Parsed, ProtocolError, RequestParser};

use super::memory::{self, SPARE_WORDS_MAX};
use super::state::{State, UNAUTHENTICATED_BYTES_MAX};
use crate::client::ClientFlags;
use crate::worker;

const BATCH_REQUESTS_MAX: usize = 64;
/// Only a batch's first request may end beyond this many bytes. What a batch does not run is parsed
/// again, and this bounds that work whatever the backlog.
const BATCH_BYTES_MAX: usize = 128 << 10;
/// The least that an argument takes: in the input, and in the list of words.
const ARGUMENT_BYTES_MIN: usize = "$0\r\n\r\n".len() + size_of::<&[u8]>();
/// After this long a connection lets the worker's other clients have a turn.
const TURN_NANOS: u64 = 200_000;

thread_local! {
    static SPARE_WORDS: Cell<Vec<&'static [u8]>> = const { Cell::new(Vec::new()) };
}

/// Empties a list of borrowed words, keeping its allocation for another lifetime.
fn recycle<'b>(mut words: Vec<&[u8]>) -> Vec<&'b [u8]> {
    words.clear();
    words.shrink_to(SPARE_WORDS_MAX);
    words.into_iter().map(|_| &[][..]).collect()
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

/// Runs requests for one turn. Also says whether that got anywhere.
pub fn run_turn(state: &mut State) -> (Stop, bool) {
    let (mut nanos, mut done) = (0, 0);
    state.client.account().leave_line();
    while state.can_run() && nanos < TURN_NANOS {
        let Some(progress) = run_batch(state) else { break };
        state.client.activity.last_ms.store(progress.now_ms, Relaxed);
        (nanos, done) = (nanos + progress.nanos, done + progress.done);
        if progress.stop != Stop::Done {
            return (progress.stop, done > 0 || nanos >= TURN_NANOS);
        }
        if state.output.len() >= UNAUTHENTICATED_BYTES_MAX && state.client.must_authenticate() {
            break;
        }
    }
    (if state.client.account().is_in_line() { Stop::Retry } else { Stop::Done }, true)
}

/// If the input begins with a whole request, has the engine load its key ahead of its turn.
pub fn announce_request(state: &State) -> bool {
    let (mut words, limits) = (recycle(SPARE_WORDS.take()), Limits::default());
    _ = RequestParser::default().parse(state.input.bytes(), &limits, &mut words);
    let is_whole = !words.is_empty();
    if is_whole {
        let engine = &state.client.server.engine;
        worker::with_engine(engine, |worker| worker.expect(&state.session, &words));
    }
    SPARE_WORDS.set(recycle(words));
    is_whole
}

#[inline]
fn request_limits(state: &mut State) -> Limits {
    state.refresh_settings();
    let is_exempt = state.client.is(ClientFlags::NO_EVICT);
    let budget = if is_exempt { usize::MAX } else { state.settings.client_bytes_max() };
    Limits {
        max_bulk_bytes: state.settings.engine.max_string_bytes,
        authenticated: !state.client.must_authenticate(),
        max_arguments: (budget / ARGUMENT_BYTES_MIN).min(Limits::default().max_arguments),
    }
}

/// `None` if there was no request to run, or no memory to run it in.
fn run_batch(state: &mut State) -> Option<Progress> {
    let limits = request_limits(state);
    state.session.reply_budget = state.client.account().reply_budget();
    let mut words = recycle(SPARE_WORDS.take());
    let mut ends =
        Ends { words: [0; BATCH_REQUESTS_MAX], bytes: [0; BATCH_REQUESTS_MAX], count: 0 };
    // A request with uploads runs alone, so that no later one finds its strings still shared.
    let has_uploads = state.input.upload_bytes() > 0;
    let requests_max = if has_uploads { 1 } else { BATCH_REQUESTS_MAX };
    let input = state.input.bytes();
    let tail = parse(&mut state.parser, input, &limits, requests_max, &mut words, &mut ends);
    let mut runs_tail = false;
    if let (Tail::Unquoted(unquoted, end), 0) = (&tail, ends.count) {
        words.extend(unquoted.iter().map(Vec::as_slice));
        (ends.words[0], ends.bytes[0], ends.count, runs_tail) = (words.len(), *end, 1, true);
    }
    if has_uploads && ends.count > 0 {
        state.session.uploads = state.input.fill_in(&mut words);
    }
    let is_large = has_uploads || words.len() > SPARE_WORDS_MAX || ends.bytes[0] > UNASKED_WORK_MAX;
    let word_ends = &ends.words[..ends.count];
    let grant = match ends.count {
        0 => None,
        _ if is_large => Some(memory::ask_for_large_batch(state, &words, word_ends)),
        _ => Some(Grant::Given),
    };
    let unwritten_max =
        if limits.authenticated { state.unwritten_max() } else { UNAUTHENTICATED_BYTES_MAX };
    let progress = (grant == Some(Grant::Given)).then(|| {
        let unwritten = state.output.len();
        let reply = state.output.reply();
        let reply_bytes_max = (reply.len() - unwritten).saturating_add(unwritten_max);
        let batch = Batch { words: &words, ends: word_ends, reply_bytes_max };
        worker::with_engine(&state.client.server.engine, |worker| {
            worker.run(&mut state.session, &*state.client, batch, reply)
        })
    });
    let done = progress.map_or(0, |progress| progress.done);
    if ends.count > 0 {
        publish_activity(state, &words, &ends, done);
    }
    SPARE_WORDS.set(recycle(words));
    state.session.uploads.clear();

    let ran = done.checked_sub(1).map_or(0, |last| ends.bytes[last]);
    let (consumed, wanted) = match tail {
        _ if done < ends.count || runs_tail => {
            state.parser = RequestParser::default();
            (ran, 0)
        }
        Tail::More(start) => (start, 0),
        Tail::Partial { start, wanted } => (start, wanted),
        Tail::Malformed(error) if ends.count == 0 => {
            refuse(state, error);
            (state.input.bytes().len(), 0)
        }
        // It is parsed again, since what ran may have changed the limits.
        Tail::Malformed(_) | Tail::Unquoted(..) => (ran, 0),
    };
    state.input.consume(consumed);
    state.input.wanted = wanted;
    if done > 0 {
        memory::settle_batch(state);
    } else if grant == Some(Grant::Never) {
        memory::dismiss_as_too_large(state);
    }
    progress
}

#[inline]
fn publish_activity(state: &State, words: &[&[u8]], ends: &Ends, done: usize) {
    let last = done.saturating_sub(1);
    let start = last.checked_sub(1).map_or(0, |before| ends.words[before]);
    let command = state.client.server.engine.registry.lookup(&words[start..ends.words[last]]);
    state.client.activity.publish(&state.session, state.session.database(), command);
    state.client.activity.commands.add(done as u64);
}

fn refuse(state: &mut State, error: ProtocolError) {
    tracing::debug!(client = state.client.id, "{}", error.to_string().escape_debug());
    state.output.reply().error(format!("ERR {error}"));
    state.client.set(ClientFlags::CLOSING, true);
}

#[inline]
fn parse<'a>(
    parser: &mut RequestParser,
    input: &'a [u8],
    limits: &Limits,
    requests_max: usize,
    words: &mut Vec<&'a [u8]>,
    ends: &mut Ends,
) -> Tail {
    let (first_max, others_max) = match limits.authenticated {
        true => (usize::MAX, BATCH_BYTES_MAX),
        false => (UNAUTHENTICATED_BYTES_MAX, UNAUTHENTICATED_BYTES_MAX),
    };
    let (mut start, mut visible) = (0, &input[..input.len().min(first_max)]);
    let window = &input[..input.len().min(others_max)];
    while ends.count < requests_max {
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
