//! `CLUSTER LINK`: the answering side of a link.

use super::cluster;
use crate::cluster::facts::Facts;
use crate::cluster::node::Node;
use crate::commands::prelude::*;

pub fn link(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (cluster, known, caller) = (cluster(cx)?, args.bytes()?, args.bytes()?);
    let caller = Node::parse(&String::from_utf8_lossy(caller)).map_err(refusal)?;
    let facts = match args.bytes()? {
        [] => None,
        text => {
            Some(Facts::parse(text).filter(|it| it.node == caller).ok_or(CommandError::SYNTAX)?)
        }
    };
    let (run, batch) = (args.integer()? as u64, args.integer()? as u64);
    let (messages, []) = args.rest().as_chunks() else { return Err(CommandError::SYNTAX) };
    if let Some(link) = cluster.note_call(&caller, facts).filter(|_| !messages.is_empty()) {
        // Held throughout, since the same batch may be arriving on an older connection too.
        let mut delivered = link.delivered.lock();
        if delivered.0 != run || delivered.1 < batch {
            *delivered = (run, batch);
            let channels = &cx.host::<Client>().server.messaging.channels;
            messages.iter().for_each(|&[channel, text]| _ = channels.publish(channel, text));
        }
    }
    let own = &cluster.report().survey.own;
    reply.array(2);
    reply.integer(cx.keyspace().log().end().offset as i64);
    let facts = (own.stamp().as_bytes() != known).then(|| own.to_string());
    reply.optional_bulk(facts.as_ref().map(String::as_bytes));
    Ok(())
}
