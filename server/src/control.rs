//! `--check-health` and `--reload`: the program as a client of the server that the same settings
//! describe. They are for places that have no other client, such as the container image.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use ebbcache_protocol::encode_request;
use ebbcache_protocol::quoting::quote;
use socket2::{SockAddr, Socket, Type};

use crate::settings::Settings;

const PATIENCE: Duration = Duration::from_secs(4);
/// The reply to `CONFIG SET` waits for what the change sets off, such as dropping keys.
const RELOAD_PATIENCE: Duration = Duration::from_secs(60);
const REPLY_BYTES_MAX: u64 = 4096;

/// Succeeds if the server answers at all. `QUIT` needs no password and counts as no error, and a
/// TLS port answers it with an alert.
pub fn check_health(settings: &Settings) -> io::Result<()> {
    let port = if settings.port == 0 { settings.tls.port } else { settings.port };
    let mut socket = connect(settings, port, PATIENCE)?;
    socket.write_all(b"QUIT\r\n")?;
    socket.read_exact(&mut [0]).map_err(no_answer)
}

/// Gives the running server the value that `name` has in `settings`, and returns that value.
pub fn reload(settings: &Settings, name: &[u8]) -> io::Result<Vec<u8>> {
    let mut matches = settings.get(std::slice::from_ref(&name)).into_iter();
    let Some((_, value)) = matches.find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        return Err(io::Error::other(format!("unknown setting {}", quote(name))));
    };
    let named = |it: &'static str| settings.renames.new_name(it).unwrap_or(it.as_bytes());
    let mut server = BufReader::new(connect(settings, settings.port, RELOAD_PATIENCE)?);
    if !settings.requirepass.is_empty() {
        call(&mut server, &[named("auth"), &settings.requirepass])?;
    }
    call(&mut server, &[named("config"), b"SET", name, &value])?;
    Ok(value)
}

/// Sends a request whose reply should be `OK`.
fn call(server: &mut BufReader<Socket>, words: &[&[u8]]) -> io::Result<()> {
    let (mut request, mut reply) = (Vec::new(), String::new());
    encode_request(&mut request, words);
    server.get_mut().write_all(&request)?;
    server.take(REPLY_BYTES_MAX).read_line(&mut reply).map_err(no_answer)?;
    match reply.trim_end() {
        "+OK" => Ok(()),
        "" => Err(no_answer(io::ErrorKind::UnexpectedEof.into())),
        refusal => Err(io::Error::other(format!("the server answered {refusal}"))),
    }
}

fn no_answer(error: io::Error) -> io::Error {
    // A socket's timeout shows as `WouldBlock`.
    let is_late = error.kind() == io::ErrorKind::WouldBlock;
    let kind = if is_late { io::ErrorKind::TimedOut } else { error.kind() };
    io::Error::new(kind, format!("the server did not answer: {kind}"))
}

fn connect(settings: &Settings, port: u16, patience: Duration) -> io::Result<Socket> {
    let (address, place) = address(settings, port)?;
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_read_timeout(Some(patience))?;
    // On Linux this bounds `connect` too.
    socket.set_write_timeout(Some(patience))?;
    match socket.connect(&address) {
        Ok(()) => Ok(socket),
        Err(error) => Err(io::Error::new(error.kind(), format!("cannot reach {place}: {error}"))),
    }
}

/// The Unix socket if there is one, since it stays put whatever is done to the ports.
fn address(settings: &Settings, port: u16) -> io::Result<(SockAddr, String)> {
    if let Some(path) = settings.unixsocket.as_ref().map(|path| settings.process.resolve(path)) {
        return Ok((SockAddr::unix(&path)?, path.display().to_string()));
    }
    // An optional address may be one that the machine lacks.
    let bind = settings.bind.iter().min_by_key(|bind| bind.optional).filter(|_| port != 0);
    let ip = match bind.ok_or_else(|| io::Error::other("this needs unixsocket or port"))?.ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let address = SocketAddr::new(ip, port);
    Ok((address.into(), address.to_string()))
}
