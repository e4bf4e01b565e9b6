//! Environment variables and the password file.

use super::*;

#[test]
fn variables_come_between_the_file_and_the_options_and_are_not_saved() {
    let folder = Folder::with(&[("main", "port 1\nhz 1\ntimeout 1\n")]);
    let variables = [
        ("EBBCACHE_PORT", "2"),
        ("EBBCACHE_HZ", "2"),
        ("EBBCACHE_MAXMEMORY_SAMPLES", "2"),
        ("EBBCACHE_REQUIREPASS", "a \"b"),
        ("HZ", "9"),
    ];
    let main = folder.path("main");
    let settings = start_with(&variables, &[main.to_str().unwrap(), "--port", "3"]).unwrap();
    assert_eq!((settings.port, settings.engine.hz, settings.timeout_seconds), (3, 2, 1));
    assert_eq!(settings.requirepass, b"a \"b");
    settings.with_changes(&[("maxmemory-samples", "4")]).unwrap().rewrite().unwrap();
    assert_eq!(folder.read("main"), "port 3\nhz 1\ntimeout 1\nmaxmemory-samples 4\n");
}

#[test]
fn the_variables_that_kubernetes_adds_are_passed_over() {
    let variables = [
        ("EBBCACHE_PORT", "tcp://10.0.0.1:6379"),
        ("EBBCACHE_PORT_6379_TCP", "tcp://10.0.0.1:6379"),
        ("EBBCACHE_PORT_6379_TCP_PORT", "6379"),
        ("EBBCACHE_SERVICE_HOST", "10.0.0.1"),
        ("EBBCACHE_SERVICE_PORT_REDIS", "6379"),
        ("EBBCACHE_METRICS_PORT", "tcp://10.0.0.2:9379"),
        ("EBBCACHE_METRICS_SERVICE_PORT", "9379"),
    ];
    assert_eq!(start_with(&variables, &[]).unwrap(), defaults());
}

#[test]
fn a_bad_variable_is_named_without_its_value() {
    for (name, cause) in [
        ("EBBCACHE_REQUIRE_PASS", "unknown setting; did you mean EBBCACHE_REQUIREPASS?"),
        ("EBBCACHE_PASSWORD", "unknown setting; did you mean EBBCACHE_REQUIREPASS?"),
        ("EBBCACHE_PORT", "port: argument couldn't be parsed into an integer"),
        ("EBBCACHE_REQUIREPASS_FILE", "requirepass-file: No such file or directory (os error 2)"),
    ] {
        assert_eq!(start_with(&[(name, "secret")], &[]).unwrap_err(), format!("{name}: {cause}"));
    }
    let both = [("EBBCACHE_REQUIREPASS", "a"), ("EBBCACHE_REQUIREPASS_FILE", "b")];
    assert!(start_with(&both, &[]).unwrap_err().ends_with("sets requirepass; keep one of them"));
}

#[test]
fn a_password_file_loses_its_mark_and_line_end_and_may_not_be_empty() {
    let load = |text| {
        let folder = Folder::with(&[("main", "requirepass-file DIR/secret"), ("secret", text)]);
        folder.start(&[]).map(|settings| settings.requirepass)
    };
    for text in [" a b ", " a b \n", "\u{feff} a b \r\n"] {
        assert_eq!(load(text).unwrap(), b" a b ");
    }
    assert_eq!(load("\n").unwrap_err(), "DIR/main:1: requirepass-file: the file is empty");
}

#[test]
fn rewrite_saves_where_the_password_is_and_never_what_the_file_holds() {
    let text = "requirepass-file gone\nrequirepass old\n";
    let folder = Folder::with(&[("main", text), ("secret", "hunter2")]);
    assert_eq!(folder.start(&[]).unwrap().requirepass, b"old");
    let secret = folder.path("secret");
    folder.start(&["--requirepass-file", secret.to_str().unwrap()]).unwrap().rewrite().unwrap();
    let settings = folder.start(&[]).unwrap();
    assert_eq!(settings.requirepass, b"hunter2");
    settings.rewrite().unwrap();
    assert_eq!(folder.read("main"), "requirepass-file DIR/secret\n");
    settings.with_changes(&[("requirepass", "")]).unwrap().rewrite().unwrap();
    assert_eq!(folder.read("main"), "requirepass \"\"\n");
}

#[test]
fn variables_that_resemble_no_setting_are_only_noted() {
    let variables = [("EBBCACHE_URL", "redis://cache"), ("EBBCACHE_BIN", "/bin/ebbcache")];
    let settings = start_with(&variables, &[]).unwrap();
    assert_eq!(settings.stray_variables, ["EBBCACHE_URL", "EBBCACHE_BIN"]);
}

#[test]
fn the_default_number_of_workers_fits_the_memory_limit() {
    let threads = |mebibytes: Option<u64>, cores| {
        let cgroup_limit_bytes = mebibytes.map(|it| it << 20);
        MachineMemory { cgroup_limit_bytes, ..BARE_METAL }.threads_for(cores)
    };
    assert_eq!([16, 128, 512, 4096].map(|limit| threads(Some(limit), 16)), [1, 4, 16, 16]);
    assert_eq!([16, 1000].map(|cores| threads(None, cores)), [16, 256]);
}

#[test]
fn data_gets_a_smaller_share_of_a_cramped_container() {
    let percents = [127, 128].map(|mebibytes: u64| {
        MachineMemory { cgroup_limit_bytes: Some(mebibytes << 20), ..BARE_METAL }.default_percent()
    });
    assert_eq!(percents, [Some(65), Some(70)]);
}
