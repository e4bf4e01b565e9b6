//! Lua scripts, on a running server. Expected replies are Redis 8.8's, except at ebbcache's limits.

mod busy;
mod commands;
mod functions;
mod libraries;
mod sandbox;
mod whole;

use ebbcache_tests::{Client, Frame};

/// The raw reply to a script with no keys, without the digest and line that end an error.
#[track_caller]
fn eval(client: &mut Client, source: &str) -> String {
    client.send(["EVAL", source, "0"]);
    let reply = String::from_utf8_lossy(&client.read_raw()).into_owned();
    reply.split(" script: ").next().unwrap().into()
}

/// The source of a library that begins with `variables`, and has functions of these names and bodies.
fn library(name: &str, variables: &str, functions: &[(&str, &str)]) -> String {
    let register = |(name, body): &(&str, &str)| {
        format!("redis.register_function('{name}', function(keys, args) {body} end)\n")
    };
    format!("#!lua name={name}\n{variables}\n{}", String::from_iter(functions.iter().map(register)))
}

#[track_caller]
fn load(client: &mut Client, library: &str) {
    let reply = client.call(["FUNCTION", "LOAD", "REPLACE", library]);
    assert!(matches!(reply, Frame::Bulk(_)), "{reply:?}");
}

/// Each script must fail with its error.
#[track_caller]
fn check_errors(client: &mut Client, cases: &[(&str, &str)]) {
    for (source, error) in cases {
        assert_eq!(eval(client, source).trim_end(), format!("-{error}"), "{source}");
    }
}

/// Each expression must give its text.
#[track_caller]
fn check_texts(client: &mut Client, cases: &[(&str, &str)]) {
    for (expression, text) in cases {
        let reply = eval(client, &format!("return tostring({expression})"));
        assert_eq!(reply, format!("${}\r\n{text}\r\n", text.len()), "{expression}");
    }
}
