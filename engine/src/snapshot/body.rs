//! What follows a file's header, which is written last since its version depends on the keys.
//!
//! Nothing may come between the pieces of a large value, so the keys that cannot wait for its end
//! go to a spare file, which is appended when the sweep is over. The members of huge values that
//! cannot wait in memory for their turn go to another.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::rdb::Checksum;

/// The disk is set to work each time that this much has been written.
const WRITE_BACK_BYTES: u64 = 4 << 20;

pub struct Body<'a> {
    file: &'a File,
    checksum: Checksum,
    len: u64,
    /// `None` leaves all the work to the final sync.
    written_back: Option<u64>,
    postponed: Option<(File, Checksum)>,
    /// With its length.
    aside: Option<(File, u64)>,
}

impl<'a> Body<'a> {
    pub fn new(file: &'a File, writes_back: bool) -> Self {
        Self {
            file,
            checksum: Checksum::default(),
            len: 0,
            written_back: writes_back.then_some(0),
            postponed: None,
            aside: None,
        }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.add(bytes);
        self.file.write_all(bytes)?;
        self.len += bytes.len() as u64;
        if let Some(from) = self.written_back.filter(|from| self.len - from >= WRITE_BACK_BYTES) {
            start_write_back(self.file, from);
            self.written_back = Some(self.len);
        }
        Ok(())
    }

    /// Has `bytes` come at the end.
    pub fn postpone(
        &mut self,
        bytes: &[u8],
        spare_file: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<()> {
        let (file, checksum) = match &mut self.postponed {
            Some(postponed) => postponed,
            none => none.insert((spare_file()?, Checksum::default())),
        };
        checksum.add(bytes);
        file.write_all(bytes)
    }

    /// Stores `bytes` for `read_back`, and gives their offset.
    pub fn put_aside(
        &mut self,
        bytes: &[u8],
        spare_file: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<u64> {
        let (file, len) = match &mut self.aside {
            Some(aside) => aside,
            none => none.insert((spare_file()?, 0)),
        };
        file.write_all(bytes)?;
        Ok(std::mem::replace(len, *len + bytes.len() as u64))
    }

    pub fn read_back(&self, place: Range<u64>) -> io::Result<Vec<u8>> {
        let (file, _) = self.aside.as_ref().expect("something has been put aside");
        let mut bytes = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut bytes, place.start).map(|()| bytes)
    }

    /// Gives the file, and the checksum of all that was written to it here.
    pub fn finish(mut self) -> io::Result<(&'a File, Checksum)> {
        if let Some((mut spare, checksum)) = self.postponed {
            spare.rewind()?;
            io::copy(&mut spare, &mut self.file)?;
            self.checksum.append(&checksum);
        }
        Ok((self.file, self.checksum))
    }
}

/// Leaves little for the final sync, which reports any error.
fn start_write_back(file: &File, from: u64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes a descriptor that `file` keeps open, and no pointer.
    unsafe {
        use std::os::fd::AsRawFd;
        libc::sync_file_range(file.as_raw_fd(), from as _, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, from);
}
