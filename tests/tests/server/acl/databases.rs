//! Valkey's rules that hold a user to some databases.

use super::*;

const NO_DATABASE: &str = "-NOPERM No permissions to access database\r\n";

#[test]
fn a_user_reaches_no_other_database_by_any_way() {
    let (_server, mut admin, mut app) = with_user("~* &* +@all db=2,1");
    admin.check("SET k theirs", OK);
    for request in [
        "GET k",
        "DBSIZE",
        "SCAN 0",
        "FLUSHDB",
        "WATCH k",
        "EVAL x 1 k",
        "MOVE k 1",
        "COPY k k DB 1",
    ] {
        app.check(request, NO_DATABASE);
    }
    app.check("PING", "+PONG\r\n");
    app.check("SELECT 2", OK);
    app.check("SET k ours", OK);
    for request in
        ["SELECT 0", "MOVE k 0", "COPY k j DB 1 DB 0", "SWAPDB 2 0", "SWAPDB 0 1", "FLUSHALL"]
    {
        app.check(request, NO_DATABASE);
    }
    app.check("COPY k j DB 1", ":1\r\n");
    app.check("SWAPDB 1 2", OK);
    app.check("EVAL return(redis.acl_check_cmd([[select]],[[0]])) 0", NULL);
    let Frame::Error(error) = app.call("EVAL redis.call([[select]],0) 0") else { panic!("it ran") };
    assert!(error.starts_with("ERR ACL failure in script: No permissions to access database"));
    assert_eq!(admin.text("GET k"), "theirs");
    assert_eq!(admin.info_number("acl_access_denied_db"), 15);
    assert_eq!(
        admin.text("ACL DRYRUN app SELECT 5"),
        "User app has no permissions to access database 5"
    );
    let latest = items(items(admin.call("ACL LOG 1")).remove(0));
    assert_eq!([3, 5, 7].map(|at| text(&latest[at])), ["database", "lua", "0"]);
}

#[test]
fn a_transaction_is_checked_in_the_database_that_it_will_have_selected() {
    let (_server, mut admin, mut app) =
        with_user("+multi +exec +select (~* +get db=0) (~* +set db=1)");
    app.pipeline(["MULTI", "GET k", "SELECT 1", "SET k v"]);
    app.check("EXEC", "*3\r\n$-1\r\n+OK\r\n+OK\r\n");
    app.pipeline(["MULTI", "SELECT 0"]);
    app.check("SET k v", no_command("set"));
    app.call("EXEC");
    app.pipeline(["MULTI", "SET k w"]);
    admin.check("ACL SETUSER app clearselectors +set ~* db=0", OK);
    assert!(format!("{:?}", app.call("EXEC")).contains("no permission to access the database"));
}

#[test]
fn a_wait_ends_when_its_user_loses_the_database() {
    let (_server, mut admin, mut app) = with_user("~* +@all db=3");
    app.check("SELECT 3", OK);
    app.send("BLPOP list 0");
    wait_until("it waits", || admin.info_number("blocked_clients") == 1);
    admin.check("ACL SETUSER app db=3,4", OK);
    assert_eq!(admin.info_number("blocked_clients"), 1);
    admin.check("ACL SETUSER app db=0", OK);
    app.expect(NO_DATABASE);
}

#[test]
fn rules_are_shown_only_where_they_limit_and_valkeys_commands_may_be_named() {
    let (_server, mut admin, _) =
        with_user("alldbs -commandlog +script|show (DB=5,1,1) (resetdbs)");
    let line = texts(&mut admin, "ACL LIST").remove(0);
    let rules = "resetchannels -@all -commandlog +script|show (resetchannels db=1,5 -@all) \
                 (resetchannels resetdbs -@all)";
    assert!(line.ends_with(&format!("{HASH} {rules}")), "{line}");
    assert_eq!(format!("{:?}", admin.call("ACL GETUSER app")).matches("databases").count(), 2);
    for (rule, cause) in
        [("db=1,", "Syntax error"), ("db=-1", "The provided database ID is out of range")]
    {
        let error = format!("-ERR Error in ACL SETUSER modifier '{rule}': {cause}\r\n");
        admin.check(["ACL", "SETUSER", "app", rule], error);
    }
}
