//! `CONFIG`.

use super::prelude::*;
use crate::cluster;
use crate::figures;
use crate::settings::Settings;

fn get(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let found = cx.host::<Client>().server.settings().get(args.rest());
    reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

/// What the rest of a batch has been parsed under.
fn request_limits(settings: &Settings) -> (usize, usize, &[u8]) {
    (settings.engine.max_string_bytes, settings.client_bytes_max(), &settings.requirepass)
}

fn set(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (pairs, []) = args.rest().as_chunks() else { return Err(CommandError::SYNTAX) };
    let changes: Vec<_> = pairs.iter().map(|&[name, value]| (name, value)).collect();
    let server = cx.host::<Client>().server;
    let before = server.settings();
    let change = |old: &Settings| {
        let new = old.with_changes(&changes)?;
        cluster::change::check(server, &new).map(|()| new)
    };
    server.change_settings(change).map_err(refusal)?;
    cluster::review(server);
    if request_limits(&server.settings()) != request_limits(&before) {
        cx.end_batch();
    }
    reply.ok();
    Ok(())
}

fn resetstat(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    figures::reset_statistics(cx.host::<Client>().server, &cx.census());
    reply.ok();
    Ok(())
}

fn rewrite(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    // Of two rewrites at once, the one with the older settings must not finish last.
    static REWRITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = REWRITING.lock();
    let server = cx.host::<Client>().server;
    Settings { users: server.access.users(), ..Settings::clone(&server.settings()) }
        .rewrite()
        .map_err(refusal)?;
    reply.ok();
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::parent("config").doc("", "Reads and changes the settings."),
        Command::new("config|get", get)
            .arity(AtLeast(3))
            .flags(OPERATOR)
            .doc("parameter [parameter ...]", "Gives the settings that match any of the patterns."),
        Command::new("config|set", set)
            .arity(AtLeast(4))
            .flags(OPERATOR)
            .doc("parameter value [parameter value ...]", "Changes all of the settings, or none."),
        Command::new("config|resetstat", resetstat)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Starts the counts in INFO again from zero."),
        Command::new("config|rewrite", rewrite)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Saves the present settings in the config file."),
    ],
};
