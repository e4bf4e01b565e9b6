//! `--preflight`, against another ebbcache. `tests/tests/migration` has it read Redis and Valkey.

use ebbcache_tests::{Client, Port, Product, Server, wait_until};

/// Whether it succeeded, and all that it printed.
fn preflight(url: &str, flags: &[&str]) -> (bool, String) {
    let mut command = Product::Ebbcache.command();
    let output =
        command.args(flags).args(["--preflight", url]).env_remove("REDISCLI_AUTH").output();
    let output = output.unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

/// The size that comes before `words` in the report, in bytes.
fn size_before(report: &str, words: &str) -> f64 {
    let size = report.split(words).next().unwrap().trim_end().rsplit(' ').next().unwrap();
    size.strip_suffix('M').expect(report).parse::<f64>().unwrap() * f64::from(1 << 20)
}

#[track_caller]
fn assert_near(estimate: f64, client: &mut Client) {
    let ratio = estimate / client.info_number("used_memory") as f64;
    assert!((0.85..1.15).contains(&ratio), "the estimate is {ratio} of the truth");
}

#[test]
fn the_estimate_is_near_what_a_server_uses_and_the_source_is_left_as_it_was() {
    let server = Server::start(&["--requirepass", "ses/ame", "--threads", "1"]);
    let mut client = server.client();
    client.check("AUTH ses/ame", "+OK\r\n");
    let document = |n: usize| {
        let item = |at: usize| format!(r#"{{"product":{},"state":"private"}}"#, n * at % 9973);
        (1..60).map(item).collect::<String>()
    };
    client.pipeline((0..2500).map(|n| ["SET".into(), format!("hidden:{n}"), document(n)]));
    client.check("SELECT 3", "+OK\r\n");
    client.pipeline((0..3000).map(|n| format!("RPUSH hidden:0 {n:01000}")));
    let changes = client.info_number("rdb_changes_since_last_save");

    let url = format!("redis://:ses/ame@{}", server.address());
    let (is_clear, report) = preflight(&url, &[]);
    assert!(is_clear && report.ends_with("\nNo blocker was found.\n"), "{report}");
    assert!(!["ses/ame", "hidden", "private"].iter().any(|it| report.contains(it)), "{report}");
    assert_eq!(client.info_number("rdb_changes_since_last_save"), changes);
    assert_near(size_before(&report, "without compression"), &mut client);

    client.check("CONFIG SET maxmemory 3mb", "+OK\r\n");
    wait_until("the values are compressed", || client.info_number("compressed_keys") > 2350);
    let compressed = size_before(&report, "with cold values");
    assert!((3e6..5.5e6).contains(&compressed), "{report}");
}

#[test]
fn it_says_what_it_may_not_see_and_fails_on_a_blocker() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.pipeline(["SETRANGE k 100000 x", "ACL SETUSER me on >sesame ~* +@read +info"]);
    let url = format!("redis://me:sesame@{}", server.address());
    let (is_clear, report) = preflight(&url, &[]);
    assert!(is_clear && report.ends_with("in what could be seen.\n"), "{report}");
    for request in ["CONFIG GET", "ACL LIST", "MODULE LIST"] {
        assert!(report.contains(&format!("because {request} was refused")), "{report}");
    }
    let (is_clear, report) = preflight(&url, &["--maxmemory", "50kb"]);
    assert!(!is_clear && report.contains("Blockers:\n- The keys do not fit"), "{report}");
}

#[test]
fn a_server_that_cannot_be_read_is_an_error_without_the_password() {
    let (server, closed) = (Server::start(&["--requirepass", "right"]), Port::reserve());
    server.client().pipeline(["AUTH right", "ACL SETUSER blind on >sesame"]);
    for (url, cause) in [
        (format!("redis://blind:sesame@{}", server.address()), "INFO was refused"),
        (format!("redis://:sesame@{}", server.address()), "refused the user or the password"),
        (format!("redis://{}", server.address()), "it needs a password"),
        (format!("redis://:sesame@{}", closed.address()), "Connection refused"),
        ("redis://me:sesame".into(), "--preflight takes"),
    ] {
        let (is_clear, report) = preflight(&url, &[]);
        assert!(!is_clear && report.contains(cause) && !report.contains("sesame"), "{report}");
    }
}
