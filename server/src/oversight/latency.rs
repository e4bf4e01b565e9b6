//! The latency monitor: for each kind of event, the worst delay in each recent second that had one.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Oversight;
use crate::settings::Settings;

const SPIKES_KEPT: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LatencyEvent {
    Command,
    /// A command that should take constant or logarithmic time.
    FastCommand,
    /// One slice of a worker's housekeeping.
    ExpireCycle,
}

impl LatencyEvent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::FastCommand => "fast-command",
            Self::ExpireCycle => "expire-cycle",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        let all = [Self::Command, Self::FastCommand, Self::ExpireCycle];
        all.into_iter().find(|event| event.name().as_bytes() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spike {
    pub unix_seconds: u64,
    pub ms: u64,
}

/// The history of one event.
#[derive(Default)]
pub struct Spikes {
    /// Oldest first.
    pub recent: VecDeque<Spike>,
    /// Those that have left `recent` count too.
    pub worst_ms: u64,
}

impl Spikes {
    pub fn add(&mut self, spike: Spike) {
        self.worst_ms = self.worst_ms.max(spike.ms);
        match self.recent.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => {
                last.ms = last.ms.max(spike.ms)
            }
            _ => self.recent.push_back(spike),
        }
        if self.recent.len() > SPIKES_KEPT {
            self.recent.pop_front();
        }
    }
}

/// Holds only events that have had a spike.
pub type LatencyLog = BTreeMap<LatencyEvent, Spikes>;

pub(super) fn threshold(settings: &Settings) -> Option<Duration> {
    Some(Duration::from_millis(settings.latency_monitor_threshold_ms)).filter(|it| !it.is_zero())
}

impl Oversight {
    pub fn note_latency(&self, event: LatencyEvent, duration: Duration) {
        let ms = duration.as_millis() as u64;
        if ms > 0 && threshold(&self.settings.get()).is_some_and(|least| duration >= least) {
            let mut log = self.latency.lock();
            log.entry(event)
                .or_default()
                .add(Spike { unix_seconds: self.unix_time().as_secs(), ms });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_keeps_its_worst_spike_and_the_worst_of_all_outlives_the_history() {
        let mut spikes = Spikes::default();
        [5, 900, 7].into_iter().for_each(|ms| spikes.add(Spike { unix_seconds: 0, ms }));
        assert_eq!(spikes.recent, [Spike { unix_seconds: 0, ms: 900 }]);
        (1..=160).for_each(|unix_seconds| spikes.add(Spike { unix_seconds, ms: 1 }));
        assert_eq!((spikes.recent.len(), spikes.recent[0].unix_seconds), (160, 1));
        assert_eq!(spikes.worst_ms, 900);
    }
}
