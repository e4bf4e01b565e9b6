//! The operations of a history, and what a server with one thread would answer.

use std::collections::{BTreeMap, VecDeque};

use ebbcache_tests::Frame;
use stateright::semantics::SequentialSpec;

pub const STRINGS: usize = 3;
pub const LISTS: usize = 2;

/// A command that may also be queued. Strings and lists are named by number.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Get(usize),
    Incr(usize),
    Mset([usize; 2], i64),
    Mget([usize; 2]),
    Del([usize; 2]),
    Push(usize, i64),
    Range(usize),
    /// From this list to the other.
    Move(usize),
}

#[derive(Clone, Debug)]
pub enum Op {
    Plain(Step),
    Watch {
        client: usize,
        string: usize,
    },
    Exec {
        client: usize,
        steps: Vec<Step>,
    },
    /// Increments one string, reads another, then gives the count to that string and to a list.
    Script {
        strings: [usize; 2],
        list: usize,
        declared: bool,
    },
    /// From either list.
    BlockingPop,
    BlockingMove(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    strings: [Option<i64>; STRINGS],
    lists: [VecDeque<i64>; LISTS],
    /// By client and string, whether it has changed since.
    watches: BTreeMap<(usize, usize), bool>,
}

pub fn ok() -> Frame {
    Frame::Simple("OK".into())
}

pub fn bulk(value: Option<i64>) -> Frame {
    value.map_or(Frame::Null, |value| Frame::Bulk(value.to_string().into()))
}

impl Model {
    fn write(&mut self, string: usize, value: Option<i64>) -> Option<i64> {
        let old = std::mem::replace(&mut self.strings[string], value);
        for (&(_, watched), changed) in &mut self.watches {
            *changed |= watched == string && old.or(value).is_some();
        }
        old
    }

    fn increment(&mut self, string: usize) -> i64 {
        let count = self.strings[string].unwrap_or(0) + 1;
        self.write(string, Some(count));
        count
    }

    fn step(&mut self, step: Step) -> Frame {
        match step {
            Step::Get(string) => bulk(self.strings[string]),
            Step::Incr(string) => Frame::Integer(self.increment(string)),
            Step::Mset(strings, value) => {
                strings.into_iter().for_each(|string| _ = self.write(string, Some(value)));
                ok()
            }
            Step::Mget(strings) => Frame::Array(strings.map(|at| bulk(self.strings[at])).into()),
            Step::Del(strings) => {
                let deleted = strings.into_iter().filter_map(|string| self.write(string, None));
                Frame::Integer(deleted.count() as i64)
            }
            Step::Push(list, value) => {
                self.lists[list].push_back(value);
                Frame::Integer(self.lists[list].len() as i64)
            }
            Step::Range(list) => {
                Frame::Array(self.lists[list].iter().map(|&value| bulk(Some(value))).collect())
            }
            Step::Move(list) => {
                let moved = self.lists[list].pop_front();
                self.lists[1 - list].extend(moved);
                bulk(moved)
            }
        }
    }

    fn pop(&mut self, list: usize) -> Option<Frame> {
        let value = self.lists[list].pop_front()?;
        Some(Frame::Array(vec![Frame::Integer(list as i64), bulk(Some(value))]))
    }
}

impl SequentialSpec for Model {
    type Op = Op;
    type Ret = Frame;

    fn invoke(&mut self, op: &Op) -> Frame {
        match *op {
            Op::Plain(step) => self.step(step),
            Op::Watch { client, string } => {
                self.watches.entry((client, string)).or_default();
                ok()
            }
            Op::Exec { client, ref steps } => {
                let own = self.watches.extract_if(.., |&(owner, _), _| owner == client);
                if own.filter(|&(_, changed)| changed).count() > 0 {
                    return Frame::NullArray;
                }
                Frame::Array(steps.iter().map(|&step| self.step(step)).collect())
            }
            Op::Script { strings: [counter, copy], list, .. } => {
                let count = self.increment(counter);
                let old = self.write(copy, Some(count));
                self.lists[list].push_back(count);
                Frame::Array(vec![Frame::Integer(count), bulk(old)])
            }
            Op::BlockingPop => {
                (0..LISTS).find_map(|list| self.pop(list)).unwrap_or(Frame::NullArray)
            }
            Op::BlockingMove(list) if self.lists[list].is_empty() => Frame::NullArray,
            Op::BlockingMove(list) => self.step(Step::Move(list)),
        }
    }

    /// When one transaction fills both lists, a client that was waiting is served from the one that
    /// was filled first. So a blocking pop may take from either.
    fn is_valid_step(&mut self, op: &Op, reply: &Frame) -> bool {
        if let (Op::BlockingPop, Frame::Array(pair)) = (op, reply)
            && let Frame::Integer(list) = pair[0]
        {
            return self.pop(list as usize).as_ref() == Some(reply);
        }
        self.invoke(op) == *reply
    }
}
