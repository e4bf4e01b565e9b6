//! Generates the end of `docs/settings.md` from the declarations.

use std::{env, fs};

use super::defaults;
use crate::settings::help::default_text;
use crate::settings::table::{SETTINGS, Setting};
use crate::settings::unsupported::UNSUPPORTED;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const MARKER: &str =
    "<!-- Generated from here on: UPDATE_DOCS=1 cargo test -p ebbcache settings -->";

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
    text += "\n## Redis settings that are refused\n\n| Names | Reason |\n|---|---|\n";
    for (reason, names) in UNSUPPORTED {
        text += &format!("| `{}` | {reason} |\n", names.replace(' ', "`, `"));
    }
    text
}

#[test]
fn the_manual_lists_the_declared_settings() {
    let page = fs::read_to_string(PAGE).unwrap();
    let expected = [page.split_once(MARKER).unwrap().0, MARKER, &tables()].concat();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &expected).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == expected, "docs/settings.md is stale: {MARKER}");
}
