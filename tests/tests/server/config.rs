//! `CONFIG`, over a socket.

use std::fs;

use ebbcache_tests::{Frame, Launch, Product, Server, wait_until};

#[test]
fn get_answers_patterns_with_a_map() {
    let server = Server::start(&["--maxmemory", "1mb"]);
    let pair = "$9\r\nmaxmemory\r\n$7\r\n1048576\r\n";
    server.client().check("CONFIG GET maxmemory maxmemor?", format!("*2\r\n{pair}"));
    server.client().resp3().check("CONFIG GET maxmemory", format!("%1\r\n{pair}"));
    server.client().check("CONFIG GET nothing", "*0\r\n");
}

#[test]
fn a_refused_set_changes_none_of_its_settings() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("CONFIG SET hz 50 timeout", "-ERR syntax error\r\n");
    client.check(
        "CONFIG SET hz 50 nothing 1",
        "-ERR Unknown option or number of arguments for CONFIG SET - 'nothing'\r\n",
    );
    client.check(
        "CONFIG SET hz 50 databases 1",
        "-ERR CONFIG SET failed (possibly related to argument 'databases') - \
         can't set immutable config\r\n",
    );
    client.check("CONFIG GET hz", "*2\r\n$2\r\nhz\r\n$2\r\n10\r\n");
}

#[test]
fn maxclients_cannot_pass_the_limit_on_open_files() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let Frame::Error(refusal) = client.call("CONFIG SET maxclients 4294967295") else {
        panic!("it was accepted")
    };
    let (_, most) = refusal.split_once("number of clients, try with ").unwrap();
    client.check(["CONFIG", "SET", "maxclients", most], "+OK\r\n");
}

#[test]
fn a_setting_holds_for_the_next_request_of_the_same_pipeline() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.send_raw("CONFIG SET maxmemory 1\r\nSET k v\r\nCONFIG SET maxmemory 0\r\nSET k v\r\n");
    client.expect("+OK\r\n-OOM command not allowed when used memory > 'maxmemory'.\r\n");
    client.expect("+OK\r\n+OK\r\n");
}

#[test]
fn lowering_maxmemory_evicts_with_no_further_write() {
    let server = Server::start(&["--value-compression", "no"]);
    let mut client = server.client();
    client.pipeline((0..400).map(|n| format!("SETRANGE k{n} 10000 x")));
    client.check("CONFIG SET maxmemory 2mb maxmemory-policy allkeys-lru", "+OK\r\n");
    wait_until("memory is within the limit", || client.info_number("used_memory") <= 2 << 20);
    assert_eq!(client.info_number("evicted_keys") as i64 + client.integer("DBSIZE"), 400);
}

#[test]
fn rewrite_saves_a_change_in_the_file_that_the_server_was_given() {
    let server = Launch::new(Product::Ebbcache).config_file("# Mine\nhz 20\n").start();
    let mut client = server.client();
    client.check("CONFIG SET hz 30", "+OK\r\n");
    client.check("CONFIG REWRITE", "+OK\r\n");
    let saved = fs::read_to_string(server.dir().join("redis.conf")).unwrap();
    assert!(saved.starts_with("# Mine\nhz 30\n"), "{saved}");

    let server = Server::start(&[]);
    server.client().check("CONFIG REWRITE", "-ERR The server is running without a config file\r\n");
}

#[test]
fn the_config_of_the_container_image_loads_and_keeps_protected_mode() {
    let config = include_str!("../../../deploy/container.conf");
    let server =
        Launch::new(Product::Ebbcache).config_file(config).flags(&["--unixsocket", "s"]).start();
    let mut client = server.client();
    client.check("CONFIG GET metrics-bind", "*2\r\n$12\r\nmetrics-bind\r\n$7\r\n0.0.0.0\r\n");
    client.check("CONFIG GET protected-mode", "*2\r\n$14\r\nprotected-mode\r\n$3\r\nyes\r\n");
}
