//! Holds each request against its client's user. An unrestricted client never comes here.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::command::sort_option_needing_all_keys;
use ebbcache_engine::dispatch::{Call, Flags, Locking, Origin};
use ebbcache_engine::error::{CommandError, Result};

use super::UserTable;
use super::account::Account;
use super::denials::{Reason, Refusal};
use super::rules::Denial;
use crate::client::{Client, ClientFlags};
use crate::messaging::Topic;

const NO_AUTH: CommandError = CommandError::new("NOAUTH Authentication required.");
const CHANGED_SINCE_QUEUED: &str = "NOPERM ACLs rules changed between the moment the transaction \
    was accumulated and the EXEC call. This command is no longer allowed for the following reason: ";

impl UserTable {
    #[inline(never)]
    pub fn check(&self, client: &Client, call: &Call) -> Result {
        let command = call.command;
        let is_nested = matches!(call.origin, Origin::Exec | Origin::Script);
        if client.must_authenticate() && !is_nested && !command.is(Flags::NO_AUTH) {
            return Err(NO_AUTH);
        }
        client.identity.with_account(|account| {
            match account.permissions.check(command, call.request, call.database) {
                Err(denial) => Err(self.deny(client, account, denial, call)),
                Ok(()) if matches!(command.locking, Locking::Discovering(_)) => {
                    check_sort(account, call)
                }
                Ok(()) => Ok(()),
            }
        })
    }

    #[cold]
    fn deny(
        &self,
        client: &Client,
        account: &Account,
        denial: Denial,
        call: &Call,
    ) -> CommandError {
        let (command, request) = (call.command, call.request);
        let (reason, object, lost) = match denial {
            Denial::Command => {
                (Reason::Command, command.name.as_bytes(), "execute the command or subcommand")
            }
            Denial::Database(at) => {
                let object = if at == 0 { command.name.as_bytes() } else { request[at] };
                (Reason::Database, object, "access the database")
            }
            Denial::Key(at) => (Reason::Key, request[at], "touch the specified keys"),
            Denial::Channel(at) => {
                (Reason::Channel, request[at], "access one of the channels used as arguments")
            }
        };
        let explained = |start| {
            CommandError::quoting(start, &account.explain(denial, command, request, false), "")
        };
        let (outermost, error) = match call.origin {
            Origin::Client | Origin::Queueing => (command.name, explained("NOPERM ")),
            Origin::Script => ("eval", explained("ERR ACL failure in script: ")),
            Origin::Exec => (
                "exec",
                CommandError::text(format!("{CHANGED_SINCE_QUEUED}no permission to {lost}")),
            ),
        };
        self.record_refusal(
            client,
            Refusal::new(reason, call.origin, object, &account.name),
            outermost,
        );
        error
    }

    /// Ends a blocking command that its user may no longer run. False if it has to be closed, for
    /// listening to what it may no longer hear.
    pub(super) fn review_waits(&self, client: &Client) -> bool {
        let (account, registry) = (client.identity.account(), self.registry.original());
        let database = client.activity.database.load(Relaxed);
        let waiter = client.waiter.lock().clone();
        if let Some(waiter) = waiter {
            let request: Vec<_> = waiter.request.iter().map(Vec::as_slice).collect();
            let command = registry.lookup(&request).expect("it was looked up before");
            if let Err(denial) = account.permissions.check(command, &request, database) {
                let call = Call::new(command, &request, Origin::Client, database);
                waiter.answer_with(|reply| {
                    reply.error(self.deny(client, &account, denial, &call).as_bytes())
                });
            }
        }
        let may_keep = |topic| {
            let may_listen =
                |name: &[u8]| account.permissions.may_listen(name, topic == Topic::Pattern);
            client.subscriptions.names(topic).iter().all(|name| may_listen(name))
        };
        let may_monitor =
            |monitor| account.permissions.check(monitor, &[b"monitor"], database).is_ok();
        Topic::ALL.into_iter().all(may_keep)
            && (!client.is(ClientFlags::MONITOR)
                || registry.named(b"monitor").is_some_and(may_monitor))
    }

    /// Called by its connection, between commands.
    #[inline]
    pub fn follow_change(&self, client: &Client) {
        if client.is(ClientFlags::USER_CHANGED) {
            client.set(ClientFlags::USER_CHANGED, false);
            if !self.review_waits(client) {
                client.kill();
            }
        }
    }
}

/// No pattern of a user's can vouch for the keys that `BY` and `GET` lead to. As in Redis, this is
/// an error of the command's, so it does not doom a transaction.
fn check_sort(account: &Account, call: &Call) -> Result {
    if call.origin != Origin::Queueing
        && matches!(call.command.name, "sort" | "sort_ro")
        && let Some(option) = sort_option_needing_all_keys(call.request)
        && !account.permissions.allows_with_all_keys(call.command, call.request, call.database)
    {
        let text =
            format!("ERR {option} option of SORT denied due to insufficient ACL permissions.");
        return Err(CommandError::text(text));
    }
    Ok(())
}
