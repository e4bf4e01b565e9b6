//! Memory, expiry, pauses, snapshots, eviction and clients. Each scenario starts
//! a fresh server of each kind in turn.

mod clients;
mod cluster;
mod compression;
mod eviction;
mod expiry;
mod insight;
mod jobs;
mod journal;
mod memory;
mod miss_ratio;
mod moving;
mod newcomer;
mod pauses;
mod primary;
mod snapshots;
mod streams;
mod watch;

use ebbcache_tests::Product;

use crate::failure::{Result, attempt};
use crate::options::Options;
use crate::report::{Figure, Report, Unit};
use crate::rig::Rig;

struct Table {
    title: &'static str,
    scenarios: Vec<Scenario>,
    /// Prefixes of names that get a geometric mean.
    groups: &'static [&'static str],
}

fn tables(options: &Options) -> Vec<Table> {
    let table = |title, scenarios, groups| Table { title, scenarios, groups };
    vec![
        table(
            "Resident bytes per key, beyond key and value",
            memory::strings(),
            &["memory/strings/"],
        ),
        table(
            "Resident bytes per small collection, or per member of a large one",
            memory::collections(),
            &["memory/collections/"],
        ),
        table("Out of the box", newcomer::scenarios(), &[]),
        table("Expiry", expiry::scenarios(), &[]),
        table("Longest wait of a bystander", pauses::scenarios(), &[]),
        table("Snapshots, with two threads on all cores", snapshots::scenarios(), &[]),
        table("The append-only file", journal::scenarios(), &[]),
        table("A primary with one replica", primary::scenarios(), &[]),
        table("A cluster", cluster::scenarios(), &[]),
        table("Checking a server, and moving its keys", moving::scenarios(), &[]),
        table("A huge stream", streams::scenarios(), &[]),
        table("At the memory limit", eviction::scenarios(), &[]),
        table("What compression gains", compression::gains(options), &["compression/keys/"]),
        table("What compression costs", compression::costs(), &[]),
        table("Idle and oversized clients", clients::scenarios(), &[]),
        table("Server CPU for each job, added and completed", jobs::scenarios(), &["jobs/"]),
        table("Cost and error of insight", insight::scenarios(options), &[]),
    ]
}

type Measure = dyn Fn(&Rig, Product) -> Result<Vec<Figure>>;

struct Scenario {
    name: String,
    /// For each figure: what its row adds to the name, and its unit.
    rows: Vec<(&'static str, Unit)>,
    measure: Box<Measure>,
}

impl Scenario {
    fn new<F: Into<Figure>>(
        name: impl Into<String>,
        unit: Unit,
        measure: impl Fn(&Rig, Product) -> Result<F> + 'static,
    ) -> Self {
        Self::with_rows(name, [("", unit)], move |rig, product| Ok([measure(rig, product)?.into()]))
    }

    fn with_rows<const N: usize>(
        name: impl Into<String>,
        rows: [(&'static str, Unit); N],
        measure: impl Fn(&Rig, Product) -> Result<[Figure; N]> + 'static,
    ) -> Self {
        let measure = Box::new(move |rig: &Rig, product| measure(rig, product).map(Vec::from));
        Self { name: name.into(), rows: rows.into(), measure }
    }

    fn run(&self, rig: &Rig, report: &mut Report) {
        let servers = rig.options.servers.iter();
        let results: Vec<_> =
            servers.map(|&server| attempt(|| (self.measure)(rig, server))).collect();
        for (index, (label, unit)) in self.rows.iter().enumerate() {
            let cells: Vec<_> = results.iter().map(|result| Ok(result.clone()?[index])).collect();
            report.row(&format!("{}{label}", self.name), *unit, &cells);
        }
    }
}

pub fn names(options: &Options) -> Vec<String> {
    let scenarios = tables(options).into_iter().flat_map(|table| table.scenarios);
    scenarios.map(|scenario| scenario.name).chain(miss_ratio::names(options)).collect()
}

pub fn run(rig: &Rig, report: &mut Report) {
    for Table { title, scenarios, groups } in tables(&rig.options) {
        report.open_table(title);
        for scenario in scenarios.iter().filter(|scenario| rig.options.selects(&scenario.name)) {
            scenario.run(rig, report);
        }
        groups.iter().for_each(|group| report.mean(group));
        report.close_table();
    }
    miss_ratio::run(rig, report);
}
