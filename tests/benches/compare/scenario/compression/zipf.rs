//! An application's traffic on a full cache: unpipelined reads with a Zipf skew, and a fill after
//! each miss. Each server gets as many keys as give it the wanted hit ratio in the same memory.

use std::collections::HashSet;

use ebbcache_tests::{Client, Frame, Server};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

use super::corpus::{Corpus, name_of};
use crate::failure::{Result, accepted, command};

const EXPONENT: f64 = 0.99;
const CONNECTIONS: usize = 16;

/// The number of keys of which an LRU cache of `held` serves `hit_ratio`, by Che's approximation.
fn keys_for(held: f64, hit_ratio: f64) -> usize {
    // Neighbouring ranks are taken together, as (how many, the weight of each).
    let ranks = |keys: f64| {
        let starts = std::iter::successors(Some(1.0_f64), |rank| Some((rank * 1.01).floor() + 1.0));
        let group = move |rank: f64| {
            (((rank * 1.01).floor() + 1.0).min(keys + 1.0) - rank, rank.powf(-EXPONENT))
        };
        starts.take_while(move |&rank| rank <= keys).map(group)
    };
    let solve = |falls_short: &dyn Fn(f64) -> bool| {
        let halve = |(low, high): (f64, f64), _| match (low * high).sqrt() {
            middle if falls_short(middle) => (middle, high),
            middle => (low, middle),
        };
        (0..30).fold((held, held * 1e6), halve).0
    };
    solve(&|keys| {
        let present = |time: f64, weight: f64| 1.0 - (-weight * time).exp();
        let time = solve(&|time| {
            ranks(keys).map(|(n, it)| n * present(time * 0.1, it)).sum::<f64>() < held
        }) * 0.1;
        let hits: f64 = ranks(keys).map(|(n, it)| n * it * present(time, it)).sum();
        hits / ranks(keys).map(|(n, it)| n * it).sum::<f64>() > hit_ratio
    }) as usize
}

pub struct Application<'a> {
    corpus: &'a Corpus,
    clients: Vec<Client>,
    ranks: Zipf<f64>,
    rng: SmallRng,
}

impl<'a> Application<'a> {
    /// Leaves the server, which has room for `held` keys, as a long run would have left it.
    pub fn start(server: &Server, corpus: &'a Corpus, held: usize, hit_ratio: f64) -> Result<Self> {
        let ranks =
            Zipf::new(keys_for(held as f64, hit_ratio) as f64, EXPONENT).expect("some keys");
        let clients = (0..CONNECTIONS).map(|_| server.client()).collect();
        let mut application = Self { corpus, clients, ranks, rng: SmallRng::seed_from_u64(1) };
        let mut seen = HashSet::new();
        let distinct =
            std::iter::repeat_with(|| application.draw()).filter(|&key| seen.insert(key));
        let latest_first: Vec<_> = distinct.take(held + held / 20).collect();
        command(&mut application.clients[0], "FLUSHALL")?;
        corpus.write(&mut application.clients[0], latest_first.into_iter().rev())?;
        Ok(application)
    }

    fn draw(&mut self) -> usize {
        self.ranks.sample(&mut self.rng) as usize
    }

    /// Makes about so many reads. Gives the share of misses.
    pub fn read(&mut self, reads: usize) -> Result<f64> {
        let (rounds, mut misses) = (reads / CONNECTIONS, 0);
        for _ in 0..rounds {
            let keys: [usize; CONNECTIONS] = std::array::from_fn(|_| self.draw());
            self.clients.iter_mut().zip(keys).for_each(|(it, key)| it.send(["GET", &name_of(key)]));
            let mut filling = Vec::new();
            for (client, key) in self.clients.iter_mut().zip(keys) {
                if accepted(client.read())? == Frame::Null {
                    client.send([b"SET", name_of(key).as_bytes(), self.corpus.value(key)]);
                    filling.push(client);
                }
            }
            misses += filling.len();
            filling.into_iter().try_for_each(|client| accepted(client.read()).map(drop))?;
        }
        Ok(misses as f64 / (rounds * CONNECTIONS) as f64)
    }
}
