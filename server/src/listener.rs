//! Listens, turns away the connections that it must, and hands the rest to the workers.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_local;

use crate::client::{Client, Endpoints};
use crate::conditions::Throttle;
use crate::connection::{self, tls};
use crate::server::Server;
use crate::settings::Settings;

/// The pause after a failed accept, so that running out of descriptors does not spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TOO_MANY: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED ebbcache is running in protected mode: no password is set, so it \
    only accepts connections from the loopback interface. Set a password with --requirepass, or, \
    if the network is trusted, start the server with --protected-mode no or with the variable \
    EBBCACHE_PROTECTED_MODE=no.\r\n";

/// A refusal over TLS takes a handshake, outside `maxclients`. Past this many at once, the
/// connection is closed without a word.
static TLS_REFUSALS: Semaphore = Semaphore::const_new(8);

/// A connection on its way to its worker.
pub enum Arrival {
    Plain(Socket, Arc<Client>),
    Tls(Socket, Arc<Client>),
    TlsRefused(Socket, &'static Server, &'static str, SemaphorePermit<'static>),
}

/// The sockets that the settings ask for.
pub fn bind(settings: &Settings) -> io::Result<Vec<Listener>> {
    let mut sockets = Vec::new();
    let ports = [(settings.port, false), (settings.tls.port, true)];
    let places = settings.bind.iter().flat_map(|bind| ports.map(|port| (bind, port)));
    for (bind, (port, is_tls)) in places.filter(|(_, (port, _))| *port != 0) {
        let address = SocketAddr::new(bind.ip, port);
        match listen_on_tcp(address, settings.tcp_backlog) {
            Ok(Listener::Tcp(socket)) if is_tls => {
                tracing::info!("listening for TLS on {address}");
                sockets.push(Listener::Tls(socket));
            }
            Ok(socket) => {
                tracing::info!("listening on {address}");
                sockets.push(socket);
            }
            Err(error) if bind.optional && error.kind() != io::ErrorKind::AddrInUse => {
                tracing::debug!("{error}");
            }
            Err(error) => return Err(error),
        }
    }
    if let Some(path) = &settings.unixsocket {
        sockets.push(listen_on_path(path, settings).map_err(cannot_listen(path.display()))?);
        tracing::info!("listening on {}", path.display());
    }
    if sockets.is_empty() {
        return Err(io::Error::other("nowhere to listen: set port and bind, or unixsocket"));
    }
    Ok(sockets)
}

fn cannot_listen(place: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot listen on {place}: {error}"))
}

pub fn listen_on_tcp(address: SocketAddr, backlog: u32) -> io::Result<Listener> {
    let open = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        TcpListener::from_std(listen(socket, backlog)?.into()).map(Listener::Tcp)
    };
    open().map_err(cannot_listen(address))
}

fn listen_on_path(path: &Path, settings: &Settings) -> io::Result<Listener> {
    // A socket left by a server that was killed is replaced; anything else is not ours to remove.
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    if settings.unixsocketperm != 0 {
        std::fs::set_permissions(path, PermissionsExt::from_mode(settings.unixsocketperm))?;
    }
    UnixListener::from_std(listen(socket, settings.tcp_backlog)?.into()).map(Listener::Unix)
}

fn listen(socket: Socket, backlog: u32) -> io::Result<Socket> {
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub enum Listener {
    Tcp(TcpListener),
    Tls(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    /// The next connection, which belongs to no runtime yet, and its peer if that is on TCP.
    pub async fn accept(&self) -> (Socket, Option<SocketAddr>) {
        loop {
            match self.try_accept().await {
                Ok(connection) => return connection,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    static FAILURES: Throttle = Throttle::new();
                    FAILURES.warn(format_args!("cannot accept a connection: {error}"));
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn try_accept(&self) -> io::Result<(Socket, Option<SocketAddr>)> {
        match self {
            Self::Tcp(listener) | Self::Tls(listener) => {
                let (stream, peer) = listener.accept().await?;
                Ok((stream.into_std()?.into(), Some(peer)))
            }
            Self::Unix(listener) => Ok((listener.accept().await?.0.into_std()?.into(), None)),
        }
    }
}

pub async fn accept_clients(
    server: &'static Server,
    listener: Listener,
    workers: Vec<UnboundedSender<Arrival>>,
) {
    let is_tls = matches!(listener, Listener::Tls(_));
    let arrival = if is_tls { Arrival::Tls } else { Arrival::Plain };
    loop {
        let (mut socket, peer) = listener.accept().await;
        match admit(server, &socket, peer) {
            Ok(Ok(client)) => _ = workers[client.worker()].send(arrival(socket, client)),
            Ok(Err(refusal)) => {
                if refusal == TOO_MANY {
                    server.refusals.connection.note(server.circumstances());
                }
                let count = server.connections_rejected.fetch_add(1, Relaxed) as usize;
                if !is_tls {
                    _ = socket.write_all(refusal.as_bytes());
                } else if let Ok(permit) = TLS_REFUSALS.try_acquire() {
                    let refused = Arrival::TlsRefused(socket, server, refusal, permit);
                    _ = workers[count % workers.len()].send(refused);
                }
            }
            Err(error) => tracing::debug!("a new connection failed: {error}"),
        }
    }
}

/// `is_open` says that the default user needs no password.
fn refusal(
    settings: &Settings,
    peer: Option<SocketAddr>,
    is_open: bool,
    clients: usize,
) -> Option<&'static str> {
    let is_remote = peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback());
    if is_remote && settings.protected_mode && is_open {
        return Some(PROTECTED);
    }
    (clients >= settings.maxclients).then_some(TOO_MANY)
}

/// The new client, or the reply that refuses it.
fn admit(
    server: &'static Server,
    socket: &Socket,
    peer: Option<SocketAddr>,
) -> io::Result<Result<Arc<Client>, &'static str>> {
    let settings = server.settings();
    if let Some(refusal) = refusal(&settings, peer, server.access.is_open(), server.clients.len()) {
        return Ok(Err(refusal));
    }
    let mut endpoints = Endpoints::Unix;
    if let (Some(peer), Some(local)) = (peer, socket.local_addr()?.as_socket()) {
        endpoints = Endpoints::Tcp { peer, local };
        socket.set_tcp_nodelay(true)?;
        #[cfg(target_os = "linux")]
        if let Some(bytes) = settings.socket_buffer_bytes() {
            socket.set_recv_buffer_size(bytes)?;
            socket.set_tcp_notsent_lowat(bytes as u32)?;
        }
        if settings.tcp_keepalive_seconds > 0 {
            // The kernel takes no more than this.
            let idle = Duration::from_secs(settings.tcp_keepalive_seconds.min(32_767).into());
            let probes = TcpKeepalive::new().with_time(idle).with_retries(3);
            socket
                .set_tcp_keepalive(&probes.with_interval((idle / 3).max(Duration::from_secs(1))))?;
        }
    }
    Ok(Ok(Client::register(server, endpoints, socket.as_raw_fd())))
}

/// On a worker: starts a task for each connection that it is handed.
pub async fn receive_clients(mut arrivals: UnboundedReceiver<Arrival>) {
    while let Some(arrival) = arrivals.recv().await {
        match arrival {
            Arrival::Plain(socket, client) if matches!(client.endpoints, Endpoints::Unix) => {
                start(UnixStream::from_std(socket.into()), client, connection::serve);
            }
            Arrival::Plain(socket, client) => {
                start(TcpStream::from_std(socket.into()), client, connection::serve);
            }
            Arrival::Tls(socket, client) => {
                start(TcpStream::from_std(socket.into()), client, tls::serve);
            }
            Arrival::TlsRefused(socket, server, refusal, permit) => {
                let Ok(stream) = TcpStream::from_std(socket.into()) else { continue };
                spawn_local(async move {
                    tls::refuse(server, stream, refusal).await;
                    drop(permit);
                });
            }
        }
    }
}

fn start<S, F: Future<Output = ()> + 'static>(
    stream: io::Result<S>,
    client: Arc<Client>,
    serve: impl FnOnce(S, Arc<Client>) -> F,
) {
    match stream {
        Ok(stream) => drop(spawn_local(serve(stream, client))),
        Err(error) => {
            tracing::warn!("cannot serve a connection: {error}");
            client.unregister();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_refuses_other_machines_while_there_is_no_password() {
        let (protected, trusting) =
            (Settings::default(), Settings { protected_mode: false, ..Settings::default() });
        for local in ["127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(refusal(&protected, Some(local.parse().unwrap()), true, 0), None);
        }
        assert_eq!(refusal(&protected, None, true, 0), None);
        for remote in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            let peer = Some(remote.parse().unwrap());
            assert_eq!(refusal(&protected, peer, true, 0), Some(PROTECTED));
            assert_eq!(refusal(&protected, peer, false, 0), None);
            assert_eq!(refusal(&trusting, peer, true, 0), None);
        }
    }
}
