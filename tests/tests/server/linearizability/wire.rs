//! Performs an operation on a server. Multi-key commands and scripts dawdle between their keys,
//! which widens the gap that a missing lock would leave.

use ebbcache_tests::{Client, Frame, text};

use super::model::{Op, Step, ok};

const REPEATS: usize = 30;
const WAIT_SECONDS: &str = "0.002";
/// Its keys are `KEYS`, or in the undeclared form `ARGV`.
const SCRIPT: &str = "local count = redis.call('INCR', KEYS[1])
    for _ = 1, 5000 do end
    local old = redis.call('GET', KEYS[2])
    for _ = 1, 5000 do end
    redis.call('SET', KEYS[2], count)
    redis.call('RPUSH', KEYS[3], count)
    return {count, old}";

/// The keys of one round. New names put them in other shards.
#[derive(Clone, Copy)]
pub struct Keys(pub u64);

impl Keys {
    fn string(self, number: usize) -> String {
        format!("{}:string:{number} ", self.0)
    }

    fn list(self, number: usize) -> String {
        format!("{}:list:{number} ", self.0)
    }

    fn dawdling(self, strings: [usize; 2], value: &str) -> String {
        strings.map(|string| (self.string(string) + value).repeat(REPEATS)).concat()
    }

    fn ends(self, from: usize) -> String {
        format!("{}{}LEFT RIGHT", self.list(from), self.list(1 - from))
    }

    fn line(self, step: Step) -> String {
        match step {
            Step::Get(string) => format!("GET {}", self.string(string)),
            Step::Incr(string) => format!("INCR {}", self.string(string)),
            Step::Mset(strings, value) => {
                format!("MSET {}", self.dawdling(strings, &format!("{value} ")))
            }
            Step::Mget(strings) => format!("MGET {}", strings.map(|at| self.string(at)).concat()),
            Step::Del(strings) => format!("DEL {}", self.dawdling(strings, "")),
            Step::Push(list, value) => format!("RPUSH {}{value}", self.list(list)),
            Step::Range(list) => format!("LRANGE {}0 -1", self.list(list)),
            Step::Move(list) => format!("LMOVE {}", self.ends(list)),
        }
    }

    pub fn perform(self, client: &mut Client, op: &Op) -> Frame {
        match *op {
            Op::Plain(step) => client.call(self.line(step)),
            Op::Watch { string, .. } => client.call(format!("WATCH {}", self.string(string))),
            Op::Exec { ref steps, .. } => {
                let queued = steps.iter().map(|&step| self.line(step));
                let lines = ["MULTI".into()].into_iter().chain(queued).chain(["EXEC".into()]);
                let mut replies = client.pipeline(lines);
                assert_eq!(replies[0], ok());
                replies.pop().unwrap()
            }
            Op::Script { strings: [counter, copy], list, declared } => {
                let (names, count) = if declared { ("KEYS", 3) } else { ("ARGV", 0) };
                let keys = [self.string(counter), self.string(copy), self.list(list)].concat();
                client.call(format!("EVAL {:?} {count} {keys}", SCRIPT.replace("KEYS", names)))
            }
            Op::BlockingPop => {
                let lists = self.list(0) + &self.list(1);
                let mut reply = client.call(format!("BLPOP {lists}{WAIT_SECONDS}"));
                if let Frame::Array(pair) = &mut reply {
                    let name = text(&pair[0]) + " ";
                    pair[0] =
                        Frame::Integer((0..2).position(|at| self.list(at) == name).unwrap() as i64);
                }
                reply
            }
            Op::BlockingMove(list) => {
                client.call(format!("BLMOVE {} {WAIT_SECONDS}", self.ends(list)))
            }
        }
    }
}
