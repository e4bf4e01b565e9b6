use super::*;

const DEFAULTS: &str = "bind *\nsave 60 1\nsave 30 2\nhz 20\ntimeout 5\n";

fn start_in(folder: &Folder, variables: &[(&str, &str)], options: &[&str]) -> Settings {
    let [main, defaults] = ["main", "defaults"].map(|name| format!("{}/{name}", folder.name()));
    let variables = [&[("EBBCACHE_DEFAULTS_FILE", &*defaults)], variables].concat();
    start_with(&variables, &[&[&*main], options].concat()).unwrap()
}

#[test]
fn they_hold_only_for_what_no_file_variable_or_option_gives() {
    let values = |main, variables, options| {
        let folder = Folder::with(&[("defaults", DEFAULTS), ("main", main)]);
        let settings = start_in(&folder, variables, options);
        ["bind", "save", "hz", "timeout"].map(|name| value(&settings, name))
    };
    assert_eq!(values("", &[], &[]), ["*", "60 1 30 2", "20", "5"]);
    let given = values("SAVE 9 9", &[("EBBCACHE_HZ", "10")], &["--timeout", "0"]);
    assert_eq!(given, ["*", "9 9", "10", "0"]);
}

#[test]
fn a_rewrite_saves_what_differs_from_them() {
    let folder = Folder::with(&[("defaults", DEFAULTS), ("main", "")]);
    let changes = [("hz", "10"), ("save", "9 9")];
    let settings = start_in(&folder, &[], &[]).with_changes(&changes).unwrap();
    settings.rewrite().unwrap();
    let text = folder.read("main");
    assert!(text.lines().count() == 2 && text.contains("hz 10\n"), "{text}");
    assert_eq!(start_in(&folder, &[], &[]), *settings);
}

#[test]
fn a_fault_in_them_has_its_place() {
    let folder = Folder::with(&[("defaults", "hz 20\r\nport x"), ("main", "dir DIR\nhz 30")]);
    let error = |name| folder.start(&["--defaults-file", name]).unwrap_err();
    assert!(error("defaults").starts_with("DIR/defaults:2: port"));
    assert!(error("missing").starts_with("DIR/missing: defaults-file: No such file"));
}
