//! A password that goes in does not come out.

use ebbcache_tests::{Launch, Product};

use super::*;

#[test]
fn no_reply_log_monitor_or_metric_repeats_a_password() {
    let flags = ["--slowlog-log-slower-than", "0", "--loglevel", "debug"];
    let server = Launch::new(Product::Ebbcache).flags(&flags).metrics().start();
    let (mut admin, mut monitor) = (server.client(), server.client());
    monitor.check("MONITOR", OK);
    let mut seen = admin.pipeline([
        "ACL SETUSER app on >hunter2 +@all",
        "ACL SETUSER app <hunter2x",
        "ACL SETUSER app #hunter2",
        "ACL SETUSER app (+get >hunter2)",
        "ACL SETUSER app (>hunter2",
        "ACL DRYRUN app AUTH hunter2",
        "AUTH app hunter2x",
        "HELLO 2 AUTH app hunter2",
        "ACL LIST",
        "ACL GETUSER app",
        "ACL LOG",
        "SLOWLOG GET 100",
        "INFO everything",
        "ECHO done",
    ]);
    while !text(seen.last().unwrap()).contains("\"done\"") {
        seen.push(monitor.read());
    }
    let mut wire = Vec::new();
    while let Some(frame) = seen.pop() {
        match frame {
            Frame::Array(items) => seen.extend(items),
            Frame::Bulk(bytes) => wire.extend(bytes),
            Frame::Simple(line) | Frame::Error(line) => wire.extend(line.bytes()),
            _ => {}
        }
    }
    let all = String::from_utf8(wire).unwrap() + &server.log() + &server.http_get("/metrics").body;
    assert!(all.contains("(redacted)") && all.contains("acl_access_denied_auth_total 1"));
    assert!(!all.contains("hunter2"), "{all}");
}
