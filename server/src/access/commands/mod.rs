//! `ACL`.

mod reports;

use ebbcache_protocol::number::parse_i64;
use parking_lot::Mutex;

use super::files::write_acl_file;
use super::rules::{self, User};
use crate::commands::prelude::*;

const PASSWORD_BITS_MAX: i64 = 4096;
const NO_FILE: CommandError = CommandError::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);

/// Held while the `aclfile` is read or written, so that the older of two never finishes last.
static FILE: Mutex<()> = Mutex::new(());

/// For a subcommand that takes one argument or none.
fn only_argument<'a>(args: &Args<'a>) -> Result<Option<&'a [u8]>> {
    match args.rest() {
        rest @ ([] | [_]) => Ok(rest.first().copied()),
        _ => Err(args.subcommand_error()),
    }
}

/// If the caller's own user has changed or gone, its connection must see to that first.
fn heed_own_change(cx: &mut Context) {
    if cx.host::<Client>().is(ClientFlags::USER_CHANGED | ClientFlags::CLOSING) {
        cx.end_batch();
    }
}

fn setuser(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (client, name) = (cx.host::<Client>(), args.bytes()?);
    rules::check_name(name).map_err(|cause| CommandError::text(format!("ERR {cause}")))?;
    let channels = client.server.settings().acl_pubsub_default;
    let change = |user: Option<User>| {
        user.unwrap_or_else(|| User::new(channels)).with_rules(args.rest(), channels)
    };
    let outcome = client.server.access.change_user(name, Some(client), change);
    outcome.map_err(|error| CommandError::text(error.reply()))?;
    heed_own_change(cx);
    reply.ok();
    Ok(())
}

fn deluser(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    reply.count(client.server.access.delete_users(args.rest(), client)?);
    heed_own_change(cx);
    Ok(())
}

fn load(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (client, _alone) = (cx.host::<Client>(), FILE.lock());
    client.server.settings().aclfile.as_ref().ok_or(NO_FILE)?;
    client.server.access.load_users(Some(client)).map_err(|error| {
        CommandError::text(format!(
            "ERR {error}. WARNING: ACL errors detected, no change to the previously active ACL \
             rules was performed"
        ))
    })?;
    heed_own_change(cx);
    reply.ok();
    Ok(())
}

fn save(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (server, _alone) = (cx.host::<Client>().server, FILE.lock());
    let path = server.settings().aclfile.clone().ok_or(NO_FILE)?;
    write_acl_file(&path, &server.access.users()).map_err(|error| {
        tracing::warn!("cannot save {}: {error}", path.display());
        CommandError::new(
            "ERR There was an error trying to save the ACLs. Please check the server logs for more \
             information",
        )
    })?;
    reply.ok();
    Ok(())
}

fn dryrun(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (name, request) = (args.bytes()?, args.rest());
    let account = cx.host::<Client>().server.access.account(name);
    let account =
        account.ok_or_else(|| CommandError::quoting("ERR User '", name, "' not found"))?;
    let unknown = || CommandError::quoting("ERR Command '", request[0], "' not found");
    let command = cx.registry().lookup(request).ok_or_else(unknown)?;
    if !command.arity.allows(request.len()) {
        return Err(CommandError::wrong_arity(command.name));
    }
    match account.permissions.check(command, request, cx.selected()) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(account.explain(denial, command, request, true)),
    }
    Ok(())
}

fn genpass(_: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let bits = only_argument(&args)?.map_or(Some(256), parse_i64);
    let bits @ 1..=PASSWORD_BITS_MAX = bits.ok_or(CommandError::NOT_AN_INTEGER)? else {
        return Err(CommandError::text(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to {PASSWORD_BITS_MAX}"
        )));
    };
    // The thread's generator is a cryptographic one, seeded by the system.
    let digits = (bits as usize).div_ceil(4);
    let mut random = vec![0; digits.div_ceil(2)];
    rand::fill(&mut random[..]);
    reply.bulk(&hex::encode(random)[..digits]);
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::parent("acl").doc("", "Manages users and what they may do."),
        Command::new("acl|cat", reports::cat)
            .arity(AtLeast(2))
            .flags(OWN)
            .doc("[category]", "Names the categories, or the commands in one."),
        Command::new("acl|deluser", deluser)
            .arity(AtLeast(3))
            .flags(OPERATOR)
            .doc("username [username ...]", "Deletes users and closes their connections."),
        Command::new("acl|dryrun", dryrun)
            .arity(AtLeast(4))
            .flags(OPERATOR)
            .doc("username command [arg [arg ...]]", "Says whether a user may run a command."),
        Command::new("acl|genpass", genpass)
            .arity(AtLeast(2))
            .flags(OWN)
            .doc("[bits]", "Makes a random password, of 256 bits by default."),
        Command::new("acl|getuser", reports::getuser)
            .arity(Exactly(3))
            .flags(OPERATOR)
            .doc("username", "Gives a user's flags, password hashes and rules."),
        Command::new("acl|list", reports::list)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Gives each user as a line of an ACL file."),
        Command::new("acl|load", load)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Replaces all users with those in the ACL file."),
        Command::new("acl|log", reports::log)
            .arity(AtLeast(2))
            .flags(OPERATOR)
            .doc("[count | RESET]", "Gives or clears the latest refusals and failed logins."),
        Command::new("acl|save", save)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Writes all users to the ACL file."),
        Command::new("acl|setuser", setuser)
            .arity(AtLeast(3))
            .flags(OPERATOR)
            .doc("username [rule [rule ...]]", "Makes or changes a user, by all rules or none."),
        Command::new("acl|users", reports::users)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Names the users."),
        Command::new("acl|whoami", reports::whoami)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Names the connection's user."),
    ],
};

#[cfg(test)]
mod tests {
    #[test]
    fn a_rule_can_name_every_command() {
        let names = crate::commands::REGISTRY.commands().iter().map(|command| command.name);
        let missing: Vec<_> =
            names.filter(|it| !crate::access::rules::is_command(it.as_bytes())).collect();
        assert!(missing.is_empty(), "access/rules/names.rs lacks {missing:?}");
    }
}
