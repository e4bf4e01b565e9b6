//! What a huge stream costs in memory, and in waits when it is saved, trimmed or deleted.

use ebbcache_tests::{Frame, Product, Server};

use super::Scenario;
use super::snapshots::await_save;
use super::watch::{settle, with_bystander, with_timed};
use crate::failure::{Result, command, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

const ADD: &str = "XADD big * sensor {1000..9999} reading {10..99}.{0..9} trace t{any}";
const READ: &str = "XREADGROUP GROUP workers worker{0..9} COUNT 10 STREAMS big >";

pub fn scenarios() -> Vec<Scenario> {
    let memory = [(": an entry", Unit::BYTES), (": a pending entry", Unit::BYTES)];
    let waits = [": XADD during a save", ": bystander of a trim", ": bystander of a DEL"];
    vec![
        Scenario::with_rows("stream/memory", memory, resident_bytes),
        Scenario::with_rows("stream/wait", waits.map(|it| (it, Unit::MILLISECONDS)), longest_waits),
    ]
}

fn resident_bytes(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    let (server, count) = (rig.start(product, &[]), rig.scaled(1_000_000));
    let growth = |script: &str, times: u64| -> Result<Figure> {
        let before = server.resident_bytes();
        rig.fill(&server, script, times)?;
        settle(&server);
        Ok(((server.resident_bytes() as f64 - before as f64) / count as f64).into())
    };
    let entries = growth(ADD, count)?;
    command(&mut server.client(), "XGROUP CREATE big workers 0")?;
    Ok([entries, growth(READ, count / 10)?])
}

fn longest_waits(rig: &Rig, product: Product) -> Result<[Figure; 3]> {
    let server = rig.launch_unpinned(product, 2).start();
    let mut client = server.client();
    rig.fill(&server, ADD, rig.scaled(5_000_000))?;
    // A copy may share its entries, which would then not be freed.
    let payload = command(&mut client, "DUMP big")?;
    let Frame::Bulk(payload) = payload else { panic!("a payload is a string") };
    command(&mut client, [&b"RESTORE"[..], b"other", b"0", &payload])?;
    let deleting = bystander_of(&server, "DEL other")?;
    let save = || command(&mut client, "BGSAVE").and_then(|_| await_save(&mut client));
    let ((), saving) = with_timed(&server, |client, _| _ = client.text("XADD big * a b"), save)?;
    let trimming = bystander_of(&server, "XTRIM big MAXLEN 10")?;
    ensure(client.integer("XLEN big") == 10, "it was not trimmed")?;
    Ok([saving.longest_ms(), trimming, deleting])
}

fn bystander_of(server: &Server, request: &str) -> Result<Figure> {
    settle(server);
    let work = || command(&mut server.client(), request).map(|_| settle(server));
    Ok(with_bystander(server, work)?.1.longest_ms())
}
