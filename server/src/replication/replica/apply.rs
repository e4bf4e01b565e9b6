//! Applies the primary's commands, in batches, and adds their bytes to this server's own log.
//!
//! A write is added while its shards are still held, so that a snapshot's cut agrees with its
//! offset. What changes nothing is added with the next write, or at the end of the batch. A
//! transaction is added whole, so a link that breaks inside one goes on from its start.
//!
//! The primary sends only what has succeeded there. So any error means that the two differ, and
//! nothing more is applied.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::Duration;

use ebbcache_engine::dispatch::{
    Admission, Batch, Call, Command, Effect, Flags, Host, Origin, Session, Stop, Worker,
};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::event::Event;
use ebbcache_engine::keyspace::{Held, Observer};
use ebbcache_protocol::{Limits, Parsed, Reply, RequestParser};

use super::wire::{Fault, READ_BYTES, printable};
use crate::client::{Client, ClientFlags, Endpoints};
use crate::server::Server;

const BATCH_REQUESTS: usize = 256;
/// Whoever wrote a log has judged the size of its requests.
pub const LOG_LIMITS: Limits = Limits {
    max_bulk_bytes: isize::MAX as usize / 2,
    max_arguments: i32::MAX as usize,
    authenticated: true,
};
/// A wait for a lock is usually over within so many tries. After that each follows a nap.
const EAGER_TRIES: usize = 100;
const NAP: Duration = Duration::from_micros(200);
const NOT_ALLOWED: CommandError =
    CommandError::new("ERR a log of changes may not hold this command");

pub struct Applier<'w> {
    link: LinkHost,
    runner: Runner<'w>,
    parser: RequestParser,
    /// Where the first request that has not run starts in the input.
    parsed: usize,
    held: Held,
}

struct Runner<'w> {
    worker: &'w mut Worker,
    session: Session,
    reply: Reply,
    /// How many requests of the last run it has begun.
    begun: usize,
}

/// The link as the engine sees it.
struct LinkHost {
    client: Arc<Client>,
    /// From the first byte that is not in the log.
    input: Vec<u8>,
    /// How much of that has been added since. `None` while the commands are the link's own.
    relayed: Cell<Option<usize>>,
    /// The command, and its error.
    failure: OnceCell<(&'static str, String)>,
    /// The requests of this run that have come before any failure.
    succeeded: Cell<usize>,
    /// A file has none, or its threads would wait for each other. No role changes during a load.
    term: Option<u64>,
}

impl<'w> Applier<'w> {
    /// Lists the link among the clients.
    pub fn new(
        server: &'static Server,
        worker: &'w mut Worker,
        (endpoints, fd): (Endpoints, i32),
        term: Option<u64>,
    ) -> Self {
        let client = Client::register(server, endpoints, fd);
        client.set(ClientFlags::PRIMARY | ClientFlags::NO_EVICT, true);
        let mut session = Session::new(Arc::clone(&server.engine));
        session.replays = true;
        let (relayed, failure, succeeded) = Default::default();
        Self {
            link: LinkHost { client, input: Vec::new(), relayed, failure, succeeded, term },
            runner: Runner { worker, session, reply: Reply::default(), begun: 0 },
            parser: RequestParser::default(),
            parsed: 0,
            held: server.engine.keyspace.new_held(),
        }
    }

    /// For the append-only file, while the server loads.
    pub fn for_file(server: &'static Server, worker: &'w mut Worker) -> Self {
        Self::new(server, worker, (Endpoints::Unix, -1), None)
    }

    /// Runs requests of the append-only file, up to the first that fails. Gives its index and error.
    pub fn replay(&mut self, words: &[&[u8]], ends: &mut [usize]) -> Result<(), (usize, String)> {
        self.link.succeeded.set(0);
        self.runner.run(&self.link, words, ends).map_err(|_| match self.link.failure.take() {
            Some((_, error)) => (self.link.succeeded.get(), error),
            None => (self.runner.begun.saturating_sub(1), "it cannot run".into()),
        })
    }

    pub fn database(&self) -> usize {
        self.runner.session.database()
    }

    pub fn select(&mut self, database: usize) -> Result<(), String> {
        if database == self.database() {
            return Ok(());
        }
        self.replay(&[b"select", database.to_string().as_bytes()], &mut [2]).map_err(|it| it.1)
    }

    pub fn worker(&mut self) -> &mut Worker {
        self.runner.worker
    }

    pub(super) fn client(&self) -> &Arc<Client> {
        &self.link.client
    }

    /// Runs `work` unless the role has changed, and keeps it from changing meanwhile.
    pub(super) fn in_term(&self, work: impl FnOnce()) -> Result<(), Fault> {
        self.link.in_term(work)
    }

    /// Drops every key and function.
    pub(super) fn drop_all(&mut self) -> Result<(), Fault> {
        self.link.failure.take();
        self.runner.run(&self.link, &[b"function", b"flush", b"flushall"], &mut [2, 3])
    }

    /// Follows the copy, if there was one: what comes next goes on from the end of the log.
    pub fn begin(&mut self, input: Vec<u8>) -> Result<(), Fault> {
        let log = self.link.client.server.engine.keyspace.log();
        let database = log.end().database.unwrap_or(0).to_string();
        // Not with `select`, whose error does not tell a changed role from a failure.
        self.runner.run(&self.link, &[b"select", database.as_bytes()], &mut [2])?;
        (self.link.input, self.link.relayed) = (input, Cell::new(Some(0)));
        Ok(())
    }

    /// Where to add the primary's next bytes. `None` if the process has no memory for them, and for
    /// the data that they may become.
    pub fn input(&mut self) -> Option<&mut Vec<u8>> {
        let (input, keyspace) = (&mut self.link.input, &self.link.client.server.engine.keyspace);
        let is_full = input.capacity() - input.len() < READ_BYTES / 2;
        let growth = if is_full { READ_BYTES.max(input.len() / 4) } else { 0 };
        if !keyspace.can_survive(growth + input.len() + 2 * READ_BYTES) {
            return None;
        }
        input.reserve_exact(growth);
        self.held.set(input.capacity() + self.runner.session.held_bytes());
        Some(input)
    }

    /// Applies every whole request of the input. Says whether the primary has asked for the offset.
    pub fn apply(&mut self) -> Result<bool, Fault> {
        let (link, runner) = (&self.link, &mut self.runner);
        let (mut words, mut ends, mut is_asked) = (Vec::new(), Vec::new(), false);
        loop {
            let before = self.parsed;
            while ends.len() < BATCH_REQUESTS
                && let Some(len) = parse(&mut self.parser, &link.input[self.parsed..], &mut words)?
            {
                self.parsed += len;
                let start = ends.last().copied().unwrap_or(0);
                match purpose(&words[start..]) {
                    Purpose::Apply => ends.push(words.len()),
                    purpose => {
                        is_asked |= purpose == Purpose::AskOffset;
                        words.truncate(start);
                    }
                }
            }
            if self.parsed == before {
                break;
            }
            runner.run(link, &words, &mut ends)?;
            words.clear();
            ends.clear();
        }
        if runner.session.queued().is_none() {
            link.in_term(|| link.relay_to(self.parsed, runner.session.database()))?;
        }
        link.client.server.engine.keyspace.log().wake_readers();
        let relayed = link.relayed.replace(Some(0)).expect("it has begun");
        self.parsed -= relayed;
        let input = &mut self.link.input;
        input.drain(..relayed);
        if input.capacity() > 4 * READ_BYTES.max(input.len()) {
            input.shrink_to(input.len() + READ_BYTES);
        }
        Ok(is_asked)
    }
}

impl Drop for Applier<'_> {
    fn drop(&mut self) {
        let client = &self.link.client;
        client.set(ClientFlags::KILLED, true);
        client.account().close();
        client.unregister();
    }
}

/// The length of the request at the start of `input`, if it is all there.
#[inline]
fn parse<'a>(
    parser: &mut RequestParser,
    input: &'a [u8],
    words: &mut Vec<&'a [u8]>,
) -> Result<Option<usize>, Fault> {
    let malformed = |cause| Fault::Fatal(format!("the primary sent no command: {cause}"));
    match input {
        [] => Ok(None),
        [b'\n', ..] => Ok(Some(1)),
        [b'*', ..] => match parser.parse(input, &LOG_LIMITS, words) {
            Ok(Parsed::Complete { consumed }) => Ok(Some(consumed)),
            Ok(_) => Ok(None),
            Err(error) => Err(malformed(printable(error.to_string().as_bytes()))),
        },
        _ => Err(malformed(printable(&input[..input.len().min(20)]))),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Apply,
    AskOffset,
    /// It only counts toward the offset.
    None,
}

/// Whether it is to be run, and not only passed over.
#[inline]
pub fn is_applied(request: &[&[u8]]) -> bool {
    purpose(request) == Purpose::Apply
}

#[inline]
fn purpose(request: &[&[u8]]) -> Purpose {
    let is =
        |at: usize, name: &[u8]| request.get(at).is_some_and(|it| it.eq_ignore_ascii_case(name));
    if is(0, b"replconf") && is(1, b"getack") {
        Purpose::AskOffset
    // Redis 6.2 sends its cache of scripts too, though it sends their effects and not their calls.
    } else if request.is_empty() || is(0, b"ping") || is(0, b"replconf") || is(0, b"script") {
        Purpose::None
    } else {
        Purpose::Apply
    }
}

impl Runner<'_> {
    /// Runs all the requests, and waits for their locks as long as it takes.
    fn run(
        &mut self,
        link: &LinkHost,
        mut words: &[&[u8]],
        mut ends: &mut [usize],
    ) -> Result<(), Fault> {
        let (client, mut tries) = (&link.client, 0);
        self.begun = 0;
        while !ends.is_empty() {
            let batch = Batch { words, ends, reply_bytes_max: READ_BYTES };
            let run = || self.worker.run(&mut self.session, link, batch, &mut self.reply);
            let progress = link.in_term(run)?;
            self.reply.clear();
            client.activity.commands.add(progress.done as u64);
            self.begun += progress.done;
            if let Some((name, error)) = link.failure.get() {
                return Err(Fault::Fatal(format!("{name} from the primary failed: {error}")));
            } else if progress.stop == Stop::Blocked {
                return Err(Fault::Fatal("the primary sent a command that blocks".into()));
            } else if progress.done > 0 {
                let ran = ends[progress.done - 1];
                (words, ends, tries) = (&words[ran..], &mut ends[progress.done..], 0);
                ends.iter_mut().for_each(|end| *end -= ran);
            } else if client.server.is_stopping() {
                return Err(Fault::Broken("the server is stopping".into()));
            } else {
                tries += 1;
                if tries < EAGER_TRIES { std::thread::yield_now() } else { std::thread::sleep(NAP) }
            }
        }
        Ok(())
    }
}

impl LinkHost {
    fn in_term<R>(&self, work: impl FnOnce() -> R) -> Result<R, Fault> {
        let Some(term) = self.term else { return Ok(work()) };
        let held = self.client.server.replication.following.hold_term_if(term);
        held.map(|_term| work()).ok_or_else(|| Fault::Broken("the role has changed".into()))
    }

    #[inline]
    fn relay_to(&self, end: usize, database: usize) {
        if let Some(start) = self.relayed.get().filter(|&start| start < end) {
            self.client.server.engine.keyspace.log().relay(&self.input[start..end], database);
            self.relayed.set(Some(end));
        }
    }
}

impl Observer for LinkHost {
    fn key_event(&self, database: usize, event: Event, key: &[u8]) {
        self.client.key_event(database, event, key);
    }

    fn field_event(&self, database: usize, event: Event, key: &[u8], fields: &[&[u8]]) {
        self.client.field_event(database, event, key, fields);
    }

    fn key_changed(&self, key: &[u8], by_command: bool) {
        self.client.key_changed(key, by_command);
    }

    fn changes_ended(&self) {
        self.client.changes_ended();
    }

    fn keys_replaced(&self) {
        self.client.keys_replaced();
    }

    /// The snapshot file outlasts a flush that only makes way for a copy.
    fn flushed_all(&self) {
        if self.relayed.get().is_some() {
            self.client.flushed_all();
        }
    }
}

impl Host for LinkHost {
    fn stands_for(&self) -> Option<&dyn Host> {
        Some(&*self.client)
    }

    /// A primary may change keys and functions, and publish. It may not run code or administer.
    #[inline]
    fn admit(&self, call: &Call) -> Admission {
        let command = call.command;
        if self.failure.get().is_some() {
            Admission::Defer
        } else if command.is(Flags::ADMIN | Flags::RUNS_SCRIPT) {
            Admission::Refuse(NOT_ALLOWED)
        } else if command.effect() != Effect::None
            || ["select", "multi", "exec"].contains(&command.name)
        {
            Admission::Run
        } else {
            Admission::Refuse(NOT_ALLOWED)
        }
    }

    fn failed(&self, command: Option<&Command>, error: &CommandError) {
        let (name, error) = (command.map_or("a command", |it| it.name), error.as_bytes());
        self.failure.get_or_init(|| (name, printable(error)));
    }

    #[inline]
    fn executed(&self, call: &Call, nanos: u64, database: usize) {
        self.client.executed(call, nanos, database);
        if call.origin != Origin::Client || self.failure.get().is_some() {
            return;
        }
        self.succeeded.update(|count| count + 1);
        if self.relayed.get().is_some() && call.effect(self) != Effect::None {
            let last = call.request.last().expect("a request has a word").as_ptr_range().end;
            self.relay_to(last.addr() - self.input.as_ptr().addr() + b"\r\n".len(), database);
        }
    }
}
