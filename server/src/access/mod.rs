//! Who each client is, and what happens when a user changes.
//!
//! A client holds its user as an immutable [`Account`]. A change makes a new one and hands it to
//! the user's clients under the table's write lock; logging in takes the read lock, so no client
//! is left with an old account.

mod account;
pub mod commands;
mod denials;
pub mod files;
mod guard;
pub mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Origin, Registry};
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::{Mutex, RwLock};

use self::rules::{DEFAULT_USER, NewChannels, User, Users};
use crate::client::{Client, ClientFlags, Roster};
use crate::settings::{CurrentSettings, Problems};
pub use account::{Account, Identity};
pub use denials::{Denials, Reason, Refusal};

/// By name. The default user is always there.
type Accounts = BTreeMap<Vec<u8>, Arc<Account>>;

pub struct UserTable {
    registry: &'static Registry,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    accounts: RwLock<Accounts>,
    /// Allowed nothing: for a client that is new, or whose user is gone.
    nobody: Arc<Account>,
    is_open: AtomicBool,
    pub denials: Mutex<Denials>,
}

impl UserTable {
    /// Lets nobody in until `load_users`.
    pub fn new(
        registry: &'static Registry,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
    ) -> Self {
        let nobody = Account::new(DEFAULT_USER, User::new(NewChannels::None), registry);
        Self {
            registry,
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            accounts: RwLock::new([(DEFAULT_USER.into(), Arc::clone(&nobody))].into()),
            nobody,
            is_open: AtomicBool::new(false),
            denials: Mutex::default(),
        }
    }

    /// For a client that is new.
    pub fn anonymous(&self) -> Identity {
        Identity::new(&self.nobody)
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

fn assign(client: &Client, account: &Arc<Account>) {
    let is_restricted = !account.permissions.is_unrestricted;
    client.identity.replace(account, || client.set(ClientFlags::RESTRICTED, is_restricted));
}

/// Where there is a `caller`, it is the client whose command it is. If it has to go, it gets its
/// reply first.
impl UserTable {
    /// Replaces all users with those of the settings or the `aclfile`.
    pub fn load_users(&self, caller: Option<&Client>) -> Result<(), Problems> {
        let settings = self.settings.get();
        let users = settings.load_users()?;
        if !settings.requirepass.is_empty() && !users[DEFAULT_USER].accepts(&settings.requirepass) {
            tracing::warn!("requirepass is overridden by the rules of the default user");
        }
        if settings.aclfile.is_some() && users[DEFAULT_USER].is_open() {
            tracing::warn!("the aclfile leaves the default user on and without a password");
        }
        let account = |(name, user): (Vec<u8>, User)| {
            let account = Account::new(&name, user, self.registry);
            (name, account)
        };
        let loaded = users.into_iter().map(account).collect();
        let mut accounts = self.accounts.write();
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
        let mut accounts = self.accounts.write();
        let user = change(accounts.get(name).map(|account| account.user.clone()))?;
        if accounts.insert(name.into(), Account::new(name, user, self.registry)).is_some() {
            self.hand_out(&accounts, caller);
        }
        Ok(())
    }

    /// Gives the number that there were.
    pub fn delete_users(&self, names: &[&[u8]], caller: &Client) -> Result<usize> {
        if names.contains(&DEFAULT_USER) {
            return Err(CommandError::new("ERR The 'default' user cannot be removed"));
        }
        let mut accounts = self.accounts.write();
        let count = names.iter().filter_map(|&name| accounts.remove(name)).count();
        self.hand_out(&accounts, Some(caller));
        Ok(count)
    }

    /// A new `requirepass` becomes the default user's only password.
    pub fn follow_requirepass(&self) {
        let change = |user: Option<User>| {
            user.map(|user| user.with_only_password(&self.settings.get().requirepass)).ok_or(())
        };
        self.change_user(DEFAULT_USER, None, change).expect("there is a default user");
    }

    fn hand_out(&self, accounts: &Accounts, caller: Option<&Client>) {
        self.is_open.store(accounts[DEFAULT_USER].user.is_open(), Relaxed);
        for client in self.clients.matching(|_| true) {
            let held = client.identity.account();
            let may_stay = match accounts.get(&held.name) {
                _ if held.serial == self.nobody.serial => true,
                Some(account) if account.serial == held.serial => true,
                Some(account) => {
                    assign(&client, account);
                    // Its own thread looks again, for what a command under way is about to start.
                    client.signal(ClientFlags::USER_CHANGED);
                    self.review_waits(&client)
                }
                None => {
                    assign(&client, &self.nobody);
                    false
                }
            };
            match caller {
                _ if may_stay => {}
                Some(caller) if caller.id == client.id => {
                    client.set(ClientFlags::CLOSING, true);
                    client.server.oversight.monitors.remove(&client);
                    client.server.messaging.forget(&client);
                }
                _ => client.kill(),
            }
        }
    }

    /// Makes a client a new connection as far as its user goes.
    pub fn log_out(&self, client: &Client) {
        let accounts = self.accounts.read();
        assign(client, &accounts[DEFAULT_USER]);
        client.set(ClientFlags::UNAUTHENTICATED, !self.is_open());
    }

    /// `command` is the one that gave the password.
    pub fn log_in(
        &self,
        client: &Client,
        name: &[u8],
        password: &[u8],
        command: &str,
        origin: Origin,
    ) -> Result {
        let accounts = self.accounts.read();
        // An unknown name costs a hash too, so the time taken does not tell which names exist.
        let account = accounts.get(name).unwrap_or(&self.nobody);
        if account.user.accepts(password) {
            assign(client, account);
            client.set(ClientFlags::UNAUTHENTICATED, false);
            return Ok(());
        }
        drop(accounts);
        self.record_refusal(client, Refusal::new(Reason::Auth, origin, b"AUTH", name), command);
        Err(CommandError::new("WRONGPASS invalid username-password pair or user is disabled."))
    }
}
