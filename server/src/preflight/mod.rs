//! `--preflight`: reads a running Redis or Valkey, and tells what stands in the way of a move.
//!
//! It sends only commands that read. Its report has no password, and no key's name or value.

mod excerpt;
mod report;
mod review;
mod sample;
mod source;
mod survey;
mod url;

use std::collections::BTreeMap;
use std::io;

use ebbcache_engine::config::Config;
use ebbcache_engine::estimate::Estimate;

use self::report::Progress;
pub use self::report::Report;
use self::source::{Info, Source, number_in};
use self::survey::Survey;
use self::url::Url;
use crate::figures::human_bytes;
use crate::settings::Settings;

/// Compression leaves this much of `maxmemory` free or to hot values.
const ROOM_DIVISOR: usize = 7;

/// `settings` are those that ebbcache would have here.
pub fn run(url: &str, settings: &Settings) -> io::Result<Report> {
    let url = Url::parse(url).map_err(io::Error::other)?;
    let place = format!("{}:{}", url.host, url.port);
    let outcome = Source::open(&url, settings).and_then(|mut it| check(&mut it, &place, settings));
    outcome.map_err(|error| io::Error::other(format!("cannot check {place}: {error}")))
}

fn check(source: &mut Source, place: &str, settings: &Settings) -> io::Result<Report> {
    let progress = Progress::begin("Reading the settings, users and statistics");
    let (info, mut report) = (source.info("default")?, Report::default());
    let info = info.ok_or_else(|| io::Error::other("INFO was refused; give the user +info"))?;
    report.heading = match (info.get("valkey_version"), info.get("redis_version")) {
        (Some(version), _) => format!("Valkey {version} at {place}"),
        (None, Some(version)) => format!("Redis {version} at {place}"),
        (None, None) => format!("The server at {place}"),
    };
    match info.get("redis_mode").or(info.get("server_mode")).map(String::as_str) {
        Some("sentinel") => return Err(io::Error::other("it is a Sentinel; name its primary")),
        Some("cluster") => report.blockers.push(
            "It is a node of a cluster, and ebbcache cannot join that. Give each new node the list \
             of all of them in cluster-nodes. This report covers only this node."
                .into(),
        ),
        _ => {}
    }
    review::commands(source, &mut report)?;
    let theirs = review::settings(source, &mut report)?;
    review::users(source, &mut report)?;
    review::modules(source, &mut report)?;
    drop(progress);
    let config = Config { packing: theirs.engine.packing, ..settings.engine };
    check_keys(source, &info, config, &mut report)?;
    Ok(report)
}

fn check_keys(
    source: &mut Source,
    info: &Info,
    config: Config,
    report: &mut Report,
) -> io::Result<()> {
    let database = |(name, value): (&String, &String)| {
        Some((name.strip_prefix("db")?.parse().ok()?, number_in(value, "keys") as usize))
    };
    let databases: Vec<_> =
        info.iter().filter_map(database).filter(|(_, keys)| *keys > 0).collect();
    let (keys, rng) =
        (databases.iter().map(|(_, keys)| keys).sum::<usize>(), &mut rand::make_rng());
    let mut survey = Survey::take(source, &databases, rng, report)?;
    let (seen, seen_bytes) = (survey.seen(), survey.bytes() as usize);
    let mut foreign = BTreeMap::<_, usize>::new();
    for ((kind, _), stratum) in
        survey.strata.extract_if(.., |(kind, _), _| !excerpt::is_supported(kind))
    {
        *foreign.entry(kind).or_default() += stratum.seen;
    }
    report.blockers.extend(foreign.into_iter().map(|(kind, count)| {
        format!(
            "ebbcache lacks the type {}, which {count} of the keys have. Keep them on this server, \
             or delete them before the move.",
            kind.escape_debug()
        )
    }));
    let Some((estimate, read)) = sample::estimate(source, survey, config, rng, report)? else {
        return Ok(());
    };
    let figure = |name| info.get(name).and_then(|it| it.parse().ok()).unwrap_or(0);
    report.memory.push(format!(
        "The server uses {} for {keys} keys. {seen} of them were measured, and {read} were read.",
        human_bytes(figure("used_memory"))
    ));
    advise(estimate, config.maxmemory, report);
    let unexplained = figure("used_memory_dataset").saturating_sub(seen_bytes);
    if seen < keys && unexplained > seen_bytes / 5 {
        report.memory.push(format!(
            "Allow for up to {} more: the keys that were measured do not explain all that the \
             server holds, so a few very large ones may have been missed.",
            human_bytes(unexplained)
        ));
    }
    Ok(())
}

fn advise(estimate: Estimate, maxmemory: usize, report: &mut Report) {
    let Estimate { plain_bytes, compressed_bytes } = estimate;
    let wanted_mebibytes = (compressed_bytes + compressed_bytes / ROOM_DIVISOR).div_ceil(1 << 20);
    report.memory.extend([
        format!("ebbcache needs about {} without compression.", human_bytes(plain_bytes)),
        format!(
            "ebbcache needs about {} with cold values compressed.",
            human_bytes(compressed_bytes)
        ),
        format!("Set maxmemory to at least {wanted_mebibytes}mb, and add room for growth."),
    ]);
    if (1..compressed_bytes).contains(&maxmemory) {
        report.blockers.push(format!(
            "The keys do not fit in this ebbcache's maxmemory of {}. Raise it, or the limit of the \
             container.",
            human_bytes(maxmemory)
        ));
    }
}
