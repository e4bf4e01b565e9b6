//! The `redis` crate, in both protocol versions.

use std::collections::{HashMap, HashSet};
use std::thread;

use ebbcache_tests::TIMEOUT;
use redis::{Commands, Connection, RedisResult, Script};

use super::start;

/// Runs `test` once for each version, with a way to connect to a new server.
fn in_both_versions(test: impl Fn(&(dyn Fn() -> Connection + Sync)) -> RedisResult<()>) {
    for protocol in ["resp2", "resp3"] {
        let server = start(&["--requirepass", "sesame"]);
        let url = format!("redis://:sesame@{}/2?protocol={protocol}", server.address());
        let client = redis::Client::open(url).unwrap();
        let connect = || {
            let connection = client.get_connection().unwrap();
            connection.set_read_timeout(Some(TIMEOUT)).unwrap();
            connection
        };
        test(&connect).unwrap_or_else(|error| panic!("in {protocol}: {error}"));
    }
}

#[test]
fn typed_values_come_back_from_a_pipeline_and_a_scan() {
    in_both_versions(|connect| {
        let mut connection = connect();
        let mut pipeline = redis::pipe();
        (0..500).for_each(|n| _ = pipeline.set_ex(format!("key:{n}"), n, 100).ignore());
        pipeline.hset("hash", "a", 1).ignore().zadd("zset", "a", 1.5).ignore();
        pipeline.get("key:7").get("missing").hgetall("hash").zrange_withscores("zset", 0, -1);
        type Values = (u32, Option<u32>, HashMap<String, u32>, Vec<(String, f64)>);
        let values: Values = pipeline.query(&mut connection)?;
        assert_eq!(values, (7, None, [("a".into(), 1)].into(), vec![("a".into(), 1.5)]));
        let keys: HashSet<String> = connection.scan_match("key:*")?.collect::<Result<_, _>>()?;
        assert_eq!(keys.len(), 500);
        Ok(())
    });
}

#[test]
fn optimistic_transactions_and_scripts_lose_no_update() {
    in_both_versions(|connect| {
        let script =
            Script::new("redis.call('set', KEYS[1], (redis.call('get', KEYS[1]) or 0) + 1)");
        let add_twice = |connection: &mut Connection| {
            script.key("n").invoke::<()>(connection)?;
            redis::transaction(connection, &["n"], |connection, pipeline| {
                let n: u32 = connection.get("n")?;
                pipeline.set("n", n + 1).ignore().query::<Option<()>>(connection)
            })
        };
        thread::scope(|scope| {
            for mut connection in [connect(), connect(), connect()] {
                scope.spawn(move || (0..50).for_each(|_| add_twice(&mut connection).unwrap()));
            }
        });
        assert_eq!(connect().get::<_, u32>("n")?, 300);
        Ok(())
    });
}

#[test]
fn a_subscriber_gets_its_message_and_then_runs_commands_again() {
    in_both_versions(|connect| {
        let mut connection = connect();
        let mut subscriber = connection.as_pubsub();
        subscriber.subscribe("news")?;
        assert_eq!(connect().publish::<_, _, u32>("news", "hello")?, 1);
        assert_eq!(subscriber.get_message()?.get_payload::<String>()?, "hello");
        drop(subscriber);
        assert_eq!(connection.incr::<_, _, u32>("n", 1)?, 1);
        Ok(())
    });
}
