//! `rename-command`.

use ebbcache_tests::{Client, Frame, Launch, Product, Server, wait_until};

const OK: &str = "+OK\r\n";

fn start(renames: &[&str]) -> Launch {
    let lines: Vec<_> = renames.iter().map(|it| format!("rename-command {it}\n")).collect();
    Launch::new(Product::Ebbcache).config_file(&lines.concat())
}

#[track_caller]
fn is_unknown(client: &mut Client, request: &str) -> bool {
    matches!(client.call(request), Frame::Error(it) if it.to_lowercase().contains("unknown"))
}

#[test]
fn a_command_answers_clients_and_scripts_only_by_its_new_name() {
    let long = "x/Y+".repeat(100);
    let config = format!("CONFIG {long}");
    let server =
        start(&["FLUSHALL \"\"", "DEBUG \"\"", "get Fetch", "evalsha run", &config]).start();
    let client = &mut server.client();
    client.check("SET k v", OK);
    for request in ["FLUSHALL", "GET k", "CONFIG GET hz", "EVAL return(redis.call([[flushall]])) 0"]
    {
        assert!(is_unknown(client, request), "{request}");
    }
    assert_eq!(client.text("FETCH k"), "v");
    let digest = client.text("SCRIPT LOAD return(redis.call([[fetch]],[[k]]))");
    assert_eq!(client.text(["RUN", &digest, "0"]), "v");
    client.check([&*long, "SET", "hz", "20"], OK);
    assert!(format!("{:?}", client.call([&*long, "HELP"])).contains("RESETSTAT"));
    client.pipeline(["MULTI", "fetch k"]);
    client.check("EXEC", "*1\r\n$1\r\nv\r\n");

    client.check("COMMAND INFO flushall get", "*2\r\n$-1\r\n$-1\r\n");
    client.check("COMMAND LIST FILTERBY PATTERN flush*", "*1\r\n$7\r\nflushdb\r\n");
    let told = ["COMMAND", "INFO everything"].map(|request| format!("{:?}", client.call(request)));
    let told = told.concat() + &format!("{:?}", client.call([&*long, "GET", "*"]));
    assert!(!told.contains("\"flushall\"") && !told.to_lowercase().contains("x/y+"));
    assert_eq!(client.info_number("total_missing_commands"), 0);
    client.check([""], "-ERR unknown command ''\r\n");

    client.check("ACL SETUSER default -get", OK);
    client.check("FETCH k", "-NOPERM User default has no permissions to run the 'get' command\r\n");
    let log = server.log();
    assert!(log.contains("CONFIG is renamed, but Sentinel needs it"), "{log}");
}

#[test]
fn replication_and_waiting_clients_keep_the_original_names() {
    let primary = start(&["rpush put", "blpop take", "set \"\"", "setex keep"]).start();
    let following = ["--replicaof", "127.0.0.1", &primary.port().to_string()];
    let replica: Server =
        start(&["rpush \"\"", "flushall \"\"", "lpop set2"]).flags(&following).start();
    let (mut client, mut waiter) = (primary.client(), primary.client());
    wait_until("the link is up", || {
        replica.client().info_field("master_link_status").is_some_and(|it| it == "up")
    });
    waiter.send("TAKE list 0");
    wait_until("it waits", || client.info_number("blocked_clients") == 1);
    client.check("PUT list a b", ":2\r\n");
    waiter.expect("*2\r\n$4\r\nlist\r\n$1\r\na\r\n");
    client.check("KEEP k 1000 v", OK);
    wait_until("the replica has it", || replica.client().integer("EXISTS k") == 1);
    replica.client().check("LRANGE list 0 -1", "*1\r\n$1\r\nb\r\n");
}

#[test]
fn a_renamed_command_still_hides_its_password() {
    let server = start(&["auth login"]).flags(&["--slowlog-log-slower-than", "0"]).start();
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.check("MONITOR", OK);
    client.check("LOGIN default sesame", OK);
    let shown = format!("{:?} {:?}", monitor.read(), client.call("SLOWLOG GET"));
    assert!(shown.contains("(redacted)") && !shown.contains("sesame"), "{shown}");
}
