//! The `aclfile`, and `user` lines in the config file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ebbcache_tests::{Launch, Product};
use tempfile::NamedTempFile;

use super::*;

fn file_of(text: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

fn configured(text: &str) -> Launch {
    Launch::new(Product::Ebbcache).config_file(text)
}

fn saved_config(client: &mut Client) -> String {
    client.check("CONFIG REWRITE", OK);
    fs::read_to_string(client.info_field("config_file").unwrap()).unwrap()
}

#[test]
fn a_file_loads_as_people_save_it_and_requirepass_still_holds() {
    let text =
        "\u{feff}# it's ours\r\n\r\n \tUSER\tapp  on >sesame ( ~k\t+get ) -debug \r\n  # end";
    let (_file, path) = file_of(text);
    let server = Server::start(&["--aclfile", &path, "--requirepass", "other"]);
    log_in(&server).check("GET k", NULL);
    server.client().check("GET k", NO_AUTH);
}

#[test]
fn a_fault_is_placed_and_changes_nothing() {
    let (_file, path) = file_of("user app on >sesame");
    let server = Server::start(&["--aclfile", &path]);
    let mut admin = server.client();
    for (line, cause) in [
        ("user b +gte", "rule \"+gte\": Unknown command or category name in ACL"),
        ("user b on >two words", "rule 3: Syntax error"),
        ("user b on # ours", "a comment needs a line of its own"),
        ("user b (+get", "rule \"(+get\": Unmatched parenthesis in acl selector"),
        ("user a", "Duplicate user 'a' found"),
        ("user", "the user's name is missing"),
        (">secret", "the line should start with \"user\" and a name"),
        ("u\0s\0", "the line holds a NUL byte; save the file as UTF-8"),
    ] {
        fs::write(&path, format!("user a on\n\n{line}\n")).unwrap();
        let error = format!("{path}:3: {cause}");
        let warning = "WARNING: ACL errors detected, no change to the previously active ACL rules";
        admin.check("ACL LOAD", format!("-ERR {error}. {warning} was performed\r\n"));
        let exit = configured(&format!("aclfile {path}")).try_start().unwrap_err();
        assert!(!exit.status.success() && exit.log.contains(&error), "{}", exit.log);
    }
    assert_eq!(texts(&mut admin, "ACL USERS"), ["app", "default"]);
}

#[test]
fn load_keeps_the_connections_of_users_that_remain() {
    let (_file, path) = file_of("user app on >sesame +get ~a\nuser old on nopass");
    let server = Server::start(&["--aclfile", &path]);
    let (mut admin, mut app, mut old) = (server.client(), log_in(&server), server.client());
    old.check("AUTH old x", OK);
    fs::write(&path, "user app on +get ~b").unwrap();
    admin.check("ACL LOAD", OK);
    app.check("GET a", NO_KEY);
    app.check("GET b", NULL);
    expect_closed(&mut old);
}

#[test]
fn save_writes_what_list_shows_for_the_owner_alone() {
    let (_file, path) = file_of("");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    let server = Server::start(&["--aclfile", &path]);
    assert!(server.log().contains("leaves the default user on and without a password"));
    let mut admin = server.client();
    admin.check(["ACL", "SETUSER", "app", ">sesame", "~it's", "(%R~é* +get)"], OK);
    let listed = texts(&mut admin, "ACL LIST");
    admin.check("ACL SAVE", OK);
    assert_eq!(fs::read_to_string(&path).unwrap(), listed.join("\n") + "\n");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    admin.check("ACL LOAD", OK);
    assert_eq!(texts(&mut admin, "ACL LIST"), listed);
}

#[test]
fn user_lines_follow_a_later_channel_default_and_are_checked() {
    let server = configured("user app on >sesame +publish\nacl-pubsub-default allchannels").start();
    log_in(&server).check("PUBLISH c m", ":0\r\n");
    for (text, error) in [
        ("user a\nuser a", ":2: user: Duplicate user 'a' found"),
        ("user a +gte", ":1: user: rule \"+gte\": Unknown command"),
        ("user a\naclfile users.acl", ":1: user: users go either here or in the aclfile"),
        ("aclfile absent.acl", "absent.acl: aclfile: No such file"),
    ] {
        let log = configured(text).try_start().unwrap_err().log;
        assert!(log.contains(error), "{log}");
    }
}

#[test]
fn rewrite_saves_users_only_once_they_differ() {
    let server = configured("# ours\nuser old on\n# end\n").start();
    let mut admin = server.client();
    assert!(saved_config(&mut admin).starts_with("# ours\nuser old on\n# end\n"));
    admin.check("ACL DELUSER old", ":1\r\n");
    admin.check(["ACL", "SETUSER", "app", "on", ">sesame", "(~it's +get)"], OK);
    let saved = saved_config(&mut admin);
    let app = format!(
        "user app on sanitize-payload #{HASH} resetchannels -@all \"(~it's\" resetchannels -@all +get)"
    );
    assert!(saved.starts_with(&format!("# ours\n{app}\n# end\n")), "{saved}");
    let restarted = configured(&saved).start();
    assert_eq!(restarted.client().call("ACL LIST"), admin.call("ACL LIST"));
}

#[test]
fn rewrite_leaves_included_users_where_they_are() {
    let (_file, path) = file_of("user app on >sesame");
    let server = configured(&format!("include {path}\n")).start();
    let mut admin = server.client();
    admin.check("ACL SETUSER new", OK);
    log_in(&configured(&saved_config(&mut admin)).start());
    admin.check("ACL SETUSER app off", OK);
    let cause = "this user has changed, but included files are never written";
    admin.check("CONFIG REWRITE", format!("-ERR Rewriting config file: {path}:1: {cause}\r\n"));
}
