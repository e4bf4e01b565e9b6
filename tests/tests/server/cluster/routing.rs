//! Which requests a node takes. The errors are those of a Redis 8.8 cluster.

use super::*;

#[test]
fn a_request_must_keep_to_one_slot_of_this_node() {
    let server = node(&three());
    let client = &mut server.client();
    for request in ["GET a", "MGET a {a}x", "BLPOP a 0", "OBJECT ENCODING a", "WATCH a", "MOVE a 1"]
    {
        client.check(request, moved_a(absent(0)));
    }
    for request in
        ["MGET b f", "MGET a b", "MSET b 1 f 2", "BLMOVE b f LEFT LEFT 0", "SORT b STORE f"]
    {
        client.check(request, CROSS_SLOT);
    }
    client.check("GET c", format!("-MOVED 7365 {}\r\n", absent(1)));
    client.check("MSET b a {b}x c", OK);
    client.check("ZUNION 3 a b", "-ERR syntax error\r\n");
    client.check("GET a b", "-ERR wrong number of arguments for 'get' command\r\n");
    assert_eq!(client.info_field("errorstat_MOVED").as_deref(), Some("count=7"));
}

#[test]
fn access_is_checked_before_the_slot_and_memory_after() {
    let server = node(&three());
    let client = &mut server.client();
    client.check("CONFIG SET maxmemory 1 requirepass secret", OK);
    client.check("SET a v", moved_a(absent(0)));
    client.check("ACL SETUSER app on nopass +get ~b", OK);
    let stranger = &mut server.client();
    stranger.check("GET a", "-NOAUTH Authentication required.\r\n");
    stranger.check("AUTH app any", OK);
    stranger.check("GET a", "-NOPERM No permissions to access a key\r\n");
}

#[test]
fn a_transaction_keeps_to_one_slot() {
    let server = node(&three());
    let client = &mut server.client();
    let moved = moved_a(absent(0));
    let aborted = "-EXECABORT Transaction discarded because of previous errors.\r\n";
    for steps in [
        &[("SET b 1", QUEUED), ("GET a", &*moved), ("EXEC", aborted)][..],
        &[("SET b 1", QUEUED), ("GET f", QUEUED), ("EXEC", CROSS_SLOT)],
        &[("SET b 1", QUEUED), ("SPUBLISH f x", QUEUED), ("EXEC", CROSS_SLOT)],
        &[("MGET b f", CROSS_SLOT), ("EXEC", aborted)],
        &[("GET b", QUEUED), ("PING", QUEUED), ("EXEC", "*2\r\n$-1\r\n+PONG\r\n")],
    ] {
        client.check("MULTI", OK);
        steps.iter().for_each(|(request, reply)| client.check(request, reply));
        client.check("EXEC", "-ERR EXEC without MULTI\r\n");
    }
}

#[test]
fn a_script_reaches_only_this_nodes_keys() {
    let server = node(&three());
    let client = &mut server.client();
    client.check("EVAL 'return 1' 1 a", moved_a(absent(0)));
    client.check("EVAL 'return 1' 2 b f", CROSS_SLOT);
    client.check("SET f v", OK);
    let foreign = "-ERR Script attempted to access a non local key in a cluster node\r\n";
    let straying = "-ERR Script attempted to access keys that do not hash to the same slot\r\n";
    let mixed = "-ERR Command 'mget' in script attempted to access keys that don't hash to the \
                 same slot\r\n";
    for (shebang, call, reply) in [
        ("", "'get', 'a'", foreign),
        ("", "'spublish', 'a', 'x'", foreign),
        ("", "'mget', 'b', 'f'", mixed),
        ("#!lua\n", "'get', 'f'", straying),
        ("", "'get', 'f'", "$1\r\nv\r\n"),
        ("#!lua\n", "'exists', '{b}x'", ":0\r\n"),
        ("#!lua flags=allow-cross-slot-keys\n", "'get', 'f'", "$1\r\nv\r\n"),
    ] {
        client.check(["EVAL", &format!("{shebang}return redis.pcall({call})"), "1", "b"], reply);
    }
    let two_slots = "#!lua\nredis.call('get', 'b') return redis.pcall('get', 'f')";
    client.check(["EVAL", two_slots, "0"], straying);
    client.check(
        ["EVAL", "#!lua flags=no-cluster\nreturn 1", "0"],
        "-ERR Can not run script on cluster, 'no-cluster' flag is set.\r\n",
    );
}

#[test]
fn sort_follows_only_patterns_in_its_own_slot() {
    let server = node(&three());
    let client = &mut server.client();
    client.check("RPUSH b x y", ":2\r\n");
    client.check("MSET {b}x 2 {b}y 1", OK);
    client.check("SORT b BY {b}* GET # GET {b}*", wire("*4 $1 y $1 1 $1 x $1 2"));
    client.check("SORT b BY nosort", wire("*2 $1 x $1 y"));
    for (option, pattern) in [("BY", "*"), ("BY", "{f}*"), ("GET", "*{b}"), ("GET", "other")] {
        let refusal = format!(
            "-ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern \
             may be in different slots.\r\n"
        );
        client.check(["SORT_RO", "b", option, pattern], refusal);
    }
}

#[test]
fn shard_channels_are_routed_and_plain_ones_are_not() {
    let server = node(&three());
    let (publisher, subscriber) = (&mut server.client(), &mut server.client());
    subscriber.check("SSUBSCRIBE a", moved_a(absent(0)));
    subscriber.check("SSUBSCRIBE b f", CROSS_SLOT);
    subscriber.check("SSUBSCRIBE b", wire("*3 $10 ssubscribe $1 b :1"));
    subscriber.check("SUNSUBSCRIBE a", wire("*3 $12 sunsubscribe $1 a :1"));
    publisher.check("SPUBLISH a x", moved_a(absent(0)));
    publisher.check("SPUBLISH b a", ":1\r\n");
    publisher.check("PUBLISH a x", ":0\r\n");
    subscriber.expect(wire("*3 $8 smessage $1 b $1 a"));
}

#[test]
fn there_is_one_database() {
    let server = node(&three());
    let client = &mut server.client();
    client.check("SELECT 0", OK);
    client.check("SELECT 1", "-ERR SELECT is not allowed in cluster mode\r\n");
    client.check("MOVE b 1", "-ERR MOVE is not allowed in cluster mode\r\n");
    client.check("SWAPDB 0 0", "-ERR SWAPDB is not allowed in cluster mode\r\n");
    client.check("COPY b {b}x DB 1", "-ERR DB index is out of range\r\n");
    client.check("COPY b {b}x DB 0", ":0\r\n");
}
