//! Holds back, before it starts, a command that a snapshot has no room for.

use super::{Call, Command, Context, Effect, Locking};

impl Context<'_> {
    /// Asked with the command's shards held, while there is a cut.
    #[cold]
    #[inline(never)]
    pub(super) fn meets_snapshot(&mut self, call: &Call) -> bool {
        let (snapshot, mut waits) = (self.db.snapshot_waits(), false);
        let mut check = |command: &'static Command, request: &[&[u8]]| {
            if Call::new(command, request, call.origin, call.database).effect(self.host)
                >= Effect::MayWrite
            {
                waits |= snapshot.stop_any_write();
                command.for_each_key(request, |key, _| waits |= snapshot.stop_write_to(key));
            }
        };
        match (&self.session.transaction, call.command.locking) {
            (Some(transaction), Locking::Transaction) => transaction.for_each_request(check),
            _ => check(call.command, call.request),
        }
        waits
    }
}
