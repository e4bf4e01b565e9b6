//! Miss reasons, predictions, hot keys and prefixes, in `INFO`, the metrics and `INSIGHT`.

use ebbcache_tests::{Client, Frame, Launch, Product, Server, text, wait_until};

const REASONS: [&str; 4] = ["expired", "evicted", "deleted", "unknown"];

fn start(flags: &[&str]) -> Server {
    Launch::new(Product::Ebbcache).metrics().flags(flags).start()
}

fn items(frame: &Frame) -> &[Frame] {
    let Frame::Array(items) = frame else { panic!("{frame:?} is not an array") };
    items
}

fn reasons_in_info(client: &mut Client) -> [u64; 4] {
    REASONS.map(|reason| client.info_number(&format!("misses_{reason}")))
}

/// With the count of misses in the same scrape.
fn scraped_reasons(server: &Server) -> ([u64; 4], u64) {
    let page = server.http_get("/metrics");
    let value = |name: &str| page.metric(&format!("ebbcache_{name}")).unwrap() as u64;
    let reasons = REASONS.map(|it| value(&format!(r#"miss_reasons_total{{reason="{it}"}}"#)));
    (reasons, value("keyspace_misses_total"))
}

#[test]
fn reasons_are_the_same_in_info_and_the_metrics_until_resetstat() {
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline(["SET brief v PX 1", "SET gone v", "DEL gone"]);
    wait_until("the cycle removes the key", || client.info_number("expired_keys") == 1);
    client.call("MGET brief gone gone never never never");
    assert_eq!(reasons_in_info(&mut client), [1, 0, 2, 3]);
    client.check("CONFIG RESETSTAT", "+OK\r\n");
    assert_eq!(
        (reasons_in_info(&mut client), scraped_reasons(&server)),
        ([0; 4], ([1, 0, 2, 3], 6))
    );
}

#[test]
fn under_load_reasons_never_fall_and_add_up_to_the_misses() {
    let server =
        start(&["--threads", "4", "--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru"]);
    std::thread::scope(|scope| {
        let load = |_| {
            let mut client = server.client();
            let pair = |n| [format!("GET k{}", n % 1500), format!("SETRANGE k{} 999 x", n % 1500)];
            scope.spawn(move || {
                (0..60).for_each(|at| _ = client.pipeline((at * 100..).take(100).flat_map(pair)))
            })
        };
        let (clients, mut before): (Vec<_>, _) = ((0..3).map(load).collect(), [0; 4]);
        while !clients.iter().all(|client| client.is_finished()) {
            let (reasons, misses) = scraped_reasons(&server);
            assert_eq!(reasons.iter().sum::<u64>(), misses);
            assert!(reasons.iter().zip(before).all(|(&now, then)| now >= then));
            before = reasons;
        }
    });
    let page = server.http_get("/metrics");
    let predicted = |factor| {
        page.metric(&format!(r#"ebbcache_predicted_hit_ratio{{memory_factor="{factor}"}}"#))
            .unwrap()
    };
    let curve = ["0.25", "0.5", "1", "2", "4"].map(predicted);
    assert!(curve.is_sorted() && curve[3] > curve[2], "{curve:?}");
    assert!(page.metric("ebbcache_evicted_key_age_seconds_count").unwrap() > 0.0);
    assert!(page.metric("ebbcache_evicted_never_read_ratio").is_some());
}

#[test]
fn an_unknown_figure_is_left_out() {
    let server = start(&["--maxmemory", "8mb"]);
    let mut client = server.client();
    let predictions = |client: &mut Client| {
        let info = text(&client.call("INFO insight"));
        let page = server.http_get("/metrics").body;
        assert!(!info.contains("never_read") && !page.contains("\nebbcache_evicted_never_read"));
        let series = page.matches("ebbcache_predicted_hit_ratio{").count();
        (info.matches("x:0.5000\r\n").count(), series)
    };
    assert_eq!(predictions(&mut client), (0, 0));
    client.pipeline(["SET a v", "MGET a b"]);
    assert_eq!(predictions(&mut client), (5, 5));
    client.check("CONFIG SET insight no", "+OK\r\n");
    client.call("MGET a b");
    assert_eq!(predictions(&mut client), (0, 0));
    client.check("INSIGHT HOTKEYS", "-ERR insight is off. Use CONFIG SET insight yes\r\n");
}

#[test]
fn names_reach_http_only_when_allowed_and_then_as_text() {
    let server = start(&["--insight-prefix-depth", "1"]);
    let mut client = server.client();
    let key: &[u8] = b"secret\"}\\\n\xff%:1";
    client.pipeline([[b"INCR", key]; 100]);
    assert!(!server.http_get("/metrics").body.contains("secret"));
    client.check("CONFIG SET metrics-key-names yes", "+OK\r\n");
    let page = server.http_get("/metrics");
    assert_eq!(page.metric(r#"ebbcache_prefix_keys{prefix="secret%22}%5C%0A%FF%25:"}"#), Some(1.0));
    assert!(page.body.contains(r#"per_second{db="db0",key="secret%22}%5C%0A%FF%25:1"}"#));
    assert!(!text(&client.call("INFO everything")).contains("secret"));
}

#[test]
fn prefixes_are_exact_on_the_wire() {
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline(["SET a:1 v", "MGET a:1 a:1 a:2", "HELLO 3"]);
    client.check(
        "INSIGHT PREFIXES",
        "*1\r\n%10\r\n$6\r\nprefix\r\n$3\r\na:*\r\n$4\r\nkeys\r\n:1\r\n$5\r\nbytes\r\n:12\r\n\
         $4\r\nhits\r\n:2\r\n$6\r\nmisses\r\n:1\r\n$9\r\nevictions\r\n:0\r\n\
         $14\r\nmisses-expired\r\n:0\r\n$14\r\nmisses-evicted\r\n:0\r\n\
         $14\r\nmisses-deleted\r\n:0\r\n$14\r\nmisses-unknown\r\n:1\r\n",
    );
    client.check("INSIGHT PREFIXES 0", "-ERR count should be greater than 0\r\n");
}

#[test]
fn families_have_their_reasons_in_the_metrics_and_either_setting_brings_back_fixed_prefixes() {
    let server = start(&["--metrics-key-names", "yes"]);
    let mut client = server.client();
    client.pipeline((0..40).map(|n| format!("MSET :1:product:{n} v {n}:profile v a/b/{n} v")));
    client.pipeline(["DEL 7:profile", "MGET 7:profile 7:profile 99:profile"]);
    let page = server.http_get("/metrics");
    let misses = |reason| {
        page.metric(&format!(
            r#"ebbcache_prefix_miss_reasons_total{{prefix="*:profile",reason="{reason}"}}"#
        ))
    };
    assert_eq!(REASONS.map(misses), [0.0, 0.0, 2.0, 1.0].map(Some));
    for (separator, depth, largest) in [("auto", 0, ":1:product:*"), ("auto", 1, ":"), ("/", 0, "")]
    {
        let request =
            format!("CONFIG SET insight-prefix-separator {separator} insight-prefix-depth {depth}");
        client.check(request, "+OK\r\n");
        assert_eq!(text(&items(&items(&client.call("INSIGHT PREFIXES 1"))[0])[1]), largest);
    }
}

#[test]
fn a_user_sees_only_keys_and_prefixes_that_it_may_read() {
    let server = start(&[]);
    let mut client = server.client();
    let long = "l".repeat(128);
    for key in ["a:1", "a:2", "b:1", "plain", &format!("{long}-tail")] {
        client.pipeline([["INCR", key]; 100]);
    }
    for (patterns, keys, prefixes) in [
        ("~*", format!("a:1 a:2 b:1 {long} plain"), "* a:* b:*"),
        ("~a:* %W~b:*", "a:1 a:2".into(), "a:*"),
        ("~a:1 ~a: (%R~?:1*)", "a:1 b:1".into(), ""),
        ("~?:*", "a:1 a:2 b:1".into(), "a:* b:*"),
        (&format!("~{long} ~*l"), String::new(), ""),
    ] {
        client.check(format!("ACL SETUSER u reset on nopass +insight {patterns}"), "+OK\r\n");
        let mut user = server.client();
        user.check("AUTH u any", "+OK\r\n");
        let mut names = |request| {
            let reply = user.call(request);
            let rows = items(&reply).iter();
            let mut names: Vec<_> = rows.map(|row| text(&items(row)[1])).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!((names("INSIGHT HOTKEYS"), names("INSIGHT PREFIXES")), (keys, prefixes.into()));
    }
}
