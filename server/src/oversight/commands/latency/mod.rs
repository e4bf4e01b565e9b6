//! `LATENCY`: the spikes that the monitor has seen, and each command's distribution of times.

mod report;

use std::collections::BTreeSet;

use ebbcache_engine::stats::Distribution;

use crate::commands::prelude::*;
use crate::oversight::LatencyEvent;

/// The bound of a histogram's first bucket, about a microsecond. Each next one is twice the last.
const FIRST_BOUND_NANOS: u64 = 1024;

fn latest(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let log = cx.host::<Client>().server.oversight.latency.lock();
    reply.array(log.len());
    for (event, spikes) in log.iter() {
        let last = spikes.recent.back().expect("an event is listed once it has a spike");
        reply.array(4);
        reply.bulk(event.name());
        [last.unix_seconds, last.ms, spikes.worst_ms].iter().for_each(|&n| reply.integer(n as i64));
    }
    Ok(())
}

fn history(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let log = cx.host::<Client>().server.oversight.latency.lock();
    let spikes = LatencyEvent::named(args.bytes()?).and_then(|event| log.get(&event));
    reply.array(spikes.map_or(0, |spikes| spikes.recent.len()));
    for spike in spikes.iter().flat_map(|spikes| &spikes.recent) {
        reply.array(2);
        reply.integer(spike.unix_seconds as i64);
        reply.integer(spike.ms as i64);
    }
    Ok(())
}

fn reset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let mut log = cx.host::<Client>().server.oversight.latency.lock();
    let before = log.len();
    log.retain(|event, _| !args.is_empty() && !args.rest().contains(&event.name().as_bytes()));
    reply.count(before - log.len());
    Ok(())
}

fn graph(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (log, name) = (cx.host::<Client>().server.oversight.latency.lock(), args.bytes()?);
    let (event, spikes) = LatencyEvent::named(name)
        .and_then(|event| log.get_key_value(&event))
        .ok_or_else(|| CommandError::quoting("ERR No samples available for event '", name, "'"))?;
    reply.verbatim("txt", report::graph(*event, spikes, cx.now() / 1000).as_bytes());
    Ok(())
}

fn doctor(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let threshold_ms = server.settings().latency_monitor_threshold_ms;
    let diagnosis = report::diagnosis(server.oversight.latency.lock().iter(), threshold_ms);
    reply.verbatim("txt", diagnosis.as_bytes());
    Ok(())
}

/// For each doubling of time that adds calls: its bound in microseconds, and the calls within it.
fn cumulative_calls(nanos: &Distribution) -> Vec<(u64, u64)> {
    let (mut steps, mut calls) = (Vec::new(), 0);
    for (bucket, count) in nanos.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        let bound = Distribution::upper_bound(bucket).next_power_of_two().max(FIRST_BOUND_NANOS);
        calls += count;
        steps.pop_if(|(micros, _)| *micros == bound / 1000);
        steps.push((bound / 1000, calls));
    }
    steps
}

fn histogram(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (server, registry) = (cx.host::<Client>().server, cx.registry());
    let mut named = BTreeSet::new();
    for command in args.rest().iter().filter_map(|name| registry.named(name)) {
        named.extend(registry.subcommands(command).chain([command]).map(|command| command.id));
    }
    let (baseline, totals) = (server.history.baseline(), server.engine.totals());
    if args.is_empty() {
        named.extend(baseline.commands(&totals).map(|(id, _)| id));
    }
    let timed = named.into_iter().filter_map(|id| Some((id, baseline.latency_nanos(&totals, id)?)));
    let timed: Vec<_> = timed.map(|(id, nanos)| (id, cumulative_calls(&nanos))).collect();
    reply.map(timed.len());
    for (id, steps) in timed {
        reply.bulk(registry.commands()[id].name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(steps.last().map_or(0, |&(_, calls)| calls as i64));
        reply.bulk("histogram_usec");
        reply.map(steps.len());
        steps.into_iter().flat_map(<[u64; 2]>::from).for_each(|n| reply.integer(n as i64));
    }
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::parent("latency").doc("", "Reports delays inside the server."),
        Command::new("latency|latest", latest)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Gives the last and the worst spike of each event."),
        Command::new("latency|history", history)
            .arity(Exactly(3))
            .flags(OPERATOR)
            .doc("event", "Gives an event's recent spikes."),
        Command::new("latency|reset", reset)
            .arity(AtLeast(2))
            .flags(OPERATOR)
            .doc("[event [event ...]]", "Forgets the spikes of these events, or of all."),
        Command::new("latency|graph", graph)
            .arity(Exactly(3))
            .flags(OPERATOR)
            .doc("event", "Draws an event's recent spikes as text."),
        Command::new("latency|doctor", doctor)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Sums up the spikes, with their likely causes."),
        Command::new("latency|histogram", histogram)
            .arity(AtLeast(2))
            .flags(OPERATOR)
            .doc("[command [command ...]]", "Gives the distribution of each command's times."),
    ],
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_merged_into_doublings_and_accumulated() {
        let mut nanos = Distribution::default();
        for (value, count) in [(90, 1), (1000, 2), (1100, 4), (2000, 8), (100_000, 16)] {
            let holds_value = |&bucket: &usize| Distribution::upper_bound(bucket) > value;
            nanos.counts[(0..Distribution::BUCKETS).find(holds_value).unwrap()] += count;
        }
        assert_eq!(cumulative_calls(&nanos), [(1, 3), (2, 15), (131, 31)]);
    }
}
