//! The harness against real peers.

use std::path::Path;
use std::thread;

use ebbcache_tests::{Frame, Launch, Product};

#[test]
fn the_peers_start_at_their_pinned_versions() {
    for (product, field, version) in
        [(Product::Redis, "redis_version", "8.8.0"), (Product::Valkey, "valkey_version", "9.1.0")]
    {
        let server = Launch::new(product).start();
        assert_eq!(server.client().info_field(field).as_deref(), Some(version));
    }
}

#[test]
fn a_server_outlives_the_thread_that_started_it_but_not_its_owner() {
    let launch = Launch::new(Product::Redis).flags(&["--requirepass", "secret"]);
    let server = thread::spawn(move || launch.start()).join().unwrap();
    server.client().check("AUTH secret", "+OK\r\n");
    let (process, dir) = (format!("/proc/{}", server.pid()), server.dir().to_owned());
    drop(server);
    assert!(!Path::new(&process).exists() && !dir.exists());
}

#[test]
fn a_failed_start_gives_the_status_and_the_log() {
    let exit = Launch::new(Product::Redis).config_file("no-such 1\n").try_start().unwrap_err();
    assert_eq!(exit.status.code(), Some(1));
    assert!(exit.log.contains("no-such"), "{}", exit.log);
}

#[test]
fn a_signalled_server_can_be_waited_for() {
    let mut server = Launch::new(Product::Valkey).start();
    let replies = server.client().pipeline((0..10_000).map(|_| "INCR n"));
    assert_eq!(replies.last(), Some(&Frame::Integer(10_000)));
    server.signal(libc::SIGTERM);
    assert!(server.wait().status.success());
}
