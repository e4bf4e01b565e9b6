//! The tips of `COMMAND INFO`: where a cluster client sends a command, and how it joins the replies.

const VARIES: &str = "nondeterministic_output";
const UNORDERED: &str = "nondeterministic_output_order";
const TO_NODES: &str = "request_policy:all_nodes";
const TO_SHARDS: &str = "request_policy:all_shards";
const BY_KEYS: &str = "request_policy:multi_shard";
const ALL_SUCCEED: &str = "response_policy:all_succeeded";
const SUM: &str = "response_policy:agg_sum";
const SPECIAL: &str = "response_policy:special";

/// Tips, and the commands that have them.
static TIPS: &[(&[&str], &str)] = &[
    (
        &[VARIES],
        "client|info client|list cluster|getkeysinslot cluster|info cluster|myshardid \
         cluster|nodes cluster|replicas cluster|shards cluster|slaves cluster|slots dump hpttl \
         hrandfield hscan httl lastsave migrate object|encoding object|freq object|idletime \
         object|refcount pttl spop srandmember sscan time ttl xadd xautoclaim xclaim \
         xinfo|consumers xpending xtrim zrandmember zscan",
    ),
    (
        &[UNORDERED],
        "command command|docs command|info command|list function|list hgetall hkeys hvals \
         module|list sdiff sinter smembers sunion",
    ),
    (
        &[TO_NODES, ALL_SUCCEED],
        "acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat \
         config|rewrite config|set script|flush script|load slowlog|reset",
    ),
    (&[TO_NODES, SUM], "latency|reset"),
    (&[TO_NODES, VARIES], "slowlog|get"),
    (&[TO_NODES, SUM, VARIES], "slowlog|len"),
    (
        &[VARIES, TO_NODES, SPECIAL],
        "latency|doctor latency|graph latency|histogram latency|history latency|latest",
    ),
    (
        &[TO_SHARDS, ALL_SUCCEED],
        "flushall flushdb function|delete function|flush function|load function|restore \
         memory|purge ping",
    ),
    (&[TO_SHARDS, SUM], "dbsize"),
    (&[TO_SHARDS, UNORDERED], "keys"),
    (&[TO_SHARDS, SPECIAL, VARIES], "randomkey"),
    (&[TO_SHARDS, "response_policy:one_succeeded"], "function|kill script|kill"),
    (&[TO_SHARDS, "response_policy:agg_logical_and"], "script|exists"),
    (&[TO_SHARDS, "response_policy:agg_min"], "wait waitaof"),
    (
        &[VARIES, TO_SHARDS, SPECIAL],
        "function|stats info memory|doctor memory|malloc-stats memory|stats",
    ),
    (&[VARIES, "request_policy:special", SPECIAL], "scan"),
    (&[BY_KEYS], "mget"),
    (&[BY_KEYS, ALL_SUCCEED], "mset msetex"),
    (&[BY_KEYS, SUM], "del exists touch unlink"),
];

pub fn of(command: &str) -> &'static [&'static str] {
    let found = TIPS.iter().find(|(_, names)| names.split(' ').any(|name| name == command));
    found.map_or(&[], |(tips, _)| tips)
}
