//! A replica of another ebbcache.

use ebbcache_tests::noise;

use super::*;

#[test]
fn a_replica_trades_its_data_for_the_primarys_and_follows_every_change() {
    let (primary, replica) = (start(&[]), start(&[]));
    let (mut writer, mut reader) = (primary.client(), replica.client());
    let library =
        |name| format!("#!lua name={name}\nredis.register_function('{name}', function() end)");
    reader.call(["FUNCTION", "LOAD", &library("old")]);
    writer.call(["FUNCTION", "LOAD", &library("copied")]);
    reader.check("SET old 1", OK);
    writer.pipeline(["SET a 1 EX 1000", "SELECT 3", "HSET h f v"]);
    let mut blocked = replica.client();
    blocked.send("BLPOP list 0");
    wait_for(&mut reader, "blocked_clients", "1");

    reader.check(format!("REPLICAOF {}", address(primary.port())), OK);
    assert!(blocked.read_raw().starts_with(b"-UNBLOCKED"));
    wait_for(&mut reader, "master_link_status", "up");
    writer.pipeline(["MULTI", "RPUSH list a b", "SPOP none", "INCRBYFLOAT f 1.5", "EXEC"]);
    writer.call(["FUNCTION", "LOAD", &library("streamed")]);
    writer.check(["SET", "large", &"v".repeat(3 << 20)], OK);
    writer.check("WAIT 1 0", ":1\r\n");

    reader.check("MGET old a", "*2\r\n$-1\r\n$1\r\n1\r\n");
    reader.check("SELECT 3", OK);
    reader.check("EXISTS h list f", ":3\r\n");
    reader.check("STRLEN large", ":3145728\r\n");
    let functions = reply_to(&mut reader, "FUNCTION DUMP");
    assert_eq!(["old", "copied", "streamed"].map(|it| functions.contains(it)), [false, true, true]);
    reader.check("DEL h", READ_ONLY);
    assert!(reply_to(&mut reader, "EVAL 'redis.call([[del]], [[h]])' 0").contains("READONLY"));
    reader.check(
        format!("SLAVEOF {}", address(primary.port())),
        "+OK Already connected to specified master\r\n",
    );
    assert!(reader.text("CLIENT LIST TYPE master").contains("flags=M"));
}

#[test]
fn subscribers_and_blocked_readers_of_a_replica_hear_of_the_primarys_changes() {
    let primary = start(&[]);
    let (replica, mut reader) = follow(&primary, &["--notify-keyspace-events", "E$"]);
    let (mut writer, mut subscriber) = (primary.client(), replica.client());
    subscriber.call("PSUBSCRIBE *");
    reader.send("XREAD BLOCK 0 STREAMS events 0");
    writer.pipeline(["PUBLISH news hello", "SET k v", "XADD events 1-1 f v"]);
    subscriber.expect("*4\r\n$8\r\npmessage\r\n$1\r\n*\r\n$4\r\nnews\r\n$5\r\nhello\r\n");
    assert!(subscriber.read_raw().ends_with(b"__keyevent@0__:set\r\n$1\r\nk\r\n"));
    assert!(reader.read_raw().ends_with(b"1-1\r\n*2\r\n$1\r\nf\r\n$1\r\nv\r\n"));
}

#[test]
fn a_chain_goes_on_without_a_copy_after_its_links_are_cut() {
    let primary = start(&[]);
    let (middle, mut relay) = follow(&primary, &[]);
    let (_last, mut reader) = follow(&middle, &[]);
    let mut writer = primary.client();
    writer.pipeline(["SELECT 2", "INCR n"]);
    for _ in 0..3 {
        catch_up(&mut reader, &mut writer);
        relay.check("CLIENT KILL TYPE master", ":1\r\n");
        reader.check("CLIENT KILL TYPE master", ":1\r\n");
        writer.call("INCR n");
    }
    catch_up(&mut reader, &mut writer);
    reader.check("SELECT 2", OK);
    reader.check("GET n", "$1\r\n4\r\n");
    assert_eq!([&mut writer, &mut relay].map(|it| it.info_number("sync_full")), [1, 1]);
}

#[test]
fn a_replica_neither_evicts_nor_refuses_past_its_own_maxmemory() {
    let primary = start(&[]);
    let mut writer = primary.client();
    let mut fill = |prefix: &str| {
        writer.pipeline(
            (0..150).map(|n| [b"SET".to_vec(), format!("{prefix}{n}").into(), noise(10_000)]),
        );
        writer.call(format!("SETRANGE {prefix} 2000000 x"));
    };
    fill("copied");
    let (_replica, mut reader) =
        follow(&primary, &["--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru"]);
    fill("streamed");
    catch_up(&mut reader, &mut writer);
    reader.check("DBSIZE", ":302\r\n");
}

#[test]
fn a_writable_replica_expires_its_own_keys() {
    let primary = start(&[]);
    let (_replica, mut client) = follow(&primary, &["--replica-read-only", "no"]);
    client.check("SET kept v", OK);
    client.check("SET brief v PX 20", OK);
    wait_until("the key is removed", || client.integer("DBSIZE") == 1);
    client.check("CONFIG SET replica-read-only yes", OK);
    client.check("DEL kept", READ_ONLY);
}

#[test]
fn a_replica_logs_in_over_tls_and_announces_what_it_is_told_to() {
    let primary = Launch::new(Product::Ebbcache).tls().start();
    let mut writer = primary.client();
    writer.check("ACL SETUSER copier on >secret +psync +replconf", OK);
    let file = |name| primary.dir().join(name).display().to_string();
    let replica = start(&[
        "--replicaof",
        &address(primary.tls_address().port()),
        "--tls-replication",
        "yes",
        "--tls-ca-cert-file",
        &file("ca.crt"),
        "--tls-client-cert-file",
        &file("server.crt"),
        "--tls-client-key-file",
        &file("server.key"),
        "--masteruser",
        "copier",
        "--masterauth",
        "wrong",
        "--replica-announce-ip",
        "10.1.2.3",
        "--replica-announce-port",
        "7000",
        "--replica-serve-stale-data",
        "no",
    ]);
    let mut reader = replica.client();
    wait_until("the login fails", || replica.log().contains("WRONGPASS"));
    assert!(reply_to(&mut reader, "GET k").contains("MASTERDOWN"));
    assert!(reply_to(&mut reader, "EVAL 'return 1' 0").contains("MASTERDOWN"));
    reader.check(["EVAL", "#!lua flags=allow-stale,no-writes\nreturn 1", "0"], ":1\r\n");
    assert_eq!(reader.info_number("slave_priority"), 0);

    reader.check("CONFIG SET masterauth secret", OK);
    wait_for(&mut reader, "master_link_status", "up");
    reader.check("GET k", "$-1\r\n");
    assert_eq!(reader.info_number("slave_priority"), 100);
    assert!(writer.info_field("slave0").unwrap().starts_with("ip=10.1.2.3,port=7000,"));
}

#[test]
fn a_primary_from_another_authority_is_not_followed() {
    let primary = Launch::new(Product::Ebbcache).tls().flags(&["--tls-auth-clients", "no"]).start();
    let flags = ["--replicaof", &address(primary.tls_address().port()), "--tls-replication", "yes"];
    let replica = Launch::new(Product::Ebbcache).tls().flags(&flags).start();
    wait_until("the certificate is refused", || replica.log().contains("invalid peer certificate"));
}
