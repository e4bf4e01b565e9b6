//! `metrics-hostnames`: the DNS names under which the metrics port may show key names.

use ebbcache_engine::setting::{Kind, words};

pub struct Hostnames;

impl Kind<Vec<String>> for Hostnames {
    fn set(&self, target: &mut Vec<String>, value: &[u8]) -> Result<(), String> {
        let is_name =
            |word: &[u8]| word.iter().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(it));
        if !words(value).all(is_name) {
            return Err(format!("argument must be {}", self.describe()));
        }
        *target = words(value).map(|it| it.escape_ascii().to_string()).collect();
        Ok(())
    }

    fn get(&self, target: &Vec<String>) -> Vec<u8> {
        target.join(" ").into()
    }

    fn describe(&self) -> String {
        "host names without ports, separated by spaces".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}
