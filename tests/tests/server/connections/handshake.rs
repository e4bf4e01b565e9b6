//! `AUTH`, `HELLO` and `RESET`.

use super::*;

const NO_AUTH: &str = "-NOAUTH Authentication required.\r\n";
const WRONG_PASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";

fn greeting(header: &str, version: u8, id: i64) -> String {
    format!(
        "{header}\r\n$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n$5\r\n8.8.0\r\n\
         $5\r\nproto\r\n:{version}\r\n$2\r\nid\r\n:{id}\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n\
         $4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n"
    )
}

#[test]
fn hello_changes_the_version_from_the_next_byte_on() {
    let server = start(&[]);
    let mut client = server.client();
    let id = client.integer("CLIENT ID");
    let (two, three) = (greeting("*14", 2, id), greeting("%7", 3, id));
    client.send_raw("HELLO\r\nGET k\r\nHELLO 3\r\nGET k\r\nHELLO\r\nHELLO 2\r\nGET k\r\n");
    client.expect(format!("{two}$-1\r\n{three}_\r\n{three}{two}$-1\r\n"));
}

#[test]
fn a_failed_hello_changes_nothing() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("HELLO 4", "-NOPROTO unsupported protocol version\r\n");
    client.check("HELLO x", "-ERR Protocol version is not an integer or out of range\r\n");
    client.check("HELLO 3 SETNAME a AUTH b", "-ERR Syntax error in HELLO option 'AUTH'\r\n");
    client.check("HELLO 3 SETNAME a AUTH nobody x", WRONG_PASS);
    client.check("CLIENT GETNAME", "$-1\r\n");
}

#[test]
fn without_a_password_only_the_default_user_is_known() {
    let server = start(&[]);
    let mut client = server.client();
    client.check(
        "AUTH x",
        "-ERR AUTH <password> called without any password configured for the default user. \
         Are you sure your configuration is correct?\r\n",
    );
    client.check("AUTH default anything", OK);
    client.check("AUTH other anything", WRONG_PASS);
    client.check("AUTH a b c", "-ERR syntax error\r\n");
}

#[test]
fn nothing_runs_before_the_password_is_given() {
    let server = start(&["--requirepass", "sesame"]);
    let mut client = server.client();
    for request in ["PING", "SET k v", "MULTI", "MONITOR", "SHUTDOWN", "CONFIG GET requirepass"] {
        client.check(request, NO_AUTH);
    }
    client.check(
        "HELLO 3",
        "-NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
         <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
         RESP protocol version at the same time\r\n",
    );
    for request in ["AUTH sesam", "AUTH ''", "AUTH other sesame", "HELLO 3 AUTH default SESAME"] {
        client.check(request, WRONG_PASS);
        client.check("GET k", NO_AUTH);
    }
    client.check("AUTH sesame", OK);
    client.check("AUTH wrong", WRONG_PASS);
    client.check("GET k", "$-1\r\n");
}

#[test]
fn requests_are_small_until_the_password_is_given_even_within_a_pipeline() {
    let server = start(&["--requirepass", "sesame"]);
    for (start, error) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = server.client();
        client.send_raw(start);
        expect_last(
            &mut client,
            &format!("-ERR Protocol error: unauthenticated {error} length\r\n"),
        );
    }
    let mut client = server.client();
    client.pipeline(["HELLO 3 AUTH default sesame", &format!("SET k {}", "v".repeat(20_000))]);
    client.check("STRLEN k", ":20000\r\n");
}

#[test]
fn a_new_password_binds_only_new_clients() {
    let server = start(&[]);
    let mut old = server.client();
    old.check("CONFIG SET requirepass sesame", OK);
    let mut new = server.client();
    old.check("PING", PONG);
    new.check("PING", NO_AUTH);
    old.check("CONFIG SET requirepass ''", OK);
    new.check("PING", PONG);
}

#[test]
fn reset_makes_the_connection_new() {
    let server = start(&["--requirepass", "sesame"]);
    let mut client = server.client();
    client.pipeline(["HELLO 3 AUTH default sesame SETNAME app", "SELECT 3", "SUBSCRIBE news"]);
    client.pipeline(["WATCH k", "SET k v"]);
    client.send_raw("CLIENT REPLY OFF\r\nMULTI\r\n");
    client.check("RESET", "+RESET\r\n");
    client.check("PING", NO_AUTH);
    client.check("AUTH sesame", OK);
    client.check("CLIENT GETNAME", "$-1\r\n");
    client.check("CLIENT GETDB", ":0\r\n");
    client.check("PUBLISH news hello", ":0\r\n");
    client.send_raw("MULTI\r\nEXEC\r\n");
    client.expect("+OK\r\n*0\r\n");
}
