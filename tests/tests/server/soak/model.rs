//! Requests on one key, and the replies that they may get.
//!
//! A key may be evicted at any moment, so the model keeps every state that the replies so far
//! allow. A reply is wrong if it leaves none.

use std::ops::Range;
use std::time::{Duration, Instant};

use ebbcache_tests::Frame;

/// Allows for the server's clock and the test's running apart.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// No two of this many members share a register, so a HyperLogLog counts them exactly.
pub const COUNTED_EXACTLY: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    String,
    /// A hash of one field, which takes the deadline.
    TimedField,
    Hash,
    Set,
    SortedSet,
    List,
    Bitmap,
    HyperLogLog,
}

/// Contents are numbers, from which members and values are made. A string's number is its length.
#[derive(Clone, Debug)]
pub enum Action {
    Add(Range<u32>),
    Remove(Range<u32>),
    Count,
    Read,
    Expire(Duration),
    Unlink,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    numbers: Vec<u32>,
    gone_by: Option<Instant>,
}

pub struct Key {
    pub name: String,
    pub kind: Kind,
    states: Vec<State>,
}

fn member(number: u32) -> String {
    format!("member:{number:05}")
}

fn bulk(text: impl Into<Vec<u8>>) -> Frame {
    Frame::Bulk(text.into())
}

fn count(count: usize) -> Frame {
    Frame::Integer(count as i64)
}

impl Key {
    pub fn new(name: String, kind: Kind) -> Self {
        Self { name, kind, states: vec![State::default()] }
    }

    /// Names its key and its length throughout.
    fn value(&self, len: u32) -> String {
        let unit = format!("{}/{len};", self.name);
        unit.repeat(1 + len as usize / unit.len())
    }

    fn item(&self, number: u32) -> Vec<String> {
        match self.kind {
            Kind::String | Kind::TimedField | Kind::List => vec![self.value(number)],
            Kind::Hash => vec![member(number), self.value(number % 60)],
            Kind::SortedSet => vec![number.to_string(), member(number)],
            Kind::Set | Kind::HyperLogLog => vec![member(number)],
            Kind::Bitmap => vec![number.to_string(), "1".into()],
        }
    }

    pub fn request(&self, action: &Action) -> Vec<String> {
        use {Action::*, Kind::*};
        let line = match (action, self.kind) {
            (Add(_), String) => "SET".into(),
            (Add(_), TimedField) => "HSETEX FIELDS 1 field".into(),
            (Add(_), Hash) => "HSET".into(),
            (Add(_), Set) => "SADD".into(),
            (Add(_), SortedSet) => "ZADD".into(),
            (Add(_), List) => "RPUSH".into(),
            (Add(_), Bitmap) => "SETBIT".into(),
            (Add(_), HyperLogLog) => "PFADD".into(),
            (Remove(_), Hash) => "HDEL".into(),
            (Remove(_), Set) => "SREM".into(),
            (Remove(_), SortedSet) => "ZREM".into(),
            (Remove(numbers), _) => format!("LTRIM -{} -1", numbers.len()),
            (Count | Read, String) => "GET".into(),
            (Count | Read, TimedField) => "HGET field".into(),
            (Count | Read, Bitmap) => "BITCOUNT".into(),
            (Count | Read, HyperLogLog) => "PFCOUNT".into(),
            (Count, Hash) => "HLEN".into(),
            (Count, Set) => "SCARD".into(),
            (Count, SortedSet) => "ZCARD".into(),
            (Count, List) => "LLEN".into(),
            (Read, Hash) => "HGETALL".into(),
            (Read, Set) => "SMEMBERS".into(),
            (Read, SortedSet) => "ZRANGE 0 -1 WITHSCORES".into(),
            (Read, List) => "LRANGE 0 -1".into(),
            (Expire(ttl), TimedField) => format!("HPEXPIRE {} FIELDS 1 field", ttl.as_millis()),
            (Expire(ttl), _) => format!("PEXPIRE {}", ttl.as_millis()),
            (Unlink, _) => "UNLINK".into(),
        };
        let mut words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        words.insert(1, self.name.clone());
        match action {
            Add(numbers) => words.extend(numbers.clone().flat_map(|number| self.item(number))),
            Remove(numbers) if self.kind != List => words.extend(numbers.clone().map(member)),
            _ => {}
        }
        words
    }

    /// Checks the reply to a request that ran within `period`, and says whether it shows that the
    /// key was lost.
    pub fn check(&mut self, action: &Action, mut reply: Frame, period: &Range<Instant>) -> bool {
        if let (Kind::Hash | Kind::Set, Frame::Array(items)) = (self.kind, &mut reply) {
            sort_unordered(items, self.item(0).len());
        }
        let before = std::mem::take(&mut self.states);
        let could_be_empty = before.iter().any(|state| state.numbers.is_empty());
        let living = before.iter().filter(|state| state.gone_by.is_none_or(|at| at > period.start));
        let mut was_kept = false;
        for mut state in living.cloned().chain([State::default()]) {
            let existed = !state.numbers.is_empty();
            if self.apply(&mut state, action, period.end) == reply {
                was_kept |= existed;
                if !self.states.contains(&state) {
                    self.states.push(state);
                }
            }
        }
        let (name, kind) = (&self.name, self.kind);
        assert!(!self.states.is_empty(), "{kind:?} {name}: {action:?} on {before:?} got {reply:?}");
        !was_kept && !could_be_empty
    }

    fn apply(&self, state: &mut State, action: &Action, now: Instant) -> Frame {
        let len = state.numbers.len();
        let reply = match action {
            Action::Add(numbers) => self.add(state, numbers.clone()),
            Action::Remove(kept) if self.kind == Kind::List => {
                state.numbers.drain(..len.saturating_sub(kept.len()));
                Frame::Simple("OK".into())
            }
            Action::Remove(numbers) => {
                state.numbers.retain(|number| !numbers.contains(number));
                count(len - state.numbers.len())
            }
            Action::Count | Action::Read => self.read(&state.numbers, action),
            Action::Expire(ttl) => {
                state.gone_by = Some(now + *ttl + CLOCK_SLACK);
                match self.kind {
                    Kind::TimedField => Frame::Array(vec![Frame::Integer([-2, 1][len])]),
                    _ => count(len.min(1)),
                }
            }
            Action::Unlink => count(std::mem::take(&mut state.numbers).len().min(1)),
        };
        state.gone_by = state.gone_by.filter(|_| !state.numbers.is_empty());
        reply
    }

    fn add(&self, state: &mut State, numbers: Range<u32>) -> Frame {
        let len = state.numbers.len();
        if matches!(self.kind, Kind::String | Kind::TimedField) {
            *state = State::default();
        }
        state.numbers.extend(numbers);
        if self.kind != Kind::List {
            state.numbers.sort();
            state.numbers.dedup();
        }
        let added = state.numbers.len() - len;
        match self.kind {
            Kind::String => Frame::Simple("OK".into()),
            Kind::TimedField => count(1),
            Kind::List => count(len + added),
            Kind::Bitmap => count(1 - added),
            Kind::HyperLogLog => count(added.min(1)),
            Kind::Hash | Kind::Set | Kind::SortedSet => count(added),
        }
    }

    fn read(&self, numbers: &[u32], action: &Action) -> Frame {
        let items = numbers.iter().map(|&number| self.item(number));
        match (action, self.kind) {
            (_, Kind::String | Kind::TimedField) => {
                items.flatten().next().map_or(Frame::Null, bulk)
            }
            (Action::Count, _) | (_, Kind::Bitmap | Kind::HyperLogLog) => count(numbers.len()),
            (_, Kind::SortedSet) => {
                Frame::Array(items.flat_map(|item| item.into_iter().rev()).map(bulk).collect())
            }
            _ => Frame::Array(items.flatten().map(bulk).collect()),
        }
    }
}

/// Sorts groups of `width` by their first string.
fn sort_unordered(items: &mut Vec<Frame>, width: usize) {
    let mut groups: Vec<_> = items.chunks(width).collect();
    groups.sort_by_cached_key(|group| ebbcache_tests::text(&group[0]));
    *items = groups.concat();
}
