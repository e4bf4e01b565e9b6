//! The connected clients, as operators find them, name them and close them.

use std::sync::Arc;

use super::{Client, ClientFlags, Endpoints};
use crate::server::Server;

impl Server {
    pub(crate) fn enrol(&self, client: Arc<Client>) {
        let common = self.common_flags.lock();
        client.set(*common, true);
        self.clients.insert(client.id, client);
    }

    /// Those who connect later are included.
    pub(crate) fn set_on_all_clients(&self, flags: ClientFlags, on: bool) {
        let mut common = self.common_flags.lock();
        if common.contains(flags) != on {
            common.set(flags, on);
            self.clients.iter().for_each(|client| client.set(flags, on));
        }
    }

    /// A client that has been killed is gone already, though its socket may still be open.
    pub fn client(&self, id: i64) -> Option<Arc<Client>> {
        let client = Arc::clone(&*self.clients.get(&id.try_into().ok()?)?);
        (!client.is(ClientFlags::KILLED)).then_some(client)
    }

    /// Oldest first.
    pub fn clients_where(&self, wanted: impl Fn(&Client) -> bool) -> Vec<Arc<Client>> {
        let mut clients: Vec<_> = self.clients.iter().map(|client| Arc::clone(&client)).collect();
        clients.retain(|client| !client.is(ClientFlags::KILLED) && wanted(client));
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }
}

impl Client {
    /// Closes it from any thread. From here on it is given no element.
    pub fn kill(&self) {
        self.signal(ClientFlags::KILLED);
        let waiter = self.waiter.lock().clone();
        waiter.inspect(|waiter| _ = waiter.answer_with(|_| {}));
    }

    /// Whether it waits in a blocking command, or for a pause to end.
    pub fn is_blocked(&self) -> bool {
        self.is(ClientFlags::POSTPONED) || self.waiter.lock().is_some()
    }

    /// The path that it connected to, unless it is on TCP.
    pub fn unix_socket(&self) -> Option<String> {
        let Endpoints::Unix = self.endpoints else { return None };
        Some(self.server.settings().unixsocket.as_ref()?.display().to_string())
    }

    /// The peer's `ip:port`, or `path:0` on a Unix socket.
    pub fn address(&self) -> String {
        match self.endpoints {
            Endpoints::Tcp { peer, .. } => peer.to_string(),
            Endpoints::Unix => self.local_address(),
        }
    }

    pub fn local_address(&self) -> String {
        match self.endpoints {
            Endpoints::Tcp { local, .. } => local.to_string(),
            Endpoints::Unix => self.unix_socket().unwrap_or_default() + ":0",
        }
    }
}
