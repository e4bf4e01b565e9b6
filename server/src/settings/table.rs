//! Finds settings by name.

use std::sync::LazyLock;

use indexmap::IndexMap;

use super::Settings;
use super::inert::INERT;
use super::unsupported::SWITCHES;

pub type Setting = ebbcache_engine::setting::Setting<Settings>;

/// Those that take effect.
pub static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(Settings::declarations);

static BY_NAME: LazyLock<IndexMap<&str, &Setting, ahash::RandomState>> = LazyLock::new(|| {
    let with_names = |setting: &'static Setting| {
        [setting.name].into_iter().chain(setting.alias).map(move |name| (name, setting))
    };
    let mut by_name = IndexMap::default();
    for (name, setting) in all().flat_map(with_names) {
        assert!(by_name.insert(name, setting).is_none(), "{name} is declared twice");
    }
    by_name
});

/// The setting with this name or alias, in any letter case, and the name that matched.
pub fn find(wanted: &[u8]) -> Option<(&'static str, &'static Setting)> {
    locate(wanted).map(|(_, name, setting)| (name, setting))
}

/// As `find`, with its place among `names` first.
pub fn locate(wanted: &[u8]) -> Option<(usize, &'static str, &'static Setting)> {
    let wanted = str::from_utf8(wanted).ok()?.to_ascii_lowercase();
    BY_NAME.get_full(&*wanted).map(|(place, &name, &setting)| (place, name, setting))
}

/// The settings that take effect, the switches that stay off, and those that have no effect.
pub fn all() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().chain(SWITCHES.iter()).chain(INERT.iter())
}

/// Every name and alias.
pub fn names() -> impl Iterator<Item = (&'static str, &'static Setting)> {
    BY_NAME.iter().map(|(&name, &setting)| (name, setting))
}

/// The setting that a line of a config file gives.
pub fn on_line(line: &[u8]) -> Option<&'static Setting> {
    Some(find(super::text::directive(line).ok()?.first()?)?.1)
}
