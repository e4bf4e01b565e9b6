//! Miss ratios on recorded traces: ebbcache's adaptive policy against the peers' LRU and LFU.

mod curves;
mod trace;

use std::f64::consts::SQRT_2;
use std::path::Path;

use ebbcache_tests::Product;

use crate::failure::{Failure, Result, attempt, command};
use crate::options::Options;
use crate::report::{Figure, Report, Unit};
use crate::rig::Rig;
use curves::{MIB, Panel};
pub(super) use trace::{Trace, Values};

pub(super) const REQUESTS_MAX: u64 = 400_000;
const EQUAL_MEMORY: &str = "miss-ratio/4KB/";
const HITS: &str = "hit-ratio/kilobytes/";
/// `maxmemory`, in percent of what all of a trace's keys need.
const PERCENTS: [f64; 3] = [3.0, 10.0, 50.0];
/// Below this, a peer's fixed memory leaves little room for data.
const LIMIT_MIN: f64 = 2.0 * MIB;
/// Each has the percentage that Valkey is given.
const MATCHES: [(&str, Values, f64); 2] =
    [("miss-ratio/mixed/", Values::Mixed, 10.0), ("miss-ratio/50B/", Values::Small, 25.0)];

fn policies(product: Product) -> &'static [&'static str] {
    match product {
        Product::Ebbcache => &["allkeys-adaptive"],
        _ => &["allkeys-lru", "allkeys-lfu"],
    }
}

pub(super) fn title_of(path: &Path) -> String {
    path.file_prefix().unwrap_or_default().display().to_string()
}

pub fn names(options: &Options) -> impl Iterator<Item = String> {
    let groups = [HITS, EQUAL_MEMORY].into_iter().chain(MATCHES.map(|(group, ..)| group));
    groups.flat_map(|group| options.traces.iter().map(move |it| format!("{group}{}", title_of(it))))
}

/// The traces that the filters select in this group, with their titles.
fn traces(rig: &Rig, group: &str) -> impl Iterator<Item = (String, Trace)> {
    let titled = rig.options.traces.iter().map(|path| (title_of(path), path));
    titled
        .filter(move |(title, _)| rig.options.selects(&format!("{group}{title}")))
        .map(|(title, path)| (title, Trace::read(path, rig.scaled(REQUESTS_MAX) as usize)))
}

pub fn run(rig: &Rig, report: &mut Report) {
    report
        .open_table("Hits with values of 0.3 to 20 KB that do not compress, and room for a tenth");
    for (title, trace) in traces(rig, HITS) {
        let limit = trace.bytes(Values::Kilobytes) / 10.0;
        let cell = |&product: &Product| {
            let misses = least_misses(rig, product, limit, (&trace, Values::Kilobytes), |_, _| {})?;
            Ok(Figure::from(100.0 - misses))
        };
        let cells: Vec<_> = rig.options.servers.iter().map(cell).collect();
        report.row(&format!("{HITS}{title}: {:.0} MiB", limit / MIB), Unit::PERCENT_KEPT, &cells);
    }
    report.close_table();

    report.open_table("Miss ratio at equal maxmemory; for a peer, the better of LRU and LFU");
    let measure = |(title, trace)| measure_curves(rig, report, title, &trace);
    let mut panels: Vec<_> = traces(rig, EQUAL_MEMORY).map(measure).collect();
    report.mean(EQUAL_MEMORY);
    panels.retain(|panel| !panel.curves.is_empty());
    if let Some(folder) = rig.options.plots.as_ref().filter(|_| !panels.is_empty())
        && let Err(error) = curves::draw(&folder.join("miss-ratio.svg"), &panels)
    {
        report.note("the plot", &Failure::Broken(error.to_string()));
    }
    report.close_table();

    report.open_table("Memory, beyond an empty server's, that gives Valkey's better hit ratio");
    for (group, values, percent) in MATCHES {
        for (title, trace) in traces(rig, group) {
            let room = trace.bytes(values) * percent / 100.0;
            let cell = |&product: &Product| match product {
                Product::Ebbcache => attempt(|| share_that_matches(rig, &trace, values, room)),
                Product::Valkey => Ok(Figure::from(100.0)),
                Product::Redis => Err(Failure::Absent),
            };
            let cells: Vec<_> = rig.options.servers.iter().map(cell).collect();
            let name = format!("{group}{title}: of {:.1} MiB", room / MIB);
            report.row(&name, Unit::PERCENT_LOST, &cells);
        }
        report.mean(group);
    }
    report.close_table();
}

/// Under the better of the product's policies. `each` hears of them all.
fn least_misses(
    rig: &Rig,
    product: Product,
    limit: f64,
    (trace, values): (&Trace, Values),
    mut each: impl FnMut(&'static str, f64),
) -> Result<f64> {
    policies(product).iter().try_fold(f64::MAX, |least, policy| {
        let misses = attempt(|| {
            let server = rig.start_limited(product, limit as u64, policy);
            trace.replay(&mut server.client(), values)
        })?;
        each(policy, misses);
        Ok(least.min(misses))
    })
}

/// Adds a row for each size.
fn measure_curves(rig: &Rig, report: &mut Report, title: String, trace: &Trace) -> Panel {
    let mut panel = Panel { title, curves: Vec::new() };
    let limits = PERCENTS.map(|percent| trace.bytes(Values::Large) * percent / 100.0);
    for limit in limits.into_iter().filter(|&limit| limit >= LIMIT_MIN) {
        let best_of = |&product: &Product| {
            let plot = |policy, misses| panel.add(product, policy, (limit, misses));
            least_misses(rig, product, limit, (trace, Values::Large), plot).map(Figure::from)
        };
        let cells: Vec<_> = rig.options.servers.iter().map(best_of).collect();
        let name = format!("{EQUAL_MEMORY}{}: {:.0} MiB", panel.title, limit / MIB);
        report.row(&name, Unit::PERCENT_LOST, &cells);
    }
    panel
}

/// The percentage of `room` with which ebbcache misses as often as Valkey does with all of it.
fn share_that_matches(rig: &Rig, trace: &Trace, values: Values, room: f64) -> Result<Figure> {
    const STEPS_MAX: usize = 6;
    let misses_with = |product, share: f64| {
        policies(product).iter().try_fold(f64::MAX, |least, policy| -> Result<f64> {
            let server = rig.start(product, &["--maxmemory-policy", policy]);
            let mut client = server.client();
            let limit = client.info_number("used_memory") + (room * share / 100.0) as u64;
            command(&mut client, ["CONFIG", "SET", "maxmemory", &limit.to_string()])?;
            Ok(least.min(trace.replay(&mut client, values)?))
        })
    };
    let goal = misses_with(Product::Valkey, 100.0)?;
    let (mut share, mut misses) = (50.0, misses_with(Product::Ebbcache, 50.0)?);
    let step = if misses > goal { SQRT_2 } else { SQRT_2.recip() };
    for _ in 0..STEPS_MAX {
        let next_misses = misses_with(Product::Ebbcache, share * step)?;
        if (next_misses > goal) != (misses > goal) {
            return Ok((share * step.powf((goal - misses) / (next_misses - misses))).into());
        }
        (share, misses) = (share * step, next_misses);
    }
    Ok(if misses > goal { Figure::above(share.floor()) } else { share.into() })
}
