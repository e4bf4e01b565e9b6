//! What the config files of Redis and Valkey hold beyond this server's own settings.

use super::*;

fn parse(text: &str) -> Result<Settings, String> {
    defaults().with_text(text.as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn knobs_without_effect_are_remembered_and_change_nothing_else() {
    let text = "oom-score-adj-values 0 1 2\nproc-title-template \"{title} x\"\nappendonly no\n\
                active-defrag-ignore-bytes 1mb\ncluster-enabled no\nlocale-collate \"\"";
    let mut settings = parse(text).unwrap();
    assert_eq!(value(&settings, "oom-score-adj-values"), "0 1 2");
    assert_eq!(value(&settings, "active-defrag-ignore-bytes"), "1048576");
    assert_eq!(value(&settings, "sanitize-dump-payload"), "no");
    assert_eq!(std::mem::take(&mut settings.inert).len(), 4);
    assert_eq!(settings, defaults());
}

#[test]
fn a_promise_that_cannot_be_kept_is_refused_with_what_to_do() {
    for (line, reason, remedy) in [
        ("import-mode yes", "no import mode", "use replicaof"),
        ("LoadModule a.so", "no modules", "remove the line"),
        ("tls-key-file-pass secret", "no encrypted keys", "openssl pkey"),
    ] {
        let error = parse(&format!("\n{line}")).unwrap_err();
        assert!(error.starts_with("text:2: ") && !error.contains("secret"), "{error}");
        assert!(error.contains(reason) && error.contains(remedy), "{error}");
    }
}

#[test]
fn lines_of_old_and_new_servers_are_accepted() {
    for line in [
        "list-max-ziplist-entries 512\nlist-max-ziplist-value 64",
        "replicaof no one",
        "supervised upstart",
        "syslog-enabled yes",
        "databases 65536",
        "tls-protocols \"TLSv1.1 TLSv1.2\"",
        "rename-command DEBUG \"\"",
        "user default on nopass sanitize-payload ~* &* alldbs +@all -commandlog",
    ] {
        assert_eq!(parse(line).err(), None);
    }
}

#[test]
fn parsing_text_reads_no_file() {
    assert_eq!(parse("include a").unwrap_err(), "text:1: include: no file may be read here");
    assert!(parse("dir gone\nrequirepass-file gone\ntls-port 1\ntls-cert-file gone").is_ok());
}

#[test]
fn relative_paths_start_at_dir() {
    let folder = Folder::with(&[("main", "dir DIR\ndir ./\ninclude other\n"), ("other", "hz 7")]);
    let settings = folder.start(&[]).unwrap();
    assert_eq!((settings.engine.hz, &*value(&settings, "dir")), (7, folder.name()));
    settings.with_changes(&[("list-compress-depth", "2")]).unwrap().rewrite().unwrap();
    assert_eq!(folder.read("main"), "dir DIR\ndir ./\ninclude other\nlist-compress-depth 2\n");
}
