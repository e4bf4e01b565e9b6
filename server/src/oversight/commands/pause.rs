//! `CLIENT PAUSE` and `CLIENT UNPAUSE`.

use crate::commands::prelude::*;
use crate::oversight::Paused;

fn pause(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let what = match args.rest() {
        [_] => Paused::All,
        [_, mode] if mode.eq_ignore_ascii_case(b"all") => Paused::All,
        [_, mode] if mode.eq_ignore_ascii_case(b"write") => Paused::Writes,
        [_, _] => return Err(CommandError::new("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(args.subcommand_error()),
    };
    let duration = parse_timeout(cx, &mut args)?;
    cx.host::<Client>().server.oversight.pause.begin(what, duration);
    reply.ok();
    Ok(())
}

fn unpause(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().server.oversight.pause.end();
    reply.ok();
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Connection,
    commands: &[
        Command::new("client|pause", pause)
            .arity(AtLeast(3))
            .flags(OPERATOR)
            .locking(Locking::Barrier)
            .doc(
                "timeout [WRITE | ALL]",
                "Holds back writes, or all commands, for some milliseconds.",
            ),
        Command::new("client|unpause", unpause)
            .arity(Exactly(2))
            .flags(OPERATOR)
            .doc("", "Ends a pause."),
    ],
};
