//! Where a shard keeps the database of each number, so that a high number costs no more than a low one.
//!
//! Numbers come in pages. The first page has the first places, and each other page gets its places
//! when one of its numbers is first used.

const PAGE: usize = 256;

#[derive(Default)]
pub struct Directory {
    /// For each page, its first place. That is 0 for the first page, and for one that has none yet.
    starts: Vec<u32>,
    pages_placed: usize,
}

impl Directory {
    #[inline(always)]
    pub fn place_of(&self, number: usize) -> Option<usize> {
        if number < PAGE {
            return Some(number);
        }
        let start = *self.starts.get(number / PAGE).filter(|&&start| start > 0)?;
        Some(start as usize + number % PAGE)
    }

    pub fn place_or_assign(&mut self, number: usize) -> usize {
        self.place_of(number).unwrap_or_else(|| {
            self.starts.resize(self.starts.len().max(number / PAGE + 1), 0);
            self.pages_placed += 1;
            self.starts[number / PAGE] = (self.pages_placed * PAGE) as u32;
            self.pages_placed * PAGE + number % PAGE
        })
    }

    /// The numbers from `first` on whose places are below `end`, in order and with those places.
    pub fn places(&self, first: usize, end: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (first / PAGE..self.starts.len().max(1)).flat_map(move |page| {
            let start = self.place_of(page * PAGE).unwrap_or(end);
            let skipped = first.saturating_sub(page * PAGE);
            (page * PAGE + skipped..).zip(start + skipped..end.min(start + PAGE))
        })
    }
}
