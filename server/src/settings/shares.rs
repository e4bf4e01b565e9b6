//! How the defaults divide the machine's memory. `docs/limits.md` has the same table.
//!
//! Only data has a share that is kept for it. Clients and scripts draw on what is left at the moment.

use super::{MachineMemory, Settings, THREADS_MAX};

/// Percentages of a cgroup's limit.
const DATA: u8 = 70;
const DATA_WHEN_CRAMPED: u8 = 65;
const LUA: u8 = 8;
const TRACKING: u8 = 3;
/// Percentages of physical memory, where no cgroup sets a limit.
const CLIENTS_UNCONFINED: u8 = 25;
const LUA_UNCONFINED: u8 = 25;

/// Under this limit, the fixed parts of the margin and the reserve leave less for data.
const CRAMPED_BELOW: u64 = 128 << 20;
/// Of a cgroup's limit. A worker's own stack, heap and spare buffers are a few percent of this.
const BYTES_PER_THREAD: u64 = 32 << 20;
const LUA_BYTES_MIN: usize = 1 << 20;
const LUA_BYTES_MAX: usize = 1 << 30;
/// The sources of all scripts may take this fraction of what all the interpreters may.
const SOURCES_DIVISOR: usize = 4;
/// Room for the default `tracking-table-max-keys` with names of 100 bytes.
const TRACKING_BYTES: usize = 256 << 20;

/// The margin and the reserve are this fraction of the limit, and a fixed part more.
const SPARE_DIVISOR: usize = 32;
const MARGIN_BASE: usize = 6 << 20;
const RESERVE_BASE: usize = 1 << 20;
/// Clients may hold this fraction of the limit however much the data takes.
const CLIENT_ROOM_MIN_DIVISOR: usize = 64;
/// With less than this beside full data, memory is given back as soon as it is free.
const CLIENT_ROOM_AMPLE: usize = 256 << 20;
/// So it is under a lower limit than this, of which the few megabytes of working memory that
/// compression frees would be a large share.
const MAXMEMORY_AMPLE: usize = 512 << 20;
/// A tenth of this is what an idle connection costs the process and the kernel.
const LIMIT_BYTES_PER_CLIENT: usize = 64 << 10;
const MAXCLIENTS: usize = 10_000;
/// The workers' spare buffers may take this fraction of the room beside full data.
const SPARE_BUFFERS_DIVISOR: usize = 16;
const SPARE_BUFFER_BYTES_MAX: usize = 16 << 20;
const SMALL_SOCKET_BUFFER_BYTES: usize = 128 << 10;

impl MachineMemory {
    /// The most that the process lets itself have resident. The margin above it is for the program's
    /// own pages, the kernel's, and whatever grows between two measurements.
    pub fn capacity(self) -> usize {
        match self.share(100) {
            0 => usize::MAX,
            limit => limit - (MARGIN_BASE + limit / SPARE_DIVISOR).min(limit / 4),
        }
    }

    /// The part of the capacity that only what cannot wait may use.
    pub fn reserve(self) -> usize {
        RESERVE_BASE + self.share(100) / SPARE_DIVISOR
    }

    pub fn client_room_min(self) -> usize {
        self.share(100) / CLIENT_ROOM_MIN_DIVISOR
    }

    pub(super) fn default_maxclients(self) -> usize {
        let fitting = self.cgroup_limit_bytes.map(|_| self.share(100) / LIMIT_BYTES_PER_CLIENT);
        fitting.unwrap_or(MAXCLIENTS).clamp(1, MAXCLIENTS)
    }

    pub(super) fn default_percent(self) -> Option<u8> {
        self.cgroup_limit_bytes
            .map(|limit| if limit < CRAMPED_BELOW { DATA_WHEN_CRAMPED } else { DATA })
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
        self.cgroup_limit_bytes.map_or(self.share(CLIENTS_UNCONFINED), |_| 0)
    }

    pub(super) fn default_tracking_bytes(self) -> usize {
        self.cgroup_limit_bytes.map_or(TRACKING_BYTES, |_| self.share(TRACKING).min(TRACKING_BYTES))
    }
}

impl Settings {
    /// What the process has left once the data is full, taking no limit for half.
    fn room_beside_full_data(&self) -> usize {
        let capacity = self.machine.capacity();
        let data = if self.engine.maxmemory == 0 { capacity / 2 } else { self.engine.maxmemory };
        capacity.saturating_sub(data).max(self.machine.client_room_min())
    }

    fn least_client_room(&self) -> usize {
        self.room_beside_full_data().min(self.client_bytes_max())
    }

    /// Whether freed memory that stays resident for a while would press on a limit.
    pub fn is_short_of_memory(&self) -> bool {
        self.least_client_room() < CLIENT_ROOM_AMPLE
            || (1..MAXMEMORY_AMPLE).contains(&self.engine.maxmemory)
    }

    /// The most that each worker keeps in large buffers that no client is using.
    pub fn spare_buffer_bytes_max(&self) -> usize {
        (self.least_client_room() / SPARE_BUFFERS_DIVISOR / self.threads)
            .min(SPARE_BUFFER_BYTES_MAX)
    }

    /// A bound for each socket's buffers, where the kernel's own megabytes would not fit: it charges
    /// them to the cgroup.
    pub fn socket_buffer_bytes(&self) -> Option<usize> {
        let is_small = self.room_beside_full_data() < CLIENT_ROOM_AMPLE;
        self.machine.cgroup_limit_bytes.filter(|_| is_small).map(|_| SMALL_SOCKET_BUFFER_BYTES)
    }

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
    use super::*;

    #[test]
    fn under_a_cgroup_all_that_is_kept_fits_the_capacity() {
        for mebibytes in [64, 120, 128, 512, 1024, 65_536] {
            let cgroup_limit_bytes = Some(mebibytes << 20);
            let machine = MachineMemory { physical_bytes: 1 << 40, cgroup_limit_bytes };
            let settings = Settings::defaults_for(machine);
            let shares = [
                settings.engine.maxmemory + settings.engine.maxmemory / 10,
                settings.script_sources_bytes_max(),
                settings.tracking_table_max_bytes,
                machine.reserve(),
                machine.client_room_min(),
            ];
            assert!(!shares.contains(&0), "0 lifts a limit: {shares:?}");
            assert!(
                shares.iter().sum::<usize>() <= machine.capacity(),
                "{shares:?} of {mebibytes}"
            );
            assert_eq!(settings.client_bytes_max(), usize::MAX);
        }
    }

    #[test]
    fn without_a_cgroup_clients_get_a_quarter_of_the_machine() {
        let machine = MachineMemory { physical_bytes: 16 << 30, cgroup_limit_bytes: None };
        assert_eq!(Settings::defaults_for(machine).client_bytes_max(), 4 << 30);
    }
}
