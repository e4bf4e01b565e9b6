//! `ROLE`.

use ebbcache_engine::dispatch::Categories;

use super::primary::Stage;
use super::replica;
use crate::commands::prelude::*;

fn role(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    if replica::figures::write_role(cx.host::<Client>().server, reply) {
        return Ok(());
    }
    let mut replicas = cx.host::<Client>().server.replication.primary.replicas();
    replicas.retain(|replica| replica.progress().stage == Stage::Online);
    reply.array(3);
    reply.bulk("master");
    reply.integer(cx.keyspace().log().end().offset as i64);
    reply.array(replicas.len());
    for replica in replicas {
        reply.array(3);
        reply.bulk(&replica.host);
        reply.bulk_integer(replica.port.into());
        reply.bulk_integer(replica.progress().acked.unwrap_or(0) as i64);
    }
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[Command::new("role", role)
        .flags(ANY_TIME.union(Flags::NOSCRIPT).union(Flags::DANGEROUS))
        .in_categories(Categories::ADMIN)
        .fast()
        .doc("", "Says whether the server is a primary or a replica, and how far each has come.")],
};
