//! Sends the requests of a `MIGRATE` to its target, in a task on the client's own worker.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbcache_engine::keyspace::Held;
use ebbcache_protocol::Frame;
use tokio::sync::oneshot;
use tokio::task::{spawn_local, yield_now};
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::outgoing::Outgoing;
use crate::settings::Settings;

/// The target has its patience for each piece of this size.
const PIECE_BYTES: usize = 64 << 10;
const REPLY_BYTES_MAX: usize = 4 << 10;
/// Moving keys one by one would use up the machine's ports if each took a new connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS_MAX: usize = 16;

thread_local! {
    /// Each is logged in, and has its database selected.
    static IDLE: RefCell<Vec<(Target, Outgoing, Instant)>> = {
        spawn_local(close_idle());
        RefCell::default()
    };
}

async fn close_idle() {
    loop {
        sleep(IDLE_TIME_MAX / 4).await;
        IDLE.with_borrow_mut(|idle| idle.retain(|(.., since)| since.elapsed() < IDLE_TIME_MAX));
    }
}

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

struct Failure {
    /// For the client.
    error: String,
    /// The connection broke, as one does that the target has closed while it was idle.
    is_broken: bool,
}

impl From<String> for Failure {
    fn from(error: String) -> Self {
        Self { error, is_broken: false }
    }
}

/// Rings the client once the receipt is there. Dropping the receiver gives the transfer up.
pub fn start(target: Target, parcel: Parcel, client: Arc<Client>) -> oneshot::Receiver<Receipt> {
    let (mut sender, receiver) = oneshot::channel();
    let (server, worker) = (client.server, client.worker());
    let transfer = async move {
        let (mut receipt, settings) = (Receipt::default(), server.settings());
        tokio::select! {
            () = sender.closed() => return,
            outcome = target.deliver(&parcel, &settings, &mut receipt) => {
                receipt.error = outcome.err().map(|failure| failure.error).or(receipt.error);
            }
        }
        drop(parcel);
        _ = sender.send(receipt);
        client.mailbox.ring();
    };
    server.crew.hand_to(worker, || drop(spawn_local(transfer)));
    receiver
}

impl Target {
    async fn deliver(
        &self,
        parcel: &Parcel,
        settings: &Settings,
        receipt: &mut Receipt,
    ) -> Result<(), Failure> {
        let kept = IDLE.with_borrow_mut(|idle| idle.extract_if(.., |it| it.0 == *self).next());
        if let Some((_, connection, _)) = kept {
            match self.send(connection, parcel, receipt).await {
                Err(failure) if failure.is_broken && receipt.accepted.is_empty() => {}
                outcome => return outcome,
            }
        }
        self.send(Box::pin(self.connect(settings)).await?, parcel, receipt).await
    }

    /// Keeps the connection if every request is answered.
    async fn send(
        &self,
        mut connection: Outgoing,
        parcel: &Parcel,
        receipt: &mut Receipt,
    ) -> Result<(), Failure> {
        for (at, piece) in parcel.bytes.chunks(PIECE_BYTES).enumerate() {
            if at > 0 {
                yield_now().await;
            }
            self.within("writing", connection.send_raw(piece)).await?;
        }
        for _ in 0..parcel.count {
            let outcome =
                accepted(self.within("reading", connection.read_reply(REPLY_BYTES_MAX)).await?);
            receipt.accepted.push(outcome.is_ok());
            receipt.error = receipt.error.take().or(outcome.err());
        }
        IDLE.with_borrow_mut(|idle| {
            if idle.len() < IDLE_CONNECTIONS_MAX {
                idle.push((self.clone(), connection, Instant::now()));
            }
        });
        Ok(())
    }

    async fn connect(&self, settings: &Settings) -> Result<Outgoing, Failure> {
        let tls = settings.replication.uses_tls.then(|| settings.tls_for_primary()).transpose();
        let tls = tls.map_err(|cause| format!("ERR {cause}"))?;
        let mut connection =
            self.within("writing", Outgoing::connect(&self.host, self.port, tls)).await?;
        self.prepare(&mut connection).await.map(|()| connection)
    }

    /// No key is sent before these have succeeded, or it could land in another database.
    async fn prepare(&self, connection: &mut Outgoing) -> Result<(), Failure> {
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
    ) -> Result<T, Failure> {
        let is_broken = match timeout(self.patience, work).await {
            Ok(Ok(value)) => return Ok(value),
            outcome => outcome.is_ok(),
        };
        Err(Failure {
            error: format!("IOERR error or timeout {doing} to target instance"),
            is_broken,
        })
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
