//! The text of `--help`.

use super::Settings;
use super::rewrite::as_words;
use super::table::{SETTINGS, Setting};

const INTRODUCTION: &str = "\
A cache server that Redis clients use unchanged.

Usage: ebbcache [redis.conf] [--name value ...]
       ebbcache - [--name value ...]     (the config file is on standard input)
       ebbcache [redis.conf] [--name value ...] --check-config
       ebbcache [redis.conf] [--name value ...] --check-health | --reload NAME
       ebbcache [--name value ...] --preflight redis://[user:password@]host[:port]
       ebbcache --help | --version

The file is read first, then variables such as EBBCACHE_MAXMEMORY_POLICY, then the
options. The last value of a setting wins. A size is in bytes, or has a unit: k, m
and g are powers of 1000; kb, mb and gb are powers of 1024.

--check-config reports every problem in the settings, and starts nothing.
--preflight reads a running Redis or Valkey, and says what stands in the way of a
move and how much memory its keys would need here.

--check-health and --reload talk to a server that is running with these settings.
The first succeeds if it answers. The second gives it the value that NAME has now.

Settings:";

pub fn usage() -> String {
    let defaults = Settings::default();
    let entry = |setting: &Setting| {
        let Setting { name, help, kind, .. } = setting;
        let default = default_text(setting, &defaults);
        format!("\n  --{name} <{}>\n      {help}\n      Default: {default}", kind.describe())
    };
    INTRODUCTION.to_owned() + &SETTINGS.iter().map(entry).collect::<String>().replace('`', "")
}

pub fn default_text(setting: &Setting, defaults: &Settings) -> String {
    match setting.default_rule {
        Some(rule) => rule.into(),
        None => format!("`{}`", as_words(setting, &setting.kind.get(defaults))),
    }
}
