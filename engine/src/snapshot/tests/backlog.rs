//! What writers copy for a running snapshot stays bounded, and they wait only when they must.

use super::*;
use crate::Saved;
use crate::keyspace::Sweep;
use crate::snapshot::save::Output;

#[test]
fn writers_wait_for_a_full_backlog_only_if_they_would_add_to_it() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    let cut = cut(&cache);
    let held = (0..1000).find(|n| cache.try_run(&["DEL", &format!("k{n}")]).is_none()).unwrap();
    assert!((200..300).contains(&held), "{held}");
    cache.check("SET k0 again", OK);
    cache.check("STRLEN k999", ":1000\r\n");
    cache.check("MULTI", OK);
    cache.check("DEL k999", "+QUEUED\r\n");
    assert_eq!(cache.try_run(&["EXEC"]), None);
    finish(&cache, &cut, FieldTtls::Redis).unwrap().check("DBSIZE", ":1000\r\n");
    cache.check("EXEC", "*1\r\n:1\r\n");
}

/// Deletes keys from `k0` on until the backlog is full. Gives the request that has to wait.
fn fill_backlog(cache: &mut TestCache, keys: usize) -> [String; 2] {
    let mut requests = (0..keys).map(|n| ["DEL".into(), format!("k{n}")]);
    requests.find(|request| cache.try_run(request).is_none()).unwrap()
}

#[test]
fn the_backlog_drains_while_a_huge_value_is_being_written() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    cache.check("SELECT 1", OK);
    cache.check("SETRANGE huge 2000000 v", ":2000001\r\n");
    let (engine, expected, cut) = (cache.engine.clone(), contents(&cache), cut(&cache));
    let (file, options) = (tempfile::tempfile().unwrap(), options(FieldTtls::Redis));
    let (keyspace, progress) = (&engine.keyspace, SaveProgress::default());
    let output = Output::begin(&cut, &options, &file, &progress).unwrap();
    let write = |step: Vec<Saved>| {
        step.iter().for_each(|saved| output.write(saved, keyspace, &mut Vec::new()).unwrap());
    };
    let next_step = || {
        let mut step = Vec::new();
        (keyspace.sweeper().sweep(&mut step) != Sweep::Finished).then_some(step)
    };
    cache.check("DEL huge", ":1\r\n");
    let huge = next_step().unwrap();
    cache.check("SELECT 0", OK);
    let held = fill_backlog(&mut cache, 1000);

    write(huge);
    assert_eq!(cache.try_run(&held).unwrap(), b":1\r\n");
    std::iter::from_fn(next_step).for_each(write);
    output.finish().unwrap();
    assert!(contents(&loaded(file, cut.at)) == expected);
}

#[test]
fn the_copies_of_a_flushed_database_do_not_wait_for_the_end_of_the_sweep() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    for database in [1, 0] {
        cache.check(&format!("SELECT {database}"), OK);
        (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    }
    cut(&cache);
    fill_backlog(&mut cache, 1000);
    cache.check("FLUSHDB", OK);
    cache.engine.keyspace.sweeper().sweep(&mut Vec::new());
    assert_eq!(cache.engine.keyspace.sweeper().backlog_bytes(), 0);
}

#[test]
fn a_flushed_huge_value_counts_until_it_is_written_whether_or_not_the_sweep_had_passed_it() {
    // Too little to be freed in the background.
    const LEN: usize = 1_200_000;
    for is_passed in [false, true] {
        let mut cache = TestCache::new(Resp::V2);
        cache.ask(&format!("SETRANGE huge {LEN} v"));
        let (engine, _cut, mut in_hand) = (cache.engine.clone(), cut(&cache), Vec::new());
        let mut sweep = || {
            let mut step = Vec::new();
            while engine.keyspace.sweeper().sweep(&mut step) != Sweep::Finished {
                in_hand.append(&mut step);
            }
        };
        is_passed.then(&mut sweep);
        cache.check("FLUSHDB", OK);
        sweep();
        let held = engine.keyspace.committed_memory();
        drop(in_hand);
        assert!(held > LEN && engine.keyspace.committed_memory() < held - LEN, "{is_passed}");
    }
}

#[test]
fn writes_to_a_huge_value_copy_only_what_they_change() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    for n in 0..1200 {
        let fills =
            ["HSET hash M x", "SADD set M", "ZADD zset 1 M", "RPUSH list M", "APPEND text M"];
        fills.iter().for_each(|it| _ = cache.ask(&it.replace('M', &format!("{n}{value}"))));
    }
    cache.check(&format!("HPEXPIRE hash 10 FIELDS 1 0{value}"), "*1\r\n:1\r\n");
    let (expected, cut, engine) = (contents(&cache), cut(&cache), cache.engine.clone());
    let before = engine.keyspace.committed_memory();
    cache.advance_ms(100);
    cache.check("HLEN hash", ":1199\r\n");
    cache.check("RENAME zset ranks", OK);
    cache.check("LTRIM list 600 -2", OK);
    for write in
        ["HSET hash a b", "SPOP set", "ZPOPMIN ranks", "SETBIT text 99999 1", "LSET list 9 a"]
    {
        assert!(!matches!(cache.ask(write), Frame::Error(_)));
    }
    assert!(engine.keyspace.committed_memory() < before + before / 50);
    assert!(contents(&finish(&cache, &cut, FieldTtls::Redis).unwrap()) == expected);
    assert_eq!(engine.keyspace.objects_awaiting_free(), 0);
}

#[test]
fn the_writers_of_a_huge_value_do_not_wait_for_another_to_be_written() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    cache.check("SETRANGE first 2000000 v", ":2000001\r\n");
    (0..1200).for_each(|n| cache.check(&format!("HSET second {n} {value}"), ":1\r\n"));
    let (engine, expected, cut) = (cache.engine.clone(), contents(&cache), cut(&cache));
    let (file, options) = (tempfile::tempfile().unwrap(), options(FieldTtls::Redis));
    let (keyspace, progress) = (&engine.keyspace, SaveProgress::default());
    let output = Output::begin(&cut, &options, &file, &progress).unwrap();
    cache.check("APPEND first v", ":2000002\r\n");
    let mut step = Vec::new();
    keyspace.sweeper().sweep(&mut step);
    let (mut done, mut waits, new) = (0, 0, "w".repeat(1000));
    let overwrite = || {
        while done < 1200 && cache.try_run(&["HSET", "second", &done.to_string(), &new]).is_some() {
            done += 1;
        }
        waits += usize::from(done < 1200);
        assert!(keyspace.sweeper().backlog_bytes() < 300 << 10);
    };
    output.write_in_steps(&step.remove(0), keyspace, &mut Vec::new(), overwrite).unwrap();
    assert!(done == 1200 && waits > 0);
    while keyspace.sweeper().sweep(&mut step) != Sweep::Finished {
        step.drain(..).for_each(|saved| output.write(&saved, keyspace, &mut Vec::new()).unwrap());
    }
    output.finish().unwrap();
    assert!(contents(&loaded(file, cut.at)) == expected);
}

#[test]
fn a_transaction_that_copies_far_too_much_costs_the_snapshot_and_not_the_next() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(20_000));
    cache.configure(|config| config.maxmemory = 30 << 20);
    (0..600).for_each(|n| _ = cache.run(&["SET", &format!("k{n}"), &value]));
    let first = cut(&cache);
    cache.check("MULTI", OK);
    (0..600).for_each(|n| cache.check(&format!("SETRANGE k{n} 0 w"), "+QUEUED\r\n"));
    cache.ask("EXEC");
    assert!(cache.engine.keyspace.sweeper().backlog_bytes() < 10 << 20);
    assert!(finish(&cache, &first, FieldTtls::Redis).is_err());
    let copy = finish(&cache, &cut(&cache), FieldTtls::Redis).unwrap();
    assert!(contents(&copy) == contents(&cache));
}
