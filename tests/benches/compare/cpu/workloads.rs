//! Every CPU workload, by the data set that it runs on.

use super::workload::Size::{Count, Overflowing};
use super::workload::{Suite, run};
use crate::load::Expect::{HitsOrOom, Misses, NonZero};

/// Each gets a geometric mean. `io` is for workloads whose cost is mostly the kernel's, and runs
/// beside the floor.
pub const GROUPS: [&str; 8] = [
    "cpu/strings/",
    "cpu/collections/",
    "cpu/scripts-pubsub/",
    "cpu/io/",
    "cpu/tls/",
    "cpu/interfaces/",
    "cpu/keys/",
    "cpu/evicting/",
];

const APPLICATION_USER: &str = "+@all -@dangerous %R~config:* ~session:* ~key:*";

const ONE_CALL: &str = "return redis.call('GET', KEYS[1])";

const RATE_LIMITER: &str = "
    local count = redis.call('INCRBY', KEYS[1], ARGV[1])
    if count == tonumber(ARGV[1]) then
        redis.call('EXPIRE', KEYS[1], ARGV[2])
    end
    if count > tonumber(ARGV[3]) then
        return {0, redis.call('PTTL', KEYS[1])}
    end
    return {1, ARGV[3] - count}";

const COUNT_JOBS: &str = "return #redis.call('LRANGE', KEYS[1], 0, -1)";
const FUNCTIONS: &str = include_str!("functions.lua");
const COUNTING: &str = "#!lua name=counting
    local calls = 0
    redis.register_function('get_counted', function(keys)
        calls = calls + 1
        return redis.call('GET', keys[1])
    end)";

#[rustfmt::skip]
pub const SUITES: &[Suite] = &[
    Suite { size: Count(2_000_000), fill: &["SET key:{seq} {32B}"], workloads: &[
        run("io/get-unpipelined", "GET key:{any}").depth(1),
        run("io/set-unpipelined", "SET key:{any} {32B}").depth(1),
        run("strings/get-depth-16", "GET key:{any}").depth(16),
        run("strings/set-depth-16", "SET key:{any} {32B}").depth(16),
        run("strings/get-depth-64", "GET key:{any}").depth(64),
        run("strings/set-depth-64", "SET key:{any} {32B}").depth(64),
        run("strings/get-resp3", "GET key:{any}").depth(64).resp3(),
        run("strings/get-restricted-user", "GET key:{any}").depth(64).restricted_to(APPLICATION_USER),
        run("strings/get-miss", "GET not:{any}").expect(Misses),
        run("strings/mget-7", "MGET 7*(key:{any})"),
        run("strings/mset-7", "MSET 7*(key:{any} {32B})"),
        run("strings/multi-exec", "MULTI; GET key:{any}; SET key:{any} {32B}; EXEC"),
        run("scripts-pubsub/one-call", "EVALSHA {sha} 1 key:{any}").lua(ONE_CALL),
        run("io/get-1-connection", "GET key:{any}").depth(1).connections(1),
        run("io/set-1-connection", "SET key:{any} {32B}").depth(1).connections(1),
        run("io/get-5000-connections", "GET key:{any}").depth(1).connections(5000),
        run("io/set-5000-connections", "SET key:{any} {32B}").depth(1).connections(5000),
        run("interfaces/get-1-connection-depth-64", "GET key:{any}").depth(64).connections(1),
        run("interfaces/get-5000-connections-depth-16", "GET key:{any}").depth(16).connections(5000),
        run("interfaces/set-resp3", "SET key:{any} {32B}").depth(64).resp3(),
        run("interfaces/get-resp3-unpipelined", "GET key:{any}").depth(1).resp3(),
        run("interfaces/multi-exec-unpipelined", "MULTI; GET key:{any}; SET key:{any} {32B}; EXEC").depth(4),
        run("interfaces/script-unpipelined", "EVALSHA {sha} 1 key:{any}").lua(ONE_CALL).depth(1),
        run("interfaces/unix-get-unpipelined", "GET key:{any}").depth(1).unix(),
        run("interfaces/unix-get", "GET key:{any}").depth(64).unix(),
        run("interfaces/unix-set", "SET key:{any} {32B}").depth(64).unix(),
        run("keys/get-hot", "GET key:0000000000").depth(64),
        run("keys/set-hot", "SET key:0000000000 {32B}").depth(64),
        run("keys/get-zipf", "GET key:{zipf}").depth(64),
        run("keys/set-zipf", "SET key:{zipf} {32B}").depth(64),
    ]},
    Suite { size: Count(2_000_000), fill: &["SET key:{seq} {32B}"], workloads: &[
        run("interfaces/get-cluster", "GET key:{any}").depth(64).clustered(),
    ]},
    Suite { size: Count(500_000), fill: &["SET {34B}{seq} {16B}; SET {140B}{seq} {16B}"], workloads: &[
        run("keys/get-44b-key", "GET {34B}{any}").depth(64),
        run("keys/set-44b-key", "SET {34B}{any} {16B}").depth(64),
        run("keys/get-150b-key", "GET {140B}{any}").depth(64),
        run("keys/set-150b-key", "SET {140B}{any} {16B}").depth(64),
    ]},
    Suite { size: Count(1_000_000), fill: &["SET key:{seq} {16B}"], workloads: &[
        run("strings/get-16b", "GET key:{any}").depth(64),
        run("strings/set-16b", "SET key:{any} {16B}").depth(64),
    ]},
    Suite { size: Count(2_000_000), fill: &["SET key:{seq} {32B}"], workloads: &[
        run("tls/get-unpipelined", "GET key:{any}").depth(1).tls(),
        run("tls/get", "GET key:{any}").tls(),
        run("tls/set", "SET key:{any} {32B}").tls(),
    ]},
    Suite { size: Count(1_000_000), fill: &["SET key:{seq} {32B} EX 3600"], workloads: &[
        run("strings/set-ex", "SET key:{any} {32B} EX {3600..7200}"),
        run("strings/expire", "EXPIRE key:{any} {3600..7200}").expect(NonZero),
    ]},
    Suite { size: Count(1_000_000), fill: &["SET key:{seq} 1000"], workloads: &[
        run("strings/incr", "INCR key:{any}"),
    ]},
    Suite { size: Count(20_000), fill: &[], workloads: &[
        run("strings/set-new", "SET key:{seq} {32B}").after_flush(500_000),
        run("strings/append", "APPEND key:{any} {16B}").after_flush(500_000),
    ]},
    Suite { size: Overflowing(48 << 20), fill: &["SET old:{seq} {32B}"], workloads: &[
        run("strings/set-evicting", "SET key:{seq} {32B}"),
    ]},
    // Each policy writes keys of its own, so that every write is of a new one.
    Suite { size: Overflowing(24 << 20), fill: &["SET old:{seq} {32B}"], workloads: &[
        run("evicting/allkeys-lru", "SET lru:{seq} {32B}").policy("allkeys-lru"),
        run("evicting/allkeys-lrm", "SET lrm:{seq} {32B}").policy("allkeys-lrm"),
        run("evicting/allkeys-lfu", "SET lfu:{seq} {32B}").policy("allkeys-lfu"),
        run("evicting/allkeys-random", "SET ran:{seq} {32B}").policy("allkeys-random"),
        run("evicting/allkeys-adaptive", "SET ada:{seq} {32B}").policy("allkeys-adaptive"),
        run("evicting/noeviction", "SET not:{seq} {32B}").policy("noeviction").expect(HitsOrOom),
    ]},
    Suite { size: Overflowing(24 << 20), fill: &["SET old:{seq} {32B} EX {3600..7200}"], workloads: &[
        run("evicting/volatile-lru", "SET lru:{seq} {32B} EX {3600..7200}").policy("volatile-lru"),
        run("evicting/volatile-lrm", "SET lrm:{seq} {32B} EX {3600..7200}").policy("volatile-lrm"),
        run("evicting/volatile-lfu", "SET lfu:{seq} {32B} EX {3600..7200}").policy("volatile-lfu"),
        run("evicting/volatile-random", "SET ran:{seq} {32B} EX {3600..7200}").policy("volatile-random"),
        run("evicting/volatile-ttl", "SET ttl:{seq} {32B} EX {3600..7200}").policy("volatile-ttl"),
        run("evicting/volatile-adaptive", "SET ada:{seq} {32B} EX {3600..7200}").policy("volatile-adaptive"),
    ]},
    Suite { size: Count(100_000), fill: &["SET key:{seq} {1024B}"], workloads: &[
        run("strings/get-1kb", "GET key:{any}").depth(16),
        run("strings/set-1kb", "SET key:{any} {1024B}").depth(16),
        run("io/get-1kb-unpipelined", "GET key:{any}").depth(1),
        run("io/set-1kb-unpipelined", "SET key:{any} {1024B}").depth(1),
    ]},
    Suite { size: Count(30_000), fill: &["SET key:{seq} {4000B}"], workloads: &[
        run("io/get-4kb-unpipelined", "GET key:{any}").depth(1),
        run("io/set-4kb-unpipelined", "SET key:{any} {4000B}").depth(1),
    ]},
    Suite { size: Count(8000), fill: &["SET key:{seq} {16384B}"], workloads: &[
        run("io/get-16kb", "GET key:{any}").depth(4),
        run("io/set-16kb", "SET key:{any} {16384B}").depth(4),
    ]},
    Suite { size: Count(1000), fill: &["SET key:{seq} {102400B}"], workloads: &[
        run("io/get-100kb", "GET key:{any}").depth(1),
        run("io/set-100kb", "SET key:{any} {102400B}").depth(1),
    ]},
    Suite { size: Count(100), fill: &["SET key:{seq} {1048576B}"], workloads: &[
        run("io/get-1mb", "GET key:{any}").depth(1),
        run("io/set-1mb", "SET key:{any} {1048576B}").depth(1),
    ]},

    Suite { size: Count(200_000), fill: &["HSET key:{seq} 9*(field{i} {15B})"], workloads: &[
        run("collections/hash-small/hget", "HGET key:{any} field{0..8}"),
        run("collections/hash-small/hset", "HSET key:{any} field{0..8} {15B}"),
        run("collections/hash-small/hgetall", "HGETALL key:{any}"),
    ]},
    Suite { size: Count(600_000), fill: &["HSET big field:{seq} {15B}"], workloads: &[
        run("collections/hash-large/hget", "HGET big field:{any}"),
        run("collections/hash-large/hset", "HSET big field:{any} {15B}"),
    ]},
    Suite { size: Count(200_000), fill: &["RPUSH key:{seq} 10*({17B})"], workloads: &[
        run("collections/list-small/lpush-rpop", "LPUSH key:{any} {17B}; RPOP key:{same}"),
        run("collections/list-small/lrange", "LRANGE key:{any} 0 -1"),
    ]},
    Suite { size: Count(60_000), fill: &["RPUSH big 10*({17B})"], workloads: &[
        run("collections/list-large/lpush-rpop", "LPUSH big {17B}; RPOP big"),
        run("collections/list-large/lrange-100", "LRANGE big 0 99").depth(16),
    ]},
    Suite { size: Count(200_000), fill: &["SADD key:{seq} 10*({16B}{i})"], workloads: &[
        run("collections/set-small/sismember", "SISMEMBER key:{any} {16B}{0..9}").expect(NonZero),
        run("collections/set-small/sadd-srem", "SADD key:{any} {17B}; SREM key:{same} {17B}"),
        run("collections/set-small/sinter", "SINTER key:{any} key:{any}"),
    ]},
    Suite { size: Count(600_000), fill: &["SADD big member:{seq}; SADD few member:0000000{100..199}"], workloads: &[
        run("collections/set-large/sismember", "SISMEMBER big member:{any}").expect(NonZero),
        run("collections/set-large/sadd-srem", "SADD big extra:{seq}; SREM big extra:{seq}").expect(NonZero),
        run("collections/set-large/sinter-100", "SINTER big few").depth(16),
    ]},
    Suite { size: Count(200_000), fill: &["ZADD key:{seq} 10*({1000..9999} {16B}{i})"], workloads: &[
        run("collections/zset-small/zadd", "ZADD key:{any} {1000..9999} {16B}{0..9}"),
        run("collections/zset-small/zscore", "ZSCORE key:{any} {16B}{0..9}"),
        run("collections/zset-small/zrange", "ZRANGE key:{any} 0 -1 WITHSCORES"),
    ]},
    Suite { size: Count(600_000), fill: &["ZADD big {1000000..9999999} member:{seq}"], workloads: &[
        run("collections/zset-large/zadd", "ZADD big {1000000..9999999} member:{any}"),
        run("collections/zset-large/zrank", "ZRANK big member:{any}"),
        run("collections/zset-large/zrange-10", "ZRANGE big {1000000..8999999} +inf BYSCORE LIMIT 0 10"),
    ]},
    Suite { size: Count(20_000), fill: &["SET key:{seq} {1250B}"], workloads: &[
        run("collections/bitmap/setbit", "SETBIT key:{any} {1000..9999} {0..1}"),
        run("collections/bitmap/bitcount", "BITCOUNT key:{any}").expect(NonZero),
        run("collections/bitmap/bitfield", "BITFIELD key:{any} INCRBY u16 #{100..599} 1 GET u16 0"),
    ]},
    Suite { size: Count(100_000), fill: &["PFADD key:{10..29} member:{seq}"], workloads: &[
        run("collections/hyperloglog/pfadd", "PFADD key:{10..29} member:{any}"),
        run("collections/hyperloglog/pfcount-2", "PFCOUNT key:{10..29} key:{10..29}").expect(NonZero).depth(4),
    ]},
    Suite { size: Count(50_000), fill: &["RPUSH key:{seq} 20*({10000..99999})"], workloads: &[
        run("collections/sort-20", "SORT key:{any}"),
    ]},

    Suite { size: Count(100_000), fill: &["SET key:{seq} 1 EX 3600"], workloads: &[
        run("scripts-pubsub/rate-limiter", "EVALSHA {sha} 1 key:{any} 1 3600 1000000").lua(RATE_LIMITER),
        run("scripts-pubsub/publish-to-one", "PUBLISH channel {32B}").expect(NonZero).subscribers(1),
        run("scripts-pubsub/publish-to-100", "PUBLISH channel {32B}").expect(NonZero).subscribers(100).depth(16),
    ]},
    Suite { size: Count(25_000), fill: &["RPUSH jobs {200B}{seq}{220B}"], workloads: &[
        run("scripts-pubsub/similar-long-strings", "EVALSHA {sha} 1 jobs").lua(COUNT_JOBS).depth(1).connections(1),
    ]},
    Suite { size: Count(50_000), fill: &["SET key:{seq} {100B}; SET big:{seq} {1000B}; SET count:{seq} 1 EX 3600"], workloads: &[
        run("scripts-pubsub/fcall/get", "FCALL get 1 key:{any}").library(FUNCTIONS),
        run("scripts-pubsub/fcall/get-10x", "FCALL get 1 big:{any}").library(FUNCTIONS).depth(16),
        run("scripts-pubsub/fcall/limit", "FCALL limit 1 count:{any} 1 3600 1000000").library(FUNCTIONS),
        run("scripts-pubsub/fcall/limit-10x", "FCALL limit 10 10*(count:{any}) 1 3600 1000000").library(FUNCTIONS).depth(16),
        run("scripts-pubsub/fcall/job", "FCALL job 1 job:{any} 3*(option{i} {20B})").library(FUNCTIONS).depth(16),
        run("scripts-pubsub/fcall/job-10x", "FCALL job 1 large-job:{any} 30*(option{i} {20B})").library(FUNCTIONS).depth(16),
        run("scripts-pubsub/fcall/with-variables", "FCALL get_counted 1 key:{any}").library(COUNTING),
    ]},
];
