//! Kills and power losses under writes, at every step of a rewrite.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::disk::Disk;
use super::*;

/// Adds one to both counters of `name`, and gives the sum once that is acknowledged.
fn count(client: &mut Client, name: usize) -> Option<i64> {
    let requests = format!("MULTI\r\nINCR a{name}\r\nINCR b{name}\r\nEXEC\r\n");
    client.socket().write_all(requests.as_bytes()).ok()?;
    let replies: Vec<_> = (0..4).map(|_| client.try_read().ok()).collect::<Option<_>>()?;
    let Frame::Array(sums) = &replies[3] else { panic!("{replies:?}") };
    let Frame::Integer(sum) = sums[0] else { panic!("{replies:?}") };
    Some(sum)
}

#[track_caller]
fn counted(client: &mut Client, name: usize) -> i64 {
    let [a, b] = ["a", "b"].map(|it| client.integer(format!("INCRBY {it}{name} 0")));
    assert_eq!(a, b, "half a transaction is there");
    a
}

#[test]
fn a_kill_among_rewrites_loses_no_acknowledged_write_and_repeats_none() {
    let (folder, mut acknowledged) = (Folder::new(), [0; 3]);
    for round in 0..8 {
        let (server, mut client) = folder.start(&["--appendfsync", "no"]);
        for (name, &sum) in acknowledged.iter().enumerate() {
            assert!((sum..=sum + 1).contains(&counted(&mut client, name)));
        }
        acknowledged = thread::scope(|scope| {
            let writers = [0, 1, 2].map(|name| {
                let mut client = server.client();
                let first = count(&mut client, name).unwrap();
                scope.spawn(move || {
                    std::iter::from_fn(|| count(&mut client, name)).last().unwrap_or(first)
                })
            });
            (0..round * round).for_each(|_| _ = client.call("BGREWRITEAOF"));
            drop(server);
            writers.map(|writer| writer.join().unwrap())
        });
    }
}

/// Under `everysec` the promise is that of `WAITAOF`.
fn lose_power_at_every_step(policy: &str) {
    let (folder, disk, is_over) = (Folder::new(), Disk::new(), AtomicBool::new(false));
    let (server, mut client) = folder.start(OFF);
    let saved = count(&mut client, 0).unwrap();
    stop(server);
    // The start replaces the snapshot of that stop with a log.
    disk.begin_trace(&folder.path("dump.rdb"));
    disk.note_promise(saved);
    let (server, mut client) = disk.start(&folder, &["--appendfsync", policy]);
    thread::scope(|scope| {
        let mut writer = server.client();
        let (disk, is_over) = (&disk, &is_over);
        scope.spawn(move || {
            while !is_over.load(Relaxed) {
                let sum = count(&mut writer, 0).unwrap();
                if policy == "everysec" {
                    writer.check("WAITAOF 1 0 0", "*2\r\n:1\r\n:0\r\n");
                }
                disk.note_promise(sum);
            }
        });
        wait_until("writes are synced", || client.info_number("aof_fsyncs") > 1);
        rewrite(&mut client);
        let syncs = client.info_number("aof_fsyncs");
        wait_until("more are synced", || client.info_number("aof_fsyncs") > syncs + 1);
        is_over.store(true, Relaxed);
    });
    drop(server);
    let (images, untraced) = (disk.images(), Disk::new());
    assert!(images.len() > 15);
    for (image, promised) in images {
        let copy = disk.restore(&image, &folder);
        let (server, mut client) = untraced.start(&copy, &["--threads", "1"]);
        let found = counted(&mut client, 0);
        assert!(found >= promised, "{found} of {promised} in {image:#?}\n{}", server.log());
    }
}

#[test]
fn a_power_loss_under_always_loses_no_acknowledged_write() {
    lose_power_at_every_step("always");
}

#[test]
fn a_power_loss_under_everysec_loses_nothing_that_waitaof_has_confirmed() {
    lose_power_at_every_step("everysec");
}
