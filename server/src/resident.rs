//! The process's resident memory, as the system counts it. Each figure is 0 if it does not tell.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use nix::unistd::{SysconfVar, sysconf};

pub fn bytes() -> usize {
    read().map_or(0, |[all, _]| all)
}

/// Without the pages of files, such as the program's own, which the system can drop and read again.
pub fn unreclaimable_bytes() -> usize {
    read().map_or(0, |[all, of_files]| all.saturating_sub(of_files))
}

/// The file stays open, since opening it costs several times what the rest of `INFO memory` does.
fn read() -> Option<[usize; 2]> {
    static STATM: OnceLock<File> = OnceLock::new();
    if STATM.get().is_none() {
        _ = STATM.set(File::open("/proc/self/statm").ok()?);
    }
    let mut line = [0; 128];
    let len = STATM.get()?.read_at(&mut line, 0).ok()?;
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok()?? as usize;
    let mut fields = str::from_utf8(&line[..len]).ok()?.split(' ').skip(1);
    let mut next = || Some(fields.next()?.parse::<usize>().ok()? * page_bytes);
    Some([next()?, next()?])
}
