//! What the log says at the start, and what it and the status page say as troubles begin and end.

use std::fs;

use ebbcache_tests::{Client, Frame, Launch, Product, Server, wait_until};
use serde_json::Value;
use tempfile::TempDir;

const OK: &str = "+OK\r\n";

fn launch(flags: &[&str]) -> Launch {
    Launch::new(Product::Ebbcache).metrics().flags(&["--threads", "1"]).flags(flags)
}

/// The tone and the sentence at the top of the page.
fn headline(server: &Server) -> String {
    let report: Value = serde_json::from_str(&server.http_get("/status.json").body).unwrap();
    ["tone", "sentence"].map(|it| report["advice"][it].as_str().unwrap()).join(": ")
}

/// Waits until the page has the sentence at its top, and the log has it too.
#[track_caller]
fn await_alarm(server: &Server, tone: &str, words: &str, mut provoke: impl FnMut()) {
    wait_until(words, || {
        provoke();
        let headline = headline(server);
        headline.starts_with(tone) && headline.contains(words) && server.log().contains(words)
    });
}

/// The page has no alarm from this moment, and the log follows.
#[track_caller]
fn check_relief(server: &Server, ending: &str) {
    let headline = headline(server);
    assert!(headline.starts_with("neutral"), "{headline}");
    wait_until(ending, || server.log().contains(ending));
}

fn fill(client: &mut Client) {
    let is_refused = |reply: &Frame| matches!(reply, Frame::Error(_));
    let mut write = |batch: usize| {
        client.pipeline((0..100).map(|n| format!("SETRANGE k{} 2000 x", 100 * batch + n)))
    };
    (0..).find(|&batch| write(batch).iter().any(is_refused));
}

fn small(policy: &str) -> Server {
    launch(&["--maxmemory", "2mb", "--maxmemory-policy", policy, "--value-compression", "no"])
        .start()
}

#[test]
fn the_alarm_for_refused_writes_ends_as_soon_as_there_is_room() {
    let quarter = (0..250).map(|n| format!(" k{n}")).collect::<String>();
    let cures = [format!("DEL{quarter}"), "FLUSHALL".into(), "CONFIG SET maxmemory 4mb".into()];
    for cure in cures {
        let server = small("noeviction");
        let mut client = server.client();
        let words =
            "Writes are being refused because memory is full and maxmemory-policy is noeviction";
        await_alarm(&server, "problem", words, || fill(&mut client));
        client.call(cure);
        check_relief(&server, "Memory has room for writes again");
    }
}

#[test]
fn a_full_cache_that_cannot_evict_is_warned_of_though_nothing_is_written() {
    let server = small("volatile-lru");
    let mut client = server.client();
    fill(&mut client);
    client.check("CONFIG SET maxmemory-policy noeviction", OK);
    await_alarm(&server, "suggestion", "so writes may soon be refused: raise maxmemory", || {});
    client.check("CONFIG SET maxmemory 1mb maxmemory-policy volatile-lru", OK);
    await_alarm(
        &server,
        "problem",
        "only keys with a TTL may be evicted, so writes are refused",
        || {},
    );
    client.check("CONFIG SET maxmemory-policy allkeys-lru", OK);
    check_relief(&server, "Memory has room for writes again");
}

#[test]
fn a_value_that_could_never_fit_is_not_blamed_on_a_full_cache() {
    let server = small("noeviction");
    let mut client = server.client();
    client.check("SETRANGE half 1299999 x", ":1300000\r\n");
    await_alarm(&server, "suggestion", "too large for the memory", || {
        _ = client.call("SETRANGE k 3000000 x")
    });
    client.check("CONFIG SET maxmemory 8mb", OK);
    check_relief(&server, "no longer being refused for their size");
}

#[test]
fn a_busy_script_is_an_alarm_while_it_runs() {
    let server = launch(&["--busy-reply-threshold", "1", "--maxmemory", "8mb"]).start();
    let (mut runner, mut other) = (server.client(), server.client());
    runner.send(["EVAL", "while true do end", "0"]);
    await_alarm(
        &server,
        "problem",
        "Clients get BUSY because a script has run past busy-reply",
        || {},
    );
    other.check("SCRIPT KILL", OK);
    runner.read();
    wait_until("the script has gone", || !headline(&server).contains("BUSY"));
    check_relief(&server, "Clients no longer get BUSY");
}

#[test]
fn clients_that_are_turned_away_get_one_line_between_them() {
    let server = launch(&["--maxmemory", "8mb"]).start();
    let mut client = server.client();
    client.check("CONFIG SET maxclients 1", OK);
    (0..20).for_each(|_| server.client().expect("-ERR max number of clients reached\r\n"));
    await_alarm(&server, "problem", "turned away because maxclients, 1, is reached", || {});
    client.check("CONFIG SET maxclients 10", OK);
    check_relief(&server, "New clients are no longer turned away");
    assert_eq!(server.log().matches("maxclients, 1,").count(), 1);
}

#[test]
fn other_refusals_of_writes_name_their_settings() {
    let folder = TempDir::new().unwrap();
    let flags =
        ["--dir", folder.path().to_str().unwrap(), "--save", "3600 1", "--maxmemory", "8mb"];
    let server = launch(&flags).start();
    let mut client = server.client();
    fs::remove_dir_all(&folder).unwrap();
    client.check("SAVE", "-ERR\r\n");
    assert!(headline(&server).starts_with("problem: The last snapshot failed"));
    client.check("CONFIG SET stop-writes-on-bgsave-error yes", OK);
    await_alarm(&server, "problem", "or set stop-writes-on-bgsave-error to no", || {});
    fs::create_dir(&folder).unwrap();
    client.check("SAVE", OK);
    check_relief(&server, "Writes no longer get MISCONF");

    client.check("CONFIG SET min-replicas-to-write 1", OK);
    await_alarm(&server, "problem", "or lower min-replicas-to-write", || {});
    client.check("CONFIG SET min-replicas-to-write 0", OK);
    check_relief(&server, "Writes no longer get NOREPLICAS");
}

#[test]
fn the_log_opens_with_the_memory_the_policy_and_the_servers_place() {
    let node = ["--cluster-nodes", "cache.example:7000", "--cluster-self", "cache.example:7000"];
    let log = launch(&["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lfu"])
        .flags(&node)
        .start()
        .log();
    for words in [
        "memory limit",
        "maxmemory is 64 MiB, and maxmemory-policy is allkeys-lfu, so keys are evicted",
        "the role is primary",
        "this is cache.example:7000, node 1 of 1 in cluster-nodes",
        "starting empty: there is no ",
    ] {
        assert!(log.contains(words), "{words}: {log}");
    }
}

#[test]
fn the_log_says_why_a_start_is_empty_or_how_old_its_keys_are() {
    let folder = TempDir::new().unwrap();
    let launch = launch(&["--dir", folder.path().to_str().unwrap()]).default_saving();
    let run = |words: &str, end: Option<&str>| {
        let mut server = launch.start();
        wait_until("it is ready", || server.log().contains("Ready to accept"));
        assert!(server.log().contains(words), "{words}");
        server.client().check("SET k v", OK);
        if let Some(request) = end {
            server.client().send(request);
            server.wait();
        }
    };
    run("To keep keys across restarts, dir must outlast the server", None);
    run("the last server here was killed or crashed, and save on-stop", Some("SHUTDOWN"));
    run(" ago", Some("SHUTDOWN NOSAVE"));
    run("the last server here stopped without saving", None);
}

#[test]
fn every_alert_has_its_lines_in_the_manual_and_no_other_does() {
    let read =
        |path| fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (rules, manual) = (read("deploy/alerts.yml"), read("docs/operations.md"));
    let mut alerts =
        Vec::from_iter(rules.lines().filter_map(|it| it.trim().strip_prefix("- alert: ")));
    let part = manual.split("\n## ").find(|part| part.starts_with("Alerts\n")).unwrap();
    let sections = part.split("\n### ").skip(1).filter_map(|section| section.split_once('\n'));
    let mut explained =
        Vec::from_iter(sections.filter(|it| !it.1.trim().is_empty()).map(|it| it.0));
    alerts.sort();
    explained.sort();
    assert!(!alerts.is_empty());
    assert_eq!(
        alerts, explained,
        "give each alert a section under \"Alerts\" in docs/operations.md"
    );
}
