//! Who each client is, and what happens when a user changes.
//!
//! A client holds its user as an immutable [`Account`]. A change makes a new one and hands it to
//! the user's clients under the table's write lock; logging in takes the read lock, so no client
//! is left with an old account.

pub mod commands;
mod denials;
mod guard;
pub mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ebbcache_engine::dispatch::{Origin, Registry};
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::{Mutex, RwLock};

use crate::access::rules::{DEFAULT_USER, NewChannels, Permissions, User, Users};
use crate::client::{Client, ClientFlags};
use crate::server::Server;
use crate::settings::LoadError;
pub use denials::{Denials, Reason, Refusal};
pub use guard::Identity;

/// A user, as it was at one time.
pub struct Account {
    /// No other account has it.
    serial: u64,
    pub name: Vec<u8>,
    pub user: User,
    pub permissions: Permissions,
}

impl Account {
    fn new(name: &[u8], user: User, registry: &Registry) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let permissions = Permissions::new(&user, registry);
        Arc::new(Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            name: name.into(),
            user,
            permissions,
        })
    }
}

/// By name. The default user is always there.
type Accounts = BTreeMap<Vec<u8>, Arc<Account>>;

pub struct UserTable {
    accounts: RwLock<Accounts>,
    /// Allowed nothing: for a client that is new, or whose user is gone.
    nobody: Arc<Account>,
    is_open: AtomicBool,
    pub denials: Mutex<Denials>,
}

impl UserTable {
    /// Lets nobody in until `Server::load_users`.
    pub fn new(registry: &Registry) -> Self {
        let nobody = Account::new(DEFAULT_USER, User::new(NewChannels::None), registry);
        Self {
            accounts: RwLock::new([(DEFAULT_USER.into(), Arc::clone(&nobody))].into()),
            nobody,
            is_open: AtomicBool::new(false),
            denials: Mutex::default(),
        }
    }

    /// Whether a client is the default user without giving a password.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub fn account(&self, name: &[u8]) -> Option<Arc<Account>> {
        self.accounts.read().get(name).cloned()
    }

    /// In order of name.
    pub fn accounts(&self) -> Vec<Arc<Account>> {
        self.accounts.read().values().cloned().collect()
    }

    pub fn users(&self) -> Users {
        self.accounts.read().iter().map(|(name, it)| (name.clone(), it.user.clone())).collect()
    }
}

/// In each of these, `caller` is the client whose command it is. If it has to go, it gets its
/// reply first.
impl Server {
    /// Replaces all users with those of the settings or the `aclfile`.
    pub fn load_users(&self, caller: Option<&Client>) -> Result<(), LoadError> {
        let settings = self.settings();
        let users = settings.load_users()?;
        if !settings.requirepass.is_empty() && !users[DEFAULT_USER].accepts(&settings.requirepass) {
            tracing::warn!("requirepass is overridden by the rules of the default user");
        }
        if settings.aclfile.is_some() && users[DEFAULT_USER].is_open() {
            tracing::warn!("the aclfile leaves the default user on and without a password");
        }
        let account = |(name, user): (Vec<u8>, User)| {
            let account = Account::new(&name, user, self.engine.registry);
            (name, account)
        };
        let loaded = users.into_iter().map(account).collect();
        let mut accounts = self.access.accounts.write();
        *accounts = loaded;
        self.hand_out(&accounts, caller);
        Ok(())
    }

    /// Makes or replaces a user. `change` is given the present one.
    pub fn change_user<E>(
        &self,
        name: &[u8],
        caller: Option<&Client>,
        change: impl FnOnce(Option<User>) -> Result<User, E>,
    ) -> Result<(), E> {
        let mut accounts = self.access.accounts.write();
        let user = change(accounts.get(name).map(|account| account.user.clone()))?;
        if accounts.insert(name.into(), Account::new(name, user, self.engine.registry)).is_some() {
            self.hand_out(&accounts, caller);
        }
        Ok(())
    }

    /// Gives the number that there were.
    pub fn delete_users(&self, names: &[&[u8]], caller: &Client) -> Result<usize> {
        if names.contains(&DEFAULT_USER) {
            return Err(CommandError::new("ERR The 'default' user cannot be removed"));
        }
        let mut accounts = self.access.accounts.write();
        let count = names.iter().filter_map(|&name| accounts.remove(name)).count();
        self.hand_out(&accounts, Some(caller));
        Ok(count)
    }

    /// A new `requirepass` becomes the default user's only password.
    pub(crate) fn follow_requirepass(&self) {
        let change = |user: Option<User>| {
            user.map(|user| user.with_only_password(&self.settings().requirepass)).ok_or(())
        };
        self.change_user(DEFAULT_USER, None, change).expect("there is a default user");
    }

    fn hand_out(&self, accounts: &Accounts, caller: Option<&Client>) {
        self.access.is_open.store(accounts[DEFAULT_USER].user.is_open(), Relaxed);
        for client in self.clients_where(|_| true) {
            let held = client.account();
            let may_stay = match accounts.get(&held.name) {
                _ if held.serial == self.access.nobody.serial => true,
                Some(account) if account.serial == held.serial => true,
                Some(account) => {
                    client.adopt(account);
                    // Its own thread looks again, for what a command under way is about to start.
                    client.signal(ClientFlags::USER_CHANGED);
                    client.review_waits()
                }
                None => {
                    client.adopt(&self.access.nobody);
                    false
                }
            };
            match caller {
                _ if may_stay => {}
                Some(caller) if caller.id == client.id => {
                    client.set(ClientFlags::CLOSING, true);
                    client.stop_monitoring();
                    client.stop_listening();
                }
                _ => client.kill(),
            }
        }
    }
}

impl Client {
    /// Makes it a new connection as far as its user goes.
    pub fn log_out(&self) {
        let access = &self.server.access;
        let accounts = access.accounts.read();
        self.adopt(&accounts[DEFAULT_USER]);
        self.set(ClientFlags::UNAUTHENTICATED, !access.is_open());
    }

    /// `command` is the one that gave the password.
    pub fn log_in(&self, name: &[u8], password: &[u8], command: &str, origin: Origin) -> Result {
        let access = &self.server.access;
        let accounts = access.accounts.read();
        // An unknown name costs a hash too, so the time taken does not tell which names exist.
        let account = accounts.get(name).unwrap_or(&access.nobody);
        if account.user.accepts(password) {
            self.adopt(account);
            self.set(ClientFlags::UNAUTHENTICATED, false);
            return Ok(());
        }
        drop(accounts);
        self.record_refusal(Refusal::new(Reason::Auth, origin, b"AUTH", name), command);
        Err(CommandError::new("WRONGPASS invalid username-password pair or user is disabled."))
    }

    /// Whether it has yet to give a password that is still required.
    #[inline]
    pub fn must_authenticate(&self) -> bool {
        self.is(ClientFlags::UNAUTHENTICATED) && !self.server.access.is_open()
    }
}
