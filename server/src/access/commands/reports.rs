//! The `ACL` subcommands that describe users, categories and refusals.

use ebbcache_protocol::number::parse_i64;

use super::only_argument;
use crate::access::rules::{self, Selector};
use crate::commands::prelude::*;

const ENTRIES_BY_DEFAULT: i64 = 10;

fn bulks(items: impl IntoIterator<Item = impl AsRef<[u8]>>, reply: &mut Reply) {
    let header = reply.defer();
    let count = items.into_iter().map(|item| reply.bulk(item)).count();
    reply.close_array(header, count);
}

pub fn cat(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let Some(name) = only_argument(&args)? else {
        bulks(rules::CATEGORIES.split(' '), reply);
        return Ok(());
    };
    let unknown = || CommandError::quoting("ERR Unknown category '", name, "'");
    let category = rules::category(name).ok_or_else(unknown)?;
    let members = cx.registry().commands().iter().filter(|it| it.categories.intersects(category));
    bulks(members.map(|command| command.name), reply);
    Ok(())
}

pub fn whoami(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(&cx.host::<Client>().identity.account().name);
    Ok(())
}

pub fn users(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let accounts = cx.host::<Client>().server.access.accounts();
    bulks(accounts.iter().map(|account| &account.name), reply);
    Ok(())
}

pub fn list(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let accounts = cx.host::<Client>().server.access.accounts();
    bulks(accounts.iter().map(|account| account.user.line(&account.name)), reply);
    Ok(())
}

fn field_count(selector: &Selector) -> usize {
    3 + usize::from(selector.database_rules().is_some())
}

/// Fields of a map.
fn describe(selector: &Selector, reply: &mut Reply) {
    let of_redis = [
        ("commands", selector.command_rules()),
        ("keys", selector.key_rules()),
        ("channels", selector.channel_rules()),
    ];
    let databases = selector.database_rules().map(|rules| ("databases", rules));
    for (field, rules) in of_redis.into_iter().chain(databases) {
        reply.bulk(field);
        reply.bulk(rules.join(&b' '));
    }
}

pub fn getuser(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let Some(account) = cx.host::<Client>().server.access.account(args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    let (user, flags) = (&account.user, account.user.flags());
    reply.map(3 + field_count(&user.root));
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    bulks(user.password_hashes(), reply);
    describe(&user.root, reply);
    reply.bulk("selectors");
    reply.array(user.selectors.len());
    for selector in &user.selectors {
        reply.map(field_count(selector));
        describe(selector, reply);
    }
    Ok(())
}

pub fn log(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let entries = &mut cx.host::<Client>().server.access.denials.lock().entries;
    let wanted = match only_argument(&args)? {
        None => ENTRIES_BY_DEFAULT,
        Some(word) if word.eq_ignore_ascii_case(b"reset") => {
            entries.clear();
            reply.ok();
            return Ok(());
        }
        Some(count) => parse_i64(count).ok_or(CommandError::NOT_AN_INTEGER)?,
    };
    let now_ms = cx.keyspace().clock().now_ms();
    let shown = entries.iter().take(wanted.try_into().unwrap_or(0));
    reply.array(shown.len());
    for entry in shown {
        let refusal = &entry.refusal;
        reply.map(10);
        reply.bulk("count");
        reply.integer(entry.count as i64);
        for word in ["reason", refusal.reason.name(), "context", refusal.context] {
            reply.bulk(word);
        }
        for (field, text) in [("object", &refusal.object), ("username", &refusal.username)] {
            reply.bulk(field);
            reply.bulk(text);
        }
        reply.bulk("age-seconds");
        reply.double(now_ms.saturating_sub(entry.updated_ms) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(&entry.client);
        for (field, number) in [
            ("entry-id", entry.id),
            ("timestamp-created", entry.created_ms),
            ("timestamp-last-updated", entry.updated_ms),
        ] {
            reply.bulk(field);
            reply.integer(number as i64);
        }
    }
    Ok(())
}
