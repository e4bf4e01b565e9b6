//! The fixed list of names that may be shown.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::access::rules::known_command;

/// Stands for every name that is not on the list.
pub const OTHER: &str = "other";
const NAME_BYTES_MAX: usize = 32;

/// Clients try these on each connection, and Redis 8.8 refuses them too.
const HARMLESS: [&[u8]; 2] = [b"client|capa", b"client|maint_notifications"];

/// One of Redis, Valkey or a common module. `name` is in lower case, and `parent|child` for a
/// subcommand.
fn well_known(name: &[u8]) -> Option<&'static str> {
    static MORE: LazyLock<BTreeSet<&str>> = LazyLock::new(|| MORE_NAMES.split(' ').collect());
    known_command(name).or_else(|| MORE.get(str::from_utf8(name).ok()?).copied())
}

/// What a command and its subcommand, which may be empty, are counted as.
pub fn to_count([command, subcommand]: [&[u8]; 2]) -> Option<&'static str> {
    if command.len().max(subcommand.len()) > NAME_BYTES_MAX || command.contains(&b'|') {
        return Some(OTHER);
    }
    let bar = if subcommand.is_empty() { &b""[..] } else { b"|" };
    let name = [command, bar, subcommand].concat().to_ascii_lowercase();
    (!HARMLESS.contains(&&name[..])).then(|| well_known(&name).unwrap_or(OTHER))
}

/// Those of common modules, of Sentinel and of older versions.
const MORE_NAMES: &str = "\
    bf.add bf.card bf.exists bf.info bf.insert bf.load bf.loadchunk bf.madd bf.mexists \
    bf.reserve bf.scandump cf.add cf.addnx cf.count cf.del cf.exists cf.info cf.insert \
    cf.insertnx cf.loadchunk cf.mexists cf.reserve cf.scandump cl.throttle cms.incrby cms.info \
    cms.initbydim cms.initbyprob cms.merge cms.query ft._list ft.aggregate ft.aliasadd \
    ft.aliasdel ft.aliasupdate ft.alter ft.config ft.create ft.cursor ft.dictadd ft.dictdel \
    ft.dictdump ft.drop ft.dropindex ft.explain ft.explaincli ft.hybrid ft.info ft.profile \
    ft.search ft.spellcheck ft.sugadd ft.sugdel ft.sugget ft.suglen ft.syndump ft.synupdate \
    ft.tagvals graph.config graph.constraint graph.copy graph.delete graph.explain graph.list \
    graph.profile graph.query graph.ro_query graph.slowlog json.arrappend json.arrindex \
    json.arrinsert json.arrlen json.arrpop json.arrtrim json.clear json.debug json.del \
    json.forget json.get json.merge json.mget json.mset json.numincrby json.nummultby \
    json.objkeys json.objlen json.resp json.set json.strappend json.strlen json.toggle json.type \
    tdigest.add tdigest.byrank tdigest.byrevrank tdigest.cdf tdigest.create tdigest.info \
    tdigest.max tdigest.merge tdigest.min tdigest.quantile tdigest.rank tdigest.reset \
    tdigest.revrank tdigest.trimmed_mean topk.add topk.count topk.incrby topk.info topk.list \
    topk.query topk.reserve ts.add ts.alter ts.create ts.createrule ts.decrby ts.del \
    ts.deleterule ts.get ts.incrby ts.info ts.madd ts.mget ts.mrange ts.mrevrange ts.queryindex \
    ts.range ts.revrange sentinel stralgo";
