//! What an operator does around a move, with real servers: the check, the config, and `MIGRATE`.

use ebbcache_tests::generate::items;
use ebbcache_tests::{text, wait_until};

use super::*;

const PEERS: [Product; 2] = [Product::Redis, Product::Valkey];

fn preflight(server: &Server) -> (Option<i32>, String) {
    let url = format!("redis://{}", server.address());
    let output = Product::Ebbcache.command().args(["--preflight", &url]).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_server_with_default_settings_and_large_values_of_every_type_has_no_blocker() {
    for peer in PEERS {
        let server = Launch::new(peer).start();
        let fill = "for n = 1, 3000 do local text = n .. string.rep('x', 1000) \
            redis.call('APPEND', 'a', text) redis.call('RPUSH', 'b', text) \
            redis.call('SADD', 'c', text) redis.call('HSET', 'd', n, text) \
            redis.call('ZADD', 'e', n, text) redis.call('XADD', 'f', '*', 'n', text) end";
        server.client().check(["EVAL", fill, "0"], "$-1\r\n");
        let (status, report) = preflight(&server);
        assert!(status == Some(0) && report.ends_with("\nNo blocker was found.\n"), "{report}");
        assert!(report.contains("and 6 were read") && !report.contains("not know"), "{report}");
        let size = report.split_once("needs about ").and_then(|it| it.1.split_once('M')).unwrap().0;
        assert!((17.0..22.0).contains(&size.parse::<f64>().unwrap()), "{report}");
    }
}

#[test]
fn each_kind_of_blocker_is_listed() {
    let server = Launch::new(Product::Redis).flags(&["--socket-mark-id", "7"]).start();
    server.client().pipeline(["VADD vectors VALUES 2 1 2 one", "SET k v", "HOTKEYS GET"]);
    let (status, report) = preflight(&server);
    assert!(status == Some(2) && report.ends_with("\n3 blockers were found.\n"), "{report}");
    for words in
        ["lacks VADD", "socket-mark-id is refused", "the type vectorset", "lacks HOTKEYS GET"]
    {
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn a_config_that_they_have_rewritten_starts_ebbcache_with_its_users() {
    for peer in PEERS {
        let server = Launch::new(peer).config_file("rename-command FLUSHALL \"\"\n").start();
        let limit = if peer == Product::Valkey { "db=2 -commandlog" } else { "-select" };
        server.client().check(format!("ACL SETUSER app on >x ~* +@all {limit}"), OK);
        server.client().check("CONFIG REWRITE", OK);
        let config = fs::read_to_string(server.dir().join("redis.conf")).unwrap();
        let ours = Launch::new(Product::Ebbcache).config_file(&config).start();
        let replies = ours.client().pipeline(["FLUSHALL", "AUTH app x", "SELECT 1"]);
        assert!(matches!(&replies[..], [Frame::Error(_), Frame::Simple(_), Frame::Error(_)]));
    }
}

#[test]
fn a_rule_may_name_any_of_their_commands_and_categories() {
    let ours = Server::start(&[]);
    let mut client = ours.client();
    for peer in PEERS {
        let server = Launch::new(peer).start();
        for (request, sign) in [("COMMAND LIST", "-"), ("ACL CAT", "-@")] {
            for name in items(&server.client().call(request)).iter().map(text) {
                let reply = client.call(format!("ACL SETUSER app reset {sign}{name}"));
                assert!(matches!(reply, Frame::Simple(_)), "{reply:?}");
            }
        }
    }
}

#[test]
fn a_replica_follows_a_primary_of_theirs_that_has_the_same_renames() {
    for peer in PEERS {
        let config = "rename-command RPUSH put\nrepl-diskless-sync-delay 0\n";
        let primary = Launch::new(peer).config_file(config).start();
        let following = ["--replicaof", "127.0.0.1", &primary.port().to_string()];
        let replica = Launch::new(Product::Ebbcache).config_file(config).flags(&following).start();
        let (mut there, mut here) = (primary.client(), replica.client());
        wait_until("the link is up", || {
            here.info_field("master_link_status").is_some_and(|it| it == "up")
        });
        there.check("PUT list a b", ":2\r\n");
        wait_until("the replica has it", || here.integer("LLEN list") == 2);
        assert_eq!(here.info_number("total_missing_commands"), 0);
    }
}

#[test]
fn migrate_sends_them_keys() {
    let ours = Server::start(&[]);
    ours.client().pipeline(["SET a 1", "RPUSH b x y", "HSET c f v", "ZADD d 1 m", "SADD e 1"]);
    for peer in PEERS {
        let server = Launch::new(peer).start();
        let request = format!("MIGRATE 127.0.0.1 {}  0 60000 COPY KEYS a b c d e", server.port());
        ours.client().check(request.split(' ').collect::<Vec<_>>(), OK);
        assert_eq!(server.client().integer("DBSIZE"), 5);
        assert_eq!(server.client().text("HGET c f"), "v");
    }
}
