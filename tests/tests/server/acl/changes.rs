//! What a change to a user does to its connections.

use super::*;

#[test]
fn new_rules_bind_the_next_command() {
    let (_server, mut admin, mut app) = with_user("+@all ~* &*");
    // More changes than a thread remembers accounts.
    for n in 0..300 {
        admin.check(format!("ACL SETUSER app resetkeys ~{n}"), OK);
        app.check(format!("GET {n}"), NULL);
        app.check(format!("GET {}", n - 1), NO_KEY);
    }
    app.send_raw("ACL SETUSER app allkeys\r\nGET k\r\nACL SETUSER app -get\r\nGET k\r\n");
    app.expect([OK, NULL, OK, &no_command("get")].concat());
}

#[test]
fn a_blocked_client_that_loses_its_key_gets_no_element() {
    let (server, mut admin, mut app) = with_user("+@all ~a ~b");
    let mut other = log_in(&server);
    app.send("BLMOVE a b LEFT LEFT 0");
    other.send("BLPOP a 0");
    wait_until("both are blocked", || admin.info_number("blocked_clients") == 2);
    admin.pipeline(["MULTI", "ACL SETUSER app resetkeys ~a", "RPUSH a 1 2", "EXEC"]);
    app.expect(NO_KEY);
    other.expect("*2\r\n$1\r\na\r\n$1\r\n1\r\n");
    admin.check("LLEN a", ":1\r\n");
}

#[test]
fn a_listener_is_closed_when_it_may_no_longer_listen() {
    let (server, mut admin, mut keeps) = with_user("+@all &a &b &p*");
    keeps.call("SUBSCRIBE a");
    let losers = ["SUBSCRIBE b", "SSUBSCRIBE b", "PSUBSCRIBE p*", "MONITOR"].map(|request| {
        let mut client = log_in(&server);
        client.call(request);
        client
    });
    admin.check("ACL SETUSER app resetchannels &p? (&a) -monitor", OK);
    losers.into_iter().for_each(|mut client| expect_closed(&mut client));
    admin.check("PUBLISH a m", ":1\r\n");
    keeps.expect("*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$1\r\nm\r\n");
}

#[test]
fn deleting_a_user_closes_its_connections_and_the_callers_last() {
    let (server, mut admin, mut app) = with_user("+@all ~*");
    let mut other = log_in(&server);
    app.send_raw("ACL DELUSER app nobody\r\nSET k v\r\n");
    assert_eq!(app.read_until_closed(), b":1\r\n");
    expect_closed(&mut other);
    admin.check("DBSIZE", ":0\r\n");
    admin.check("AUTH app sesame", WRONG_PASS);
}

#[test]
fn clients_are_listed_and_killed_by_user() {
    let (_server, mut admin, mut app) = with_user("");
    assert_eq!(admin.text("CLIENT LIST").matches(" user=app ").count(), 1);
    admin.check("CLIENT KILL USER who", "-ERR No such user 'who'\r\n");
    admin.check("CLIENT KILL USER app SKIPME no", ":1\r\n");
    expect_closed(&mut app);
}

#[test]
fn the_default_user_decides_whether_new_clients_must_log_in() {
    let (server, mut admin, _) = with_user("");
    admin.check("ACL SETUSER default >first", OK);
    let mut client = server.client();
    client.check("GET k", NO_AUTH);
    admin.check("CONFIG SET requirepass second", OK);
    client.check("AUTH first", WRONG_PASS);
    client.check("AUTH second", OK);
    admin.check("ACL SETUSER default nopass off", OK);
    server.client().check("GET k", NO_AUTH);
    admin.check("ACL SETUSER default on resetkeys", OK);
    server.client().check("GET k", NO_KEY);
}
