//! What `ACL SETUSER` accepts, and how users are shown.

use super::*;

#[test]
fn a_user_is_listed_in_its_shortest_rules() {
    let (_server, mut admin, _) = with_user(
        "~a* %R~b %W~b %W~c &x +@all -GET +get|x -@hash +config|get -config (+get ~a) -debug \
         +@stream -xinfo|stream +json.get",
    );
    let app = format!(
        "user app on sanitize-payload #{HASH} ~a* ~b %W~c resetchannels &x +@all -get +get|x \
         -@hash -config -debug +@stream -xinfo|stream +json.get (~a resetchannels -@all +get)"
    );
    let default = "user default on nopass sanitize-payload ~* &* +@all";
    assert_eq!(texts(&mut admin, "ACL LIST"), [&app, default]);
    assert_eq!(texts(&mut admin, "ACL USERS"), ["app", "default"]);
}

#[test]
fn getuser_is_a_map_with_a_set_of_flags() {
    let (server, mut admin, _) = with_user("nopass ~k (&c +publish)");
    admin.check("ACL GETUSER nobody", NULL);
    server.client().resp3().check(
        "ACL GETUSER app",
        "%6\r\n$5\r\nflags\r\n~3\r\n$2\r\non\r\n$6\r\nnopass\r\n$16\r\nsanitize-payload\r\n\
         $9\r\npasswords\r\n*0\r\n$8\r\ncommands\r\n$5\r\n-@all\r\n$4\r\nkeys\r\n$2\r\n~k\r\n\
         $8\r\nchannels\r\n$0\r\n\r\n$9\r\nselectors\r\n*1\r\n%3\r\n$8\r\ncommands\r\n\
         $14\r\n-@all +publish\r\n$4\r\nkeys\r\n$0\r\n\r\n$8\r\nchannels\r\n$2\r\n&c\r\n",
    );
}

#[test]
fn a_bad_rule_changes_nothing() {
    let (_server, mut admin, _) = with_user("");
    let (before, unknown) = (admin.call("ACL LIST"), "Unknown command or category name in ACL");
    for (rule, cause) in [
        ("+gte", unknown),
        ("+@nothing", unknown),
        ("+config|nothing", unknown),
        ("-select|0", unknown),
        ("+config|get|port", "Allowing first-arg of a subcommand is not supported"),
        ("+select|", "Syntax error"),
        ("+select|0\tx", "Syntax error"),
        ("%~a", "Syntax error"),
        ("%RR~a", "Syntax error"),
        ("~a b", "Syntax error"),
        ("(on)", "Syntax error"),
        ("(~a) +get)", "Syntax error"),
    ] {
        for name in ["app", "new"] {
            let error = format!("-ERR Error in ACL SETUSER modifier '{rule}': {cause}\r\n");
            admin.check(["ACL", "SETUSER", name, "off", rule], error);
        }
    }
    admin.check(
        "ACL SETUSER app off (+get ~a",
        "-ERR Unmatched parenthesis in acl selector starting at '(+get'.\r\n",
    );
    admin.check("ACL SETUSER 'a b'", "-ERR Usernames can't contain spaces or null characters\r\n");
    admin.check("ACL DELUSER app default", "-ERR The 'default' user cannot be removed\r\n");
    let many: Vec<_> = (0..1025).map(|n| format!("+select|{n}")).collect();
    admin.check(
        format!("ACL SETUSER app {}", many.join(" ")),
        "-ERR Error in ACL SETUSER modifier '+select|1024': A selector has at most 1024 command \
         rules\r\n",
    );
    assert_eq!(admin.call("ACL LIST"), before);
}

#[test]
fn any_of_its_passwords_logs_in_a_user_that_is_on() {
    let (server, mut admin, mut app) = with_user(">other +acl|whoami");
    app.check("AUTH app other", OK);
    admin.check(format!("ACL SETUSER app !{HASH}"), OK);
    app.check("AUTH app sesame", WRONG_PASS);
    admin.check(format!("ACL SETUSER app <other #{HASH}"), OK);
    app.check("AUTH app other", WRONG_PASS);
    log_in(&server);
    admin.check("ACL SETUSER app off", OK);
    app.check("HELLO 3 AUTH app sesame", WRONG_PASS);
    app.check("ACL WHOAMI", "$3\r\napp\r\n");
    app.check("RESET", "+RESET\r\n");
    app.check("ACL WHOAMI", "$7\r\ndefault\r\n");
}

#[test]
fn dryrun_names_what_is_missing() {
    let (_server, mut admin, _) = with_user("+mget +publish ~a");
    admin.check("ACL DRYRUN app MGET a", OK);
    for (request, missing) in [
        ("GET a", "run the 'get' command"),
        ("MGET a b", "access the 'b' key"),
        ("PUBLISH c m", "access the 'c' channel"),
    ] {
        let expected = format!("User app has no permissions to {missing}");
        assert_eq!(admin.text(format!("ACL DRYRUN app {request}")), expected);
    }
    admin.check("ACL DRYRUN app SET", "-ERR wrong number of arguments for 'set' command\r\n");
    admin.check("ACL DRYRUN app gte a", "-ERR Command 'gte' not found\r\n");
    admin.check("ACL DRYRUN who get a", "-ERR User 'who' not found\r\n");
    assert_eq!(admin.info_number("acl_access_denied_key"), 0);
}

#[test]
fn cat_and_genpass_answer_anyone_allowed() {
    let (_server, _, mut app) = with_user("+acl -@admin");
    assert_eq!(texts(&mut app, "ACL CAT").len(), 22);
    let expected = ["discard", "exec", "multi", "unwatch", "watch"];
    assert_eq!(texts(&mut app, "ACL CAT Transaction"), expected);
    app.check("ACL CAT nothing", "-ERR Unknown category 'nothing'\r\n");
    let lengths = ["", "1", "5", "4096"].map(|bits| app.text(format!("ACL GENPASS {bits}")).len());
    assert_eq!(lengths, [64, 1, 2, 1024]);
    assert_ne!(app.text("ACL GENPASS"), app.text("ACL GENPASS"));
    app.check("ACL LIST", no_command("acl|list"));
}
