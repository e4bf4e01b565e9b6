use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// The file after the changes are saved. Loading it must give the same settings.
#[track_caller]
fn rewritten(folder: &Folder, options: &[&str], changes: &[(&str, &str)]) -> String {
    let settings = folder.start(options).unwrap().with_changes(changes).unwrap();
    settings.rewrite().unwrap();
    let text = folder.read("main");
    assert_eq!(folder.start(&[]).unwrap(), *settings);
    settings.rewrite().unwrap();
    assert_eq!(folder.read("main"), text);
    text
}

#[test]
fn only_the_lines_of_changed_settings_are_touched() {
    let text = "# top\nhz 20\nMAXMEMORY  1gb\n\nlua-time-limit 1\nhz 30\n# end";
    let changes = [("hz", "10"), ("busy-reply-threshold", "2")];
    assert_eq!(
        rewritten(&Folder::with(&[("main", text)]), &["--port", "1"], &changes),
        "# top\nMAXMEMORY  1gb\n\nbusy-reply-threshold 2\nhz 10\n# end\nport 1\n"
    );
}

#[test]
fn a_promotion_is_saved_in_words_that_redis_reads() {
    let folder = Folder::with(&[("main", "replicaof old 6379\n")]);
    let mut settings = folder.start(&[]).unwrap();
    settings.replication.primary = None;
    settings.rewrite().unwrap();
    assert_eq!(folder.read("main"), "replicaof no one\n");
}

#[test]
fn a_windows_file_stays_one() {
    let folder = Folder::with(&[("main", "\u{feff}hz 20\r\nsave 60 1\r\n")]);
    let text = rewritten(&folder, &["--save", ""], &[("hz", "5"), ("timeout", "1")]);
    assert_eq!(text, "\u{feff}hz 5\r\nsave \"\"\r\ntimeout 1\r\n");
}

#[test]
fn values_survive_that_get_would_lose_or_a_file_would_misread() {
    let changes = [
        ("requirepass", "it's \"é\"\nport 1"),
        ("maxmemory", "50%"),
        ("notify-keyspace-events", "KAn"),
        ("client-output-buffer-limit", "normal 1 2 3"),
        ("latency-tracking-info-percentiles", ""),
    ];
    let text = rewritten(&Folder::with(&[("main", "")]), &[], &changes);
    assert!(text.contains("\nmaxmemory 50%\n"), "{text}");
}

#[test]
fn a_change_outranks_an_included_file() {
    let folder =
        Folder::with(&[("main", "hz 20\ninclude DIR/other\n"), ("other", "hz 30\nport 1")]);
    assert_eq!(rewritten(&folder, &[], &[("hz", "10")]), "include DIR/other\nhz 10\n");
    assert_eq!(folder.read("other"), "hz 30\nport 1");
}

#[test]
fn the_mode_and_a_symbolic_link_are_kept() {
    let folder = Folder::with(&[("real", "hz 20\n")]);
    fs::set_permissions(folder.path("real"), Permissions::from_mode(0o640)).unwrap();
    symlink("real", folder.path("main")).unwrap();
    rewritten(&folder, &[], &[("hz", "30")]);
    assert_eq!(folder.read("real"), "hz 30\n");
    assert_eq!(fs::metadata(folder.path("real")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.name()).unwrap().count(), 2);
}

#[test]
fn a_broken_file_is_left_alone_and_a_deleted_one_comes_back() {
    let folder = Folder::with(&[("main", "hz 20\n")]);
    let settings = folder.start(&[]).unwrap();
    fs::write(folder.path("main"), "hz\n").unwrap();
    assert!(settings.rewrite().unwrap_err().to_string().ends_with(":1: hz: the value is missing"));
    assert_eq!(folder.read("main"), "hz\n");
    fs::remove_file(folder.path("main")).unwrap();
    settings.rewrite().unwrap();
    assert_eq!(folder.read("main"), "hz 20\n");
}

#[test]
fn there_is_nothing_to_rewrite_without_a_file() {
    let error = defaults().rewrite().unwrap_err();
    assert_eq!(error.to_string(), "The server is running without a config file");
}
