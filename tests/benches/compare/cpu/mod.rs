//! Server CPU per command. The servers hold the same data and take turns, round by round.

mod workload;
mod workloads;

use std::time::Instant;

use ebbcache_tests::{Product, Server};

use self::workload::{Suite, Workload};
use self::workloads::{GROUPS, SUITES};
use crate::failure::{Failure, Result, attempt, command};
use crate::load::{Load, Plan, Script, Until};
use crate::report::{Figure, Report, Unit};
use crate::rig::Rig;

const CONNECTIONS: usize = 50;

pub fn names() -> impl Iterator<Item = String> {
    SUITES.iter().flat_map(|suite| suite.workloads).map(full_name)
}

fn full_name(workload: &Workload) -> String {
    format!("cpu/{}", workload.name)
}

pub fn run(rig: &Rig, report: &mut Report) {
    report.open_table("Server CPU per command");
    for suite in SUITES {
        run_suite(rig, suite, report);
    }
    GROUPS.iter().for_each(|group| report.mean(group));
    report.close_table();
}

fn run_suite(rig: &Rig, suite: &Suite, report: &mut Report) {
    let products = &rig.options.servers;
    let mut servers: Vec<Option<Result<Server>>> = products.iter().map(|_| None).collect();
    for workload in suite.workloads.iter().filter(|w| rig.options.selects(&full_name(w))) {
        let loaded = servers.iter_mut().zip(products).map(|(server, &product)| {
            &*server.get_or_insert_with(|| attempt(|| start_loaded(rig, suite, product)))
        });
        let cells = compare(rig, suite, workload, loaded.collect());
        report.row(&full_name(workload), Unit::NANOSECONDS, &cells);
        // A broken run may have damaged the data, or the server.
        for (server, cell) in servers.iter_mut().zip(&cells) {
            server.take_if(|server| server.is_ok() && matches!(cell, Err(Failure::Broken(_))));
        }
    }
}

fn start_loaded(rig: &Rig, suite: &Suite, product: Product) -> Result<Server> {
    let server = match suite.maxmemory(rig) {
        Some(maxmemory) => rig.start_limited(product, maxmemory, "allkeys-lru"),
        None if suite.workloads.iter().any(|w| w.tls) => rig.launch(product).tls().start(),
        None => rig.start(product, &[]),
    };
    for script in suite.fill {
        rig.fill(&server, script, suite.count(rig))?;
    }
    Ok(server)
}

fn compare(
    rig: &Rig,
    suite: &Suite,
    workload: &Workload,
    servers: Vec<&Result<Server>>,
) -> Vec<Result<Figure>> {
    let mut trials: Vec<_> = (servers.into_iter())
        .map(|server| {
            attempt(|| Trial::new(rig, suite, workload, server.as_ref().map_err(Clone::clone)?))
        })
        .collect();
    let rounds = if rig.options.hold.is_some() { 1 } else { rig.options.rounds };
    for _ in 0..rounds {
        for trial in &mut trials {
            if let Some(failure) = trial.as_mut().ok().and_then(|t| attempt(|| t.take_turn()).err())
            {
                *trial = Err(failure);
            }
        }
    }
    trials.into_iter().map(|trial| Ok(trial?.best_nanoseconds.into())).collect()
}

/// The name of a workload's restricted user.
const USER: &str = "app";

/// One workload on one server.
struct Trial<'a> {
    rig: &'a Rig,
    workload: &'a Workload,
    server: &'a Server,
    load: Load,
    best_nanoseconds: f64,
}

impl<'a> Trial<'a> {
    fn new(
        rig: &'a Rig,
        suite: &Suite,
        workload: &'a Workload,
        server: &'a Server,
    ) -> Result<Self> {
        let mut script = workload.script.to_owned();
        if let Some(source) = workload.lua {
            let sha = command(&mut server.client(), ["SCRIPT", "LOAD", source])?;
            script = script.replace("{sha}", &ebbcache_tests::text(&sha));
        }
        if let Some(rules) = workload.user_rules {
            command(&mut server.client(), format!("ACL SETUSER {USER} reset on nopass {rules}"))?;
        }
        let plan = Plan {
            script: Script::parse(&script, suite.count(rig)),
            expect: workload.expect,
            connections: CONNECTIONS.max(rig.options.cores),
            depth: workload.depth,
            resp3: workload.resp3,
            user: workload.user_rules.map(|_| USER),
            tls: workload.tls,
            subscribers: workload.subscribers,
            threads: rig.options.cores,
            spin: rig.is_pinned(),
        };
        let load = Load::connect(server, &plan)?;
        Ok(Self { rig, workload, server, load, best_nanoseconds: f64::INFINITY })
    }

    fn take_turn(&mut self) -> Result<()> {
        let Some(hold) = self.rig.options.hold else { return self.round() };
        let (name, product, pid) =
            (full_name(self.workload), self.server.product(), self.server.pid());
        eprintln!("Holding {name} for {hold:?} on {product}, pid {pid}");
        let started = Instant::now();
        self.round()?;
        while started.elapsed() < hold {
            self.round()?;
        }
        Ok(())
    }

    fn round(&mut self) -> Result<()> {
        let until = match self.workload.after_flush {
            Some(count) => {
                command(&mut self.server.client(), "FLUSHALL SYNC")?;
                Until::Repeated(self.rig.scaled(count))
            }
            None => Until::Elapsed(self.rig.options.round),
        };
        let before = self.server.cpu_time();
        let commands = self.load.run(until)?;
        let spent = self.server.cpu_time() - before;
        self.best_nanoseconds =
            self.best_nanoseconds.min(spent.as_nanos() as f64 / commands as f64);
        Ok(())
    }
}
