//! Any config text gives settings that can be reported, or an error that is fit for a log.
#![no_main]

use std::sync::LazyLock;

use ebbcache::settings::Settings;
use ebbcache_fuzz::{EDGES, spell};

const WORDS: &str = "yes|no|kb|gb|%|\"\"|\r\n|\u{feff}|\nuser |\ninclude |\nreplicaof |\
    \nrename-command |normal |pubsub |allkeys-lru|-::1|127.0.0.1|TLSv1.3| on ~* +@all";

static DEFAULTS: LazyLock<Settings> = LazyLock::new(Settings::default);

static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names =
        DEFAULTS.get(&["*"]).into_iter().map(|(name, _)| format!("\n{} ", name.escape_ascii()));
    names.chain(WORDS.split('|').chain(EDGES).map(String::from)).collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match DEFAULTS.clone().with_text(&spell(input, &VOCABULARY)) {
        Ok(settings) => assert!(!settings.get(&["*"]).is_empty()),
        Err(error) => {
            let message = error.to_string();
            assert!(
                message
                    .split('\n')
                    .all(|line| line.starts_with("text:") || line.starts_with("stopped after")),
                "{message:?}"
            );
            assert!(!message.bytes().any(|it| it != b'\n' && it.is_ascii_control()), "{message:?}");
        }
    }
});
