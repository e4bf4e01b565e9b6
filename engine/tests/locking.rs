//! The shard locks under `shuttle`, which picks the order in which threads reach each atomic.
//!
//! The locks spin and retry, so a deadlock shows as a run that passes the limit on steps.

#[allow(dead_code, unused_imports, reason = "the engine uses the rest")]
#[path = "../src/keyspace/lock/mod.rs"]
mod lock;

mod sync {
    use std::cell::Cell;

    pub use shuttle::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
    pub use shuttle::thread::yield_now as spin_loop;

    pub const SPINS: usize = 2;

    thread_local! {
        /// All of a run's threads share one real thread, and so one clock.
        pub static NOW: Cell<u32> = const { Cell::new(u32::MAX - 100) };
        /// How far each reading moves the clock.
        pub static PACE: Cell<u32> = const { Cell::new(0) };
    }

    pub fn ticks() -> u32 {
        NOW.replace(NOW.get().wrapping_add(PACE.get()))
    }
}

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lock::{Guard, Locks, Reader, SHARDS_MAX, ShardSet, Sharing, Ticket, Wanted};
use shuttle::scheduler::RandomScheduler;
use shuttle::thread::{self, yield_now};
use shuttle::{Config, MaxSteps, Runner};

const SHARDS: usize = 3;
const SCHEDULES: usize = 1000;

/// Each shard counts the times that it was used.
type Shards = Locks<usize>;
type Client = fn(&Shards);

fn explore(schedules: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut config = Config::new();
    config.max_steps = MaxSteps::FailAfter(20_000);
    config.failure_persistence = shuttle::FailurePersistence::Print;
    config.silence_warnings = true;
    Runner::new(RandomScheduler::new_from_seed(7, schedules), config).run(scenario);
}

fn next_run() -> usize {
    thread_local!(static RUNS: Cell<usize> = const { Cell::new(0) });
    RUNS.replace(RUNS.get() + 1)
}

fn new_shards() -> Shards {
    Locks::new([0; SHARDS].into_iter(), Sharing { readers: 2, trial_period: 1 })
}

fn wanted(shards: &[usize], token: bool) -> Wanted {
    let mut set = ShardSet::default();
    shards.iter().for_each(|&shard| set.insert(shard));
    Wanted::from(set).with_token_if(token)
}

/// Loses a count if another thread is in the shard too.
fn use_shard(guard: &mut Guard<usize>, shard: usize) {
    let uses = *guard.shard(shard);
    yield_now();
    *guard.shard_mut(shard) = uses + 1;
}

fn take(locks: &Shards, wanted: Wanted) -> Guard<'_, usize> {
    let (mut guard, mut ticket) = (locks.guard(), Ticket::default());
    while !guard.take(&wanted, &mut ticket) {
        yield_now();
    }
    locks.leave_line(&mut ticket);
    guard
}

/// Runs as the dispatcher runs a command; one that discovers shards takes the token.
fn command(locks: &Shards, declared: &[usize], discovered: &[usize]) {
    let mut guard = take(locks, wanted(declared, !discovered.is_empty()));
    declared.iter().for_each(|&shard| use_shard(&mut guard, shard));
    for &shard in discovered {
        guard.discover(shard, yield_now);
        use_shard(&mut guard, shard);
    }
}

/// Runs the clients side by side. All must finish, with no count lost and no lock or claim left.
fn check(clients: &'static [Client], uses: [usize; SHARDS]) {
    explore(SCHEDULES, move || {
        // From claims that never run out to claims that run out before they are used.
        sync::PACE.set([0, 1, 8, 60][next_run() % 4]);
        let locks = Arc::new(new_shards());
        let start = |&client: &Client| {
            let locks = Arc::clone(&locks);
            thread::spawn(move || client(&locks))
        };
        let threads: Vec<_> = clients.iter().map(start).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        let (mut guard, all) = (locks.guard(), Wanted::everything(SHARDS));
        assert!(guard.take(&all, &mut Ticket::default()), "a lock or a claim was left behind");
        assert_eq!(std::array::from_fn(|shard| *guard.shard(shard)), uses);
    });
}

#[test]
fn commands_with_keys_in_opposite_orders_all_finish() {
    const CLIENTS: &[Client] = &[
        |locks| command(locks, &[0, 1], &[]),
        |locks| command(locks, &[1, 0], &[]),
        |locks| command(locks, &[2, 1], &[]),
        |locks| command(locks, &[2, 1, 0], &[]),
    ];
    check(CLIENTS, [3, 4, 2]);
}

#[test]
fn token_holders_discover_shards_in_any_order() {
    const CLIENTS: &[Client] = &[
        |locks| command(locks, &[2], &[1, 0]),
        |locks| command(locks, &[0], &[2]),
        |locks| command(locks, &[0, 1, 2], &[]),
        |locks| command(locks, &[1], &[]),
    ];
    check(CLIENTS, [3, 3, 3]);
}

#[test]
fn a_client_that_gives_up_leaves_no_claim() {
    fn try_twice(locks: &Shards) {
        let mut ticket = Ticket::default();
        locks.guard().take(&wanted(&[0, 1], true), &mut ticket);
        locks.guard().take(&wanted(&[2], false), &mut ticket);
        locks.leave_line(&mut ticket);
    }
    check(&[try_twice, try_twice, |locks| command(locks, &[0, 2], &[1])], [1, 1, 1]);
}

#[test]
fn housekeeping_and_prefetching_never_share_a_shard_with_a_command() {
    fn visit(locks: &Shards) {
        let mut guard = locks.guard();
        while !guard.try_add(1) {}
        use_shard(&mut guard, 1);
        guard.release_one(1);
    }
    fn read(locks: &Shards) {
        if let Some(uses) = locks.glance(1, &mut Reader::new(0)) {
            let before = *uses;
            yield_now();
            assert_eq!(*std::hint::black_box(&*uses), before);
        }
    }
    check(&[visit, read, |locks| command(locks, &[0, 1], &[])], [1, 2, 0]);
}

thread_local! {
    static SHARED_READS: Cell<usize> = const { Cell::new(0) };
}

/// As the dispatcher begins a command that only reads.
fn begin_read<'a>(locks: &'a Shards, shard: usize, reader: &mut Reader) -> Guard<'a, usize> {
    let mut guard = locks.guard();
    if !guard.try_share(shard, reader) {
        guard = take(locks, wanted(&[shard], false));
    }
    guard.count_read(shard, reader);
    guard
}

/// Fails if the shard changes under a read.
fn read_often(locks: &Shards, row: usize) {
    let mut reader = Reader::new(row);
    for _ in 0..4 {
        let guard = begin_read(locks, 1, &mut reader);
        SHARED_READS.set(SHARED_READS.get() + usize::from(guard.is_sharing()));
        let before = *guard.shard(1);
        yield_now();
        assert_eq!(*std::hint::black_box(guard.shard(1)), before);
    }
}

#[test]
fn readers_share_a_shard_with_each_other_and_never_with_a_writer() {
    const CLIENTS: &[Client] = &[
        |locks| read_often(locks, 0),
        |locks| read_often(locks, 1),
        // More readers than rows.
        |locks| read_often(locks, 2),
        // Enough holders to end a trial.
        |locks| (0..6).for_each(|_| command(locks, &[1], &[])),
        |locks| command(locks, &[0], &[1]),
    ];
    check(CLIENTS, [1, 7, 0]);
    assert!(SHARED_READS.get() > SCHEDULES / 10, "only {} reads were shared", SHARED_READS.get());
}

#[test]
fn slow_readers_that_overlap_keep_out_neither_a_writer_nor_housekeeping() {
    explore(1, || {
        let (locks, [mut first, mut second]) = (new_shards(), [0, 1].map(Reader::new));
        [&mut first, &mut second].into_iter().for_each(|it| drop(begin_read(&locks, 1, it)));
        let (reading, mut ticket) = (begin_read(&locks, 1, &mut first), Ticket::default());
        assert!(reading.is_sharing() && locks.guard().try_share(1, &mut second));
        assert!(!locks.guard().try_add(1));
        assert!(!locks.guard().try_share(1, &mut second), "it would keep housekeeping out");
        drop(reading);
        assert!(locks.guard().try_add(1));

        let mut holder = locks.guard();
        assert!(holder.try_add(0) && locks.guard().try_share(1, &mut second));
        assert!(!locks.guard().take(&wanted(&[0, 1], false), &mut ticket));
        assert!(!locks.guard().try_share(1, &mut second), "the writer has claimed it");
    });
}

#[test]
fn a_lock_stays_shared_only_while_reads_far_outnumber_holders() {
    for (reads_per_write, stays_shared) in [(1, false), (2, false), (4, true), (50, true)] {
        explore(1, move || {
            let (locks, mut reader) = (new_shards(), Reader::new(0));
            drop(begin_read(&locks, 1, &mut reader));
            let mut is_shared = true;
            for _ in 0..10 {
                for _ in 0..reads_per_write {
                    let mut guard = locks.guard();
                    is_shared = guard.try_share(1, &mut reader);
                    is_shared.then(|| guard.count_read(1, &mut reader));
                }
                command(&locks, &[1], &[]);
            }
            assert_eq!(is_shared, stays_shared, "{reads_per_write}");
        });
    }
}

#[test]
fn a_set_has_exactly_its_shards_in_order() {
    for count in [1, 8, 64, 65, 128, SHARDS_MAX] {
        let mut set = ShardSet::all(count);
        assert!(set.iter().eq(0..count));
        let is_kept = |shard: &usize| shard % 100 == 30;
        (0..count).filter(|it| !is_kept(it)).for_each(|shard| set.remove(shard));
        assert!(set.iter().eq((0..count).filter(is_kept)));
        assert_eq!(set, set.iter().map(ShardSet::of).fold(ShardSet::default(), ShardSet::union));
        assert_eq!(set.is_empty(), count <= 30);
    }
}

#[test]
fn the_longest_waiter_goes_first() {
    explore(1, || {
        let locks = new_shards();
        let [mut first, mut second, mut newcomer] = [(); 3].map(|()| Ticket::default());
        let (both, one) = (wanted(&[0, 1], false), wanted(&[0], false));
        let mut holder = locks.guard();
        assert!(holder.try_add(1));
        assert!(!locks.guard().take(&both, &mut first));
        assert!(!locks.guard().take(&one, &mut second), "shard 0 is free, but claimed");
        holder.release();
        assert!(!locks.guard().take(&one, &mut second));
        assert!(locks.guard().take(&both, &mut first));
        locks.leave_line(&mut first);
        assert!(locks.guard().take(&one, &mut second));
        locks.leave_line(&mut second);
        assert!(locks.guard().take(&both, &mut newcomer));
    });
}

#[test]
fn whoever_takes_every_lock_has_waited_for_a_command_without_keys() {
    explore(SCHEDULES / 10, || {
        let shared = Arc::new((new_shards(), sync::AtomicBool::new(false)));
        let publisher = Arc::clone(&shared);
        let publisher = thread::spawn(move || {
            let _held = take(&publisher.0, Wanted::own_lock_of(70));
            publisher.1.store(true, Relaxed);
            publisher.1.store(false, Relaxed);
        });
        let held = take(&shared.0, Wanted::everything(SHARDS));
        assert!(!shared.1.load(Relaxed));
        drop(held);
        publisher.join().unwrap();
    });
}

fn pass_ms(ms: u32) {
    sync::NOW.set(sync::NOW.get().wrapping_add(ms * 10));
}

/// A command that arrives now and does not wait.
fn start(locks: &Shards, shard: usize) -> Option<Guard<'_, usize>> {
    let (mut guard, mut ticket) = (locks.guard(), Ticket::default());
    let has_started = guard.take(&wanted(&[shard], false), &mut ticket);
    locks.leave_line(&mut ticket);
    has_started.then_some(guard)
}

fn try_all(locks: &Shards, ticket: &mut Ticket) -> bool {
    locks.guard().take(&ShardSet::all(SHARDS).into(), ticket)
}

#[test]
fn those_who_wait_for_a_slow_holder_claim_no_other_shard_and_go_next() {
    explore(1, || {
        let (locks, mut waiters) = (new_shards(), [(); 3].map(|()| Ticket::default()));
        let script = start(&locks, 1);
        for ms in 0..100 {
            waiters.iter_mut().for_each(|ticket| assert!(!try_all(&locks, ticket)));
            assert!(ms == 0 || (start(&locks, 0).is_some() && start(&locks, 2).is_some()), "{ms}");
            pass_ms(1);
        }
        drop(script);
        assert!(start(&locks, 1).is_none());
        assert!(!try_all(&locks, &mut waiters[1]) && try_all(&locks, &mut waiters[0]));
    });
}

#[test]
fn the_claims_of_a_waiter_whose_worker_is_stuck_run_out() {
    explore(1, || {
        let (locks, mut waiter) = (new_shards(), Ticket::default());
        let holder = start(&locks, 1);
        assert!(!try_all(&locks, &mut waiter));
        drop(holder);
        assert!(start(&locks, 1).is_none());
        pass_ms(6);
        assert!((0..SHARDS).all(|shard| start(&locks, shard).is_some()));
    });
}

/// Two shards run one slow script after another, out of step, so both are never free by chance.
#[test]
fn slow_holders_that_take_turns_starve_nobody_and_leave_the_other_shard_alone() {
    const SCRIPT_MS: u32 = 100;
    for renewed_every_ms in [1, SCRIPT_MS] {
        explore(1, move || {
            let (locks, mut waiter) = (new_shards(), Ticket::default());
            let mut scripts = [(0, SCRIPT_MS / 2), (1, SCRIPT_MS)]
                .map(|(shard, end)| (shard, start(&locks, shard), end));
            let mut held_up_ms = 0;
            let waited = (0..20 * SCRIPT_MS).find(|&ms| {
                for (shard, script, end) in scripts.iter_mut().filter(|it| it.2 <= ms) {
                    *script = None;
                    *script = start(&locks, *shard);
                    *end = if script.is_some() { ms + SCRIPT_MS } else { ms };
                }
                let is_through = ms % renewed_every_ms == 0 && try_all(&locks, &mut waiter);
                held_up_ms += u32::from(start(&locks, 2).is_none());
                pass_ms(1);
                is_through
            });
            assert!(waited.is_some_and(|ms| ms <= 6 * SCRIPT_MS), "{waited:?}");
            assert!(held_up_ms <= 30, "{held_up_ms}");
        });
    }
}
