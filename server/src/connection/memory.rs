//! Tells the clients' pool what one connection holds, and asks it before taking much more.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Command, Flags, Grant, UNASKED_WORK_MAX, UPLOAD_BYTES_MIN};

use super::state::State;
use crate::client::memory::{Ask, Purpose, cost_of_names};
use crate::worker::buffers::BUFFER_BYTES;

/// Charges are multiples of this, and a waiting client that holds less has none.
const CHARGE_STEP: usize = 4 << 10;
/// Nor has one between two turns that holds no more than the buffers that its worker lends.
const UNCHARGED_WHILE_BUSY: usize = 2 * BUFFER_BYTES + CHARGE_STEP;
/// The list of a batch's words is kept up to this length, and a longer one is charged.
pub const SPARE_WORDS_MAX: usize = 4096;

const NEVER_FITS: &str = "OOM the request is larger than memory allows";

/// The list of words that the request which is arriving will need.
#[inline]
fn word_list_bytes(state: &State) -> usize {
    state.parser.arguments_seen().saturating_sub(SPARE_WORDS_MAX) * size_of::<&[u8]>()
}

/// Gives the connection's charge. If it holds less than `uncharged`, that is noted as petty instead.
#[inline]
fn assess(state: &State, uncharged: usize) -> usize {
    let passing = state.input.held_bytes()
        + word_list_bytes(state)
        + state.output.held_bytes()
        + state.session.held_bytes()
        + state.blocked_bytes;
    // Names stay for good, so they are left to the measurement, or memory would stay scarce.
    let held = passing + state.client.holdings.name_bytes();
    let (petty, charge) =
        if held < uncharged { (passing, 0) } else { (0, held - held % CHARGE_STEP) };
    state.client.account().note_petty(petty);
    charge
}

/// While memory is scarce, a connection keeps what it has uncharged, but is charged for any more.
#[inline]
fn assess_while_busy(state: &State) -> usize {
    let holdings = &state.client.holdings;
    let uncharged = match state.client.server.client_memory.is_scarce() {
        true => CHARGE_STEP.max(holdings.petty_bytes() + holdings.name_bytes() + 1),
        false => UNCHARGED_WHILE_BUSY + state.input.lent_excess(),
    };
    assess(state, uncharged)
}

/// For a connection that has more to do after the worker's other clients.
#[inline]
pub fn charge_while_busy(state: &mut State) {
    if state.client.server.client_memory.is_scarce() {
        state.input.shrink();
        state.output.shrink();
    }
    state.client.account().charge(assess_while_busy(state));
}

/// For a connection that is about to wait.
#[inline]
pub fn charge_at_rest(state: &State) {
    let (account, held) = (state.client.account(), assess(state, CHARGE_STEP));
    if account.has_asked() {
        account.settle(held, state.input.len() > 0 || state.session.queued().is_some());
    }
    account.charge(held);
}

/// After a batch in which some request has run.
#[inline]
pub fn settle_batch(state: &mut State) {
    if state.client.account().has_asked() {
        // A later request that was told to wait asks again, without what the earlier ones took.
        state.client.account().leave_line();
        if state.client.server.client_memory.is_tight() {
            state.input.shrink();
        }
        state.output.keep_within(state.session.reply_budget);
        let held = assess_while_busy(state);
        state.client.account().settle(held, state.session.queued().is_some());
    }
}

#[cold]
pub fn dismiss_as_too_large(state: &mut State) {
    tracing::warn!(client = state.client.id, "closed: its request is larger than memory allows");
    state.client.server.client_memory.evicted.fetch_add(1, Relaxed);
    state.dismiss(NEVER_FITS);
}

/// False if the client has to wait for memory, or has been dismissed. Unless it `may_ask`, it reads
/// only while there is room.
#[inline]
pub fn make_room_to_read(state: &mut State, may_ask: bool) -> bool {
    let growth = state.input.make_room();
    let is_small = growth == 0
        && state.input.wanted < UPLOAD_BYTES_MIN
        && state.session.queued().is_none_or(|(_, bytes)| bytes < BUFFER_BYTES);
    if is_small && may_ask {
        state.client.account().leave_line();
    }
    is_small || if may_ask { ask_for_room(state, growth) } else { growth == 0 }
}

#[cold]
fn ask_for_room(state: &mut State, growth: usize) -> bool {
    let (arrived, wanted) = (state.input.bytes().len(), state.input.wanted);
    // The parser's last word is out of date once an upload has changed what is wanted.
    let upload = state.parser.awaited_argument().filter(|argument| {
        let bytes = &argument.bytes;
        bytes.len() >= UPLOAD_BYTES_MIN && bytes.end + 2 == wanted && arrived < bytes.end
    });
    let account = state.client.account();
    if upload.as_ref().is_some_and(|argument| account.could_never_hold(argument.bytes.len())) {
        dismiss_as_too_large(state);
        return false;
    }
    // Bytes that have come earn the memory, never a declared length alone.
    let upload = upload.filter(|it| growth > 0 || arrived - it.bytes.start >= BUFFER_BYTES / 2);
    let bytes = match &upload {
        Some(argument) => argument.bytes.len(),
        None if growth > 0 => growth + growth * word_list_bytes(state).div_ceil(arrived.max(1)),
        // What is read next joins a long transaction.
        None if state.session.queued().is_some() && state.input.upload_bytes() == 0 => BUFFER_BYTES,
        None => {
            state.client.account().leave_line();
            return true;
        }
    };
    state.client.account().charge(assess(state, CHARGE_STEP));
    match state.client.account().ask(Ask { purpose: Purpose::Input, bytes }, true) {
        Grant::Given => {}
        Grant::Later => return false,
        Grant::Never => {
            dismiss_as_too_large(state);
            return false;
        }
    }
    match upload {
        Some(argument) => state.input.start_upload(&state.client.server.engine, &argument),
        None => state.input.grow(growth),
    }
    state.client.account().settle(assess(state, CHARGE_STEP), true);
    true
}

/// Asks for what a batch of many words, or of one large request, takes beyond its input: keys that it
/// watches or awaits, and a copy of its words. The engine asks for itself about replies and data.
#[cold]
pub fn ask_for_large_batch(state: &State, words: &[&[u8]], ends: &[usize]) -> Grant {
    let (registry, mut start) = (state.client.server.engine.registry, 0);
    let is_queueing = state.session.queued().is_some();
    let (mut names, mut copies) = (0, size_of_val(words));
    for &end in ends {
        let request = &words[std::mem::replace(&mut start, end)..end];
        let Some(command) = registry.lookup(request) else { continue };
        let is_copied = |len: &usize| match is_queueing {
            true => *len < UPLOAD_BYTES_MIN,
            false => !command.is(Flags::DENYOOM),
        };
        copies += request.iter().map(|word| word.len()).filter(is_copied).sum::<usize>();
        names += if holds_keys(command) { cost_of_names(request) } else { 0 };
    }
    [(Purpose::Buffer, names), (Purpose::Work, copies)]
        .into_iter()
        .filter(|&(_, bytes)| bytes > UNASKED_WORK_MAX)
        .map(|(purpose, bytes)| state.client.account().ask(Ask { purpose, bytes }, true))
        .find(|&grant| grant != Grant::Given)
        .unwrap_or(Grant::Given)
}

fn holds_keys(command: &Command) -> bool {
    command.is(Flags::BLOCKING) || command.name == "watch"
}
