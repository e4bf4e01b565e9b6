//! Runs the node's own writes: changes of its holdings, and the keys that it is handed.
//!
//! They take the way of any command, and so reach the log of effects and respect `maxmemory`.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::{Admission, Batch, Call, Command, Host, Routing, Session, Worker};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::event::Event;
use ebbcache_engine::keyspace::Observer;
use ebbcache_engine::slots::Holdings;
use ebbcache_protocol::{Limits, Parsed, Reply, RequestParser};

use crate::server::Server;

/// The giver has judged the size of the values.
const LIMITS: Limits = Limits {
    max_bulk_bytes: isize::MAX as usize / 2,
    max_arguments: i32::MAX as usize,
    authenticated: true,
};
/// All that a giver has reason to send.
const STORES: [&str; 6] = ["set", "restore", "del", "hset", "hsetex", "pexpireat"];
/// A wait for a lock is usually over within so many tries. After that each follows a nap.
const EAGER_TRIES: usize = 100;
const NAP: Duration = Duration::from_millis(1);

type Edit = Box<dyn Fn(&mut Holdings)>;

pub struct Steward {
    worker: Worker,
    session: Session,
    host: StewardHost,
}

pub struct StewardHost {
    pub server: &'static Server,
    /// What the running `CLUSTER HOLD` is to do to the holdings, as they are once it has its locks.
    pub edit: RefCell<Option<Edit>>,
    failure: Cell<Option<String>>,
}

impl Steward {
    pub fn new(server: &'static Server) -> Self {
        let mut session = Session::new(Arc::clone(&server.engine));
        (session.routing, session.uses_original_names) = (Routing::Off, true);
        let host = StewardHost { server, edit: RefCell::default(), failure: Cell::default() };
        Self { worker: Worker::new(Arc::clone(&server.engine)), session, host }
    }

    pub async fn edit(&mut self, edit: impl Fn(&mut Holdings) + 'static) -> Result<(), String> {
        self.host.edit.replace(Some(Box::new(edit)));
        let outcome = self.run(&[b"cluster", b"hold", b""], &mut [3]).await;
        self.host.edit.take();
        outcome
    }

    /// Gives the number of commands.
    pub async fn store(&mut self, mut commands: &[u8]) -> Result<usize, String> {
        let (mut parser, mut words, mut ends) = (RequestParser::default(), Vec::new(), Vec::new());
        while !commands.is_empty() {
            let before = words.len();
            match parser.parse(commands, &LIMITS, &mut words) {
                Ok(Parsed::Complete { consumed }) if words.len() > before => {
                    commands = &commands[consumed..]
                }
                _ => return Err("its keys are malformed".into()),
            }
            ends.push(words.len());
        }
        self.run(&words, &mut ends).await.map(|()| ends.len())
    }

    /// Gives up if it gets nowhere for the node timeout, since its reasons may no longer hold.
    async fn run(&mut self, mut words: &[&[u8]], mut ends: &mut [usize]) -> Result<(), String> {
        let patience = self.host.server.settings().cluster.timeout();
        let (mut reply, mut tries, mut since) = (Reply::default(), 0, Instant::now());
        while !ends.is_empty() {
            let batch = Batch { words, ends, reply_bytes_max: usize::MAX };
            let done = self.worker.run(&mut self.session, &self.host, batch, &mut reply).done;
            let is_late =
                || (done == 0 && since.elapsed() > patience).then(|| "this node is busy".into());
            if let Some(failure) = self.host.failure.take().or_else(is_late) {
                self.session.end_request();
                return Err(failure);
            } else if done > 0 {
                let ran = ends[done - 1];
                (words, ends, tries, since) = (&words[ran..], &mut ends[done..], 0, Instant::now());
                ends.iter_mut().for_each(|end| *end -= ran);
            } else if tries < EAGER_TRIES {
                tries += 1;
                std::thread::yield_now();
            } else {
                tokio::time::sleep(NAP).await;
            }
            if !ends.is_empty() {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

/// For the keys that are evicted to make room. Those that arrive are not announced.
impl Observer for StewardHost {
    fn key_event(&self, database: usize, event: Event, key: &[u8]) {
        self.server.key_event(database, event, key);
    }

    fn key_changed(&self, key: &[u8], by_command: bool) {
        if !by_command {
            self.server.key_changed(key, by_command);
        }
    }

    fn changes_ended(&self) {
        self.server.changes_ended();
    }

    fn keys_replaced(&self) {
        self.server.messaging.tracking.invalidate_all();
    }
}

impl Host for StewardHost {
    fn admit(&self, call: &Call) -> Admission {
        let (keyspace, command) = (&self.server.engine.keyspace, call.command);
        // That is so on a replica, in a pause and at a stop, when the log must stand still.
        if keyspace.holds_removals() || self.server.is_stopping() {
            return Admission::Refuse(CommandError::new("this node takes no writes just now"));
        }
        let mut is_expected = self.edit.borrow().is_some() || STORES.contains(&command.name);
        command.for_each_key(call.request, |key, _| {
            is_expected &= keyspace.keeps_key(key) && !keyspace.serves_key(key);
        });
        let refusal = CommandError::new("it sent something other than the keys of the slots");
        if is_expected { Admission::Run } else { Admission::Refuse(refusal) }
    }

    fn failed(&self, _command: Option<&Command>, error: &CommandError) {
        self.failure.set(Some(String::from_utf8_lossy(error.as_bytes()).into()));
    }
}
