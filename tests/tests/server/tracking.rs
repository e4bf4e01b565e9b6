//! Client-side caching.

use std::thread;

use ebbcache_tests::{Client, Frame, Server, text, wait_until};

const OK: &str = "+OK\r\n";
const EVERYTHING: &str = ">2\r\n$10\r\ninvalidate\r\n_\r\n";

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "4"], flags].concat())
}

fn tracking(server: &Server, options: &str) -> Client {
    let mut client = server.client().resp3();
    client.check(format!("CLIENT TRACKING on {options}"), OK);
    client
}

fn invalidation(keys: &str) -> String {
    let keys: Vec<_> = keys.split(' ').map(|key| format!("${}\r\n{key}\r\n", key.len())).collect();
    format!(">2\r\n$10\r\ninvalidate\r\n*{}\r\n{}", keys.len(), keys.concat())
}

/// Asserts all the invalidations so far, each as its keys.
#[track_caller]
fn check_told(client: &mut Client, messages: &[&str]) {
    let pushes: String = messages.iter().map(|keys| invalidation(keys)).collect();
    client.check("PING", pushes + "+PONG\r\n");
}

#[test]
fn a_read_is_invalidated_once() {
    let server = start(&[]);
    let (mut reader, mut writer) = (tracking(&server, ""), server.client());
    reader.pipeline(["MGET a b", "MULTI", "STRLEN c", "EXEC", "SET written 1"]);
    writer.pipeline(["SET a 1", "SET a 2", "SET c 1", "SET unread 1", "SET written 2"]);
    check_told(&mut reader, &["a", "c"]);
    reader.check("CLIENT TRACKING off", OK);
    writer.check("SET b 1", OK);
    check_told(&mut reader, &[]);
    assert_eq!(writer.info_number("used_memory_tracking"), 0);
}

#[test]
fn ones_own_write_is_told_after_its_reply_unless_noloop() {
    let server = start(&[]);
    for (options, told) in [("", &["k"][..]), ("NOLOOP", &[])] {
        let mut client = tracking(&server, options);
        client.pipeline(["MULTI", "EXISTS k", "SET k 1", "DEL k"]);
        client.check("EXEC", "*3\r\n:0\r\n+OK\r\n:1\r\n");
        check_told(&mut client, told);
    }
}

#[test]
fn expiry_and_eviction_are_told_even_with_noloop() {
    let server = start(&["--maxmemory-policy", "allkeys-lru"]);
    for options in ["NOLOOP", "NOLOOP BCAST"] {
        let mut client = tracking(&server, options);
        client.pipeline(["MULTI", "SET brief 1 PX 10", "GET brief", "EXEC"]);
        client.expect(invalidation("brief"));
        client.pipeline(["SET k 1", "GET k"]);
        server.client().check("CONFIG SET maxmemory 1", OK);
        client.expect(invalidation("k"));
        client.check("CONFIG SET maxmemory 0", OK);
    }
}

#[test]
fn a_blocked_clients_pop_is_not_the_pushers_own_write() {
    let server = start(&[]);
    let (mut pusher, mut waiter) = (tracking(&server, "NOLOOP"), server.client());
    waiter.send("BLPOP jobs 0");
    wait_until("it blocks", || pusher.info_number("blocked_clients") == 1);
    pusher.pipeline(["MULTI", "RPUSH jobs a", "LLEN jobs"]);
    pusher.check("EXEC", "*2\r\n:1\r\n:1\r\n");
    check_told(&mut pusher, &["jobs"]);
}

#[test]
fn a_blocked_client_hears_of_its_own_move_after_the_reply() {
    let server = start(&[]);
    let (mut waiter, mut pusher) = (tracking(&server, ""), server.client());
    waiter.call("LLEN done");
    waiter.send("BLMOVE jobs done LEFT LEFT 0");
    wait_until("it blocks", || pusher.info_number("blocked_clients") == 1);
    pusher.check("RPUSH jobs a", ":1\r\n");
    waiter.expect(format!("$1\r\na\r\n{}", invalidation("done")));
}

#[test]
fn a_script_is_tracked_by_what_it_reads_not_what_it_declares() {
    let server = start(&[]);
    let mut reader = tracking(&server, "");
    reader.check(["EVAL_RO", "return redis.call('exists', 'read')", "1", "declared"], ":0\r\n");
    server.client().check("MSET declared 1 read 1", OK);
    check_told(&mut reader, &["read"]);
}

#[test]
fn a_fields_expiry_invalidates_its_hash() {
    let server = start(&[]);
    let mut client = tracking(&server, "NOLOOP");
    client.pipeline(["MULTI", "HSET h a 1 b 2", "HPEXPIRE h 10 FIELDS 1 a", "HGET h a", "EXEC"]);
    client.expect(invalidation("h"));
}

#[test]
fn a_flush_or_a_swap_invalidates_everything() {
    let server = start(&[]);
    let (mut readers, mut writer) =
        (["", "BCAST"].map(|it| tracking(&server, it)), server.client());
    for request in ["FLUSHDB", "FLUSHALL ASYNC", "SWAPDB 0 1"] {
        readers[0].call("GET k");
        writer.check(request, OK);
        readers.iter_mut().for_each(|reader| reader.expect(EVERYTHING));
        assert_eq!(writer.info_number("tracking_total_keys"), 0);
    }
}

#[test]
fn caching_makes_an_exception_of_one_command_or_transaction() {
    let server = start(&[]);
    let mut writer = server.client();
    for (options, caching, told) in [
        ("OPTIN", "CLIENT CACHING yes", ["a", "c", "d"]),
        ("OPTOUT", "CLIENT CACHING no", ["b", "e", "f"]),
    ] {
        let mut reader = tracking(&server, options);
        reader.pipeline([caching, "CLIENT ID", "GET a", "GET b"]);
        reader.pipeline([caching, "MULTI", "GET c", "GET d", "EXEC", "GET e"]);
        reader.pipeline([caching, "NO-SUCH-COMMAND", "GET f"]);
        writer.check("MSET a 1 b 1 c 1 d 1 e 1 f 1", OK);
        check_told(&mut reader, &told);
    }
}

#[test]
fn a_broadcast_groups_a_commands_keys_by_prefix() {
    let server = start(&[]);
    let mut some = tracking(&server, "BCAST PREFIX a: PREFIX b:");
    let mut all = tracking(&server, "BCAST");
    let mut writer = tracking(&server, "BCAST NOLOOP PREFIX a:");
    writer.check("MSET b:1 v a:2 v a:1 v a:2 w c v", OK);
    check_told(&mut some, &["a:1 a:2", "b:1"]);
    check_told(&mut all, &["a:1 a:2 b:1 c"]);
    check_told(&mut writer, &[]);
    writer.pipeline(["CLIENT TRACKING off"]);
    all.check("RESET", "+RESET\r\n");
    assert_eq!(writer.info_number("tracking_total_prefixes"), 2);
    assert_eq!(writer.info_number("tracking_clients"), 1);
}

#[test]
fn invalidations_are_redirected_until_their_receiver_goes() {
    let server = start(&[]);
    let (mut receiver, mut writer) = (server.client(), server.client());
    let id = receiver.integer("CLIENT ID");
    receiver.call("SUBSCRIBE __redis__:invalidate");
    let mut reader = tracking(&server, &format!("REDIRECT {id}"));
    assert_eq!(reader.integer("CLIENT GETREDIR"), id);
    reader.call("GET k");
    writer.pipeline(["SET k 1", "FLUSHALL"]);
    let message = "*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n";
    receiver.expect(format!("{message}*1\r\n$1\r\nk\r\n{message}$-1\r\n"));
    receiver.check("QUIT", OK);
    reader.call("GET k");
    writer.check("SET k 1", OK);
    reader.expect(format!(">2\r\n$21\r\ntracking-redir-broken\r\n:{id}\r\n"));
    reader.check(
        "CLIENT TRACKINGINFO",
        format!(
            "%3\r\n$5\r\nflags\r\n~2\r\n$2\r\non\r\n$15\r\nbroken_redirect\r\n\
             $8\r\nredirect\r\n:{id}\r\n$8\r\nprefixes\r\n*0\r\n"
        ),
    );
}

#[test]
fn a_resp2_client_gets_no_pushes() {
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline(["CLIENT TRACKING on", "GET k", "SET k 1"]);
    check_told(&mut client, &[]);
}

#[test]
fn bad_options_are_refused_and_change_nothing() {
    let server = start(&[]);
    let mut client = server.client();
    for (options, error) in [
        ("maybe", "syntax error"),
        ("on REDIRECT", "syntax error"),
        ("on REDIRECT -1", "The client ID you want redirect to does not exist"),
        ("on PREFIX a", "PREFIX option requires BCAST mode to be enabled"),
        ("on BCAST OPTIN", "OPTIN and OPTOUT are not compatible with BCAST"),
        ("on OPTIN OPTOUT", "You can't specify both OPTIN mode and OPTOUT mode"),
        (
            "on BCAST PREFIX ab PREFIX c PREFIX a",
            "Prefix 'ab' overlaps with another provided prefix 'a'. Prefixes for a single client \
             must not overlap.",
        ),
    ] {
        client.check(format!("CLIENT TRACKING {options}"), format!("-ERR {error}\r\n"));
        client.check("CLIENT GETREDIR", ":-1\r\n");
    }
}

/// Sends the requests, and counts the pushes among their replies.
fn count_pushes(client: &mut Client, requests: impl IntoIterator<Item = String>) -> u64 {
    let mut pushes = 0;
    for request in requests.into_iter().chain(["PING".into()]) {
        client.send(request);
        while let Frame::Push(_) = client.read() {
            pushes += 1;
        }
    }
    pushes
}

#[test]
fn the_table_stays_within_its_bounds_by_invalidating() {
    for (setting, limit, figure) in [
        ("tracking-table-max-keys", 50, "tracking_total_keys"),
        ("tracking-table-max-memory", 10_000, "used_memory_tracking"),
    ] {
        let server = start(&[&format!("--{setting}"), &limit.to_string()]);
        let (mut reader, mut observer) = (tracking(&server, ""), server.client());
        let told = count_pushes(&mut reader, (0..300).map(|n| format!("GET key:{n}")));
        let kept = observer.info_number("tracking_total_keys");
        assert!((limit * 9 / 10..=limit).contains(&observer.info_number(figure)));
        assert_eq!(told + kept, 300);

        observer.check("CONFIG SET tracking-table-max-keys 1", OK);
        (1..kept).for_each(|_| assert!(matches!(reader.read(), Frame::Push(_))));
        assert_eq!(observer.info_number("tracking_total_keys"), 1);
    }
}

#[test]
fn a_key_larger_than_the_table_is_invalidated_at_once() {
    let server = start(&["--tracking-table-max-memory", "1000"]);
    let (mut reader, key) = (tracking(&server, ""), "k".repeat(1000));
    reader.pipeline(["GET small".into(), format!("GET {key}")]);
    check_told(&mut reader, &[&key]);
}

#[test]
fn the_pubsub_limit_bounds_invalidations_but_not_replies() {
    let server = start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut reader, mut writer) = (tracking(&server, "BCAST PREFIX k"), server.client());
    writer.check("SETRANGE large 20000000 x", ":20000001\r\n");
    reader.send("GET large");
    wait_until("the reply is under way", || writer.text("CLIENT LIST").contains("events=rw"));
    writer.check("SET k 1", OK);
    assert_eq!(text(&reader.read()).len(), 20_000_001);
    reader.expect(invalidation("k"));
    wait_until("the reader is dropped", || {
        writer.check(["SET", &"k".repeat(100_000), "1"], OK);
        writer.info_number("tracking_clients") == 0
    });
}

#[test]
fn a_cache_is_never_older_than_an_acknowledged_write() {
    let server = start(&[]);
    thread::scope(|scope| {
        // One thread's reads race with the writes of the others.
        for options in ["", "", "BCAST"] {
            let (mut reader, mut writer) = (tracking(&server, options), server.client());
            scope.spawn(move || {
                let mut cached = None;
                let mut ask = |request: &str, cached: &mut Option<i64>| {
                    reader.send(request);
                    loop {
                        match reader.read() {
                            Frame::Push(_) => *cached = None,
                            reply => return text(&reply),
                        }
                    }
                };
                for _ in 0..300 {
                    let written = writer.integer("INCR n");
                    ask("PING", &mut cached);
                    let seen = cached.unwrap_or_else(|| ask("GET n", &mut cached).parse().unwrap());
                    assert!(seen >= written, "cached {seen} after {written} was written");
                    cached = Some(seen);
                }
            });
        }
    });
}
