//! Server CPU for every command, on small values, large ones and ones ten times as large.

mod shapes;
mod summary;

use std::time::Duration;

use ebbcache_tests::{Client, Frame, Product, Server};

use self::shapes::{Group, SIZE_NAMES, Shape, Size, groups};
use self::summary::Row;
use crate::failure::{Failure, Result, attempt, command};
use crate::load::{Load, Plan, Until};
use crate::report::{Figure, Report};
use crate::rig::Rig;
use crate::turns::{self, best_rounds, nanoseconds_per_command, spend};

/// There are hundreds of rows, so a round is this many times shorter than `--seconds`.
const ROUND_DIVISOR: u32 = 20;
/// Short rounds are noisy, so there are this many times `--rounds`.
const ROUNDS_FACTOR: usize = 2;
/// For a shape that takes no longer than this, the depth. A batch then fits in a round.
const DEPTHS: [(Duration, usize); 2] =
    [(Duration::from_micros(120), 100), (Duration::from_millis(1), 8)];

pub fn names() -> impl Iterator<Item = String> {
    groups().flat_map(|group| {
        (0..group.sizes.len())
            .flat_map(move |size| group.shapes.iter().map(move |it| name(group, it, size)))
    })
}

fn name(group: &Group, shape: &Shape, size: usize) -> String {
    format!("commands/{}/{}/{}", group.name, shape.name(), SIZE_NAMES[size])
}

pub fn run(rig: &Rig, report: &mut Report) {
    let mut hosts: Vec<_> = rig.options.servers.iter().map(|&product| Host::new(product)).collect();
    let mut rows = Vec::new();
    for group in groups() {
        for (index, size) in group.sizes.iter().enumerate() {
            let size = Size { keys: rig.scaled(size.keys), ..*size };
            hosts.iter_mut().for_each(|host| host.is_filled = false);
            for shape in group.shapes {
                let case = Case { rig, group, shape, size, name: name(group, shape, index) };
                if rig.options.selects(&case.name) {
                    rows.push(Row { cells: case.compare(&mut hosts), name: case.name });
                }
            }
        }
    }
    summary::print(report, rows);
}

/// A server that stays up from row to row.
struct Host {
    product: Product,
    server: Option<Server>,
    is_clustered: bool,
    is_filled: bool,
}

impl Host {
    fn new(product: Product) -> Self {
        Self { product, server: None, is_clustered: false, is_filled: false }
    }

    fn filled(&mut self, Case { rig, group, size, .. }: &Case) -> Result<&Server> {
        let server = match self.server.take() {
            Some(server) if self.is_clustered == group.is_clustered() => server,
            _ => group.start(rig.launch(self.product), self.product)?,
        };
        self.is_clustered = group.is_clustered();
        let server = self.server.insert(server);
        if !self.is_filled {
            command(&mut server.client(), "FLUSHALL SYNC")?;
            rig.fill(server, &group.expand(group.fill, *size), size.keys)?;
            self.is_filled = true;
        }
        Ok(server)
    }
}

/// One shape at one size.
struct Case<'a> {
    rig: &'a Rig,
    group: &'a Group,
    shape: &'a Shape,
    size: Size,
    name: String,
}

impl Case<'_> {
    fn compare(&self, hosts: &mut [Host]) -> Vec<Result<Figure>> {
        let mut trials: Vec<_> = hosts.iter_mut().map(|host| self.enter(host)).collect();
        let slowest = trials.iter().flatten().map(|trial| trial.once).max().unwrap_or_default();
        let depth =
            DEPTHS.iter().find(|(limit, _)| slowest <= *limit).map_or(1, |(_, depth)| *depth);
        trials.iter_mut().flatten().for_each(|trial| trial.plan.depth = depth);
        let figures = best_rounds(self.rig, self.rig.options.rounds * ROUNDS_FACTOR, &mut trials);
        let cells: Vec<_> = (trials.into_iter().zip(figures))
            .map(|(trial, figure)| attempt(|| trial?.finish()).and(figure))
            .collect();
        for (host, cell) in hosts.iter_mut().zip(&cells) {
            // A failure may have damaged the data, or the server.
            if !matches!(cell, Ok(_) | Err(Failure::Absent)) {
                *host = Host::new(host.product);
            }
        }
        cells
    }

    fn enter<'a>(&'a self, host: &'a mut Host) -> Result<Trial<'a>> {
        if host.product == Product::Valkey && !self.shape.is_in_valkey {
            return Err(Failure::Absent);
        }
        let is_peer = host.product != Product::Ebbcache;
        attempt(|| Trial::new(self, host.filled(self)?)).map_err(|failure| match failure {
            Failure::Refused(error) if is_peer && error.starts_with("ERR unknown ") => {
                Failure::Absent
            }
            failure => failure,
        })
    }
}

struct Trial<'a> {
    case: &'a Case<'a>,
    server: &'a Server,
    /// Holds what the shape was given, such as a subscription.
    _given: Client,
    extent: [Frame; 2],
    plan: Plan,
    /// What the shape costs when it is sent once.
    once: Duration,
    load: Option<Load>,
}

impl<'a> Trial<'a> {
    fn new(case: &'a Case, server: &'a Server) -> Result<Self> {
        let extent = case.group.extent(server, case.size)?;
        let (given, plan) = case.shape.prepare(server, case.group, case.size)?;
        let plan = Plan { spin: case.rig.is_pinned(), ..plan };
        let once = cost_of_one(server, &plan)?;
        Ok(Self { case, server, _given: given, extent, plan, once, load: None })
    }

    fn finish(self) -> Result<()> {
        self.case.shape.clean_up(self.server, self.case.group, self.case.size, &self.extent)
    }
}

/// The least of several tries, since other work in the server can only add to one.
fn cost_of_one(server: &Server, plan: &Plan) -> Result<Duration> {
    const TRIES: usize = 8;
    const BUDGET: Duration = Duration::from_millis(10);
    let (mut load, mut tries) = (Load::connect(server, plan)?, Vec::new());
    while tries.len() < 2 || (tries.len() < TRIES && tries.iter().sum::<Duration>() < BUDGET) {
        tries.push(spend(server, &mut load, Until::Repeated(1))?.0);
    }
    Ok(tries.into_iter().min().unwrap_or_default())
}

impl turns::Trial for Trial<'_> {
    fn describe(&self) -> String {
        format!("{} on {}, pid {}", self.case.name, self.server.product(), self.server.pid())
    }

    fn round(&mut self) -> Result<f64> {
        let load = self.load.take().map_or_else(|| Load::connect(self.server, &self.plan), Ok)?;
        let until = Until::Elapsed(self.case.rig.options.round / ROUND_DIVISOR);
        nanoseconds_per_command(self.server, self.load.insert(load), until)
    }
}
