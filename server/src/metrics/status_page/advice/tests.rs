//! The rules, through sequences of traffic and changes on a timeline whose seconds the test counts out.

use ebbcache_engine::insight::{Lookups, Trail};

use super::super::moment::Moment;
use super::super::timeline::{Step, Timeline};
use super::Tone::{Good, Neutral, Problem, Suggestion};
use super::*;

const LIMIT: usize = 16 << 20;
const KEYS: usize = 16_000;

/// A second of traffic.
#[derive(Clone, Copy)]
struct Traffic {
    reads: u64,
    /// Expired, evicted, deleted and unknown.
    misses: [u64; 4],
    departures: [u64; 3],
    /// The hits that half, twice and four times the memory would add.
    gains: [f64; 3],
    new_keys: usize,
}

/// Of 1,000 reads. As many keys leave for each reason as are missed for it.
fn missing(misses: [u64; 4], gains: [f64; 3]) -> Traffic {
    Traffic {
        reads: 1000,
        misses,
        departures: [misses[0], misses[1], misses[2]],
        gains,
        new_keys: 0,
    }
}

fn healthy() -> Traffic {
    missing([10, 10, 0, 0], [-80.0, 10.0, 10.0])
}

fn cramped() -> Traffic {
    missing([50, 200, 0, 50], [-100.0, 120.0, 200.0])
}

fn roomy() -> Traffic {
    missing([0, 0, 0, 20], [-5.0, 0.0, 0.0])
}

/// What is missed is stored, and nothing leaves.
fn filling(misses: [u64; 4]) -> Traffic {
    Traffic { departures: [0; 3], new_keys: 100, ..missing(misses, [0.0; 3]) }
}

struct Cache {
    timeline: Timeline,
    now: Moment,
    never_read_ratio: Option<f64>,
    prefixes: Vec<PrefixUsage>,
}

impl Cache {
    /// Full, and just started.
    fn new() -> Self {
        let now = Moment {
            at: Duration::ZERO,
            commands: 0,
            lookups: Lookups::default(),
            departures: [0; 3],
            trail: Trail { weight: 8.0, ..Trail::default() },
            keys: KEYS,
            used_memory: LIMIT,
            maxmemory: LIMIT,
            policy: Policy::AllKeys(Ranking::Adaptive),
            has_insight: true,
            is_loading: false,
            is_replica: false,
        };
        Self { timeline: Timeline::new(now), now, never_read_ratio: None, prefixes: Vec::new() }
    }

    /// One that has had this traffic for long.
    fn under(traffic: Traffic) -> Self {
        let mut cache = Self::new();
        cache.run(4000, traffic);
        cache
    }

    fn run(&mut self, seconds: u64, traffic: Traffic) -> &mut Self {
        for _ in 0..seconds {
            let (now, missed) = (&mut self.now, traffic.misses.iter().sum::<u64>());
            now.at += Duration::from_secs(1);
            now.lookups.hits += traffic.reads - missed;
            (0..4).for_each(|reason| now.lookups.misses[reason] += traffic.misses[reason]);
            (0..3).for_each(|way| now.departures[way] += traffic.departures[way]);
            for (size, gain) in [HALF, DOUBLE, QUADRUPLE].into_iter().zip(traffic.gains) {
                now.trail.gains[size] += gain;
                now.trail.turnovers[size] += missed as f64 / (KEYS << size >> PRESENT) as f64;
            }
            now.keys += traffic.new_keys;
            self.timeline.push(Step { moment: *now, expiry_lag_ms: None });
        }
        self
    }

    /// It restarts the simulation, as every change does.
    fn change(&mut self, change: impl FnOnce(&mut Moment)) -> &mut Self {
        change(&mut self.now);
        self.now.trail.turnovers = [0.0; 5];
        self.now.at += Duration::from_millis(1);
        self.timeline.catch_up(self.now);
        self
    }

    fn flush(&mut self) -> &mut Self {
        self.change(|now| now.trail.flushed_keys += std::mem::take(&mut now.keys) as u64)
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.timeline, self.now)
    }

    #[track_caller]
    fn says(&mut self, tone: Tone, words: &str) -> &mut Self {
        let (evidence, never_read_ratio) = (&self.evidence(), self.never_read_ratio);
        let advice = advise(&Facts { evidence, never_read_ratio, prefixes: &self.prefixes });
        assert!(
            advice.tone == tone && advice.sentence.contains(words),
            "{advice:?} at {:?}",
            self.now.at
        );
        assert!(advice.sentence.ends_with('.') && !advice.sentence.contains(". "), "{advice:?}");
        self
    }

    /// After every one of the seconds.
    #[track_caller]
    fn keeps_saying(
        &mut self,
        seconds: u64,
        traffic: Traffic,
        tone: Tone,
        words: &str,
    ) -> &mut Self {
        for _ in 0..seconds {
            self.run(1, traffic).says(tone, words);
        }
        self
    }
}

#[test]
fn a_healthy_cache_needs_no_change_unless_it_is_loading() {
    Cache::under(healthy())
        .says(Good, "98% of reads hit in the last 60 seconds, and nothing calls for a change")
        .change(|now| now.is_loading = true)
        .says(Neutral, "are loading");
}

#[test]
fn a_problem_replaces_the_advice_and_a_warning_only_reassurance() {
    let tones = |tone: Tone, finding: &Finding| {
        let all = with_findings(tone.says("Advice."), vec![finding.clone()]);
        Vec::from_iter(all.iter().map(|it| it.tone))
    };
    let (problem, warning) = (Finding::problem("Bad."), Finding::warning("Odd."));
    assert_eq!([tones(Suggestion, &problem), tones(Good, &warning)], [[Problem], [Suggestion]]);
    assert_eq!(tones(Neutral, &warning), [Suggestion, Neutral]);
}

#[test]
fn little_traffic_gives_no_verdict_but_keys_without_a_limit_ask_for_one() {
    Cache::under(cramped())
        .run(60, Traffic { reads: 3, ..missing([0, 3, 0, 0], [0.0; 3]) })
        .says(Neutral, "There are too few recent reads")
        .change(|now| now.maxmemory = 0)
        .says(Suggestion, "set maxmemory")
        .keeps_saying(5, healthy(), Suggestion, "set maxmemory");
}

#[test]
fn more_memory_is_the_least_multiple_that_gains() {
    Cache::under(cramped())
        .says(Suggestion, "twice as much would raise the hit ratio from 70% to about 82%");
    Cache::under(missing([0, 900, 0, 0], [0.0, 10.0, 870.0]))
        .says(Suggestion, "four times as much would raise the hit ratio from 10% to about 97%");
}

#[test]
fn added_memory_fills_and_is_judged_only_once_the_larger_sizes_have_filled_too() {
    let hopeless = missing([0, 200, 0, 0], [0.0; 3]);
    Cache::under(cramped())
        .change(|now| now.maxmemory *= 2)
        .says(Neutral, "too early to tell: maxmemory was raised 1 second ago")
        .keeps_saying(
            150,
            filling([0, 150, 0, 20]),
            Neutral,
            "filling its new memory: 16 MiB of 32 MiB",
        )
        .keeps_saying(100, hopeless, Neutral, "too early to tell")
        .run(100, hopeless)
        .says(Neutral, "Not even four times the memory");
}

#[test]
fn a_gain_is_a_floor_until_its_size_has_filled() {
    Cache::new().run(10, cramped()).says(Suggestion, "from 70% to 82% or more");
}

#[test]
fn after_a_restart_unknown_keys_prove_nothing_until_many_have_been_asked_for() {
    let strangers = missing([0, 0, 0, 400], [0.0; 3]);
    Cache::new()
        .keeps_saying(
            159,
            strangers,
            Neutral,
            "too early to tell why reads miss: the server started",
        )
        .keeps_saying(
            5,
            strangers,
            Neutral,
            "would do little: 100% of misses are for keys that were never",
        )
        .change(|now| now.trail.upheavals += 1)
        .keeps_saying(
            5,
            strangers,
            Neutral,
            "too early to tell why reads miss: databases were swapped",
        );
    let mut cold = Cache::new();
    cold.now.keys = 0;
    cold.timeline = Timeline::new(cold.now);
    cold.keeps_saying(100, filling([0, 0, 0, 100]), Neutral, "ago, and the cache is still filling");
}

#[test]
fn unknown_keys_do_not_hide_a_reason_that_has_a_remedy() {
    Cache::under(missing([100, 0, 0, 300], [0.0; 3]))
        .says(Suggestion, "Longer TTLs would help: 25%");
}

#[test]
fn longer_ttls_are_no_longer_advised_once_they_work_and_the_curve_follows() {
    let (brief, long) =
        (missing([190, 10, 0, 0], [-50.0, 5.0, 5.0]), missing([0; 4], [-50.0, 0.0, 0.0]));
    let mut cache = Cache::under(brief);
    cache.says(Suggestion, "Longer TTLs would help: 95% of misses").run(9, long);
    cache.keeps_saying(
        30,
        long,
        Neutral,
        "misses are falling: 100% of reads hit in the last 10 seconds",
    );
    cache.run(21, long).says(Good, "100% of reads hit");
    assert_eq!(cache.evidence().firm_curve().unwrap()[PRESENT..], [1.0; 3]);
}

#[test]
fn keys_that_expired_long_ago_do_not_ask_for_longer_ttls() {
    Cache::under(missing([200, 0, 0, 0], [0.0; 3])).run(9, filling([200, 0, 0, 0])).keeps_saying(
        100,
        filling([200, 0, 0, 0]),
        Neutral,
        "The cause of the misses has passed",
    );
}

#[test]
fn longer_ttls_come_before_a_smaller_gain_from_memory_and_name_their_family() {
    let mut cache = Cache::under(missing([300, 100, 0, 0], [-100.0, 50.0, 100.0]));
    cache.says(Suggestion, "Longer TTLs would help: 75% of misses are for keys that had expired.");
    let family = |name: &str, expired| PrefixUsage {
        prefix: name.into(),
        per_second: Lookups { hits: 0.0, misses: [expired, 0.0, 0.0, 0.0] },
        ..PrefixUsage::default()
    };
    cache.prefixes = vec![family("page:*", 100.0), family("price:*", 200.0)];
    cache.says(Suggestion, "had expired, mostly those named like “price:*”.");
}

#[test]
fn a_flush_is_not_blamed_on_the_application_even_if_that_deletes_other_keys() {
    let refilling = Traffic { departures: [0, 0, 50], ..filling([0, 0, 100, 0]) };
    let deleting = missing([0, 0, 90, 10], [0.0; 3]);
    Cache::under(healthy())
        .flush()
        .keeps_saying(150, refilling, Neutral, "The cache is refilling after a flush")
        .run(60, deleting)
        .says(Suggestion, "Updating keys instead of deleting them would help: 90% of misses")
        .flush()
        .keeps_saying(
            99,
            Traffic { new_keys: 0, ..filling([0, 0, 900, 0]) },
            Neutral,
            "yet to refill",
        );
}

#[test]
fn one_mass_deletion_is_no_habit() {
    let after = filling([0, 0, 400, 0]);
    Cache::under(missing([0; 4], [-50.0, 0.0, 0.0]))
        .run(1, Traffic { departures: [0, 0, 4000], ..after })
        .run(7, after)
        .keeps_saying(2, after, Neutral, "too early to tell whether this will last")
        .keeps_saying(100, after, Neutral, "The cause of the misses has passed");
}

#[test]
fn what_a_primary_evicts_is_not_blamed_on_the_application_even_after_a_promotion() {
    Cache::new()
        .change(|now| now.is_replica = true)
        .keeps_saying(100, missing([0, 0, 300, 0], [0.0; 3]), Neutral, "see its primary's page")
        .change(|now| now.is_replica = false)
        .says(Neutral, "too early to tell: the server's role changed")
        .keeps_saying(30, filling([0, 0, 300, 0]), Neutral, "The cause of the misses has passed");
}

#[test]
fn a_policy_that_ignores_reads_is_replaced_in_kind() {
    Cache::new()
        .change(|now| now.policy = Policy::Volatile(Ranking::Random))
        .run(5, cramped())
        .says(Suggestion, "Try maxmemory-policy volatile-adaptive");
}

#[test]
fn lru_is_replaced_only_if_it_holds_unread_keys() {
    let mut cache = Cache::under(cramped());
    cache.never_read_ratio = Some(0.8);
    cache.says(Suggestion, "More memory");
    cache.change(|now| now.policy = Policy::AllKeys(Ranking::LeastRecentlyUsed)).run(5, cramped());
    cache.says(Suggestion, "allkeys-adaptive before adding memory: 80% of evicted keys");
    cache.never_read_ratio = Some(0.2);
    cache.says(Suggestion, "More memory");
}

#[test]
fn a_thin_sample_is_given_longer_before_it_predicts() {
    let mut cache = Cache::new();
    cache.now.trail.weight = 2000.0;
    cache.run(390, cramped()).says(Neutral, "too early to tell what more memory would gain");
    cache.run(20, cramped()).says(Suggestion, "More memory would help");
    assert!(cache.run(5000, cramped()).evidence().steady.duration <= AFTERMATH);
}

#[test]
fn without_insight_misses_are_not_explained() {
    Cache::new().change(|now| now.has_insight = false).keeps_saying(
        5,
        missing([0, 0, 0, 400], [0.0; 3]),
        Neutral,
        "Set insight to yes",
    );
}

#[test]
fn half_the_memory_is_advised_once_settled_and_where_it_would_refuse_no_write() {
    let (half, as_it_is) = ("Half the memory would do", "nothing calls for a change");
    Cache::new()
        .keeps_saying(59, roomy(), Good, as_it_is)
        .keeps_saying(5, roomy(), Good, half)
        .keeps_saying(5, Traffic { new_keys: 100, ..roomy() }, Good, as_it_is)
        .change(|now| now.policy = Policy::NoEviction)
        .keeps_saying(70, roomy(), Good, as_it_is)
        .change(|now| now.used_memory /= 4)
        .says(Good, half);
}

#[test]
fn nearly_all_is_not_rounded_to_all() {
    assert_eq!([0.0, 0.825_1, 0.999, 1.0].map(percent), ["0%", "83%", "99%", "100%"]);
}
