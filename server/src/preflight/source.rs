//! The server that is checked. It is left alone for as long as it has worked on each batch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use ebbcache_protocol::{Frame, encode_request};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::url::Url;
use crate::outgoing::Outgoing;
use crate::settings::Settings;

const PATIENCE: Duration = Duration::from_secs(30);
const REPLY_BYTES_MAX: usize = 1 << 30;

pub struct Source {
    connection: Outgoing,
    runtime: Runtime,
    rests_until: Instant,
}

/// Requests that are sent together.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    count: usize,
}

impl Requests {
    pub fn add(&mut self, words: &[impl AsRef<[u8]>]) {
        encode_request(&mut self.bytes, words);
        self.count += 1;
    }
}

async fn within<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = |_| io::Error::other(format!("no answer within {} seconds", PATIENCE.as_secs()));
    timeout(PATIENCE, work).await.map_err(silent)?
}

impl Source {
    pub fn open(url: &Url, settings: &Settings) -> io::Result<Self> {
        let tls = url.uses_tls.then(|| settings.tls_for_primary()).transpose();
        let tls = tls.map_err(|it| io::Error::other(it.replace("tls-replication", "rediss://")))?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connection = runtime.block_on(within(Outgoing::connect(&url.host, url.port, tls)))?;
        let mut source = Self { connection, runtime, rests_until: Instant::now() };
        source.log_in(url)?;
        // A server may lack any of these. The second keeps what is read from seeming to be in use.
        for request in ["CLIENT SETNAME ebbcache-preflight", "CLIENT NO-TOUCH ON", "READONLY"] {
            source.ask(request)?;
        }
        Ok(source)
    }

    /// An error of the server's is never shown whole, since it may quote the password.
    fn log_in(&mut self, url: &Url) -> io::Result<()> {
        let variable = env::var_os("REDISCLI_AUTH").unwrap_or_default();
        let password =
            if url.password.is_empty() { variable.as_encoded_bytes() } else { &url.password };
        let mut login = vec![b"AUTH", &url.user[..], password];
        login.retain(|word| !word.is_empty());
        if !password.is_empty() && matches!(self.call(&login)?, Frame::Error(_)) {
            return Err(io::Error::other("it refused the user or the password"));
        }
        let Frame::Error(error) = self.ask("PING")? else { return Ok(()) };
        Err(io::Error::other(match error.split(' ').next() {
            Some("NOAUTH") => "it needs a password; give one in the URL or in REDISCLI_AUTH",
            Some("DENIED") => "it is in protected mode; run the check on its own machine",
            Some("LOADING" | "BUSY") => "it is loading or running a script; try again later",
            _ => return Ok(()),
        }))
    }

    pub fn exchange(&mut self, requests: Requests) -> io::Result<Vec<Frame>> {
        thread::sleep(self.rests_until.saturating_duration_since(Instant::now()));
        let (started, connection) = (Instant::now(), &mut self.connection);
        let replies = self.runtime.block_on(within(async {
            connection.send_raw(&requests.bytes).await?;
            let mut replies = Vec::with_capacity(requests.count);
            while replies.len() < requests.count {
                replies.push(connection.read_reply(REPLY_BYTES_MAX).await?);
            }
            Ok(replies)
        }));
        self.rests_until = Instant::now() + started.elapsed();
        replies
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        let mut requests = Requests::default();
        requests.add(words);
        Ok(self.exchange(requests)?.remove(0))
    }

    /// For a request whose words have no spaces in them.
    pub fn ask(&mut self, request: &str) -> io::Result<Frame> {
        self.call(&request.split(' ').collect::<Vec<_>>())
    }

    /// The fields of a section of `INFO`, or `None` if it is refused.
    pub fn info(&mut self, section: &str) -> io::Result<Option<Info>> {
        let Frame::Bulk(text) = self.call(&["INFO", section])? else { return Ok(None) };
        let text =
            String::from_utf8_lossy(&text).replace(|it: char| it.is_control() && it != '\n', "");
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Ok(Some(fields.map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

pub type Info = BTreeMap<String, String>;

/// The number called `name` in a value of `INFO` such as `keys=1,expires=0`.
pub fn number_in(value: &str, name: &str) -> u64 {
    let number = |part: &str| part.strip_prefix(name)?.strip_prefix('=')?.parse().ok();
    value.split(',').find_map(number).unwrap_or(0)
}

/// The strings in a reply, however they are nested.
pub fn strings(reply: Frame) -> Vec<Vec<u8>> {
    match reply {
        Frame::Bulk(bytes) => vec![bytes],
        Frame::Array(items) => items.into_iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
