//! `maxmemory-clients` and `client-query-buffer-limit`.

use ebbcache_tests::{Frame, Request, Server, wait_until};

use super::{
    MIB, OK, PONG, charged, expect_ending, holding, offer, start_with_budget, unfinished_set,
};

const EVICTED: &str = "-OOM clients hold more than memory allows, and this one the most\r\n";
const NEVER_FITS: &str = "-OOM the request is larger than memory allows\r\n";
const TOO_MANY_NAMES: &str = "OOM the names would take more memory than clients may hold";
const OVER_QUERY_LIMIT: &str = "-ERR the input is larger than client-query-buffer-limit allows\r\n";

fn encoded(requests: impl IntoIterator<Item = impl Request>) -> Vec<u8> {
    let mut bytes = Vec::new();
    requests.into_iter().for_each(|request| request.encode(&mut bytes));
    bytes
}

#[test]
fn the_largest_stalled_client_is_closed_for_one_that_waits_and_no_key_is_evicted() {
    let server = start_with_budget("8mb");
    let mut viewer = server.client();
    viewer.check("CONFIG SET maxmemory 4mb maxmemory-policy allkeys-lru", OK);
    viewer.check("SET kept 1", OK);
    let [mut small, mut large] = [MIB, 5 * MIB].map(|bytes| holding(&server, &mut viewer, bytes));
    let mut last = server.client();
    last.send_raw(format!("*2\r\n$6\r\nEXISTS\r\n${0}\r\n{1}", 3 * MIB, "k".repeat(3 * MIB)));
    expect_ending(&mut large, EVICTED);
    for (client, reply) in [(&mut small, OK), (&mut last, ":0\r\n")] {
        client.send_raw("\r\n");
        client.expect(reply);
    }
    assert_eq!(viewer.info_number("evicted_clients"), 1);
    assert_eq!(viewer.info_number("evicted_keys"), 0);
    assert!(server.log().contains("closed: stalled while others wait for memory"));
    wait_until("nothing is charged", || charged(&mut viewer) == 0);
}

#[test]
fn lowering_the_budget_closes_idle_holders_unless_they_are_exempt() {
    let server = start_with_budget("0");
    let [mut viewer, mut exempt] = [(); 2].map(|()| server.client());
    exempt.check("CLIENT NO-EVICT on", OK);
    let mut holder = holding(&server, &mut viewer, 2 * MIB);
    viewer.check("CONFIG SET maxmemory 100mb maxmemory-clients 1%", OK);
    expect_ending(&mut holder, EVICTED);
    let value = "v".repeat(3 * MIB);
    exempt.check(["SET", "k", &value], OK);
    assert!(exempt.text("GET k") == value);
    assert_eq!(viewer.info_number("evicted_clients"), 1);
}

#[test]
fn every_kind_of_holding_counts() {
    let server = start_with_budget("1mb");
    let mut viewer = server.client();
    let names = |count: usize| (0..count).map(|index| format!(" name{index}")).collect::<String>();
    let long = |index: usize| format!("{index:04}{}", "n".repeat(50_000));
    let holdings = [
        encoded(
            ["MULTI".to_owned()].into_iter().chain((0..30).map(|i| format!("GET {}", long(i)))),
        ),
        encoded([format!("WATCH{}", names(8000))]),
        encoded([format!("BLPOP{} 0", names(8000))]),
        encoded(
            ["SETNAME", "SETINFO lib-name"]
                .map(|it| format!("CLIENT {it} {}", "n".repeat(600_000))),
        ),
        // Its bytes fit, but not with the list of its words.
        encoded([format!("EXISTS{}", " key:1".repeat(45_000))]),
    ];
    for (index, requests) in holdings.iter().enumerate() {
        let mut client = server.client();
        offer(&client, requests);
        wait_until(&format!("client {index} is evicted"), || {
            viewer.info_number("evicted_clients") == index as u64 + 1
        });
        let ending = String::from_utf8(client.read_until_closed()).unwrap();
        assert!(ending.ends_with(NEVER_FITS) || ending.ends_with(EVICTED), "{index}: {ending}");
        wait_until("nothing is charged", || charged(&mut viewer) == 0);
    }
    let (mut client, refused) = (server.client(), Frame::Error(TOO_MANY_NAMES.into()));
    assert_eq!(
        client.call(format!("CLIENT TRACKING on BCAST PREFIX {}", "p".repeat(600_000))),
        refused
    );
    let replies = client.pipeline((0..15).map(|index| format!("PSUBSCRIBE {}", long(index))));
    assert!(replies[0] != refused && replies[14] == refused);
}

#[test]
fn what_is_given_up_is_no_longer_charged() {
    let server = start_with_budget("8mb");
    let [mut viewer, mut client] = [(); 2].map(|()| server.client());
    let name = "n".repeat(100_000);
    for (take, give_up) in
        [("WATCH", "UNWATCH"), ("SUBSCRIBE", "RESET"), ("CLIENT SETNAME", "RESET")]
    {
        client.call(format!("{take} {name}"));
        wait_until("it is charged", || charged(&mut viewer) > 90_000);
        client.call(give_up);
        wait_until("nothing is charged", || charged(&mut viewer) == 0);
    }
}

#[test]
fn unread_mail_and_replies_count() {
    let server = start_with_budget("4mb");
    let [mut writer, mut subscriber, mut reader] = [(); 3].map(|()| server.client());
    writer.check("CONFIG SET client-output-buffer-limit 'pubsub 0 0 0'", OK);
    subscriber.call("SUBSCRIBE news");
    // The script keeps the mail from being collected, if the two share a worker.
    let flood = "for i = 1, 400 do redis.call('PUBLISH', 'news', ('m'):rep(1e5)) end";
    writer.check(["EVAL", flood, "0"], "$-1\r\n");
    wait_until("the subscriber is evicted", || writer.info_number("evicted_clients") == 1);
    assert!(subscriber.read_until_closed().len() < 40_000_000);

    writer.integer(format!("SETRANGE big {} x", 3 * MIB));
    reader.send_raw("GET big\r\n".repeat(20));
    wait_until("its replies are charged", || charged(&mut writer) > MIB);
    writer.check("CONFIG SET maxmemory-clients 1mb", OK);
    wait_until("the reader is evicted", || writer.info_number("evicted_clients") == 2);
}

#[test]
fn a_request_that_can_never_fit_is_refused_on_its_header() {
    for (limit, error) in
        [("--maxmemory-clients", NEVER_FITS), ("--client-query-buffer-limit", OVER_QUERY_LIMIT)]
    {
        let server = Server::start(&[limit, "2mb"]);
        let mut client = server.client();
        client.send_raw(format!("PING\r\n{}", unfinished_set(3 * MIB, 0)));
        client.expect(format!("{PONG}{error}"));
        assert_eq!(client.read_until_closed(), b"");

        // A library writes all of a request before it reads.
        let mut client = server.client();
        client.check(["SET", "k", &"v".repeat(20 * MIB)], error);
        server.client().check(["SET", "k", &"v".repeat(MIB)], OK);
    }
}

#[test]
fn more_words_than_the_budget_could_hold_are_refused_on_the_header() {
    let server = start_with_budget("2mb");
    let mut client = server.client();
    client.send_raw("*100000\r\n");
    expect_ending(&mut client, "-ERR Protocol error: invalid multibulk length\r\n");
}

#[test]
fn queued_commands_count_toward_the_query_buffer_limit() {
    let server = Server::start(&["--client-query-buffer-limit", "1mb"]);
    let mut client = server.client();
    client.check("MULTI", OK);
    client.check(["SET", "k", &"v".repeat(600_000)], "+QUEUED\r\n");
    client.check(["SET", "k", &"v".repeat(600_000)], OVER_QUERY_LIMIT);
    assert_eq!(server.client().info_number("client_query_buffer_limit_disconnections"), 1);
}

#[test]
fn a_huge_buffer_shrinks_around_a_remainder_that_is_kept() {
    let server = start_with_budget("0");
    let [mut viewer, mut client] = [(); 2].map(|()| server.client());
    let mut requests = encoded([["EXISTS", &"k".repeat(60 * MIB)]]);
    requests.extend(unfinished_set(5000, 5000).bytes());
    let resident = server.resident_bytes();
    client.send_raw(requests);
    client.expect(":0\r\n");
    wait_until("only the remainder is charged", || (1..10_000).contains(&charged(&mut viewer)));
    wait_until("the memory is given back", || server.resident_bytes() < resident + 30 * MIB);
    client.send_raw("\r\n");
    client.expect(OK);
    client.check("STRLEN k", ":5000\r\n");
}

#[test]
fn the_setting_takes_a_size_or_a_percentage() {
    let server = start_with_budget("0");
    let mut client = server.client();
    for (given, shown) in [("10%", "10%"), ("0%", "0"), ("5mb", "5242880"), ("1", "1")] {
        client.check(["CONFIG", "SET", "maxmemory-clients", given], OK);
        let pair = ["maxmemory-clients", shown].map(|word| Frame::Bulk(word.into()));
        assert_eq!(client.call("CONFIG GET maxmemory-clients"), Frame::Array(pair.into()));
    }
    let refusal = "-ERR CONFIG SET failed (possibly related to argument 'maxmemory-clients') -";
    for (given, reason) in [
        ("101%", "percentage argument must be less or equal to 100"),
        ("-1", "argument must be a memory or percent value"),
        ("x%", "argument must be a memory or percent value"),
    ] {
        client.check(
            ["CONFIG", "SET", "maxmemory-clients", given],
            format!("{refusal} {reason}\r\n"),
        );
    }
}

#[test]
fn names_that_would_not_fit_are_never_added() {
    let names = |before: &str, range: std::ops::Range<usize>| -> String {
        range.map(|index| format!("{before} {index:05x}")).collect()
    };
    let queued = (0..300).map(|at| format!("SUBSCRIBE{}", names("", at * 1000..(at + 1) * 1000)));
    for mut requests in [
        vec![format!("SUBSCRIBE{}", names("", 0..400_000))],
        vec![format!("WATCH{}", names("", 0..400_000))],
        vec![format!("BLPOP{} 0", names("", 0..400_000))],
        vec![format!("CLIENT TRACKING on BCAST{}", names(" PREFIX", 0..250_000))],
        ["MULTI".into()].into_iter().chain(queued).chain(["EXEC".into()]).collect(),
    ] {
        let server = start_with_budget("16mb");
        let (mut client, resident) = (server.client(), server.resident_bytes());
        requests.push("QUIT".into());
        offer(&client, encoded(requests.iter().map(String::as_str)));
        assert!(String::from_utf8_lossy(&client.read_until_closed()).contains("-OOM "));
        let grown = server.peak_resident_bytes() - resident;
        assert!(grown < 48 * MIB, "{}: {} MiB", &requests[0][..5], grown / MIB);
    }
}

#[test]
fn abandoned_uploads_and_unread_replies_do_not_stay_resident() {
    let server = Server::start(&["--threads", "1", "--maxmemory-clients", "16mb"]);
    let mut viewer = server.client();
    viewer.pipeline((0..8).map(|_| ["RPUSH", "list", &"e".repeat(MIB)].map(String::from)));
    let (resident, upload) = (server.resident_bytes(), unfinished_set(4 * MIB, 3 * MIB));
    let before = viewer.info_number("total_connections_received");
    std::thread::scope(|scope| {
        for _ in 0..30 {
            scope.spawn(|| offer(&server.client(), &upload));
            scope.spawn(|| server.client().send("LRANGE list 0 -1"));
        }
    });
    wait_until("all have come", || viewer.info_number("total_connections_received") == before + 60);
    wait_until("all have gone", || viewer.info_number("connected_clients") == 1);
    assert_eq!(charged(&mut viewer), 0);
    let grown = server.peak_resident_bytes() - resident;
    assert!(grown < 24 * MIB, "{} MiB", grown / MIB);
}
