//! How the defaults divide the machine's memory. `docs/limits.md` has the same table.
//!
//! Under a cgroup's limit, all the shares together leave room for the process itself.

use super::{MachineMemory, Settings, THREADS_MAX};

/// Percentages of a cgroup's limit.
const DATA: u8 = 65;
/// Buffers that grow and go can be resident three times over, and that too must fit beside the data.
const CLIENTS: u8 = 7;
const LUA: u8 = 8;
const TRACKING: u8 = 3;
/// Percentages of physical memory, where no cgroup sets a limit.
const CLIENTS_UNCONFINED: u8 = 25;
const LUA_UNCONFINED: u8 = 25;

/// Of a cgroup's limit. A worker's own stack, heap and spare buffers are a few percent of this.
const BYTES_PER_THREAD: u64 = 32 << 20;
const LUA_BYTES_MIN: usize = 1 << 20;
const LUA_BYTES_MAX: usize = 1 << 30;
/// The sources of all scripts may take this fraction of what all the interpreters may.
const SOURCES_DIVISOR: usize = 4;
/// Room for the default `tracking-table-max-keys` with names of 100 bytes.
const TRACKING_BYTES: usize = 256 << 20;

impl MachineMemory {
    pub(super) fn default_percent(self) -> Option<u8> {
        self.cgroup_limit_bytes.map(|_| DATA)
    }

    pub(super) fn default_data_bytes(self) -> usize {
        self.default_percent().map_or(0, |percent| self.share(percent))
    }

    pub(super) fn default_threads(self) -> usize {
        self.threads_for(std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub(super) fn threads_for(self, cores: usize) -> usize {
        let affordable = self.cgroup_limit_bytes.map_or(u64::MAX, |limit| limit / BYTES_PER_THREAD);
        cores.min(affordable.clamp(1, THREADS_MAX as u64) as usize)
    }

    pub(super) fn default_client_bytes(self) -> usize {
        self.share(self.cgroup_limit_bytes.map_or(CLIENTS_UNCONFINED, |_| CLIENTS))
    }

    pub(super) fn default_tracking_bytes(self) -> usize {
        self.cgroup_limit_bytes.map_or(TRACKING_BYTES, |_| self.share(TRACKING).min(TRACKING_BYTES))
    }
}

impl Settings {
    /// The most that one worker's Lua interpreter may hold.
    pub fn lua_bytes_max(&self) -> usize {
        let percent = self.machine.cgroup_limit_bytes.map_or(LUA_UNCONFINED, |_| LUA);
        let automatic = (self.machine.share(percent) / self.threads).min(LUA_BYTES_MAX);
        let chosen = if self.lua_memory_limit == 0 { automatic } else { self.lua_memory_limit };
        chosen.max(LUA_BYTES_MIN)
    }

    /// The most that the sources of all known scripts may hold.
    pub fn script_sources_bytes_max(&self) -> usize {
        self.lua_bytes_max() * self.threads / SOURCES_DIVISOR
    }
}

#[cfg(test)]
mod tests {
    use ebbcache_engine::keyspace::reserve_above;

    use super::*;

    #[test]
    fn under_a_cgroup_the_defaults_leave_a_tenth_to_the_process() {
        for (mebibytes, threads) in [(64, 4), (128, 8), (512, 2), (1024, 64), (65_536, 256)] {
            let limit: usize = mebibytes << 20;
            let cgroup_limit_bytes = Some(limit as u64);
            let machine = MachineMemory { physical_bytes: 1 << 40, cgroup_limit_bytes };
            let settings = Settings { threads, ..Settings::defaults_for(machine) };
            let shares = [
                settings.engine.maxmemory,
                reserve_above(settings.engine.maxmemory),
                settings.client_bytes_max(),
                settings.lua_bytes_max() * threads,
                settings.script_sources_bytes_max(),
                settings.tracking_table_max_bytes,
            ];
            assert!(!shares.contains(&0), "0 lifts a limit: {shares:?}");
            assert!(shares.iter().sum::<usize>() <= limit / 100 * 90, "{shares:?} of {limit}");
            assert!(shares[0] + shares[1] + 3 * shares[2] <= limit / 100 * 90);
        }
    }

    #[test]
    fn without_a_cgroup_clients_get_a_quarter_of_the_machine() {
        let machine = MachineMemory { physical_bytes: 16 << 30, cgroup_limit_bytes: None };
        assert_eq!(Settings::defaults_for(machine).client_bytes_max(), 4 << 30);
    }
}
