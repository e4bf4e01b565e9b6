//! Runs ebbcache beside Redis and Valkey and prints Markdown tables of their figures.
//!
//! `docs/benchmark-method.md` gives the method. The workloads are listed in `cpu/workloads.rs`, each
//! command's arguments in `commands/shapes/`, and the scenarios in the files of `scenario/`.

mod cluster;
mod commands;
mod cpu;
mod failure;
mod floor;
mod latency;
mod load;
mod options;
mod plot;
mod report;
mod rig;
mod scenario;
mod turns;
mod workers;

use std::process::ExitCode;

use crate::options::{Options, USAGE};
use crate::report::Report;
use crate::rig::Rig;

fn main() -> ExitCode {
    if let Some(port) = floor::requested_port() {
        return floor::serve(port)
            .map_or_else(|error| refuse(&error.to_string()), |()| ExitCode::SUCCESS);
    }
    let options = match Options::parse() {
        Ok(options) => options,
        Err(error) => return refuse(&format!("{error}\n\n{USAGE}")),
    };
    let names = cpu::names()
        .chain(commands::names())
        .chain(workers::names())
        .chain(latency::names())
        .chain(scenario::names(&options));
    let names: Vec<_> = names.filter(|name| options.selects(name)).collect();
    if names.is_empty() {
        return refuse("no name matches: see --list, and note that miss-ratio needs --traces");
    }
    if options.list {
        println!("{}", names.join("\n"));
        return ExitCode::SUCCESS;
    }
    // `cargo test --all-targets` starts benchmarks too.
    if cfg!(debug_assertions) {
        eprintln!("An unoptimized build measures nothing: use `cargo bench`.");
        return ExitCode::SUCCESS;
    }

    let rig = Rig::new(options);
    println!("{}", rig.describe());
    let mut report = Report::new(&rig.options.servers);
    cpu::run(&rig, &mut report);
    commands::run(&rig, &mut report);
    if let Some(folder) = rig.options.plots.as_ref().filter(|_| !report.strips().is_empty())
        && let Err(error) = plot::ratios(&folder.join("ratios.svg"), report.strips())
    {
        return refuse(&format!("cannot write the plot: {error}"));
    }
    workers::run(&rig, &mut report);
    latency::run(&rig, &mut report);
    scenario::run(&rig, &mut report);
    if report.is_complete() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn refuse(message: &str) -> ExitCode {
    eprintln!("{message}");
    ExitCode::from(2)
}
