//! The names that a rule may use.
//!
//! They are this server's own, Redis 8.8's and Valkey 9.1's, whether or not this server has the
//! command, so that people's files load and a typo is still caught.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ebbcache_engine::dispatch::Categories;

/// In the order of `ACL CAT`.
pub const CATEGORIES: &str = "keyspace read write set sortedset list hash string array bitmap \
    hyperloglog geo stream pubsub admin fast slow blocking dangerous connection transaction \
    scripting";

/// The modules that Redis ships with: a category, and how its commands begin.
const MODULES: [(&str, &str); 8] = [
    ("bloom", "bf."),
    ("cms", "cms."),
    ("cuckoo", "cf."),
    ("json", "json."),
    ("search", "ft."),
    ("tdigest", "tdigest."),
    ("timeseries", "ts."),
    ("topk", "topk."),
];

static COMMANDS: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| COMMAND_NAMES.split(' ').chain(OF_VALKEY.split(' ')).collect());

/// By its name in any letter case. It is empty if no command here belongs to it.
pub fn category(name: &[u8]) -> Option<Categories> {
    let mut known = CATEGORIES.split(' ').chain(MODULES.map(|(category, _)| category));
    let name = known.find(|known| name.eq_ignore_ascii_case(known.as_bytes()))?;
    Some(Categories::from_name(&name.to_uppercase()).unwrap_or(Categories::empty()))
}

/// `name` is in lower case, and `parent|child` for a subcommand.
pub fn known_command(name: &[u8]) -> Option<&'static str> {
    COMMANDS.get(str::from_utf8(name).ok()?).copied()
}

/// As `known_command`, and also whatever could be a command of a bundled module.
pub fn is_command(name: &[u8]) -> bool {
    let in_module = |name: &str| {
        MODULES.iter().any(|(_, start)| name.starts_with(start))
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
    };
    str::from_utf8(name).is_ok_and(|name| COMMANDS.contains(name) || in_module(name))
}

pub fn has_subcommands(name: &[u8]) -> bool {
    is_command(&[name, b"|help"].concat())
}

const OF_VALKEY: &str = "\
    client|capa client|import-source cluster|cancelslotmigrations cluster|flushslot \
    cluster|getslotmigrations cluster|migrateslots clusterscan commandlog commandlog|get \
    commandlog|help commandlog|len commandlog|reset script|show";

const COMMAND_NAMES: &str = "\
    acl acl|cat acl|deluser acl|dryrun acl|genpass acl|getuser acl|help acl|list acl|load acl|log \
    acl|save acl|setuser acl|users acl|whoami append arcount ardel ardelrange arget argetrange \
    argrep arinfo arinsert arlastitems arlen armget armset arnext arop arring arscan arseek arset \
    asking auth bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos blmove blmpop blpop \
    brpop brpoplpush bzmpop bzpopmax bzpopmin client client|caching client|getdb client|getname \
    client|getredir client|help client|id client|info client|kill client|list client|no-evict \
    client|no-touch client|pause client|reply client|setinfo client|setname client|tracking \
    client|trackinginfo client|unblock client|unpause cluster cluster|addslots \
    cluster|addslotsrange cluster|bumpepoch cluster|count-failure-reports cluster|countkeysinslot \
    cluster|delslots cluster|delslotsrange cluster|failover cluster|flushslots cluster|forget \
    cluster|getkeysinslot cluster|help cluster|info cluster|keyslot cluster|links cluster|meet \
    cluster|migration cluster|myid cluster|myshardid cluster|nodes cluster|replicas \
    cluster|replicate cluster|reset cluster|saveconfig cluster|set-config-epoch cluster|setslot \
    cluster|shards cluster|slaves cluster|slot-stats cluster|slots cluster|syncslots command \
    command|count command|docs command|getkeys command|getkeysandflags command|help command|info \
    command|list config config|get config|help config|resetstat config|rewrite config|set copy \
    dbsize debug decr decrby del delex delifeq digest discard dump echo eval eval_ro evalsha \
    evalsha_ro exec exists expire expireat expiretime failover fcall fcall_ro flushall flushdb \
    function function|delete function|dump function|flush function|help function|kill \
    function|list \
    function|load function|restore function|stats geoadd geodist geohash geopos georadius \
    georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore get getbit getdel \
    getex getrange getset hdel hello hexists hexpire hexpireat hexpiretime hget hgetall hgetdel \
    hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hotkeys hotkeys|get hotkeys|help \
    hotkeys|reset hotkeys|start hotkeys|stop hpersist hpexpire hpexpireat hpexpiretime hpttl \
    hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incr incrby incrbyfloat increx info \
    cluster|handover cluster|hold cluster|link \
    insight insight|help insight|hotkeys insight|prefixes \
    keys lastsave latency latency|doctor latency|graph latency|help latency|histogram \
    latency|history latency|latest latency|reset lcs lindex linsert llen lmove lmpop lolwut lpop \
    lpos lpush lpushx lrange lrem lset ltrim memory memory|doctor memory|help memory|malloc-stats \
    memory|purge memory|stats memory|usage mget migrate module module|help module|list module|load \
    module|loadex module|unload monitor move mset msetex msetnx multi object object|encoding \
    object|freq object|help object|idletime object|refcount persist pexpire pexpireat pexpiretime \
    pfadd pfcount pfdebug pfmerge pfselftest ping psetex psubscribe psync pttl publish pubsub \
    pubsub|channels pubsub|help pubsub|numpat pubsub|numsub pubsub|shardchannels \
    pubsub|shardnumsub punsubscribe quit randomkey readonly readwrite rename renamenx replconf \
    replicaof reset restore restore-asking role rpop rpoplpush rpush rpushx sadd save scan scard \
    script script|debug script|exists script|flush script|help script|kill script|load sdiff \
    sdiffstore select set setbit setex setnx setrange shutdown sinter sintercard sinterstore \
    sismember slaveof slowlog slowlog|get slowlog|help slowlog|len slowlog|reset smembers \
    smismember smove sort sort_ro spop spublish srandmember srem sscan ssubscribe strlen subscribe \
    substr sunion sunionstore sunsubscribe swapdb sync time touch trimslots ttl type unlink \
    unsubscribe unwatch vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange \
    vrem vsetattr vsim wait waitaof watch xack xackdel xadd xautoclaim xcfgset xclaim xdel xdelex \
    xgroup xgroup|create xgroup|createconsumer xgroup|delconsumer xgroup|destroy xgroup|help \
    xgroup|setid xidmprecord xinfo xinfo|consumers xinfo|groups xinfo|help xinfo|stream xlen xnack \
    xpending xrange xread xreadgroup xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore \
    zincrby zinter zintercard zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember \
    zrange zrangebylex zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank \
    zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion \
    zunionstore";
