//! The page's one sentence about the hit ratio: the first rule that applies.
//!
//! A miss is counted under the way its key left, however long ago that was. So before a rule asks for
//! a change, it makes sure that keys still leave that way, and that no flush or restart is the cause.

#[cfg(test)]
mod tests;

use std::time::Duration;

use ebbcache_engine::config::{Policy, Ranking};
use ebbcache_engine::insight::MissReason::{self, Deleted, Evicted, Expired, Unknown};
use ebbcache_engine::insight::PrefixUsage;

use super::evidence::{Evidence, READS_MIN, RECENT};
use super::moment::Change;
use crate::conditions::{Finding, Severity};
use crate::insight::name_for_people;
use crate::phrases::{bytes_as_text, span_as_text};

/// Fewer misses than this share of the reads need no explaining.
const MISSES_OF_NOTE: f64 = 0.05;
/// A smaller predicted gain is within the prediction's error.
const GAIN_OF_NOTE: f64 = 0.03;
const LOSS_TOLERATED: f64 = 0.01;
/// Where a policy may refuse writes, half the memory is advised only below this share of it.
const ROOMY: f64 = 0.4;
/// A change is blamed for no longer than this.
const AFTERMATH: Duration = Duration::from_secs(3600);
/// Places in `MEMORY_FACTORS`.
const HALF: usize = 1;
const PRESENT: usize = 2;
const DOUBLE: usize = 3;
pub const QUADRUPLE: usize = 4;

const TOO_EARLY: &str = "It is too early to tell";

pub struct Facts<'a> {
    pub evidence: &'a Evidence<'a>,
    pub never_read_ratio: Option<f64>,
    /// Empty unless names may be shown.
    pub prefixes: &'a [PrefixUsage],
}

#[derive(Debug, PartialEq)]
pub struct Advice {
    pub tone: Tone,
    pub sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Problem,
    Suggestion,
    Neutral,
    Good,
}

impl Tone {
    pub fn name(self) -> &'static str {
        match self {
            Self::Problem => "problem",
            Self::Suggestion => "suggestion",
            Self::Neutral => "neutral",
            Self::Good => "good",
        }
    }

    fn says(self, sentence: impl Into<String>) -> Advice {
        Advice { tone: self, sentence: sentence.into() }
    }
}

/// All that the page says at its top: the conditions that hold, and then the advice, unless that would
/// reassure or distract.
pub fn with_findings(advice: Advice, findings: Vec<Finding>) -> Vec<Advice> {
    let hides = |it: &Finding| it.severity == Severity::Problem || advice.tone == Tone::Good;
    let advice = (!findings.iter().any(hides)).then_some(advice);
    let says = |Finding { severity, sentence }| match severity {
        Severity::Problem => Tone::Problem.says(sentence),
        Severity::Warning => Tone::Suggestion.says(sentence),
    };
    findings.into_iter().map(says).chain(advice).collect()
}

pub fn advise(facts: &Facts) -> Advice {
    let rules = [
        loading,
        too_few_reads,
        on_replica,
        after_flush,
        after_raise,
        falling_misses,
        more_room,
        commonest_miss,
        no_limit,
        no_insight,
        less_room,
    ];
    rules.iter().find_map(|rule| rule(facts)).unwrap_or_else(|| {
        let recent = &facts.evidence.recent;
        let (hits, period) = (percent(recent.hit_ratio()), span_as_text(recent.duration));
        Tone::Good.says(format!(
            "{hits} of reads hit in the last {period}, and nothing calls for a change."
        ))
    })
}

fn loading(facts: &Facts) -> Option<Advice> {
    let sentence = "The keys are loading; advice follows once they are in.";
    facts.evidence.now.is_loading.then(|| Tone::Neutral.says(sentence))
}

fn too_few_reads(facts: &Facts) -> Option<Advice> {
    let wait = || match facts.evidence.last(|_| true).filter(|&(_, age)| age < RECENT) {
        Some((mark, age)) => {
            format!("{TOO_EARLY}: {}, and there are too few recent reads.", ago(mark.change, age))
        }
        None => "There are too few recent reads to give advice.".into(),
    };
    let has_too_few = facts.evidence.recent.reads() < READS_MIN;
    has_too_few.then(|| no_limit(facts).unwrap_or_else(|| Tone::Neutral.says(wait())))
}

/// Its primary sends a deletion for a key that expires or is evicted, and its own limit evicts nothing.
fn on_replica(facts: &Facts) -> Option<Advice> {
    facts.evidence.now.is_replica.then(|| {
        let hits = facts.latest_hits();
        Tone::Neutral.says(format!(
            "{hits}, but a replica cannot tell why keys leave: see its primary's page for advice."
        ))
    })
}

fn after_flush(facts @ Facts { evidence, .. }: &Facts) -> Option<Advice> {
    let (flush, age) = evidence.last(|it| it == Change::Flush).filter(|it| it.1 < AFTERMATH)?;
    let since = evidence.now.since(&flush.before);
    let is_the_cause = match facts.chief_reason()? {
        // Each flushed key is missed once before it is stored again.
        Deleted => since.misses(Deleted) <= since.flushed_keys || !since.sustains(Deleted),
        Evicted | Unknown => evidence.is_filling(),
        Expired => false,
    };
    let state = match evidence.is_filling() || evidence.latest.sustains(Evicted) {
        true => "The cache is refilling after a flush",
        false => "The cache has yet to refill after a flush",
    };
    let (age, hits) = (span_as_text(age), facts.latest_hits());
    is_the_cause.then(|| Tone::Neutral.says(format!("{state} {age} ago: {hits}.")))
}

fn after_raise(facts @ Facts { evidence, .. }: &Facts) -> Option<Advice> {
    let is_of_limit = |it| matches!(it, Change::MoreMemory | Change::OtherLimit);
    let (mark, age) = evidence.last(is_of_limit)?;
    let is_new = mark.change == Change::MoreMemory && age < AFTERMATH;
    let is_filling = evidence.is_filling() && matches!(facts.chief_reason()?, Evicted | Unknown);
    let [used, limit] =
        [evidence.now.used_memory, evidence.now.maxmemory].map(|it| bytes_as_text(it as u64));
    (is_new && is_filling).then(|| {
        let hits = facts.latest_hits();
        Tone::Neutral.says(format!(
            "The cache is filling its new memory: {used} of {limit} is in use, and {hits}."
        ))
    })
}

/// A change in the application, such as longer TTLs, shows in nothing else.
fn falling_misses(facts: &Facts) -> Option<Advice> {
    let Evidence { earlier, latest, .. } = facts.evidence;
    let (before, now) = (1.0 - earlier.hit_ratio(), 1.0 - latest.hit_ratio());
    (earlier.reads() >= READS_MIN && before >= MISSES_OF_NOTE && now < before / 2.0).then(|| {
        let (hits, before) = (facts.latest_hits(), percent(earlier.hit_ratio()));
        Tone::Neutral
            .says(format!("{TOO_EARLY}, as misses are falling: {hits}, against {before} before."))
    })
}

/// Gives way to `commonest_miss` when longer TTLs stand to gain more.
fn more_room(facts @ Facts { evidence, .. }: &Facts) -> Option<Advice> {
    let (curve, recent) = (evidence.firm_curve()?, &evidence.recent);
    let is_borne_out =
        recent.share_of_reads(Evicted) >= GAIN_OF_NOTE && evidence.is_lasting(Evicted);
    if !is_borne_out || recent.misses(Evicted) < recent.misses(Expired) {
        return None;
    }
    let gains = |&(_, size): &(_, usize)| curve[size] - curve[PRESENT] >= GAIN_OF_NOTE;
    let (times, size) = [("twice", DOUBLE), ("four times", QUADRUPLE)].into_iter().find(gains)?;
    let (present, ratio) = (percent(curve[PRESENT]), percent(curve[size]));
    let ratio = match evidence.is_unripe(size) && curve[size] < 1.0 - GAIN_OF_NOTE {
        true => format!("{ratio} or more"),
        false => format!("about {ratio}"),
    };
    Some(better_policy(facts).unwrap_or_else(|| {
        Tone::Suggestion.says(format!(
            "More memory would help: {times} as much would raise the hit ratio from {present} to \
             {ratio}."
        ))
    }))
}

fn better_policy(facts: &Facts) -> Option<Advice> {
    let (scope, ranking) = match facts.evidence.now.policy {
        Policy::NoEviction => return None,
        Policy::AllKeys(ranking) => ("allkeys", ranking),
        Policy::Volatile(ranking) => ("volatile", ranking),
    };
    let fault = match ranking {
        Ranking::Adaptive => return None,
        Ranking::LeastRecentlyUsed | Ranking::LeastFrequentlyUsed => {
            let unread = facts.never_read_ratio.filter(|&ratio| ratio > 0.5)?;
            format!("{} of evicted keys took up room without being read", percent(unread))
        }
        _ => "this policy evicts keys however often they are read".into(),
    };
    let remedy = format!("Try maxmemory-policy {scope}-adaptive before adding memory");
    Some(Tone::Suggestion.says(format!("{remedy}: {fault}.")))
}

fn commonest_miss(facts @ Facts { evidence, .. }: &Facts) -> Option<Advice> {
    let (reason, recent) = (facts.chief_reason()?, &evidence.recent);
    let share = percent(recent.misses(reason) as f64 / recent.lookups.all_misses() as f64);
    let fate =
        ["had expired", "were evicted", "were deleted", "were never stored"][reason as usize];
    let says = |tone: Tone, verdict: &str, end: &str| {
        tone.says(format!("{verdict}: {share} of misses are for keys that {fate}{end}."))
    };
    let may_gain = recent.share_of_reads(Evicted) >= GAIN_OF_NOTE
        && (evidence.firm_curve().is_none() || evidence.is_unripe(QUADRUPLE));
    Some(match reason {
        Unknown if let Some(advice) = knowing_too_little(evidence) => advice,
        Unknown if evidence.is_filling() => {
            says(Tone::Neutral, "The cache is still filling", " before")
        }
        Unknown if !may_gain => {
            says(Tone::Neutral, "More memory or longer TTLs would do little", "")
        }
        Unknown => says(Tone::Neutral, &format!("{TOO_EARLY} what more memory would gain"), ""),
        _ if !evidence.latest.sustains(reason) => says(
            Tone::Neutral,
            "The cause of the misses has passed",
            ", but hardly any leave that way now",
        ),
        _ if !evidence.is_lasting(reason) => {
            says(Tone::Neutral, &format!("{TOO_EARLY} whether this will last"), "")
        }
        Expired => says(Tone::Suggestion, "Longer TTLs would help", &facts.chief_family(reason)),
        Deleted => {
            let verdict = "Updating keys instead of deleting them would help";
            says(Tone::Suggestion, verdict, &facts.chief_family(reason))
        }
        Evicted if let Some(advice) = better_policy(facts) => advice,
        Evicted if may_gain => {
            says(Tone::Neutral, &format!("{TOO_EARLY} what more memory would gain"), "")
        }
        Evicted => says(Tone::Neutral, "Not even four times the memory shows a clear gain", ""),
    })
}

/// A key that left before the server was watching looks as if it had never been stored. That holds
/// until so many have been asked for that four times the memory would not have had them either.
fn knowing_too_little(evidence: &Evidence) -> Option<Advice> {
    let forgets = |it| matches!(it, Change::Start | Change::Load | Change::Insight | Change::Swap);
    let (mark, age) = evidence.last(forgets)?;
    let has_seen_few =
        evidence.now.since(&mark.after).misses(Unknown) < 4 * evidence.now.keys as u64;
    let state = match evidence.is_filling() {
        true => "the cache is still filling",
        false => "the keys that miss may have left before that",
    };
    (age < RECENT || (age < AFTERMATH && has_seen_few)).then(|| {
        Tone::Neutral
            .says(format!("{TOO_EARLY} why reads miss: {}, and {state}.", ago(mark.change, age)))
    })
}

fn no_limit(facts: &Facts) -> Option<Advice> {
    let sentence = "No memory limit is set, so the cache can outgrow the machine: set maxmemory.";
    let now = &facts.evidence.now;
    (now.maxmemory == 0 && now.keys > 0).then(|| Tone::Suggestion.says(sentence))
}

fn no_insight(facts: &Facts) -> Option<Advice> {
    let sentence = "Set insight to yes to learn why reads miss and what more memory would buy.";
    (!facts.evidence.now.has_insight).then(|| Tone::Neutral.says(sentence))
}

fn less_room(Facts { evidence, .. }: &Facts) -> Option<Advice> {
    let (curve, now) = (evidence.firm_curve()?, &evidence.now);
    let has_settled = evidence.last(|_| true)?.1 >= RECENT && !evidence.is_filling();
    let is_roomy = (now.used_memory as f64) < ROOMY * now.maxmemory as f64;
    let would_fit = is_roomy || matches!(now.policy, Policy::AllKeys(_));
    (has_settled && would_fit && curve[PRESENT] - curve[HALF] <= LOSS_TOLERATED).then(|| {
        Tone::Good.says(format!(
            "Half the memory would do for the traffic of the last {}: the hit ratio would stay at \
             about {}.",
            span_as_text(evidence.steady.duration),
            percent(curve[HALF])
        ))
    })
}

impl Facts<'_> {
    /// If misses need explaining: their commonest reason. `Unknown` has no remedy, so it gives way to
    /// any that is of note by itself.
    fn chief_reason(&self) -> Option<MissReason> {
        let Evidence { now, recent, .. } = self.evidence;
        let rank = |&reason: &MissReason| {
            (
                reason != Unknown && recent.share_of_reads(reason) >= MISSES_OF_NOTE,
                recent.misses(reason),
            )
        };
        let is_of_note = now.has_insight && 1.0 - recent.hit_ratio() >= MISSES_OF_NOTE;
        MissReason::ALL.into_iter().max_by_key(rank).filter(|_| is_of_note)
    }

    /// The end of a sentence, if one family has most of the misses for this reason.
    fn chief_family(&self, reason: MissReason) -> String {
        let misses = |usage: &PrefixUsage| usage.per_second.misses[reason as usize];
        let all: f32 = self.prefixes.iter().map(misses).sum();
        let chief = self.prefixes.iter().find(|usage| misses(usage) > all / 2.0);
        match chief.map(|usage| &usage.prefix[..]) {
            None | Some(b"" | b"*") => String::new(),
            Some(name) => format!(", mostly those named like “{}”", name_for_people(name)),
        }
    }

    fn latest_hits(&self) -> String {
        let latest = &self.evidence.latest;
        let (hits, period) = (percent(latest.hit_ratio()), span_as_text(latest.duration));
        format!("{hits} of reads hit in the last {period}")
    }
}

fn ago(change: Change, age: Duration) -> String {
    format!("{} {} ago", change.as_text(), span_as_text(age))
}

/// Only all is 100%.
fn percent(ratio: f64) -> String {
    format!("{:.0}%", 100.0 * if ratio < 1.0 { ratio.min(0.99) } else { ratio })
}
