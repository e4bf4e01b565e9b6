//! The connected clients.

use std::ops::Deref;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;

use super::{Client, ClientFlags};

#[derive(Default)]
pub struct Roster {
    clients: DashMap<u64, Arc<Client>, ahash::RandomState>,
    /// The flags that every client carries, new ones too.
    common_flags: Mutex<ClientFlags>,
}

impl Roster {
    pub(super) fn enrol(&self, client: Arc<Client>) {
        let common = self.common_flags.lock();
        client.set(*common, true);
        self.clients.insert(client.id, client);
    }

    pub(super) fn remove(&self, client: &Client) {
        self.clients.remove(&client.id);
    }

    pub fn len(&self) -> usize {
        self.clients.len()
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    /// Those that have been killed are included. Each item locks a part of the roster.
    pub fn iter(&self) -> impl Iterator<Item = impl Deref<Target = Arc<Client>>> {
        self.clients.iter()
    }

    /// For a client's own command, during which another thread may have killed it.
    pub fn share(&self, client: &Client) -> Arc<Client> {
        let listed = self.clients.get(&client.id);
        Arc::clone(&listed.expect("a client is listed until its connection has ended"))
    }

    /// Those who connect later are included.
    pub fn set_on_all(&self, flags: ClientFlags, on: bool) {
        let mut common = self.common_flags.lock();
        if common.contains(flags) != on {
            common.set(flags, on);
            self.clients.iter().for_each(|client| client.set(flags, on));
        }
    }

    /// Whether `set_on_all` has turned the flags on.
    pub fn all_are(&self, flags: ClientFlags) -> bool {
        self.common_flags.lock().contains(flags)
    }

    /// A client that has been killed is gone already, though its socket may still be open.
    pub fn find(&self, id: i64) -> Option<Arc<Client>> {
        let client = Arc::clone(&*self.clients.get(&id.try_into().ok()?)?);
        (!client.is(ClientFlags::KILLED)).then_some(client)
    }

    /// Has each request that was postponed be offered again.
    pub fn resume_postponed(&self) {
        for client in self.matching(|client| client.is(ClientFlags::POSTPONED)) {
            client.set(ClientFlags::POSTPONED, false);
            client.mailbox.ring();
        }
    }

    /// Oldest first.
    pub fn matching(&self, wanted: impl Fn(&Client) -> bool) -> Vec<Arc<Client>> {
        let mut clients: Vec<_> = self.clients.iter().map(|client| Arc::clone(&client)).collect();
        clients.retain(|client| !client.is(ClientFlags::KILLED) && wanted(client));
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }
}
