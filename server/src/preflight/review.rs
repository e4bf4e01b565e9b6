//! Holds a server's settings, users, modules and commands against what ebbcache accepts, with the
//! very code that would have to accept them.

use std::io;

use ebbcache_protocol::Frame;

use super::report::Report;
use super::source::{Source, number_in, strings};
use crate::access::rules::{self, NewChannels, User};
use crate::commands::REGISTRY;
use crate::settings::Settings;
use crate::settings::text::spelled;

/// An application goes on without these: operators send them, or clients that expect a refusal.
const INCIDENTAL: &str =
    "client cluster commandlog debug hotkeys module restore-asking script trimslots";
const NAMES_SHOWN_MAX: usize = 12;

fn listed(names: &[String]) -> String {
    let (shown, others) = names.split_at(names.len().min(NAMES_SHOWN_MAX));
    let more = (!others.is_empty()).then(|| format!(" and {} more", others.len()));
    shown.join(", ") + &more.unwrap_or_default()
}

/// Gives the settings that ebbcache would have with the same config.
pub fn settings(source: &mut Source, report: &mut Report) -> io::Result<Settings> {
    let (mut settings, mut unknown) = (Settings::default(), Vec::new());
    let words = strings(source.ask("CONFIG GET *")?);
    if words.is_empty() {
        report.could_not_see("The settings (try --check-config on the file)", "CONFIG GET");
    }
    let mut pairs = words.as_chunks().0.to_vec();
    pairs.sort();
    for [name, value] in pairs {
        let shown = name.escape_ascii().to_string();
        match settings.adopt(&name, &value) {
            None => unknown.push(shown),
            Some(Err(cause)) => {
                report.blockers.push(format!("The setting {shown} is refused: {cause}."))
            }
            Some(Ok(())) => report.warnings.extend(other_default(&shown, &value)),
        }
    }
    if !unknown.is_empty() {
        report.warnings.push(format!(
            "ebbcache does not know these settings, so remove any that the config file has: {}.",
            listed(&unknown)
        ));
    }
    Ok(settings)
}

/// A server does not tell whether a value is in its file or is its default.
fn other_default(name: &str, value: &[u8]) -> Option<String> {
    let without = match (name, value) {
        ("bind", b"" | b"* -::*") => "listens only on loopback",
        ("save", [_, ..]) => "takes a snapshot only when it stops",
        _ => return None,
    };
    Some(format!("Make sure that the config has a {name} line. Without one, ebbcache {without}."))
}

pub fn users(source: &mut Source, report: &mut Report) -> io::Result<()> {
    let lines = strings(source.ask("ACL LIST")?);
    if lines.is_empty() {
        report.could_not_see("The users", "ACL LIST");
    }
    for line in &lines {
        if let [_, name, rules @ ..] = &rules::words(line).collect::<Vec<_>>()[..]
            && let Err(error) = User::new(NewChannels::None).with_rules(rules, NewChannels::None)
        {
            let name = spelled(name);
            report.blockers.push(format!("The user {name} is refused: {error}. Remove that rule."));
        }
    }
    Ok(())
}

pub fn modules(source: &mut Source, report: &mut Report) -> io::Result<()> {
    let Frame::Array(modules) = source.ask("MODULE LIST")? else {
        report.could_not_see("The modules", "MODULE LIST");
        return Ok(());
    };
    let name = |module| Some(strings(module).get(1)?.escape_ascii().to_string());
    // Valkey's own Lua is a module.
    let names: Vec<_> = modules.into_iter().filter_map(name).filter(|it| it != "lua").collect();
    if !names.is_empty() {
        report.warnings.push(format!(
            "ebbcache loads no modules, and this server has {}. That is a blocker only if their \
             commands or keys are in use. Remove any loadmodule lines.",
            listed(&names)
        ));
    }
    Ok(())
}

pub fn commands(source: &mut Source, report: &mut Report) -> io::Result<()> {
    let Some(statistics) = source.info("commandstats")? else {
        report.could_not_see("The commands in use", "INFO");
        return Ok(());
    };
    for (field, value) in statistics {
        let (name, calls) = (field.trim_start_matches("cmdstat_"), number_in(&value, "calls"));
        if calls == 0 || REGISTRY.named(name.as_bytes()).is_some() {
            continue;
        }
        let times = if calls == 1 { "once".into() } else { format!("{calls} times") };
        let fact = format!(
            "ebbcache lacks {}, which has run {times}.",
            name.replace('|', " ").to_uppercase()
        );
        if INCIDENTAL.split(' ').any(|it| name.split('|').next() == Some(it)) {
            report.warnings.push(fact + " See that none of your tools depends on it.");
        } else {
            report
                .blockers
                .push(fact + " Keep the clients that send it on this server, or change them.");
        }
    }
    Ok(())
}
