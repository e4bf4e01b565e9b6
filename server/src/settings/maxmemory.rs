//! `maxmemory`, as a size or as a share of the memory that the process may use.

use ebbcache_engine::setting::{Kind, NOT_A_SIZE, parse_bytes};
use ebbcache_protocol::number::parse_i64;
use sysinfo::System;

use super::{Settings, cgroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MachineMemory {
    /// 0 if the system does not tell.
    pub physical_bytes: u64,
    /// The lowest limit of the process's cgroup and those above it.
    pub cgroup_limit_bytes: Option<u64>,
}

impl MachineMemory {
    pub(super) fn detect() -> Self {
        let physical_bytes = System::new().map_or(0, |mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        let most = if physical_bytes == 0 { u64::MAX } else { physical_bytes };
        let cgroup_limit_bytes = cgroup::memory_limit().map(|(limit, _)| limit.min(most));
        Self { physical_bytes, cgroup_limit_bytes }
    }

    pub(super) fn share(self, percent: u8) -> usize {
        let whole = self.cgroup_limit_bytes.unwrap_or(self.physical_bytes);
        (u128::from(whole) * u128::from(percent) / 100).try_into().unwrap_or(usize::MAX)
    }
}

pub struct MaxMemory;

impl Kind<Settings> for MaxMemory {
    fn set(&self, settings: &mut Settings, value: &[u8]) -> Result<(), String> {
        (settings.engine.maxmemory, settings.maxmemory_percent) = match value.strip_suffix(b"%") {
            None => (parse_bytes(value).ok_or(NOT_A_SIZE)?, None),
            Some(digits) => {
                let Some(percent @ 1..=100) = parse_i64(digits) else {
                    return Err("percentage argument must be a whole number from 1 to 100".into());
                };
                match settings.machine.share(percent as u8) {
                    0 => return Err("the machine's memory is unknown, so give a size".into()),
                    bytes => (bytes, Some(percent as u8)),
                }
            }
        };
        Ok(())
    }

    /// Always bytes, since tools read a number here.
    fn get(&self, settings: &Settings) -> Vec<u8> {
        settings.engine.maxmemory.to_string().into()
    }

    fn saved(&self, settings: &Settings) -> Vec<u8> {
        match settings.maxmemory_percent {
            Some(percent) => format!("{percent}%").into(),
            None => self.get(settings),
        }
    }

    fn describe(&self) -> String {
        "a size, or 1% to 100%".into()
    }
}
