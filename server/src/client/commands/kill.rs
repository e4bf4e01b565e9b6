//! `CLIENT KILL`.

use super::list::ClientType;
use crate::access::UserTable;
use crate::commands::prelude::*;

/// A client must pass every test that is given.
#[derive(Default)]
struct Filter<'a> {
    id: Option<u64>,
    kind: Option<ClientType>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    age_seconds_min: u64,
    includes_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(mut args: Args<'a>, access: &UserTable) -> Result<Self> {
        let mut filter = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"id" => {
                    let invalid = CommandError::new("ERR client-id should be greater than 0");
                    filter.id = Some(args.integer_or(1..=i64::MAX, invalid)? as u64);
                }
                b"type" => filter.kind = Some(ClientType::parse(args.bytes()?)?),
                b"addr" => filter.address = Some(args.bytes()?),
                b"laddr" => filter.local_address = Some(args.bytes()?),
                b"maxage" => filter.age_seconds_min = parse_age(&mut args)?,
                b"user" => match args.bytes()? {
                    user if access.account(user).is_some() => filter.user = Some(user),
                    user => return Err(CommandError::quoting("ERR No such user '", user, "'")),
                },
                b"skipme" if args.eat("yes") => filter.includes_caller = false,
                b"skipme" if args.eat("no") => filter.includes_caller = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn matches(&self, client: &Client, now_ms: u64) -> bool {
        self.id.is_none_or(|id| id == client.id)
            && self.kind.is_none_or(|kind| kind == ClientType::of(client))
            && self.address.is_none_or(|it| it == client.address().as_bytes())
            && self.local_address.is_none_or(|it| it == client.local_address().as_bytes())
            && self.user.is_none_or(|name| name == client.identity.account().name)
            && now_ms.saturating_sub(client.connected_ms) / 1000 >= self.age_seconds_min
    }
}

fn parse_age(args: &mut Args) -> Result<u64> {
    let invalid = CommandError::new("ERR maxage is not an integer or out of range");
    match args.integer_or(i64::MIN..=i64::MAX, invalid)? {
        seconds @ 1.. => Ok(seconds as u64),
        _ => Err(CommandError::new("ERR maxage should be greater than 0")),
    }
}

/// Gives the number of clients closed.
fn close_matching(cx: &mut Context, filter: &Filter) -> usize {
    let (caller, now_ms) = (cx.host::<Client>(), cx.keyspace().clock().now_ms());
    let victims = caller.server.clients.matching(|client| {
        (filter.includes_caller || client.id != caller.id) && filter.matches(client, now_ms)
    });
    for victim in &victims {
        if victim.id == caller.id {
            caller.set(ClientFlags::CLOSING, true);
            cx.end_batch();
        } else {
            victim.kill();
        }
    }
    victims.len()
}

pub fn kill(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    if let [address] = args.rest() {
        let filter = Filter { address: Some(address), includes_caller: true, ..Filter::default() };
        if close_matching(cx, &filter) == 0 {
            return Err(CommandError::new("ERR No such client"));
        }
        reply.ok();
    } else {
        let filter = Filter::parse(args, &cx.host::<Client>().server.access)?;
        reply.count(close_matching(cx, &filter));
    }
    Ok(())
}
