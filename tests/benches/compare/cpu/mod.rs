//! Server CPU per command. The servers hold the same data and take turns, round by round.

mod workload;
mod workloads;

use std::{fmt, process};

use ebbcache_tests::{Product, Server, os};

use self::workload::{Suite, Workload};
use self::workloads::{GROUPS, SUITES};
use crate::failure::{Failure, Result, attempt, command};
use crate::load::{Load, Plan, Script, Transport, UNIX_SOCKET, Until};
use crate::report::{Report, Unit};
use crate::rig::Rig;
use crate::turns::{self, best_rounds, nanoseconds_per_command};
use crate::{cluster, floor};

/// With more, a server's connections are open only for its turn, so that file descriptors suffice.
const KEPT_CONNECTIONS_MAX: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Entrant {
    Product(Product),
    Floor,
}

impl fmt::Display for Entrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Product(product) => product.fmt(f),
            Self::Floor => f.write_str("floor"),
        }
    }
}

pub fn names() -> impl Iterator<Item = String> {
    SUITES.iter().flat_map(|suite| suite.workloads).map(full_name)
}

fn full_name(workload: &Workload) -> String {
    format!("cpu/{}", workload.name)
}

pub fn run(rig: &Rig, report: &mut Report) {
    report.open_table_with_floor("Server CPU per command");
    for suite in SUITES {
        run_suite(rig, suite, report);
    }
    GROUPS.iter().for_each(|group| report.mean(group));
    report.close_table();
}

fn run_suite(rig: &Rig, suite: &Suite, report: &mut Report) {
    let products = rig.options.servers.iter().copied().map(Entrant::Product);
    let entrants: Vec<_> = products.chain([Entrant::Floor]).collect();
    let mut servers: Vec<Option<Result<Server>>> = entrants.iter().map(|_| None).collect();
    for workload in suite.workloads.iter().filter(|w| rig.options.selects(&full_name(w))) {
        let enter = |(server, &entrant)| {
            if entrant == Entrant::Floor && !(rig.options.floor && workload.has_floor()) {
                return Err(Failure::Absent);
            }
            let server = Option::get_or_insert_with(server, || {
                attempt(|| start_loaded(rig, suite, entrant))
            });
            let server = server.as_ref().map_err(Clone::clone)?;
            attempt(|| Trial::new(rig, suite, workload, entrant, server))
        };
        let mut trials: Vec<_> = servers.iter_mut().zip(&entrants).map(enter).collect();
        let mut cells = best_rounds(rig, rig.options.rounds, &mut trials);
        cells.pop_if(|floor| matches!(floor, Err(Failure::Absent)));
        report.row(&full_name(workload), Unit::NANOSECONDS, &cells);
        // A broken run may have damaged the data, or the server.
        for (server, cell) in servers.iter_mut().zip(&cells) {
            server.take_if(|server| server.is_ok() && matches!(cell, Err(Failure::Broken(_))));
        }
    }
}

fn start_loaded(rig: &Rig, suite: &Suite, entrant: Entrant) -> Result<Server> {
    let uses = |transport| suite.workloads.iter().any(|w| w.transport == transport);
    let connections = suite.workloads.iter().map(|w| w.connections).max().unwrap_or(0);
    if connections > KEPT_CONNECTIONS_MAX {
        os::limit_open_files(process::id(), 2 * connections as u64)?;
    }
    let server = match (entrant, suite.maxmemory(rig)) {
        (Entrant::Floor, _) => floor::start(rig)?,
        (Entrant::Product(it), Some(maxmemory)) => rig.start_limited(it, maxmemory, "allkeys-lru"),
        (Entrant::Product(it), None) if uses(Transport::Tls) => rig.launch(it).tls().start(),
        (Entrant::Product(it), None) if suite.workloads.iter().any(|w| w.clustered) => {
            cluster::start_alone(rig.launch(it), it)?
        }
        (Entrant::Product(it), None) => rig.start(it, &["--unixsocket", UNIX_SOCKET]),
    };
    for script in suite.fill {
        rig.fill(&server, script, suite.count(rig))?;
    }
    Ok(server)
}

/// The policy itself, or the nearest that the product has.
fn nearest_policy(product: Product, policy: &str) -> String {
    match product {
        Product::Ebbcache => policy.to_owned(),
        Product::Redis => policy.replace("adaptive", "lfu"),
        Product::Valkey => policy.replace("adaptive", "lfu").replace("lrm", "lru"),
    }
}

/// The name of a workload's restricted user.
const USER: &str = "app";

/// One workload on one server.
struct Trial<'a> {
    rig: &'a Rig,
    workload: &'a Workload,
    entrant: Entrant,
    server: &'a Server,
    plan: Plan,
    load: Option<Load>,
}

impl<'a> Trial<'a> {
    fn new(
        rig: &'a Rig,
        suite: &Suite,
        workload: &'a Workload,
        entrant: Entrant,
        server: &'a Server,
    ) -> Result<Self> {
        let mut script = workload.script.to_owned();
        if let Some(source) = workload.library {
            command(&mut server.client(), ["FUNCTION", "LOAD", "REPLACE", source])?;
        }
        if let Some(source) = workload.lua {
            let sha = command(&mut server.client(), ["SCRIPT", "LOAD", source])?;
            script = script.replace("{sha}", &ebbcache_tests::text(&sha));
        }
        if let Some(rules) = workload.user_rules {
            command(&mut server.client(), format!("ACL SETUSER {USER} reset on nopass {rules}"))?;
        }
        if let Some(policy) = workload.policy {
            let policy = nearest_policy(server.product(), policy);
            command(&mut server.client(), ["CONFIG", "SET", "maxmemory-policy", &policy])?;
        }
        let plan = Plan {
            expect: workload.expect,
            connections: workload.connections,
            depth: workload.depth,
            resp3: workload.resp3,
            user: workload.user_rules.map(|_| USER),
            transport: workload.transport,
            subscribers: workload.subscribers,
            threads: rig.options.cores.min(workload.connections),
            spin: rig.is_pinned(),
            ..Plan::new(Script::parse(&script, suite.count(rig)))
        };
        Ok(Self { rig, workload, entrant, server, plan, load: None })
    }
}

impl turns::Trial for Trial<'_> {
    fn describe(&self) -> String {
        format!("{} on {}, pid {}", full_name(self.workload), self.entrant, self.server.pid())
    }

    fn round(&mut self) -> Result<f64> {
        let until = match self.workload.after_flush {
            Some(count) => {
                command(&mut self.server.client(), "FLUSHALL SYNC")?;
                Until::Repeated(self.rig.scaled(count))
            }
            None => Until::Elapsed(self.rig.options.round),
        };
        let mut load =
            self.load.take().map_or_else(|| Load::connect(self.server, &self.plan), Ok)?;
        let nanoseconds = nanoseconds_per_command(self.server, &mut load, until)?;
        self.load = (self.plan.connections <= KEPT_CONNECTIONS_MAX).then_some(load);
        Ok(nanoseconds)
    }
}
