//! `rename-command`: a second registry, in which some commands have another name or none.
//!
//! A renamed command is found as quickly as any other, and the others pay nothing for it. Its
//! handler, the log of effects and a wait for keys all get the request under the original name.

use ebbcache_protocol::Reply;

use super::{Args, Command, Context, Registry, Session};
use crate::error::Result;

/// What the nodes of a cluster send to each other, which need not have renamed alike.
const BETWEEN_NODES: [&str; 2] = ["cluster|handover", "cluster|link"];

impl Registry {
    /// `new_name` is asked about each original name. An empty answer removes the command.
    pub fn renamed<'n>(&'static self, new_name: impl Fn(&str) -> Option<&'n [u8]>) -> Self {
        self.with_new_names(new_name, run_under_original_name)
    }
}

impl Session {
    /// For a request that its own registry lacks, but that another server may rightly send.
    #[cold]
    pub(super) fn peers_command(&self, request: &[&[u8]]) -> Option<&'static Command> {
        let registry = self.engine.registry;
        if self.replays {
            // Redis passes on, and logs, a renamed command under its new name.
            return registry.lookup(request);
        }
        registry.original().lookup(request).filter(|command| BETWEEN_NODES.contains(&command.name))
    }
}

fn run_under_original_name(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (registry, mut words) = (cx.session.engine.registry, args.request().to_vec());
    words[0] = registry.original_name(words[0]);
    let request = &words[..];
    let command = registry.original().lookup(request).expect("it was found by its new name");
    let handler = command.handler.expect("only a handler is replaced");
    handler(cx, Args::new(&request, command.name_words), reply)?;
    cx.db.end_handler(request);
    Ok(())
}
