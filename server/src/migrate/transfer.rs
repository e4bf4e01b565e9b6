//! Sends the requests of a `MIGRATE` to its target, on a thread that starts with the first one.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use ebbcache_engine::keyspace::Held;
use ebbcache_protocol::Frame;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::outgoing::Outgoing;
use crate::settings::Settings;

/// The target has its patience for each piece of this size.
const PIECE_BYTES: usize = 64 << 10;
const REPLY_BYTES_MAX: usize = 4 << 10;
/// Moving keys one by one would use up the machine's ports if each took a new connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS_MAX: usize = 16;

static IDLE: Mutex<Vec<(Target, Outgoing, Instant)>> = Mutex::new(Vec::new());

static THREAD: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let handle = runtime.handle().clone();
    let close_idle = async {
        loop {
            sleep(IDLE_TIME_MAX / 4).await;
            IDLE.lock().retain(|(.., since)| since.elapsed() < IDLE_TIME_MAX);
        }
    };
    let thread = thread::Builder::new().name("migrate".into());
    thread.spawn::<_, ()>(move || runtime.block_on(close_idle)).expect("a thread starts");
    handle
});

#[derive(Clone, PartialEq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// The arguments of `AUTH`, if any.
    pub login: Vec<Vec<u8>>,
    pub database: i64,
    pub patience: Duration,
}

/// Encoded requests.
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub count: usize,
    /// Counts the bytes toward what the process holds.
    pub _held: Held,
}

#[derive(Default)]
pub struct Receipt {
    /// For each request that was answered, whether it succeeded.
    pub accepted: Vec<bool>,
    /// The first thing that went wrong, as an error for the client.
    pub error: Option<String>,
}

/// Dropping the receiver gives the transfer up.
pub fn start(
    target: Target,
    parcel: Parcel,
    settings: Arc<Settings>,
) -> oneshot::Receiver<Receipt> {
    let (mut sender, receiver) = oneshot::channel();
    THREAD.spawn(async move {
        let mut receipt = Receipt::default();
        tokio::select! {
            () = sender.closed() => return,
            outcome = target.deliver(&parcel, &settings, &mut receipt) => {
                receipt.error = outcome.err().or(receipt.error);
            }
        }
        drop(parcel);
        _ = sender.send(receipt);
    });
    receiver
}

impl Target {
    async fn deliver(
        &self,
        parcel: &Parcel,
        settings: &Settings,
        receipt: &mut Receipt,
    ) -> Result<(), String> {
        let mut connection = self.connect(settings).await?;
        for piece in parcel.bytes.chunks(PIECE_BYTES) {
            self.within("writing", connection.send_raw(piece)).await?;
        }
        for _ in 0..parcel.count {
            let outcome =
                accepted(self.within("reading", connection.read_reply(REPLY_BYTES_MAX)).await?);
            receipt.accepted.push(outcome.is_ok());
            receipt.error = receipt.error.take().or(outcome.err());
        }
        let mut idle = IDLE.lock();
        if idle.len() < IDLE_CONNECTIONS_MAX {
            idle.push((self.clone(), connection, Instant::now()));
        }
        Ok(())
    }

    async fn connect(&self, settings: &Settings) -> Result<Outgoing, String> {
        let kept = IDLE.lock().extract_if(.., |(target, ..)| target == self).next();
        // The target may have closed it since.
        if let Some((_, mut connection, _)) = kept
            && self.prepare(&mut connection).await.is_ok()
        {
            return Ok(connection);
        }
        let tls = settings.replication.uses_tls.then(|| settings.tls_for_primary()).transpose();
        let tls = tls.map_err(|cause| format!("ERR {cause}"))?;
        let mut connection =
            self.within("writing", Outgoing::connect(&self.host, self.port, tls)).await?;
        self.prepare(&mut connection).await.map(|()| connection)
    }

    /// No key is sent before these have succeeded, or it could land in another database.
    async fn prepare(&self, connection: &mut Outgoing) -> Result<(), String> {
        let login = (!self.login.is_empty()).then(|| [&[b"AUTH".into()], &self.login[..]].concat());
        let select = vec![b"SELECT".into(), self.database.to_string().into_bytes()];
        for request in login.into_iter().chain([select]) {
            accepted(self.within("reading", connection.call(&request, REPLY_BYTES_MAX)).await?)?;
        }
        Ok(())
    }

    async fn within<T>(
        &self,
        doing: &str,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T, String> {
        let outcome = timeout(self.patience, work).await.ok().and_then(Result::ok);
        outcome.ok_or_else(|| format!("IOERR error or timeout {doing} to target instance"))
    }
}

fn accepted(reply: Frame) -> Result<(), String> {
    match reply {
        Frame::Simple(text) if text == "OK" => Ok(()),
        Frame::Integer(_) => Ok(()),
        Frame::Error(text) => Err(format!("ERR Target instance replied with error: {text}")),
        _ => Err("ERR Target instance gave a reply that was not expected".into()),
    }
}
