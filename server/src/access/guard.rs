//! Holds each request against its client's user.
//!
//! An unrestricted client never comes here. For the others, each thread keeps the accounts that it
//! has met, by serial number, so a check takes no lock and writes nothing that is shared.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::command::sort_option_needing_all_keys;
use ebbcache_engine::dispatch::{Call, Command, Flags, Locking, Origin};
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::Mutex;

use super::rules::Denial;
use super::{Account, Reason, Refusal, UserTable};
use crate::client::{Client, ClientFlags};
use crate::messaging::Topic;

const NO_AUTH: CommandError = CommandError::new("NOAUTH Authentication required.");
const CHANGED_SINCE_QUEUED: &str = "NOPERM ACLs rules changed between the moment the transaction \
    was accumulated and the EXEC call. This command is no longer allowed for the following reason: ";
const ACCOUNTS_MET_MAX: usize = 256;

thread_local! {
    static ACCOUNTS_MET: RefCell<[Option<Arc<Account>>; ACCOUNTS_MET_MAX]> =
        const { RefCell::new([const { None }; ACCOUNTS_MET_MAX]) };
}

/// A client's user.
pub struct Identity {
    account: Mutex<Arc<Account>>,
    /// The account's.
    serial: AtomicU64,
}

impl Identity {
    pub fn new(access: &UserTable) -> Self {
        Self {
            account: Mutex::new(Arc::clone(&access.nobody)),
            serial: access.nobody.serial.into(),
        }
    }
}

impl Account {
    /// `names_argument` is for an administrator: a user is not told which key or channel it was.
    pub fn explain(
        &self,
        denial: Denial,
        command: &Command,
        request: &[&[u8]],
        names_argument: bool,
    ) -> Vec<u8> {
        let (verb, object, kind) = match denial {
            Denial::Key(_) if !names_argument => return b"No permissions to access a key".into(),
            Denial::Channel(_) if !names_argument => {
                return b"No permissions to access a channel".into();
            }
            Denial::Command => ("run", command.name.as_bytes(), "' command"),
            Denial::Key(at) => ("access", request[at], "' key"),
            Denial::Channel(at) => ("access", request[at], "' channel"),
        };
        let middle = format!(" has no permissions to {verb} the '");
        [b"User ", &self.name[..], middle.as_bytes(), object, kind.as_bytes()].concat()
    }
}

impl Client {
    pub fn account(&self) -> Arc<Account> {
        Arc::clone(&self.identity.account.lock())
    }

    pub(super) fn adopt(&self, account: &Arc<Account>) {
        let mut held = self.identity.account.lock();
        *held = Arc::clone(account);
        self.identity.serial.store(account.serial, Relaxed);
        self.set(ClientFlags::RESTRICTED, !account.permissions.is_unrestricted);
    }

    /// `work` must not call this again.
    #[inline]
    pub fn with_account<R>(&self, work: impl FnOnce(&Account) -> R) -> R {
        let serial = self.identity.serial.load(Relaxed);
        ACCOUNTS_MET.with_borrow_mut(|met| {
            work(match &mut met[serial as usize % ACCOUNTS_MET_MAX] {
                Some(account) if account.serial == serial => account,
                place => place.insert(self.account()),
            })
        })
    }

    #[inline(never)]
    pub(crate) fn check_access(&self, call: &Call) -> Result {
        let command = call.command;
        let is_nested = matches!(call.origin, Origin::Exec | Origin::Script);
        if self.must_authenticate() && !is_nested && !command.is(Flags::NO_AUTH) {
            return Err(NO_AUTH);
        }
        self.with_account(|account| match account.permissions.check(command, call.request) {
            Err(denial) => Err(self.deny(account, denial, call)),
            Ok(()) if matches!(command.locking, Locking::Discovering(_)) => {
                check_sort(account, call)
            }
            Ok(()) => Ok(()),
        })
    }

    #[cold]
    fn deny(&self, account: &Account, denial: Denial, call: &Call) -> CommandError {
        let (command, request) = (call.command, call.request);
        let (reason, object, lost) = match denial {
            Denial::Command => {
                (Reason::Command, command.name.as_bytes(), "execute the command or subcommand")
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
        self.record_refusal(Refusal::new(reason, call.origin, object, &account.name), outermost);
        error
    }

    /// Ends a blocking command that its user may no longer run. False if it has to be closed, for
    /// listening to what it may no longer hear.
    pub(super) fn review_waits(&self) -> bool {
        let (account, registry) = (self.account(), self.server.engine.registry);
        let waiter = self.waiter.lock().clone();
        if let Some(waiter) = waiter {
            let request: Vec<_> = waiter.request.iter().map(Vec::as_slice).collect();
            let command = registry.lookup(&request).expect("it was looked up before");
            if let Err(denial) = account.permissions.check(command, &request) {
                let (origin, nested_flags) = (Origin::Client, Flags::empty());
                let call = Call { command, request: &request, origin, nested_flags };
                waiter.answer_with(|reply| {
                    reply.error(self.deny(&account, denial, &call).as_bytes())
                });
            }
        }
        let may_keep = |topic| {
            let may_listen =
                |name: &[u8]| account.permissions.may_listen(name, topic == Topic::Pattern);
            self.subscribed_to(topic).iter().all(|name| may_listen(name))
        };
        let may_monitor = |monitor| account.permissions.check(monitor, &[b"monitor"]).is_ok();
        Topic::ALL.into_iter().all(may_keep)
            && (!self.is(ClientFlags::MONITOR)
                || registry.named(b"monitor").is_some_and(may_monitor))
    }

    /// Called by its connection, between commands.
    #[inline]
    pub fn follow_user_change(&self) {
        if self.is(ClientFlags::USER_CHANGED) {
            self.set(ClientFlags::USER_CHANGED, false);
            if !self.review_waits() {
                self.kill();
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
        && !account.permissions.allows_with_all_keys(call.command, call.request)
    {
        let text =
            format!("ERR {option} option of SORT denied due to insufficient ACL permissions.");
        return Err(CommandError::text(text));
    }
    Ok(())
}
