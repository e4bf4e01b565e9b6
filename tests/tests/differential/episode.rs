//! One seed's run: fresh data, random requests, then a comparison of all that is left.

use std::collections::{BTreeSet, HashMap};

use ebbcache_tests::generate::{self, Syntax, Words, items, streams, values};
use ebbcache_tests::{Frame, text};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::pair::{Outcome, Pair, difference, expect_same};
use crate::replies::{agree, scanned_score, sorted, without_negative_zero};

const REQUESTS: usize = 200;
/// Each with a value that small data outgrows, and its default.
const PACKING_LIMITS: [(&str, [&str; 2]); 11] = [
    ("hash-max-listpack-entries", ["4", "512"]),
    ("hash-max-listpack-value", ["8", "64"]),
    ("list-max-listpack-size", ["3", "-2"]),
    ("set-max-intset-entries", ["4", "512"]),
    ("set-max-listpack-entries", ["4", "128"]),
    ("set-max-listpack-value", ["8", "64"]),
    ("zset-max-listpack-entries", ["4", "128"]),
    ("zset-max-listpack-value", ["8", "64"]),
    ("stream-node-max-entries", ["3", "100"]),
    ("stream-node-max-bytes", ["70", "4096"]),
    ("hll-sparse-max-bytes", ["50", "3000"]),
];

pub struct Episode<'a> {
    pair: &'a mut Pair,
    rng: SmallRng,
    /// The requests of the open transaction.
    queued: Option<Vec<Words>>,
    /// Whether effects are compared after each request, which is slow, or only at the end.
    pinpoints: bool,
    pub history: Vec<Words>,
    /// The commands that have had a reply other than an error.
    pub succeeded: BTreeSet<String>,
}

impl<'a> Episode<'a> {
    pub fn new(pair: &'a mut Pair, seed: u64, pinpoints: bool) -> Self {
        let rng = SmallRng::seed_from_u64(seed);
        Self { pair, rng, queued: None, pinpoints, history: Vec::new(), succeeded: BTreeSet::new() }
    }

    pub fn run(&mut self, commands: &[Syntax]) -> Outcome {
        self.prepare()?;
        while self.history.len() < REQUESTS {
            let command = commands.choose(&mut self.rng).expect("some commands");
            let request = generate::request(&mut self.rng, command);
            if let Some(request) = self.transaction_step() {
                self.step(request)?;
            } else if self.is_wanted(&request) && !matches!(self.step(request)?, Frame::Error(_)) {
                self.succeeded.insert(command.name.clone());
            }
        }
        self.pair.call(&Words::of(&["discard"]));
        self.pair.compare_effects()?;
        self.compare_contents()?;
        self.pair.compare_replica()
    }

    fn prepare(&mut self) -> Outcome {
        let mut limits = Words::of(&["config", "set"]);
        for (name, choices) in PACKING_LIMITS {
            limits.0.extend([name.to_owned(), values::pick(&mut self.rng, &choices)]);
        }
        self.pair.start_afresh();
        self.pair.configure_replica(&limits);
        let requests = [vec![limits], values::starting_data(&mut self.rng)].concat();
        requests.into_iter().try_for_each(|request| self.step(request).map(drop))
    }

    /// Chance alone would seldom watch a key, open a transaction and close it.
    fn transaction_step(&mut self) -> Option<Words> {
        if self.queued.is_some() {
            return self.rng.random_bool(0.3).then(|| Words::of(&["exec"]));
        }
        let last = self.history.last()?;
        if last.name() == "watch" || self.rng.random_bool(0.97) {
            return None;
        }
        let (_, keys) = values::KEYS.choose(&mut self.rng)?;
        Some(if self.rng.random() {
            Words::of(&["multi"])
        } else {
            Words::of(&[&["watch"], *keys].concat())
        })
    }

    fn is_wanted(&mut self, request: &Words) -> bool {
        let outside_transaction = self.queued.is_none();
        match request.name() {
            // These leave the other commands with nothing to work on.
            "flushall" | "flushdb" | "swapdb" | "select" => self.rng.random_bool(0.2),
            "spop" => outside_transaction,
            "xadd" if request.has("*") => outside_transaction && self.ends_far_off(request.word(1)),
            // Redis forgets the message of an old entry whenever its timer next runs.
            "xidmprecord" => request.integer(4).is_none_or(|ms| ms as u64 >= streams::FAR_OFF_MS),
            "sort" | "sort_ro" if request.has("by") => {
                outside_transaction && self.has_one_order(request)
            }
            name if name.contains("lex") && name != "delex" || request.has("bylex") => {
                let key = request.word(if name == "zrangestore" { 2 } else { 1 });
                outside_transaction && self.has_equal_scores(key)
            }
            name if name.starts_with("geo") && request.has("count") && !request.has("any") => {
                let key = request.word(if name == "geosearchstore" { 2 } else { 1 });
                outside_transaction && self.has_scattered_places(key)
            }
            _ => true,
        }
    }

    /// Asks both servers, which keeps their counts in step, and gives Redis's reply.
    fn probe(&mut self, words: &[&str]) -> Frame {
        self.pair.call(&Words::of(words)).1
    }

    /// Whether the ID that `XADD` would give the stream's next entry owes nothing to the clock.
    fn ends_far_off(&mut self, key: &str) -> bool {
        let last = flattened(&self.probe(&["xrevrange", key, "+", "-", "count", "1"]));
        let ms = last.first().and_then(|id| text(id).split('-').next()?.parse().ok());
        ms >= Some(streams::FAR_OFF_MS)
    }

    /// A range of names is defined only among equal scores.
    fn has_equal_scores(&mut self, key: &str) -> bool {
        let [lowest, highest] = ["0", "-1"].map(|at| {
            let reply = self.probe(&["zrange", key, at, at, "withscores"]);
            flattened(&without_negative_zero(&reply)).pop()
        });
        lowest == highest
    }

    /// Which of the members at one distance a `COUNT` keeps is left open. Small scores, and those
    /// off the map, crowd into its corners.
    fn has_scattered_places(&mut self, key: &str) -> bool {
        let rows = flattened(&self.probe(&["zrange", key, "0", "-1", "withscores"]));
        let scores: Vec<_> = rows.iter().skip(1).step_by(2).map(scanned_score).collect();
        let is_place = |score: &Frame| matches!(score, Frame::Double(1e6..1e17));
        scores.iter().all(is_place) && scores.windows(2).all(|pair| pair[0] != pair[1])
    }

    /// `SORT BY` leaves open the order of an unsorted set, and of texts that tie under `ALPHA`.
    fn has_one_order(&mut self, request: &Words) -> bool {
        let key = request.word(1);
        request.after("by").into_iter().map(|at| request.word(at)).all(|pattern| {
            if !pattern.contains('*') {
                return text(&self.probe(&["type", key])) != "set";
            }
            let rows = self.probe(&["sort_ro", key, "by", "x", "get", "#", "get", pattern]);
            let mut owners = HashMap::new();
            let mut rows = items(&rows).chunks(2);
            !request.has("alpha")
                || rows.all(|row| *owners.entry(format!("{:?}", row[1])).or_insert(row) == row)
        })
    }

    /// Runs the request on both, and gives Redis's reply.
    fn step(&mut self, request: Words) -> Outcome<Frame> {
        self.history.push(request.clone());
        let (ours, theirs) = self.pair.call(&request);
        match (&mut self.queued, request.name(), &theirs) {
            (Some(queued), _, Frame::Simple(status)) if status == "QUEUED" => {
                queued.push(request);
                expect_same("reply", &ours, &theirs)?;
            }
            (Some(queued), "exec", Frame::Array(replies))
                if items(&ours).len() == replies.len() =>
            {
                for ((request, ours), theirs) in queued.iter().zip(items(&ours)).zip(replies) {
                    compare(request, ours, theirs)?;
                }
                self.queued = None;
            }
            _ => {
                compare(&request, &ours, &theirs)?;
                self.follow_up(&request, &ours, &theirs)?;
            }
        }
        if self.pinpoints {
            self.pair.compare_effects()?;
        }
        Ok(theirs)
    }

    fn follow_up(&mut self, request: &Words, ours: &Frame, theirs: &Frame) -> Outcome {
        match (request.name(), theirs) {
            ("exec", _) => self.queued = None,
            (_, Frame::Error(_)) => {}
            ("discard", _) => self.queued = None,
            ("multi", _) => self.queued = Some(Vec::new()),
            ("spop", _) => return self.pop_each_others(request.word(1), ours, theirs),
            ("randomkey" | "hrandfield" | "srandmember" | "zrandmember", _) => {
                return self.check_picks(request, ours);
            }
            ("scan", _) => return self.scan_to_the_end(request, 1),
            ("hscan" | "sscan" | "zscan", _) => return self.scan_to_the_end(request, 2),
            _ => {}
        }
        Ok(())
    }

    /// Removes from each server what the other popped, which it must still have had.
    fn pop_each_others(&mut self, key: &str, ours: &Frame, theirs: &Frame) -> Outcome {
        let Pair { ours: our_side, theirs: their_side, .. } = &mut *self.pair;
        for (side, own, other) in [(our_side, ours, theirs), (their_side, theirs, ours)] {
            for member in flattened(other).iter().filter(|it| !flattened(own).contains(it)) {
                let removed = side.client.integer(["srem", key, &text(member)]);
                expect_same(&format!("whether {member:?} was left"), removed, 1)?;
            }
        }
        Ok(())
    }

    /// Our picks must be among those that Redis could have made.
    fn check_picks(&mut self, request: &Words, ours: &Frame) -> Outcome {
        let width = if request.0.len() == 4 { 2 } else { 1 };
        let all = match request.name() {
            "randomkey" => self.probe(&["keys", "*"]),
            name => self.probe(&[name, request.word(1), "9999", request.word(3)][..2 + width]),
        };
        let [picks, all] = [ours, &all].map(|reply| flattened(&without_negative_zero(reply)));
        let mut left: Vec<_> = all.chunks(width).collect();
        for pick in picks.chunks(width) {
            let at = left.iter().position(|&candidate| candidate == pick);
            let at = at.ok_or_else(|| difference("picks, and all there is", &picks, &all))?;
            if request.integer(2) > Some(0) {
                left.swap_remove(at);
            }
        }
        Ok(())
    }

    /// Cursors differ, but whole scans find the same.
    fn scan_to_the_end(&mut self, request: &Words, cursor_at: usize) -> Outcome {
        self.pair.compare_effects()?;
        let is_paired = request.name() == "zscan" || request.name() == "hscan";
        let [ours, theirs] = [&mut self.pair.ours, &mut self.pair.theirs].map(|side| {
            let (mut request, mut found) = (request.clone(), Vec::new());
            request.0[cursor_at] = "0".to_owned();
            loop {
                let reply = side.client.call(&request.0);
                found.extend_from_slice(items(&items(&reply)[1]));
                request.0[cursor_at] = text(&items(&reply)[0]);
                if request.word(cursor_at) == "0" {
                    break;
                }
            }
            if request.name() == "zscan" {
                found.iter_mut().skip(1).step_by(2).for_each(|it| *it = scanned_score(it));
            }
            sorted(&found, if is_paired && !request.has("novalues") { 2 } else { 1 })
        });
        // The two took different numbers of calls.
        _ = self.pair.compare_effects();
        expect_same("whole scan", ours, theirs)
    }

    fn compare_contents(&mut self) -> Outcome {
        for database in ["0", "1"] {
            self.read(&["select", database])?;
            for key in items(&self.read(&["keys", "*"])?).iter().map(text) {
                let key = key.as_str();
                self.read(&["pexpiretime", key])?;
                match &*text(&self.read(&["type", key])?) {
                    "string" => self.read(&["get", key])?,
                    "list" => self.read(&["lrange", key, "0", "-1"])?,
                    "set" => self.read(&["smembers", key])?,
                    "stream" => self.read(&["xinfo", "stream", key, "full", "count", "0"])?,
                    "zset" => self.read(&["zrange", key, "0", "-1", "withscores"])?,
                    _ => {
                        for field in items(&self.read(&["hkeys", key])?) {
                            self.read(&["hpexpiretime", key, "fields", "1", &text(field)])?;
                        }
                        self.read(&["hgetall", key])?
                    }
                };
            }
        }
        Ok(())
    }

    fn read(&mut self, words: &[&str]) -> Outcome<Frame> {
        let request = Words::of(words);
        let (ours, theirs) = self.pair.call(&request);
        compare(&request, &ours, &theirs).map(|()| theirs)
    }
}

fn compare(request: &Words, ours: &Frame, theirs: &Frame) -> Outcome {
    if agree(request, ours, theirs) {
        Ok(())
    } else {
        Err(difference(&format!("reply to {request}"), ours, theirs))
    }
}

/// The strings and numbers in a reply, however they are nested.
fn flattened(reply: &Frame) -> Vec<Frame> {
    match reply {
        Frame::Null | Frame::Error(_) => Vec::new(),
        Frame::Array(elements) | Frame::Set(elements) => {
            elements.iter().flat_map(flattened).collect()
        }
        scalar => vec![scalar.clone()],
    }
}
