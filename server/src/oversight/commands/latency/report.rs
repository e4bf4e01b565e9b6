//! The texts of `LATENCY GRAPH` and `LATENCY DOCTOR`, which are for people to read.

use crate::oversight::{LatencyEvent, Spike, Spikes};

const BAR_WIDTH: u64 = 50;

fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86_400 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// A bar for each spike, oldest first.
pub fn graph(event: LatencyEvent, spikes: &Spikes, now_seconds: u64) -> String {
    let times = || spikes.recent.iter().map(|spike| spike.ms);
    let (high, low) = (times().max().unwrap_or(0), times().min().unwrap_or(0));
    let (name, worst) = (event.name(), spikes.worst_ms);
    let bar = |&Spike { unix_seconds, ms }| {
        let bar = "#".repeat((ms * BAR_WIDTH).div_ceil(high.max(1)) as usize);
        format!("{:>4} ago {ms:>6} ms {bar}\n", age(now_seconds.saturating_sub(unix_seconds)))
    };
    let bars: String = spikes.recent.iter().map(bar).collect();
    format!("{name} - high {high} ms, low {low} ms (all time high {worst} ms)\n{bars}")
}

fn likely_cause(event: LatencyEvent) -> &'static str {
    match event {
        LatencyEvent::Command => {
            "SLOWLOG GET names the commands. Walk large collections and the keyspace with the \
             SCAN family, and keep scripts short."
        }
        LatencyEvent::FastCommand => {
            "These commands do little work, so the worker was probably kept from running: look \
             for CPU limits, busy neighbours, swapping, or more threads than cores."
        }
        LatencyEvent::ExpireCycle => {
            "Housekeeping works in slices well under a millisecond, so the worker was probably \
             kept from running: look for CPU limits, busy neighbours or swapping."
        }
    }
}

pub fn diagnosis<'a>(
    events: impl Iterator<Item = (&'a LatencyEvent, &'a Spikes)>,
    threshold_ms: u64,
) -> String {
    let finding = |(event, spikes): (&LatencyEvent, &Spikes)| {
        let (name, count, worst) = (event.name(), spikes.recent.len() as u64, spikes.worst_ms);
        let average = spikes.recent.iter().map(|spike| spike.ms).sum::<u64>() / count.max(1);
        let cause = likely_cause(*event);
        format!(
            "{name}: {count} latency spikes (average {average} ms, worst {worst} ms).\n{cause}\n"
        )
    };
    let findings: Vec<_> = events.map(finding).collect();
    match (&findings[..], threshold_ms) {
        ([], 0) => "The latency monitor is off. Turn it on with \
                    CONFIG SET latency-monitor-threshold <milliseconds>.\n"
            .to_owned(),
        ([], _) => format!("Nothing has taken {threshold_ms} ms or longer.\n"),
        _ => findings.join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_in_proportion_to_the_highest_and_carry_their_age() {
        let mut spikes = Spikes::default();
        spikes.add(Spike { unix_seconds: 0, ms: 500 });
        spikes.add(Spike { unix_seconds: 118, ms: 20 });
        let expected = format!(
            "command - high 500 ms, low 20 ms (all time high 500 ms)\n  \
             2m ago    500 ms {}\n  2s ago     20 ms ##\n",
            "#".repeat(50)
        );
        assert_eq!(graph(LatencyEvent::Command, &spikes, 120), expected);
    }
}
