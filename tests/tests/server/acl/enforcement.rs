//! What a restricted user can and cannot do, by every way into the dispatcher.

use super::*;

#[test]
fn the_last_rule_that_covers_a_command_decides() {
    let (_server, _, mut app) =
        with_user("~* +@read -@hash +hget +client -client|kill +select|1 +echo|a -echo");
    app.check("GET k", NULL);
    app.check("HGET k f", NULL);
    app.check("CLIENT GETNAME", NULL);
    app.check("SELECT 1", OK);
    for (request, name) in [
        ("SET k v", "set"),
        ("HLEN k", "hlen"),
        ("CLIENT KILL ID 1", "client|kill"),
        ("SELECT 2", "select"),
        ("ECHO a", "echo"),
    ] {
        app.check(request, no_command(name));
    }
}

#[test]
fn each_key_needs_the_access_that_the_request_makes() {
    let (_server, _, mut app) = with_user("+@all %R~r:* %W~w:* ~both ~x[0-9]");
    app.check("GET r:1", NULL);
    app.check("SET w:1 v", OK);
    app.check("STRLEN w:1", ":1\r\n");
    app.check("SET both v GET", NULL);
    app.check("BITFIELD r:1 GET u8 0", "*1\r\n:0\r\n");
    app.check("COPY r:1 w:2", ":0\r\n");
    app.check("MGET x1", "*1\r\n$-1\r\n");
    for request in [
        "GET w:1",
        "SET r:1 v",
        "SET w:1 v GET",
        "BITFIELD r:1 GET u8 0 SET u8 0 1",
        "COPY w:1 w:2",
        "MGET r:1 both2",
        "EXISTS xa",
        "LMPOP 2 both r:1 LEFT",
        "SORT r:1 STORE r:2",
        "WATCH other",
    ] {
        app.check(request, NO_KEY);
    }
}

#[test]
fn one_selector_must_allow_the_whole_request() {
    let (_server, _, mut app) = with_user("+mget ~a (+mget +set ~b)");
    app.check("MGET b", "*1\r\n$-1\r\n");
    app.check("SET b v", OK);
    app.check("SET a v", NO_KEY);
    app.check("MGET a b", NO_KEY);
}

#[test]
fn a_subscribers_pattern_must_be_one_of_the_users() {
    let (_server, _, mut app) = with_user("+@all &news.*");
    app.check("PUBLISH news.a other", ":0\r\n");
    for request in ["PUBLISH a m", "SPUBLISH a m", "SUBSCRIBE news.a a", "PSUBSCRIBE news.a*"] {
        app.check(request, NO_CHANNEL);
    }
    app.check("PSUBSCRIBE news.*", "*3\r\n$10\r\npsubscribe\r\n$6\r\nnews.*\r\n:1\r\n");
}

#[test]
fn a_transaction_is_checked_when_queued_and_again_when_run() {
    let (_server, mut admin, mut app) = with_user("+@all ~a ~b");
    app.check("MULTI", OK);
    app.check("SET c 1", NO_KEY);
    app.check("EXEC", "-EXECABORT Transaction discarded because of previous errors.\r\n");
    app.check("MULTI", OK);
    app.check("SET a 1", QUEUED);
    app.check("SET b 1", QUEUED);
    admin.check("ACL SETUSER app resetkeys ~a", OK);
    app.check(
        "EXEC",
        "*2\r\n+OK\r\n-NOPERM ACLs rules changed between the moment the transaction was \
         accumulated and the EXEC call. This command is no longer allowed for the following \
         reason: no permission to touch the specified keys\r\n",
    );
    admin.check("EXISTS b c", ":0\r\n");
}

#[test]
fn a_script_has_its_callers_rights() {
    let (_server, _, mut app) = with_user("+@all -incr ~a");
    app.check("EVAL 'return 1' 1 b", NO_KEY);
    for (source, expected) in [
        (
            "redis.pcall('get', 'b')",
            "-ERR ACL failure in script: No permissions to access a key\r\n",
        ),
        ("redis.acl_check_cmd('get', 'a')", ":1\r\n"),
        ("redis.acl_check_cmd('get', 'b')", NULL),
        ("redis.acl_check_cmd('incr', 'a')", NULL),
    ] {
        app.check(["EVAL", &format!("return {source}"), "0"], expected);
    }
}

#[test]
fn sort_follows_patterns_only_for_a_reader_of_all_keys() {
    let (_server, mut admin, mut app) = with_user("+@all ~a* (%R~* +get)");
    let denied =
        |it| format!("-ERR {it} option of SORT denied due to insufficient ACL permissions.\r\n");
    app.check("SORT a BY nosort STORE a2", ":0\r\n");
    app.check("SORT a BY a*", denied("BY"));
    app.check("SORT_RO a LIMIT 0 1 GET a*", denied("GET"));
    app.check(["EVAL", "return redis.pcall('sort', 'a', 'get', '*')", "0"], denied("GET"));
    admin.check("ACL SETUSER app %R~*", OK);
    app.check("SORT a BY b* GET c*", "*0\r\n");
}

#[test]
fn broadcast_tracking_names_only_readable_keys() {
    let (_server, mut admin, app) = with_user("+@all %R~r* %W~w*");
    let mut app = app.resp3();
    app.check("CLIENT TRACKING ON BCAST", OK);
    admin.check("SET hidden 1", OK);
    admin.check("MSET w1 1 r1 1 other 1", OK);
    app.expect(">2\r\n$10\r\ninvalidate\r\n*1\r\n$2\r\nr1\r\n");
}

#[test]
fn refusals_are_counted_and_logged_in_groups() {
    let (_server, mut admin, mut app) = with_user("+@all -ping");
    app.pipeline(["GET k", "PING", "GET k", "AUTH who x"]);
    app.call(["EVAL", "redis.call('publish', 'c', 'm')", "0"]);
    let summary = |entry| {
        let fields = items(entry);
        assert!(text(&fields[13]).contains(" user=app "));
        let Frame::Integer(count) = fields[1] else { panic!("the count is an integer") };
        format!("{count} {}", [3, 5, 7, 9].map(|at| text(&fields[at])).join(" "))
    };
    let log: Vec<_> = items(admin.call("ACL LOG")).into_iter().map(summary).collect();
    let expected = [
        "1 channel lua c app",
        "1 auth toplevel AUTH who",
        "2 key toplevel k app",
        "1 command toplevel ping app",
    ];
    assert_eq!(log, expected);
    let count = |it| admin.info_number(&format!("acl_access_denied_{it}"));
    assert_eq!(["auth", "cmd", "key", "channel"].map(count), [1, 1, 2, 1]);
    admin.check("CONFIG SET acllog-max-len 2", OK);
    app.check("GET other", NO_KEY);
    assert_eq!(items(admin.call("ACL LOG")).len(), 2);
    admin.check("ACL LOG RESET", OK);
    admin.check("ACL LOG", "*0\r\n");
}

#[test]
fn an_http_request_runs_nothing_however_it_arrives() {
    let server = Server::start(&["--requirepass", "sesame"]);
    let mut admin = server.client();
    admin.check("AUTH sesame", OK);
    for start in ["GET /", "SET /k", "DEL /k", "OPTIONS *", "PUT http://a/it's", "CONNECT a:1"] {
        let request = format!("{start} HTTP/1.1\r\nAUTH sesame\r\nSET k v\r\n\r\nSET k v\r\n");
        for (split, logs_in) in (0..start.len() + 11).flat_map(|at| [(at, false), (at, true)]) {
            let mut client = server.client();
            if logs_in {
                client.check("AUTH sesame", OK);
            }
            client.send_raw(&request[..split]);
            admin.check("DBSIZE", ":0\r\n");
            client.send_raw(&request[split..]);
            client.expect("-ERR Protocol error: HTTP is not served on this port\r\n");
            expect_closed(&mut client);
        }
    }
    admin.send_raw("DBSIZE\r\nGET /\r\nSET version HTTP/1.1\r\nGET version\r\n");
    admin.expect(":0\r\n$-1\r\n+OK\r\n$8\r\nHTTP/1.1\r\n");
}
