//! The process: the background, the pid file, the log file, systemd and the environment.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use ebbcache_tests::{Client, Launch, Port, Product, TIMEOUT, os, wait_until};

const DAEMON: &str = "daemonize yes\ndir data\npidfile server.pid\nlogfile server.log\n\
                      metrics-port 0\nbind 127.0.0.1\nalways-show-logo no\n";

/// Returns once the program has ended and nothing holds its output open.
fn run_daemon(folder: &Path, port: u16) -> Output {
    fs::create_dir_all(folder.join("data")).unwrap();
    fs::write(folder.join("redis.conf"), format!("{DAEMON}port {port}\n")).unwrap();
    Product::Ebbcache.command().current_dir(folder).arg("redis.conf").output().unwrap()
}

/// A daemon is nobody's child, so a test that fails must end it.
struct Daemon(u32);

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = os::signal(self.0, libc::SIGKILL);
        }
    }
}

#[test]
fn a_daemon_is_ready_when_its_command_returns_and_removes_its_pid_file() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    let output = run_daemon(folder.path(), port.number());
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
    let pidfile = folder.path().join("data/server.pid");
    let read_pid = || fs::read_to_string(&pidfile).unwrap().trim().parse::<u32>().unwrap();
    let daemon = Daemon(read_pid());
    let mut client = Client::connect(port.address());
    assert_eq!(client.info_number("process_id"), u64::from(daemon.0));
    assert_eq!(run_daemon(folder.path(), port.number()).status.code(), Some(1));
    assert_eq!(read_pid(), daemon.0);
    client.send("SHUTDOWN");
    wait_until("the pid file is gone", || !pidfile.exists());
}

#[test]
fn a_daemon_that_cannot_start_says_so_on_the_terminal_and_in_its_log() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let output = run_daemon(folder.path(), taken.local_addr().unwrap().port());
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().starts_with("ebbcache: cannot listen on"));
    let log = fs::read_to_string(folder.path().join("data/server.log")).unwrap();
    assert!(log.contains("cannot listen on"), "{log}");
}

#[test]
fn a_folder_that_is_missing_stops_start_up_but_one_for_the_pid_file_does_not() {
    for name in ["dir", "logfile"] {
        let launch = Launch::new(Product::Ebbcache).config_file(&format!("{name} gone/x"));
        let log = launch.try_start().unwrap_err().log;
        assert!(log.starts_with(&format!("ebbcache: {name} ")) && log.contains("gone/x"), "{log}");
    }
    let server = Launch::new(Product::Ebbcache).config_file("pidfile gone/x").start();
    assert!(server.log().contains("cannot write pidfile gone/x"));
}

#[test]
fn knobs_without_effect_are_named_once_in_a_log_that_can_be_rotated() {
    let config = "logfile own.log\ndynamic-hz no\nhash-seed secret\ndynamic-hz yes\n";
    let server = Launch::new(Product::Ebbcache).config_file(config).start();
    let read = |name| fs::read_to_string(server.dir().join(name)).unwrap();
    fs::rename(server.dir().join("own.log"), server.dir().join("old.log")).unwrap();
    let mut client = server.client();
    for _ in 0..2 {
        client.check("CONFIG SET list-compress-depth 1", "+OK\r\n");
    }
    client.check("CONFIG GET list-c*", "*2\r\n$19\r\nlist-compress-depth\r\n$1\r\n1\r\n");
    let named = |name| {
        let log = read(name);
        let lists = log.lines().filter_map(|line| line.split_once("no effect in ebbcache: "));
        lists.map(|(_, names)| names.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(named("old.log"), ["dynamic-hz, hash-seed"]);
    assert_eq!(named("own.log"), ["list-compress-depth"]);
    assert_eq!(server.log(), "");
}

#[test]
fn under_systemd_it_stays_in_the_foreground_and_reports_its_state() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(TIMEOUT)).unwrap();
    let mut server = Launch::new(Product::Ebbcache)
        .variable("NOTIFY_SOCKET", path.to_str().unwrap())
        .variable("EBBCACHE_SUPERVISED", "auto")
        .config_file("daemonize yes")
        .start();
    server.signal(libc::SIGTERM);
    for expected in ["READY=1\n", "STOPPING=1\n"] {
        let mut message = [0; 64];
        let len = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..len], expected.as_bytes());
    }
    assert!(server.wait().status.success());
}

#[cfg(target_os = "linux")]
#[test]
fn only_the_data_set_may_have_huge_pages_and_disable_thp_denies_it_them() {
    let server = Launch::new(Product::Ebbcache).flags(&["--threads", "16"]).start();
    let read = |name| fs::read_to_string(format!("/proc/{}/{name}", server.pid())).unwrap();
    let mut client = server.client();
    client.check("SET k v", "+OK\r\n");
    // A mapping that has opted out, as the data set's do between two requests, shows `nh`.
    let mut kilobytes = 0;
    for line in read("smaps").lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", size, _] => kilobytes = size.parse().unwrap(),
            ["VmFlags:", ref flags @ ..] if kilobytes >= 2048 && flags.contains(&"wr") => {
                assert!(flags.contains(&"nh"), "{kilobytes} kB: {line}");
            }
            _ => {}
        }
    }
    for (value, enabled) in [("yes", 0), ("no", 1)] {
        client.check(["CONFIG", "SET", "disable-thp", value], "+OK\r\n");
        assert!(read("status").contains(&format!("THP_enabled:\t{enabled}")), "{value}");
    }
    let server = Launch::new(Product::Ebbcache).flags(&["--disable-thp", "yes"]).start();
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    assert!(status.contains("THP_enabled:\t0"));
}

#[cfg(target_os = "linux")]
#[test]
fn syslog_gets_each_line_as_well_with_its_severity() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/syslog.c");
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/syslog.so");
    let built = Command::new("cc").args(["-shared", "-fPIC", source, "-o", library]).status();
    assert!(built.expect("run the C compiler").success());
    let config = "syslog-enabled yes\nsyslog-ident cache\nsyslog-facility local3\nlookahead 1";
    let server =
        Launch::new(Product::Ebbcache).variable("LD_PRELOAD", library).config_file(config).start();
    wait_until("it is logged", || server.log().contains("syslog 5 Ready to accept connections\n"));
    let log = server.log();
    assert!(log.contains("openlog cache 19\n") && log.contains("syslog 4 these settings"), "{log}");
    assert_eq!(log.matches("these settings").count(), 2, "{log}");
}

#[cfg(target_os = "linux")]
#[test]
fn under_upstart_it_stays_in_the_foreground_and_stops_itself_once_it_is_ready() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    let mut command = Product::Ebbcache.command();
    command.current_dir(&folder).env("UPSTART_JOB", "cache").stdout(Stdio::null());
    command.args(["--supervised", "upstart", "--daemonize", "yes", "--metrics-port", "0"]);
    command.args(["--save", "", "--bind", "127.0.0.1", "--port", &port.number().to_string()]);
    let mut child = os::spawn_tethered(command, &[]).unwrap();
    let (_daemon, status) = (Daemon(child.id()), format!("/proc/{}/status", child.id()));
    wait_until("it stops", || fs::read_to_string(&status).unwrap().contains("State:\tT"));
    let mut client = Client::connect(port.address());
    os::signal(child.id(), libc::SIGCONT).unwrap();
    assert_eq!(client.info_number("process_id"), u64::from(child.id()));
    client.send("SHUTDOWN");
    assert!(child.wait().unwrap().success());
}

#[test]
fn check_config_reports_every_problem_and_starts_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let check = |config: &str| {
        fs::write(folder.path().join("my.conf"), config).unwrap();
        let mut command = Product::Ebbcache.command();
        let output =
            command.current_dir(&folder).args(["--check-config", "my.conf"]).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (status, text) = check("logfile my.log\npidfile my.pid\nlookahead 1\n");
    let expected = "warning: these settings have no effect in ebbcache: lookahead\n\
                    The settings are sound.\n";
    assert_eq!((status, &*text), (Some(0), expected));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    fs::write(folder.path().join("users"), "user a +gte\nuser b allkey\n").unwrap();
    let (status, text) = check("prot 1\naclfile users\nlogfile gone/log\n");
    let places: Vec<_> = text.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    assert_eq!((status, places), (Some(1), vec!["my.conf:1", "users:1", "users:2", "logfile"]));
}
