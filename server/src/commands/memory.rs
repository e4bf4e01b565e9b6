//! `MEMORY DOCTOR`, `MEMORY MALLOC-STATS` and `MEMORY PURGE`.

use ebbcache_engine::config::Policy;
use ebbcache_engine::keyspace::Census;

use super::prelude::*;
use crate::figures::{Sample, human_bytes};

/// A smaller amount is not worth a finding.
const NOTABLE_BYTES: usize = 32 << 20;

/// The figures that the doctor goes by, in bytes.
#[derive(Default)]
struct Symptoms {
    used: usize,
    peak: usize,
    resident: usize,
    clients: usize,
    replicas: usize,
    scripts: usize,
    limit: usize,
    evicts: bool,
}

impl Symptoms {
    fn of(sample: &Sample) -> Self {
        let scripting = &sample.server.scripting;
        Self {
            used: sample.used_memory,
            peak: sample.peak_memory(),
            resident: sample.resident_bytes(),
            clients: sample.clients().buffered_bytes,
            replicas: sample.keyspace.log().held_bytes(),
            scripts: scripting.lua_bytes() + scripting.scripts.bytes(),
            limit: sample.settings.engine.maxmemory,
            evicts: sample.settings.engine.policy != Policy::NoEviction,
        }
    }

    fn report(&self) -> String {
        let &Self { used, peak, resident, clients, replicas, scripts, limit, evicts } = self;
        let notable = |bytes: usize| (bytes > NOTABLE_BYTES.max(used / 2)).then_some(bytes);
        let unexplained = resident.saturating_sub(used + clients + replicas + scripts);
        let is_nearly_full = limit > 0 && used > limit / 10 * 9 && !evicts;
        let findings = [
            (
                is_nearly_full.then(|| limit.saturating_sub(used)),
                "is left before writes are refused. Raise maxmemory, or choose a maxmemory-policy.",
            ),
            (notable(clients), "is in the buffers of clients. CLIENT LIST shows whose they are."),
            (notable(replicas), "holds changes for replicas. See repl-backlog-size."),
            (notable(scripts), "is in scripts. Pass values as arguments, not in a script's text."),
            (
                notable(unexplained),
                "is resident but not in use. The server gives that back in the background.",
            ),
            (notable(peak - used), "more was in use at the peak. Leave room for that to recur."),
        ];
        let line = |(bytes, text): (Option<usize>, &str)| {
            Some(format!("- {} {text}\n", human_bytes(bytes?)))
        };
        let lines: String = findings.into_iter().filter_map(line).collect();
        let verdict = if lines.is_empty() { "Nothing is amiss.\n" } else { &lines };
        format!(
            "The data takes {}, and the process {}.\n{verdict}",
            human_bytes(used),
            human_bytes(resident)
        )
    }
}

fn doctor(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    // None of its figures comes from the shards.
    let census = Census::default();
    let symptoms = Symptoms::of(&Sample::new(cx.host::<Client>().server, &census));
    reply.verbatim("txt", symptoms.report().as_bytes());
    Ok(())
}

fn malloc_stats(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (keyspace, heap) = (cx.keyspace(), mimalloc::stats_json());
    let text = format!(
        "The data set's own allocator: {} bytes committed, {} counted toward maxmemory.\n\
         Everything else, from mimalloc:\n{}",
        keyspace.committed_memory(),
        keyspace.used_memory(),
        heap.as_ref().map_or("", |stats| stats.as_str())
    );
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

/// Housekeeping does the same for the data set, all the time.
fn purge(_: &mut Context, _: Args, reply: &mut Reply) -> Result {
    mimalloc::collect(true);
    reply.ok();
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("memory|doctor", doctor)
            .arity(Exactly(2))
            .doc("", "Says in words whether anything is amiss with memory."),
        Command::new("memory|malloc-stats", malloc_stats)
            .arity(Exactly(2))
            .doc("", "Gives the figures of the allocators."),
        Command::new("memory|purge", purge)
            .arity(Exactly(2))
            .doc("", "Gives the heap's free pages back to the system."),
    ],
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_doctor_names_only_what_is_large_beside_the_data() {
        let used = 100 << 20;
        let sound = Symptoms { used, peak: used, resident: 120 << 20, ..Symptoms::default() };
        assert!(sound.report().ends_with("the process 120.00M.\nNothing is amiss.\n"));
        let report = Symptoms { clients: 60 << 20, limit: 104 << 20, ..sound }.report();
        let starts: Vec<_> = report.lines().skip(1).map(|line| &line[..16]).collect();
        assert_eq!(starts, ["- 4.00M is left ", "- 60.00M is in t"]);
    }
}
