//! The `CLIENT` subcommands for client-side caching.

use crate::commands::prelude::*;
use crate::messaging::{TrackingMode as Mode, tracking_redirect};

const OPTS: Mode = Mode::OPTIN.union(Mode::OPTOUT);

struct Options<'a> {
    mode: Mode,
    redirect: u64,
    prefixes: Vec<&'a [u8]>,
}

fn parse_options<'a>(client: &Client, args: &mut Args<'a>) -> Result<Options<'a>> {
    let mut options = Options { mode: Mode::empty(), redirect: 0, prefixes: Vec::new() };
    while let Some(word) = args.keyword() {
        match &*word {
            b"bcast" => options.mode |= Mode::BCAST,
            b"optin" => options.mode |= Mode::OPTIN,
            b"optout" => options.mode |= Mode::OPTOUT,
            b"noloop" => options.mode |= Mode::NOLOOP,
            b"prefix" => options.prefixes.push(args.bytes()?),
            b"redirect" if options.redirect != 0 && !args.is_empty() => {
                return Err(CommandError::new(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            b"redirect" => {
                let missing = "ERR The client ID you want redirect to does not exist";
                let target = client.server.clients.find(args.integer()?);
                options.redirect = target.ok_or(CommandError::new(missing))?.id;
            }
            _ => return Err(CommandError::SYNTAX),
        }
    }
    Ok(options)
}

fn check_options(client: &Client, options: &Options) -> Result {
    let (old, new) = (client.tracker.mode(), options.mode);
    let refusal = if !new.contains(Mode::BCAST) && !options.prefixes.is_empty() {
        "ERR PREFIX option requires BCAST mode to be enabled"
    } else if client.is(ClientFlags::TRACKING) && (old ^ new).contains(Mode::BCAST) {
        "ERR You can't switch BCAST mode on/off before disabling tracking for this client, and \
         then re-enabling it with a different mode."
    } else if new.contains(Mode::BCAST) && new.intersects(OPTS) {
        "ERR OPTIN and OPTOUT are not compatible with BCAST"
    } else if new.contains(OPTS) {
        "ERR You can't specify both OPTIN mode and OPTOUT mode"
    } else if (old | new).contains(OPTS) {
        "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and \
         then re-enabling it with a different mode."
    } else {
        return client.tracker.check_prefixes(&options.prefixes);
    };
    Err(CommandError::new(refusal))
}

fn tracking(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    let switch = args.keyword().ok_or(CommandError::SYNTAX)?;
    let mut options = parse_options(client, &mut args)?;
    match &*switch {
        b"on" => {
            client.account().afford_names(&options.prefixes, cx.origin())?;
            check_options(client, &options)?;
            if options.mode.contains(Mode::BCAST) && options.prefixes.is_empty() {
                options.prefixes.push(b"");
            }
            cx.session.receives_pushes = true;
            client.server.messaging.tracking.start(
                client,
                options.mode,
                options.redirect,
                &options.prefixes,
            );
        }
        b"off" => {
            client.pin_mail(cx);
            client.server.messaging.tracking.stop(client);
            client.send_mail_ahead(cx, reply);
        }
        _ => return Err(CommandError::SYNTAX),
    }
    reply.ok();
    Ok(())
}

fn caching(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    if !client.is(ClientFlags::TRACKING) {
        return Err(CommandError::new(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        ));
    }
    let (needed, refusal) = if args.eat("yes") {
        (
            Mode::OPTIN,
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
        )
    } else if args.eat("no") {
        (
            Mode::OPTOUT,
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
        )
    } else {
        return Err(CommandError::SYNTAX);
    };
    if !client.tracker.mode().contains(needed) {
        return Err(CommandError::new(refusal));
    }
    client.tracker.set(Mode::CACHING, true);
    reply.ok();
    Ok(())
}

fn getredir(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.integer(tracking_redirect(cx.host::<Client>()));
    Ok(())
}

fn trackinginfo(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    const NAMES: [(Mode, &str); 7] = [
        (Mode::BCAST, "bcast"),
        (Mode::OPTIN, "optin"),
        (Mode::OPTIN.union(Mode::CACHING), "caching-yes"),
        (Mode::OPTOUT, "optout"),
        (Mode::OPTOUT.union(Mode::CACHING), "caching-no"),
        (Mode::NOLOOP, "noloop"),
        (Mode::BROKEN_REDIRECT, "broken_redirect"),
    ];
    let client = cx.host::<Client>();
    let (mode, prefixes) = (client.tracker.mode(), client.tracker.prefixes());
    let flags = NAMES.iter().filter(|(flag, _)| mode.contains(*flag));
    reply.map(3);
    reply.bulk("flags");
    reply.set(1 + flags.clone().count());
    reply.bulk(if client.is(ClientFlags::TRACKING) { "on" } else { "off" });
    flags.for_each(|(_, name)| reply.bulk(name));
    reply.bulk("redirect");
    reply.integer(tracking_redirect(client));
    reply.bulk("prefixes");
    reply.array(prefixes.len());
    prefixes.iter().for_each(|prefix| reply.bulk(prefix));
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Connection,
    commands: &[
        Command::new("client|tracking", tracking).arity(AtLeast(3)).flags(OWN).doc(
            "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] \
             [OPTOUT] [NOLOOP]",
            "Has the server say when keys that this client may have cached change.",
        ),
        Command::new("client|caching", caching)
            .arity(Exactly(3))
            .flags(OWN)
            .doc("<YES | NO>", "Says whether the keys of the next command are tracked."),
        Command::new("client|getredir", getredir)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Gives the id of the client that receives this one's invalidations."),
        Command::new("client|trackinginfo", trackinginfo)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Describes this connection's tracking."),
    ],
};
