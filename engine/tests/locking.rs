//! The shard locks under `shuttle`, which picks the order in which threads reach each atomic.
//!
//! The locks spin and retry, so a deadlock shows as a run that passes the limit on steps.

#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/keyspace/lock.rs"]
mod lock;

mod sync {
    pub use shuttle::sync::atomic::{AtomicBool, AtomicU64};
    pub use shuttle::thread::yield_now as spin_loop;

    pub const SPINS: usize = 2;
}

use std::sync::Arc;

use lock::{Guard, Locks, ShardSet, Ticket, Wanted};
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

fn new_shards() -> Shards {
    Locks::new([0; SHARDS].into_iter())
}

fn wanted(shards: &[usize], token: bool) -> Wanted {
    let mut set = ShardSet::default();
    shards.iter().for_each(|&shard| set.insert(shard));
    Wanted { shards: set, token }
}

/// Loses a count if another thread is in the shard too.
fn use_shard(guard: &mut Guard<usize>, shard: usize) {
    let uses = *guard.shard(shard);
    yield_now();
    *guard.shard_mut(shard) = uses + 1;
}

/// Runs as the dispatcher runs a command; one that discovers shards takes the token.
fn command(locks: &Shards, declared: &[usize], discovered: &[usize]) {
    let (mut guard, mut ticket) = (locks.guard(), Ticket::default());
    while !guard.take(wanted(declared, !discovered.is_empty()), &mut ticket) {
        yield_now();
    }
    locks.leave_line(&mut ticket);
    declared.iter().for_each(|&shard| use_shard(&mut guard, shard));
    for &shard in discovered {
        guard.discover(shard, yield_now);
        use_shard(&mut guard, shard);
    }
}

/// Runs the clients side by side. All must finish, with no count lost and no lock or claim left.
fn check(clients: &'static [Client], uses: [usize; SHARDS]) {
    explore(SCHEDULES, move || {
        let locks = Arc::new(new_shards());
        let start = |&client: &Client| {
            let locks = Arc::clone(&locks);
            thread::spawn(move || client(&locks))
        };
        let threads: Vec<_> = clients.iter().map(start).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        let (mut guard, all) =
            (locks.guard(), Wanted { shards: ShardSet::all(SHARDS), token: true });
        assert!(guard.take(all, &mut Ticket::default()), "a lock or a claim was left behind");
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
        locks.guard().take(wanted(&[0, 1], true), &mut ticket);
        locks.guard().take(wanted(&[2], false), &mut ticket);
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
        if let Some(uses) = locks.try_read(1) {
            let before = *uses;
            yield_now();
            assert_eq!(*std::hint::black_box(&*uses), before);
        }
    }
    check(&[visit, read, |locks| command(locks, &[0, 1], &[])], [1, 2, 0]);
}

#[test]
fn the_longest_waiter_goes_first() {
    explore(1, || {
        let locks = new_shards();
        let [mut first, mut second, mut newcomer] = [(); 3].map(|()| Ticket::default());
        let (both, one) = (wanted(&[0, 1], false), wanted(&[0], false));
        let mut holder = locks.guard();
        assert!(holder.try_add(1));
        assert!(!locks.guard().take(both, &mut first));
        assert!(!locks.guard().take(one, &mut second), "shard 0 is free, but claimed");
        holder.release();
        assert!(!locks.guard().take(one, &mut second));
        assert!(locks.guard().take(both, &mut first));
        locks.leave_line(&mut first);
        assert!(locks.guard().take(one, &mut second));
        locks.leave_line(&mut second);
        assert!(locks.guard().take(both, &mut newcomer));
    });
}
