//! Clients on several workers race on a few keys. Stateright's checker must then find one order of
//! their operations that explains every reply and keeps those that did not overlap in sequence.
//!
//! That search is exponential, so there are many short rounds.

mod hot_key;
mod model;
mod wire;

use std::sync::{Barrier, Mutex};
use std::thread;

use ebbcache_tests::{Client, Frame, Server};
use rand::prelude::*;
use stateright::semantics::{ConsistencyTester, LinearizabilityTester};

use model::{LISTS, Model, Op, STRINGS, Step, bulk, ok};
use wire::Keys;

const ROUNDS: u64 = 500;
const CLIENTS: usize = 4;
const OPS_EACH: usize = 4;

/// What a client did, in the order in which it happened.
#[derive(Debug)]
enum Event {
    Sent(usize, Op),
    Answered(usize, Frame),
}

fn is_linearizable(history: &[Event]) -> bool {
    let mut tester = LinearizabilityTester::new(Model::default());
    for event in history {
        match event {
            Event::Sent(client, op) => tester.on_invoke(*client, op.clone()).unwrap(),
            Event::Answered(client, reply) => tester.on_return(*client, reply.clone()).unwrap(),
        };
    }
    tester.is_consistent()
}

fn two_strings(random: &mut StdRng) -> [usize; 2] {
    let first = random.random_range(0..STRINGS);
    [first, (first + random.random_range(1..STRINGS)) % STRINGS]
}

fn any_step(random: &mut StdRng) -> Step {
    let (strings, list) = (two_strings(random), random.random_range(0..LISTS));
    let value = random.random_range(1..10_000) * 100;
    match random.random_range(0..12) {
        0 => Step::Get(strings[0]),
        1 => Step::Incr(strings[0]),
        2..4 => Step::Mset(strings, value),
        4..7 => Step::Mget(strings),
        7 => Step::Del(strings),
        8..10 => Step::Push(list, value),
        10 => Step::Range(list),
        _ => Step::Move(list),
    }
}

/// One client's operations. They leave no key watched.
fn plan(client: usize, random: &mut StdRng) -> Vec<Op> {
    let mut ops = Vec::new();
    while ops.len() < OPS_EACH {
        let (strings, list) = (two_strings(random), random.random_range(0..LISTS));
        let exec = Op::Exec { client, steps: (0..4).map(|_| any_step(random)).collect() };
        match random.random_range(0..16) {
            0..7 => ops.push(Op::Plain(any_step(random))),
            7..10 => ops.push(exec),
            10 => ops.extend([Op::Watch { client, string: strings[0] }, exec]),
            11..14 => ops.push(Op::Script { strings, list, declared: random.random() }),
            14 => ops.push(Op::BlockingPop),
            _ => ops.push(Op::BlockingMove(list)),
        }
    }
    ops
}

fn race(clients: &mut [Client], round: u64) -> Vec<Event> {
    let (history, start) = (Mutex::new(Vec::new()), Barrier::new(clients.len()));
    let perform = |number: usize, client: &mut Client, op: Op| {
        history.lock().unwrap().push(Event::Sent(number, op.clone()));
        let reply = Keys(round).perform(client, &op);
        history.lock().unwrap().push(Event::Answered(number, reply));
    };
    let mut random = StdRng::seed_from_u64(round);
    thread::scope(|scope| {
        for (number, client) in clients.iter_mut().enumerate() {
            let (ops, start) = (plan(number, &mut random), &start);
            scope.spawn(move || {
                start.wait();
                ops.into_iter().for_each(|op| perform(number, client, op));
            });
        }
    });
    let steps = (0..STRINGS).map(Step::Get).chain((0..LISTS).map(Step::Range)).collect();
    perform(0, &mut clients[0], Op::Exec { client: 0, steps });
    history.into_inner().unwrap()
}

#[test]
fn concurrent_histories_are_linearizable() {
    let server = Server::start(&["--threads", &CLIENTS.to_string()]);
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| server.client()).collect();
    let mut overlaps = 0;
    for round in 0..ROUNDS {
        let history = race(&mut clients, round);
        let lines = || history.iter().map(|event| format!("\n{event:?}")).collect::<String>();
        assert!(is_linearizable(&history), "round {round} is not linearizable:{}", lines());
        let is_overlap = |pair: &&[Event]| matches!(pair, [Event::Sent(..), Event::Sent(..)]);
        overlaps += history.windows(2).filter(is_overlap).count() as u64;
    }
    assert!(overlaps >= ROUNDS, "the clients hardly raced: {overlaps} overlaps");
}

#[test]
fn a_read_during_mset_may_see_all_of_it_or_none_but_not_half() {
    for (seen, allowed) in [([None; 2], true), ([Some(7); 2], true), ([Some(7), None], false)] {
        let history = [
            Event::Sent(0, Op::Plain(Step::Mset([0, 1], 7))),
            Event::Sent(1, Op::Plain(Step::Mget([0, 1]))),
            Event::Answered(1, Frame::Array(seen.map(bulk).into())),
            Event::Answered(0, ok()),
        ];
        assert_eq!(is_linearizable(&history), allowed, "{seen:?}");
    }
}

#[test]
fn a_transaction_that_runs_after_its_watched_key_changed_is_rejected() {
    for (reply, allowed) in [(Frame::NullArray, true), (Frame::Array(Vec::new()), false)] {
        let history = [
            Event::Sent(0, Op::Watch { client: 0, string: 0 }),
            Event::Answered(0, ok()),
            Event::Sent(1, Op::Plain(Step::Incr(0))),
            Event::Answered(1, Frame::Integer(1)),
            Event::Sent(0, Op::Exec { client: 0, steps: Vec::new() }),
            Event::Answered(0, reply),
        ];
        assert_eq!(is_linearizable(&history), allowed);
    }
}
