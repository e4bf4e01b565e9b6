//! Emulates a system whose pages have 64 KiB: the server is told so, and its memory is counted so.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::LazyLock;

const LARGE_PAGE_BYTES: u64 = 64 << 10;

/// The library for `LD_PRELOAD`.
pub static LARGE_PAGES: LazyLock<String> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/limits/resident/large_pages.c");
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/large_pages.so");
    let built =
        Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o", library]).status();
    assert!(built.expect("run the C compiler").success());
    library.to_owned()
});

/// The anonymous memory of a process, if a large page were resident wherever a part of it is.
pub fn resident_in_large_pages(pid: u32) -> usize {
    const PRESENT: u8 = 1 << 7;
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let pagemap = File::open(format!("/proc/{pid}/pagemap")).expect("open the page map");
    let smaps = fs::read_to_string(format!("/proc/{pid}/smaps")).expect("read the mappings");
    let (mut range, mut counted_to, mut large_pages) = (0..0, 0, 0);
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        let first = words.next().expect("no line is empty");
        if let Some((start, end)) = first.split_once('-') {
            let address = |hex| u64::from_str_radix(hex, 16).expect("an address");
            // A mapping that is joined to another while the list is read appears in it twice.
            range =
                counted_to.max(address(start) / LARGE_PAGE_BYTES * LARGE_PAGE_BYTES)..address(end);
        } else if first == "Anonymous:" && words.next() != Some("0") && !range.is_empty() {
            counted_to = range.end / LARGE_PAGE_BYTES * LARGE_PAGE_BYTES;
            let mut entries = vec![0; ((range.end - range.start) / page * 8) as usize];
            pagemap.read_exact_at(&mut entries, range.start / page * 8).expect("read the page map");
            let groups = entries.chunks((LARGE_PAGE_BYTES / page * 8) as usize);
            let is_present = |group: &&[u8]| {
                *group != &[0; 128][..group.len()]
                    && group.chunks(8).any(|entry| entry[7] & PRESENT != 0)
            };
            large_pages += groups.filter(is_present).count();
        }
    }
    large_pages * LARGE_PAGE_BYTES as usize
}
