//! Builds a string within the memory limit. Past it the script is halted and nothing is added, so
//! a writer need only call `check_halt` often enough to end.

use std::ffi::c_int;

use super::stack::{Result, Slot, Stack};

impl Stack<'_> {
    pub fn begin_text(&self) {
        self.shared.heap.clear_text();
    }

    pub fn text_len(&self) -> usize {
        self.shared.heap.text.borrow().len()
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) {
        self.shared.heap.write(bytes);
    }

    /// As C's `%.*g` does.
    pub fn write_number(&self, number: f64, precision: u8) {
        let mut text = [0_u8; 48];
        let (start, precision) = (text.as_mut_ptr().cast(), c_int::from(precision.min(17)));
        // SAFETY: the arguments match the format, and the buffer's size is given.
        let len = unsafe { libc::snprintf(start, text.len(), c"%.*g".as_ptr(), precision, number) };
        self.write(&text[..len as usize]);
    }

    pub fn push_text(&mut self) -> Result<Slot> {
        let heap = &self.shared.heap;
        let pushed = self.push_bytes(&heap.text.borrow());
        heap.clear_text();
        pushed
    }
}
