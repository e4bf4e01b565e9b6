//! Generates the end of `docs/settings.md` from the declarations.

use super::defaults;
use crate::settings::help::default_text;
use crate::settings::inert::INERT;
use crate::settings::table::{SETTINGS, Setting};
use crate::settings::unsupported::{SWITCHES, UNSUPPORTED};

fn setting_row(setting: &Setting) -> String {
    let Setting { name, help, kind, .. } = setting;
    let alias = setting.alias.map_or(String::new(), |alias| format!(", `{alias}`"));
    let (default, values) = (default_text(setting, &defaults()), kind.describe());
    let live = if setting.live { "yes" } else { "no" };
    format!("| `{name}`{alias} | {default} | {values} | {live} | {help} |\n")
}

fn tables() -> String {
    let mut text = String::from("\n\n## All settings\n\n");
    text += "| Name | Default | Values | `CONFIG SET` | Meaning |\n|---|---|---|---|---|\n";
    text.extend(SETTINGS.iter().map(setting_row));
    text += "\n## Settings that have no effect\n\n| Why | Names |\n|---|---|\n";
    for group in INERT.chunk_by(|one, next| one.help == next.help) {
        let names: Vec<_> = group.iter().map(|setting| setting.name).collect();
        text += &format!("| {} | `{}` |\n", group[0].help, names.join("`, `"));
    }
    text += "\n## Settings that are refused\n\n| Names | Reason |\n|---|---|\n";
    for Setting { name, alias, kind, .. } in SWITCHES.iter() {
        let alias = alias.map_or(String::new(), |alias| format!(", `{alias}`"));
        let reason = kind.set(&mut defaults(), b"on").unwrap_err();
        text += &format!("| `{name}`{alias} | {reason} |\n");
    }
    for (reason, names) in UNSUPPORTED {
        text += &format!("| `{}` | {reason} |\n", names.replace(' ', "`, `"));
    }
    text
}

#[test]
fn the_manual_lists_the_declared_settings() {
    crate::manual::check_page("settings", &tables());
}
