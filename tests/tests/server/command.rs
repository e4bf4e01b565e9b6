//! `COMMAND` and its subcommands.

use ebbcache_tests::{Client, Frame, Server, text};

/// The reply's words on one line, with brackets round each aggregate.
fn flat(frame: &Frame) -> String {
    let joined = |items: Vec<&Frame>| items.into_iter().map(flat).collect::<Vec<_>>().join(" ");
    match frame {
        Frame::Array(items) | Frame::Set(items) => format!("[{}]", joined(items.iter().collect())),
        Frame::Integer(value) => value.to_string(),
        other => text(other),
    }
}

fn items(client: &mut Client, request: &str) -> Vec<Frame> {
    let Frame::Array(items) = client.call(request) else { panic!("{request}: not an array") };
    items
}

#[test]
fn info_is_exact_in_resp3() {
    let server = Server::start(&[]);
    let expected = "*2 *10 $3 get :2 ~2 +readonly +fast :1 :1 :1 ~3 +@read +@string +@fast ~0 \
        ~1 %3 $5 flags ~2 +RO +access \
        $12 begin_search %2 $4 type $5 index $4 spec %1 $5 index :1 \
        $9 find_keys %2 $4 type $5 range $4 spec %3 $7 lastkey :0 $7 keystep :1 $5 limit :0 ~0 _ ";
    server.client().resp3().check("COMMAND INFO GET nothing", expected.replace(' ', "\r\n"));
}

#[test]
fn info_gives_flags_key_positions_and_categories() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for start in [
        "mset -3 [write denyoom] 1 -1 2 [@write @string @slow]",
        "rename 3 [write] 1 2 1 [@keyspace @write @slow]",
        "blpop -3 [write blocking] 1 -2 1 [@write @list @slow @blocking]",
        "zunionstore -4 [write denyoom movablekeys] 1 1 1 [@write @sortedset @slow]",
        "sort_ro -2 [readonly movablekeys] 1 1 1 [@read @set @sortedset @list @slow @dangerous]",
        "flushall -1 [write] 0 0 0 [@keyspace @write @slow @dangerous]",
        "object -2 [] 0 0 0 [@slow] [] [] [[object|encoding 3 [readonly] 2 2 1",
        "config|get -3 [admin noscript loading stale] 0 0 0 [@admin @slow @dangerous]",
    ] {
        let reply = flat(&client.call(["COMMAND", "INFO", start.split(' ').next().unwrap()]));
        assert!(reply.starts_with(&format!("[[{start}")), "{reply}");
    }
}

#[test]
fn every_listing_has_the_same_commands() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let listed = items(client, "COMMAND LIST");
    let count = listed.iter().filter(|name| !text(name).contains('|')).count();
    assert_eq!(client.integer("COMMAND COUNT"), count as i64);
    assert_eq!(items(client, "COMMAND").len(), count);
    assert_eq!(items(client, "COMMAND DOCS").len(), 2 * count);
}

#[test]
fn list_filters_by_pattern_and_category() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (filter, names) in [
        ("PATTERN CONFIG|?ET", "[config|get config|set]"),
        ("ACLCAT Transaction", "[discard exec multi unwatch watch]"),
        ("ACLCAT nothing", "[]"),
        ("MODULE any", "[]"),
    ] {
        assert_eq!(flat(&client.call(format!("COMMAND LIST FILTERBY {filter}"))), names);
    }
    for rest in ["x", "FILTERBY PATTERN", "FILTERBY x y", "FILTERBY MODULE x y"] {
        client.check(format!("COMMAND LIST {rest}"), "-ERR syntax error\r\n");
    }
}

#[test]
fn getkeys_finds_the_keys_or_says_why_not() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (request, keys) in [
        ("GETKEYS MSET a 1 b 2", "[a b]"),
        ("GETKEYS ZUNIONSTORE d 2 a b WEIGHTS 1 2", "[d a b]"),
        ("GETKEYS MEMORY USAGE a", "[a]"),
        ("GETKEYS EVAL x 0", "[]"),
        ("GETKEYSANDFLAGS SET a get", "[[a [OW update]]]"),
        ("GETKEYSANDFLAGS SET a 1 GET", "[[a [RW access update]]]"),
        ("GETKEYSANDFLAGS DELEX a", "[[a [RM delete]]]"),
        ("GETKEYSANDFLAGS BITFIELD a GET u8 0", "[[a [RO access]]]"),
        ("GETKEYSANDFLAGS LMOVE a b LEFT LEFT", "[[a [RW access delete]] [b [RW insert]]]"),
    ] {
        assert_eq!(flat(&client.call(format!("COMMAND {request}"))), keys, "{request}");
    }
    for (request, error) in [
        ("NOTHING a", "Invalid command specified"),
        ("PING", "The command has no key arguments"),
        ("SET a", "Invalid number of arguments specified for command"),
        ("LMPOP 0 a LEFT", "Invalid arguments specified for command"),
        ("LMPOP 9223372036854775807 a LEFT", "Invalid arguments specified for command"),
    ] {
        client.check(format!("COMMAND GETKEYS {request}"), format!("-ERR {error}\r\n"));
    }
}

#[test]
fn docs_give_the_tree_of_arguments() {
    let server = Server::start(&[]);
    let docs = flat(&server.client().call("COMMAND DOCS lmpop nothing"));
    let expected = "group list arguments [\
        [name numkeys type integer display_text numkeys] \
        [name key type key display_text key key_spec_index 0 flags [multiple]] \
        [name left-right type oneof arguments [\
        [name left type pure-token display_text left token LEFT] \
        [name right type pure-token display_text right token RIGHT]]] \
        [name count type integer display_text count token COUNT flags [optional]]]]]";
    assert!(docs.starts_with("[lmpop [summary ") && docs.ends_with(expected), "{docs}");
}
