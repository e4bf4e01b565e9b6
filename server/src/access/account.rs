//! A user as clients hold it.
//!
//! Each thread keeps the accounts that it has met, by serial number, so a check takes no lock and
//! writes nothing that is shared.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Command, Registry};
use parking_lot::Mutex;

use super::rules::{Denial, Permissions, User};

const ACCOUNTS_MET_MAX: usize = 256;

thread_local! {
    static ACCOUNTS_MET: RefCell<[Option<Arc<Account>>; ACCOUNTS_MET_MAX]> =
        const { RefCell::new([const { None }; ACCOUNTS_MET_MAX]) };
}

/// A user, as it was at one time.
pub struct Account {
    /// No other account has it.
    pub(super) serial: u64,
    pub name: Vec<u8>,
    pub user: User,
    pub permissions: Permissions,
}

impl Account {
    pub(super) fn new(name: &[u8], user: User, registry: &Registry) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let permissions = Permissions::new(&user, registry);
        Arc::new(Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            name: name.into(),
            user,
            permissions,
        })
    }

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
            Denial::Database(_) if !names_argument => {
                return b"No permissions to access database".into();
            }
            Denial::Database(at) => {
                let object = if at == 0 { command.name.as_bytes() } else { request[at] };
                let middle = b" has no permissions to access database ";
                return [b"User ", &self.name[..], middle, object].concat();
            }
            Denial::Command => ("run", command.name.as_bytes(), "' command"),
            Denial::Key(at) => ("access", request[at], "' key"),
            Denial::Channel(at) => ("access", request[at], "' channel"),
        };
        let middle = format!(" has no permissions to {verb} the '");
        [b"User ", &self.name[..], middle.as_bytes(), object, kind.as_bytes()].concat()
    }
}

/// A client's user.
pub struct Identity {
    account: Mutex<Arc<Account>>,
    /// The account's.
    serial: AtomicU64,
}

impl Identity {
    pub(super) fn new(account: &Arc<Account>) -> Self {
        Self { account: Mutex::new(Arc::clone(account)), serial: account.serial.into() }
    }

    pub fn account(&self) -> Arc<Account> {
        Arc::clone(&self.account.lock())
    }

    /// `follow` runs before another thread can replace the account.
    pub(super) fn replace(&self, account: &Arc<Account>, follow: impl FnOnce()) {
        let mut held = self.account.lock();
        *held = Arc::clone(account);
        self.serial.store(account.serial, Relaxed);
        follow();
    }

    /// `work` must not call this again.
    #[inline]
    pub fn with_account<R>(&self, work: impl FnOnce(&Account) -> R) -> R {
        let serial = self.serial.load(Relaxed);
        ACCOUNTS_MET.with_borrow_mut(|met| {
            work(match &mut met[serial as usize % ACCOUNTS_MET_MAX] {
                Some(account) if account.serial == serial => account,
                place => place.insert(self.account()),
            })
        })
    }
}
