//! Real client libraries and operators' tools, unmodified, against the built server.
//!
//! `tests/compat.sh` installs them and puts them on the `PATH`. The programs in other languages
//! are in `tests/clients`.

mod cluster;
mod exporter;
mod harness;
mod prometheus;
mod redis_crate;
mod redis_tools;
mod status_page;
mod tls;
mod twemproxy;

use std::io::{Read, Seek};
use std::process::Command;

use ebbcache_tests::{Server, os};

const PYTEST: &[&str] = &["-q", "--tb=short", "-p", "no:cacheprovider"];

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "2"], flags].concat())
}

/// Runs a program that must succeed, and gives all that it printed.
#[track_caller]
fn run(mut command: Command) -> String {
    let (mut file, mut printed) = (tempfile::tempfile().unwrap(), String::new());
    command.stdout(file.try_clone().unwrap()).stderr(file.try_clone().unwrap());
    let description = format!("{command:?}");
    let status = os::spawn_tethered(command, &[]).and_then(|mut child| child.wait()).unwrap();
    file.rewind().and_then(|()| file.read_to_string(&mut printed)).unwrap();
    assert!(status.success(), "{description} failed ({status}); see tests/compat.sh\n{printed}");
    printed
}

/// A command that is ended if it hangs.
fn bounded(program: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["180", program]);
    command
}

#[track_caller]
fn run_suite(runner: &str, arguments: &[&str]) {
    run_suite_on(&start(&[]), runner, arguments, |_| {});
}

#[track_caller]
fn run_suite_on(server: &Server, runner: &str, arguments: &[&str], prepare: impl Fn(&mut Command)) {
    let mut command = bounded(runner);
    prepare(&mut command);
    command.args(arguments).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/clients"));
    command.env("EBBCACHE_PORT", server.port().to_string()).env("PYTHONDONTWRITEBYTECODE", "1");
    print!("{}", run(command));
}

#[track_caller]
fn pytest(file: &str) {
    run_suite("pytest", &[PYTEST, &[file]].concat());
}

#[test]
fn redis_py() {
    pytest("test_redis_py.py");
}

#[test]
fn django_caches() {
    pytest("test_django.py");
}

#[test]
fn celery() {
    pytest("test_celery.py");
}

#[test]
fn rq() {
    pytest("test_rq.py");
}

#[test]
fn sidekiq() {
    pytest("test_sidekiq.py");
}

#[test]
fn rails() {
    run_suite("debian-ruby", &["rails_test.rb"]);
}

#[test]
fn phpredis() {
    run_suite("debian-php", &["phpredis.php"]);
}

#[test]
fn symfony() {
    run_suite("debian-php", &["symfony.php"]);
}

#[test]
fn laravel() {
    run_suite("debian-php", &["laravel.php"]);
}

#[test]
fn valkey_glide() {
    pytest("test_glide.py");
}

#[test]
fn bullmq() {
    run_suite("node", &["--test", "bullmq.test.js"]);
}

#[test]
fn limits() {
    pytest("test_limits.py");
}

#[test]
fn node_redis() {
    run_suite("node", &["--test", "node-redis.test.js"]);
}

#[test]
fn ioredis() {
    run_suite("node", &["--test", "ioredis.test.js"]);
}
