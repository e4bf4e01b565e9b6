//! `maxmemory-clients`, as a size or as a share of `maxmemory`.

use ebbcache_engine::setting::{Kind, parse_bytes};
use ebbcache_protocol::number::parse_i64;

use super::Settings;

/// Any less would close the operator who comes to raise it.
const BUDGET_BYTES_MIN: usize = 128 << 10;
const NEITHER: &str = "argument must be a memory or percent value";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientBudget {
    Bytes(usize),
    PercentOfMaxmemory(u8),
}

impl Settings {
    /// The most that all clients together may hold.
    #[inline]
    pub fn client_bytes_max(&self) -> usize {
        let bytes = match self.maxmemory_clients {
            ClientBudget::Bytes(bytes) => bytes,
            ClientBudget::PercentOfMaxmemory(percent) => {
                self.engine.maxmemory.div_ceil(100).saturating_mul(percent.into())
            }
        };
        if bytes == 0 { usize::MAX } else { bytes.max(BUDGET_BYTES_MIN) }
    }
}

pub struct MaxMemoryClients;

impl Kind<ClientBudget> for MaxMemoryClients {
    fn set(&self, target: &mut ClientBudget, value: &[u8]) -> Result<(), String> {
        *target = match value.strip_suffix(b"%").map(parse_i64) {
            None => ClientBudget::Bytes(parse_bytes(value).ok_or(NEITHER)?),
            Some(Some(0)) => ClientBudget::Bytes(0),
            Some(Some(percent @ 1..=100)) => ClientBudget::PercentOfMaxmemory(percent as u8),
            Some(Some(101..)) => {
                return Err("percentage argument must be less or equal to 100".into());
            }
            Some(_) => return Err(NEITHER.into()),
        };
        Ok(())
    }

    fn get(&self, target: &ClientBudget) -> Vec<u8> {
        match *target {
            ClientBudget::Bytes(bytes) => bytes.to_string().into(),
            ClientBudget::PercentOfMaxmemory(percent) => format!("{percent}%").into(),
        }
    }

    fn describe(&self) -> String {
        "a size, or 0% to 100% of `maxmemory`".into()
    }
}
