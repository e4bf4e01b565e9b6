//! Starts the threads, and stops cleanly.
//!
//! ```text
//! main thread:  accept, signals, metrics --sockets--> worker 0..n: connections, housekeeping
//! snapshot:     the load, and each save, with helpers while it lasts
//! journal:      writes the append-only file; journal-sync syncs it, and rewrite rewrites it
//! replica:      on a replica, the link to its primary
//! cluster:      on a cluster node, the links to the others
//! replicas:     moves what they have yet to be sent to the disk, and watches their links
//! ```

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use ebbcache_engine::keyspace::Maintenance;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;

use crate::VERSION;
use crate::client::{ClientFlags, memory};
use crate::figures::Traffic;
use crate::journal::rewriting;
use crate::journal::starting::Start;
use crate::listener::{self, Arrival, Listener};
use crate::oversight::{self, LatencyEvent};
use crate::process::Process;
use crate::replication::replica;
use crate::server::Server;
use crate::settings::Settings;
use crate::snapshots::Folder;
use crate::{cluster, commands, conditions, huge_pages, metrics, opening, worker};

/// Scripts recurse on a worker's stack.
const WORKER_STACK_BYTES: usize = 8 << 20;
/// How long a stop waits for clients to take the replies that they are owed.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// The first clients wait this long for the load, so that a short one refuses nobody.
const LOAD_PATIENCE: Duration = Duration::from_millis(250);
/// How often a stop looks for busy scripts.
const SCRIPT_CHECK_PERIOD: Duration = Duration::from_millis(100);
/// Descriptors for listeners, event loops, scrapes and files.
const DESCRIPTORS_KEPT: u64 = 32;

/// Runs the server until it is told to stop. It may fork, so no other thread may be running.
pub fn serve(mut settings: Settings) -> io::Result<()> {
    let mut process = Process::start(&settings)?;
    tracing::info!("ebbcache {VERSION} starting with {} worker threads", settings.threads);
    settings.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    fit_clients_to_descriptors(&mut settings)?;
    Folder::new(&settings).await_predecessor();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let has_logfile = settings.process.logfile.is_some();
    runtime.block_on(run(settings, &mut process)).inspect_err(|error| {
        if has_logfile {
            tracing::error!("{error}");
        }
    })
}

fn fit_clients_to_descriptors(settings: &mut Settings) -> io::Result<()> {
    let kept = DESCRIPTORS_KEPT + 5 * settings.threads as u64;
    let allowed = rlimit::increase_nofile_limit(u64::MAX)?.saturating_sub(kept).max(1);
    settings.clients_possible = allowed.try_into().unwrap_or(usize::MAX);
    if settings.clients_possible < settings.maxclients {
        tracing::warn!("maxclients is lowered to {allowed} to fit the limit on open files");
        settings.maxclients = settings.clients_possible;
    }
    Ok(())
}

async fn run(settings: Settings, process: &mut Process) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A limit on the size of files then fails a save, instead of ending the process.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    // Log rotation sends it, and it would end the process without a snapshot.
    drop(signal(SignalKind::hangup())?);
    let server = Server::new(settings, &commands::REGISTRY);
    server.access.load_users(None).map_err(io::Error::other)?;
    let sockets = (listener::bind(&server.settings())?, metrics::bind(&server.settings())?);
    let mut listening = JoinSet::new();
    let serving = async {
        start(server, sockets, &mut listening).await?;
        tracing::info!("Ready to accept connections");
        process.report_ready(&server.settings())?;
        std::future::pending().await
    };
    let mut started: io::Result<()> = Ok(());
    // With `serving` first, a stop never finds the folder unclaimed and the file not yet looked at.
    tokio::select! {
        biased;
        failure = serving => started = failure,
        _ = terminate.recv() => server.stop(server.settings().snapshots.on_sigterm),
        _ = interrupt.recv() => server.stop(server.settings().snapshots.on_sigint),
        () = server.stopped() => {}
    }
    listening.shutdown().await;
    server.settings().unixsocket.iter().for_each(|path| _ = std::fs::remove_file(path));
    let outcome = async {
        started?;
        tracing::info!("stopping");
        process.report_stopping();
        tokio::spawn(kill_scripts(server));
        finish_clients(server).await;
        if !server.snapshots.is_stop_urgent() {
            server.replication.primary.let_replicas_catch_up().await;
        }
        // The next start would take an empty snapshot for its data, and empty the replicas.
        if server.replication.following.status().emptied_until.is_some() {
            return Ok(());
        }
        tokio::task::spawn_blocking(|| store_at_stop(server)).await?
    };
    let outcome = outcome.await;
    server.snapshots.folder.release();
    outcome
}

/// A failure of the snapshot or of the append-only file does not cost the other.
fn store_at_stop(server: &Server) -> io::Result<()> {
    let completed = rewriting::complete(server);
    let saved = server.snapshots.save_at_stop(|| server.scripting.busy.any());
    let finished = rewriting::finish(server, matches!(saved, Ok(true)));
    completed.and(saved).and(finished)
}

/// Returns once the data is loaded and clients are being accepted.
async fn start(
    server: &'static Server,
    (sockets, metrics_socket): (Vec<Listener>, Option<Listener>),
    listening: &mut JoinSet<()>,
) -> io::Result<()> {
    let workers = (0..server.workers.len()).map(|index| start_worker(server, index));
    let workers = workers.collect::<io::Result<Vec<_>>>()?;
    let tend = || server.replication.primary.tend(&server.snapshots.folder);
    std::thread::Builder::new().name("replicas".into()).spawn(tend)?;
    server.replication.primary.follow_settings();
    huge_pages::exempt_present_mappings();
    huge_pages::allow(server.settings().engine.huge_pages);
    tokio::spawn(memory::keep_within_bounds(server));
    replica::role::restore(server)?;
    opening::log(server);
    let start = Start::begin(server)?;
    let patience = if start.is_empty() { Duration::MAX } else { LOAD_PATIENCE };
    if start.is_empty() {
        replica::guard::begin_empty(server);
    }
    if server.replication.lineage.history().is_shared {
        server.replication.primary.keep_backlog();
    }
    let mut loading = pin!(start.finish(server));
    let is_loaded = tokio::time::timeout(patience, &mut loading).await.ok().transpose()?.is_some();
    cluster::thread::start(server)?;
    for socket in sockets {
        listening.spawn(listener::accept_clients(server, socket, workers.clone()));
    }
    if let Some(socket) = metrics_socket {
        tokio::spawn(metrics::accept_scrapers(server, socket));
    }
    tokio::spawn(server.history.keep(|| read_usage(server)));
    tokio::spawn(conditions::watch(server));
    let fixed = || Some(server.settings().active_threads).filter(|&threads| threads > 0);
    tokio::spawn(server.crew.follow_demand(fixed));
    tokio::spawn(server.snapshots.tend());
    tokio::spawn(crate::certificates::keep_current(server));
    tokio::spawn(server.oversight.pause.end_when_due());
    tokio::spawn(rewriting::tend(server));
    if !is_loaded {
        loading.await?;
    }
    cluster::thread::begin(server);
    tokio::spawn(replica::guard::watch(server));
    tokio::spawn(replica::link::start_when_needed(server));
    Ok(())
}

fn read_usage(server: &Server) -> (usize, Traffic) {
    let commands = server.engine.totals().calls();
    let traffic = Traffic { commands, bytes_in: server.bytes_in(), bytes_out: server.bytes_out() };
    (server.engine.keyspace.used_memory(), traffic)
}

fn start_worker(server: &'static Server, index: usize) -> io::Result<UnboundedSender<Arrival>> {
    let (sender, arrivals) = mpsc::unbounded_channel();
    let work = move || {
        if server.settings().io_uring {
            match worker::batch::open() {
                _ if index > 0 => {}
                Ok(()) => tracing::info!("system calls are batched with io_uring"),
                Err(error) => {
                    tracing::info!("serving without io_uring, which is not available: {error}")
                }
            }
        }
        let main = async move {
            tokio::task::spawn_local(keep_house(server, index));
            tokio::task::spawn_local(compress(server));
            tokio::task::spawn_local(oversight::close_idle_clients(server, index));
            listener::receive_clients(arrivals).await;
        };
        worker::run(server.crew.member(index), main).expect("a worker's runtime starts");
    };
    let thread = std::thread::Builder::new().name(format!("worker-{index}"));
    thread.stack_size(WORKER_STACK_BYTES).spawn(work)?;
    Ok(sender)
}

async fn keep_house(server: &'static Server, index: usize) {
    let (engine, mut trimmed) = (&server.engine, Instant::now());
    let mut maintenance =
        Maintenance::new(index, server.workers.len(), engine.keyspace.shard_count());
    loop {
        let pause = maintain(server, &mut maintenance);
        rest(if server.messaging.tracking.trim() { Duration::ZERO } else { pause }).await;
        if trimmed.elapsed() > Duration::from_secs(1) {
            trimmed = Instant::now();
            worker::buffers::trim();
            mimalloc::collect(false);
        }
    }
}

/// Goes on while clients are paused, since it changes no value.
async fn compress(server: &'static Server) {
    loop {
        rest(worker::with_engine(&server.engine, |worker| worker.compress(server))).await;
    }
}

/// Lets the worker's clients have a turn at least.
async fn rest(pause: Duration) {
    match pause {
        Duration::ZERO => tokio::task::yield_now().await,
        pause => tokio::time::sleep(pause).await,
    }
}

/// Does a slice of housekeeping. Gives the time until the next.
fn maintain(server: &Server, maintenance: &mut Maintenance) -> Duration {
    let started = Instant::now();
    let rest = worker::with_engine(&server.engine, |worker| worker.maintain(maintenance, server));
    server.oversight.note_latency(LatencyEvent::ExpireCycle, started.elapsed());
    rest
}

/// A busy script that has not written must not cost the last snapshot. There may be none.
async fn kill_scripts(server: &Server) {
    loop {
        tokio::time::sleep(SCRIPT_CHECK_PERIOD).await;
        server.scripting.busy.kill_all();
    }
}

async fn finish_clients(server: &Server) {
    server.clients.iter().for_each(|client| client.signal(ClientFlags::DRAINING));
    let started = Instant::now();
    // A busy script may never end, and its worker has been serving the other clients.
    let is_stuck = || server.scripting.busy.any();
    let has_clients = || server.clients.iter().any(|client| !client.is(ClientFlags::REPLICA));
    while has_clients() && !is_stuck() && started.elapsed() < STOP_PATIENCE {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
