//! Generates the end of `docs/commands.md` from the declarations.

use super::{docs, info};
use crate::commands::REGISTRY;
use crate::commands::prelude::*;

fn row(command: &Command) -> String {
    let name = command.name.replace('|', " ").to_uppercase();
    let usage = format!("{name} {}", command.syntax).trim_end().replace('|', "\\|");
    let summary = command.summary.replace('|', "\\|");
    format!("| `{usage}` | {summary} | `{}` |\n", info::category_names(command).join(" "))
}

#[test]
fn the_manual_lists_the_declared_commands() {
    let listed = |it: &&Command| it.handler.is_some() && !it.name.ends_with("|help");
    let mut commands: Vec<_> = REGISTRY.commands().iter().filter(listed).collect();
    commands.sort_by_key(|command| command.group);
    let mut tables = String::from("\n");
    for group in commands.chunk_by(|a, b| a.group == b.group) {
        tables += &format!("\n## {}\n\n", docs::group_name(group[0].group));
        tables += "| Command | What it does | Categories |\n|---|---|---|\n";
        tables.extend(group.iter().copied().map(row));
    }
    crate::manual::check_page("commands", &tables);
}
