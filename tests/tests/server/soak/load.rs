//! One client's paced traffic on keys of its own, over ever new connections.

use std::thread;
use std::time::{Duration, Instant};

use ebbcache_tests::{Client, Server};
use rand::prelude::*;

use super::model::{Action, COUNTED_EXACTLY, Key, Kind};

const KEYS: usize = 5000;
const KEYS_PER_BATCH: usize = 8;
const BATCHES_PER_CONNECTION: usize = 10;
const BATCH_PERIOD: Duration = Duration::from_millis(10);
/// Strings change their usual size this often, which leaves holes of the wrong size.
const PHASE_SECONDS: u64 = 20;
const STRING_BYTES: [u32; 3] = [30_000, 100, 3000];
#[rustfmt::skip]
const KINDS: [Kind; 10] = [
    Kind::String, Kind::String, Kind::String, Kind::TimedField, Kind::Hash, Kind::Set,
    Kind::SortedSet, Kind::List, Kind::Bitmap, Kind::HyperLogLog,
];
/// What a connection is in the middle of when it hangs up.
const LAST_WORDS: [&str; 6] = [
    "QUIT\r\n",
    "*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$100000\r\nof a value",
    "BLPOP NAME 0\r\n",
    "WATCH NAME\r\nMULTI\r\nSET NAME never\r\n",
    "SUBSCRIBE NAME\r\nPSUBSCRIBE NAME*\r\n",
    "HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX NAME\r\n",
];

#[derive(Default)]
pub struct Tally {
    pub replies: u64,
    /// Keys that were found gone without having been deleted.
    pub lost_keys: u64,
}

struct Load {
    keys: Vec<Key>,
    random: StdRng,
    started: Instant,
    tally: Tally,
}

pub fn run(server: &Server, number: u64, duration: Duration) -> Tally {
    let key = |at: usize| Key::new(format!("{number}:{at}"), KINDS[at % KINDS.len()]);
    let mut load = Load {
        keys: (0..KEYS).map(key).collect(),
        random: StdRng::seed_from_u64(number),
        started: Instant::now(),
        tally: Tally::default(),
    };
    while load.started.elapsed() < duration {
        let mut client = server.client();
        for _ in 0..BATCHES_PER_CONNECTION {
            let next = Instant::now() + BATCH_PERIOD;
            load.batch(&mut client);
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        let name = format!("unused:{}", load.random.random::<u64>());
        client.send_raw(LAST_WORDS.choose(&mut load.random).unwrap().replace("NAME", &name));
    }
    load.tally
}

impl Load {
    fn batch(&mut self, client: &mut Client) {
        let mut actions = Vec::new();
        for _ in 0..KEYS_PER_BATCH {
            // A few keys are hot, so they live long and grow large.
            let at = (self.random.random::<f64>().powi(3) * KEYS as f64) as usize;
            actions.extend(self.visit(self.keys[at].kind).into_iter().map(|action| (at, action)));
        }
        let sent = Instant::now();
        let replies = client.pipeline(actions.iter().map(|(at, it)| self.keys[*at].request(it)));
        let period = sent..Instant::now();
        for ((at, action), reply) in actions.iter().zip(replies) {
            self.tally.replies += 1;
            self.tally.lost_keys += u64::from(self.keys[*at].check(action, reply, &period));
        }
    }

    fn visit(&mut self, kind: Kind) -> Vec<Action> {
        let phase = (self.started.elapsed().as_secs() / PHASE_SECONDS) as usize;
        let random = &mut self.random;
        let (end, most) = match kind {
            Kind::String => (STRING_BYTES[phase % STRING_BYTES.len()], 1),
            Kind::TimedField => (200, 1),
            Kind::Bitmap => (50_000, 1),
            Kind::HyperLogLog => (COUNTED_EXACTLY - 3, 3),
            Kind::List => (100, 20),
            Kind::Hash | Kind::Set | Kind::SortedSet => (800, 30),
        };
        let (start, len) = (random.random_range(0..end), random.random_range(1..=most));
        let look = if random.random_ratio(1, 6) { Action::Read } else { Action::Count };
        let mut actions = vec![look, Action::Add(start..start + len), Action::Count];
        actions.extend(match (random.random_range(0..100), kind) {
            (0, _) => Some(Action::Unlink),
            (1..20, _) => {
                Some(Action::Expire(Duration::from_millis(1 << random.random_range(0..18))))
            }
            (20..30, Kind::List) => Some(Action::Remove(0..random.random_range(1..400))),
            (20..40, Kind::Hash | Kind::Set | Kind::SortedSet) => {
                Some(Action::Remove(start / 2..start / 2 + len))
            }
            _ => None,
        });
        actions
    }
}
