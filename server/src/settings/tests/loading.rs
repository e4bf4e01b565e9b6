use super::*;

fn load(text: &str) -> Result<Settings, String> {
    Folder::with(&[("main", text)]).start(&[])
}

#[test]
fn the_last_value_wins_and_options_follow_the_file() {
    let folder = Folder::with(&[("main", "port 1\nhz 20\nhz 30\n")]);
    let settings = folder.start(&["--port", "2", "--PORT", "3"]).unwrap();
    assert_eq!((settings.port, settings.engine.hz), (3, 30));
    assert_eq!(settings.config_file, Some(folder.path("main")));
}

#[test]
fn options_take_every_form_of_redis_server() {
    let args = ["--save", "--port 1", "--requirepass", "--a b", "--hz=20", "--save", ""];
    let settings = start(&args).unwrap();
    assert_eq!((settings.port, settings.engine.hz), (1, 20));
    assert_eq!(settings.requirepass, b"--a b");
}

#[test]
fn help_and_version_need_no_valid_settings() {
    for args in [&["-h"][..], &["missing.conf", "--port", "x", "--help"]] {
        let Ok(Startup::Help(text)) = Settings::from_args(args) else { panic!("{args:?}") };
        assert!(text.contains("--port <0 to 65535>"));
    }
    for arg in ["-v", "--version"] {
        assert!(matches!(Settings::from_args([arg]), Ok(Startup::Version)));
    }
}

#[test]
fn stray_arguments_are_refused() {
    assert_eq!(start(&["-p", "1"]).unwrap_err(), "-p: expected one config file, then --name value");
    assert_eq!(start(&["--port"]).unwrap_err(), "command line: port: the value is missing");
    let late_file = start(&["--port", "1", "redis.conf"]);
    assert_eq!(
        late_file.unwrap_err(),
        "command line: port: takes one value, not 2; found \"1 redis.conf\""
    );
}

#[test]
fn bind_takes_wildcards_and_optional_addresses() {
    for args in [&["--bind", "* -::* localhost"][..], &["--bind", "*", "-::*", "localhost"]] {
        let settings = start(args).unwrap();
        let bound: Vec<_> =
            settings.bind.iter().map(|a| format!("{} {}", a.ip, a.optional)).collect();
        assert_eq!(bound, ["0.0.0.0 false", ":: true", "127.0.0.1 false"]);
        assert_eq!(value(&settings, "bind"), "* -::* localhost");
    }
    assert_eq!(start(&["--bind", ""]).unwrap().bind, []);
}

#[test]
fn naming_the_default_metrics_port_counts_as_choosing_it() {
    assert!(!start(&[]).unwrap().metrics_port_chosen);
    assert!(start(&["--metrics-port", "9379"]).unwrap().metrics_port_chosen);
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\u{feff}# it's a comment\n\n\tMaxMemory\t2MB \n  # more\nrequirepass \"a \\x41#\"\n\
                unixsocketperm 770\nport '1'";
    for ending in ["\n", "\r\n", "\r"] {
        let settings = load(&text.replace('\n', ending)).unwrap();
        assert_eq!((settings.engine.maxmemory, settings.port), (2 << 20, 1));
        assert_eq!((&settings.requirepass[..], settings.unixsocketperm), (&b"a A#"[..], 0o770));
    }
}

#[test]
fn a_bad_line_is_reported_with_its_file_number_and_cause() {
    for (line, cause) in [
        ("port 65536", "port: argument must be between 0 and 65535 inclusive; found \"65536\""),
        (
            "unixsocketperm 1777",
            "unixsocketperm: argument must be between 0 and 777 inclusive; found \"1777\"",
        ),
        ("port 1 # one", "port: a comment needs a line of its own; found \"1 # one\""),
        ("bind", "bind: the value is missing"),
        ("bind 1.2.3", "bind: \"1.2.3\" is not an IP address, localhost, * or ::*"),
        ("requirepass \"secret", "requirepass: unbalanced quotes"),
        ("requirepass=secret", "put a space after \"requirepass\", not \"=\""),
        ("maxmemroy 1", "unknown setting \"maxmemroy\"; did you mean \"maxmemory\"?"),
        ("requirepass\u{a0}secret", "put a space after \"requirepass\", not \"<U+00A0>\""),
        ("hz\u{200b} 1", "unknown setting \"hz<U+200B>\"; did you mean \"hz\"?"),
        ("daemonize no\u{a0}", "daemonize: argument must be 'yes' or 'no'; found \"no<U+00A0>\""),
        ("requirepass two secrets", "requirepass: takes one value, not 2"),
        ("hz 1 requirepass secret", "hz: takes one value, not 3; found \"1 requirepass\""),
        ("user a on\u{a0}", "user: rule \"on<U+00A0>\": Syntax error"),
        ("user a on\u{a0}>secret", "user: rule 1: Syntax error"),
        ("rename-command flushal secret", "rename-command: no command is called \"flushal\""),
        (
            "rename-command get SET",
            "rename-command: the new name of \"get\" is that of another command",
        ),
        ("zzzzzz 1", "unknown setting \"zzzzzz\""),
        ("p\0o\0", "the line holds a NUL byte; save the file as UTF-8"),
        ("requirepass:secret", "put a space after \"requirepass\", not \":\""),
    ] {
        let error = load(&format!("# one\r\n\r\n{line}\r\n")).unwrap_err();
        assert_eq!(error, format!("DIR/main:3: {cause}"));
    }
}

#[test]
fn all_problems_are_reported_at_once_up_to_a_limit() {
    let files = [("main", "prot 1\ninclude DIR/other\nuser a +gte\nhz x"), ("other", "a\nb")];
    let error = Folder::with(&files).start(&["--timeout", "x"]).unwrap_err();
    let places: Vec<_> = error.lines().map(|line| line.split(": ").next().unwrap()).collect();
    let expected =
        ["DIR/main:1", "DIR/other:1", "DIR/other:2", "DIR/main:4", "command line", "DIR/main:3"];
    assert_eq!(places, expected);
    let error = load(&"hz x\n".repeat(1000)).unwrap_err();
    assert_eq!(
        (error.lines().count(), error.lines().last()),
        (101, Some("stopped after 100 problems"))
    );
}

#[test]
fn renames_apply_in_order_and_may_trade_names() {
    let text = "rename-command get a\nrename-command SET get\nrename-command A Set\n\
                rename-command keys b\nrename-command b keys\nrename-command save \"\"";
    let renames = load(text).unwrap().renames;
    let names = ["get", "set", "keys", "save"].map(|name| renames.new_name(name));
    assert_eq!(names, [Some(&b"set"[..]), Some(b"get"), None, Some(b"")]);
}

#[test]
fn persistence_in_the_file_can_be_overridden() {
    let folder = Folder::with(&[("main", "save 900 1\nimport-mode yes\n")]);
    assert!(folder.start(&[]).unwrap_err().starts_with("DIR/main:2: import-mode: "));
    for (given, save) in [("60 5", "900 1 60 5"), ("", ""), ("ON-STOP", "on-stop")] {
        assert_eq!(
            value(&folder.start(&["--import-mode", "no", "--save", given]).unwrap(), "save"),
            save
        );
    }
}

#[test]
fn includes_apply_in_place_and_in_name_order() {
    let folder = Folder::with(&[
        ("main", "port 1\ninclude DIR/a.conf\nINCLUDE DIR/*.conf\nhz 40\ninclude DIR/none*"),
        ("b.conf", "port 3\nhz 30"),
        ("a.conf", "port 2\ntimeout 2"),
        (".hidden.conf", "nonsense"),
    ]);
    let settings = folder.start(&[]).unwrap();
    assert_eq!((settings.port, settings.timeout_seconds, settings.engine.hz), (3, 2, 40));
}

#[test]
fn a_bad_include_names_the_file_at_fault() {
    let error = |other| {
        Folder::with(&[("main", "include DIR/other"), ("other", other)]).start(&[]).unwrap_err()
    };
    assert_eq!(error("\nport"), "DIR/other:2: port: the value is missing");
    assert_eq!(
        error("include DIR/main"),
        "DIR/main:1: include DIR/other: the file includes itself"
    );
    assert!(error("include DIR/gone").starts_with("DIR/other:1: include DIR/gone: No such file"));
}

#[test]
fn endless_input_is_refused() {
    assert_eq!(start(&["/dev/zero"]).unwrap_err(), "/dev/zero: larger than 16 MiB");
    let error = load(&"include /dev/null\n".repeat(300)).unwrap_err();
    assert!(error.starts_with("DIR/main:257: include /dev/null: more than 256 files are included"));
}

#[test]
fn a_password_in_the_wrong_place_is_not_shown() {
    let url = "redis://:hunter2@host:1";
    for text in [
        "requirepass\nhunter2",
        "masterauth\n\nhunter2",
        "user app on\n  >hunter2 ~*",
        "requirepasshunter2",
        &format!("replicaof {url}"),
    ] {
        let error = Folder::with(&[("main", text)]).start(&[]).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(start_with(&[], &[url]).unwrap_err().starts_with("redis://...@host:1: "));
}

#[test]
fn a_check_is_never_taken_for_a_missing_value() {
    let error = start_with(&[], &["--requirepass", "--check-config"]).unwrap_err();
    assert!(error.contains("requirepass"), "{error}");
}
