//! Stores records of mixed sizes side by side, with no header of its own.
//!
//! The owner knows each record's length and passes it back. A new record fills a hole or extends
//! the open page. Pages grow with the arena, so a small one wastes little, and an emptied page is
//! freed at once. Compaction empties the sparsest page, which keeps resident memory near the
//! live bytes whatever sizes come and go.
//!
//! Invariant (see `validate`): `live`, `holes` and `page_bytes` equal the sums over the pages.

use super::free_lists::FreeLists;
use super::page::{ALIGN, Handle, PAGE_BYTES_MAX, Page};
use super::{Array, Block, movable, prefetch};

const PAGE_BYTES_MIN: usize = 640;
/// Handles have 16 bits for the page; this leaves over a gigabyte to finish work under way.
const PAGES_WHEN_FULL: usize = 56_000;

#[derive(Clone, Default)]
pub struct Arena {
    pages: Array<Page>,
    /// Indexes in `pages` that have no block.
    vacant: Array<u16>,
    open: Option<u16>,
    free: FreeLists,
    live: usize,
    holes: usize,
    page_bytes: usize,
}

movable!(Arena { pages, vacant, free } plain { open, live, holes, page_bytes });

impl Arena {
    /// Starts with one page of `len` bytes, which the first record must fit in.
    pub fn with_page(len: usize) -> Self {
        let mut arena = Self::default();
        arena.open = Some(arena.add_page(len.min(PAGE_BYTES_MAX)) as u16);
        arena
    }

    /// From the record's first byte to the end of its page.
    #[inline]
    pub fn bytes(&self, record: Handle) -> &[u8] {
        &self.pages[record.page()].block[record.offset()..]
    }

    #[inline]
    pub fn bytes_mut(&mut self, record: Handle) -> &mut [u8] {
        &mut self.pages[record.page()].block[record.offset()..]
    }

    /// Starts loading the cache line that is `offset` bytes into the record.
    #[inline]
    pub fn prefetch(&self, record: Handle, offset: usize) {
        prefetch(self.pages[record.page()].block.as_ptr().wrapping_add(record.offset() + offset));
    }

    /// What a record of `len` bytes takes up.
    #[inline]
    pub fn padded(len: usize) -> usize {
        len.next_multiple_of(ALIGN)
    }

    pub fn live_bytes(&self) -> usize {
        self.live
    }

    /// Bytes that compaction could give back.
    pub fn hole_bytes(&self) -> usize {
        self.holes
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.page_bytes
            + self.pages.heap_bytes()
            + self.vacant.heap_bytes()
            + self.free.heap_bytes()
    }

    /// Whether handles are running out, which takes 7 GB at the least.
    pub fn is_full(&self) -> bool {
        self.pages.len() - self.vacant.len() >= PAGES_WHEN_FULL
    }

    /// Makes room for a record. The caller must write its first byte, which is not `FREE_MARK`,
    /// before any other call.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Handle {
        let len = Self::padded(len);
        let record = match self.free.find(&self.pages, len) {
            Some((hole, hole_len)) => {
                self.fill_hole(hole, hole_len, len);
                hole
            }
            None => self.append(len),
        };
        self.pages[record.page()].live += len as u32;
        self.live += len;
        record
    }

    pub fn free(&mut self, record: Handle, len: usize) {
        self.free_range(record.page(), record.offset(), Self::padded(len));
    }

    /// Changes a record's length without moving it, if its surroundings allow.
    #[inline]
    pub fn resize(&mut self, record: Handle, old_len: usize, new_len: usize) -> bool {
        let (old_len, new_len) = (Self::padded(old_len), Self::padded(new_len));
        old_len == new_len || self.move_end(record, old_len, new_len)
    }

    /// Whether `allocate(len)` would fill a hole exactly.
    #[inline]
    pub fn has_hole_for(&self, len: usize) -> bool {
        let len = Self::padded(len);
        self.free.find(&self.pages, len).is_some_and(|(_, found)| found == len)
    }

    fn move_end(&mut self, record: Handle, old_len: usize, new_len: usize) -> bool {
        let (index, old_end) = (record.page(), record.offset() + old_len);
        let page = &mut self.pages[index];
        if page.block.len() > PAGE_BYTES_MAX {
            return false;
        }
        if new_len < old_len {
            self.free_range(index, record.offset() + new_len, old_len - new_len);
            return true;
        }
        let extra = new_len - old_len;
        match page.hole_at(old_end) {
            Some(hole_len) if hole_len >= extra => {
                self.fill_hole(Handle::new(index, old_end), hole_len, extra);
            }
            None if old_end == page.end as usize && page.unused() >= extra => {
                page.end += extra as u32;
            }
            _ => return false,
        }
        self.pages[index].live += extra as u32;
        self.live += extra;
        true
    }

    fn fill_hole(&mut self, hole: Handle, hole_len: usize, len: usize) {
        self.free.remove(&mut self.pages, hole, hole_len);
        if hole_len > len {
            let rest = Handle::new(hole.page(), hole.offset() + len);
            self.free.add(&mut self.pages, rest, hole_len - len);
        }
        self.holes -= len;
    }

    #[inline]
    fn append(&mut self, len: usize) -> Handle {
        let index = match self.open.map(usize::from) {
            Some(open) if self.pages[open].unused() >= len => open,
            _ => self.add_page_for(len),
        };
        let page = &mut self.pages[index];
        let record = Handle::new(index, page.end as usize);
        page.end += len as u32;
        record
    }

    #[cold]
    fn add_page_for(&mut self, len: usize) -> usize {
        let usual = (self.live / 8).clamp(PAGE_BYTES_MIN, 8 << 10).max(self.live / 32);
        // A record that would leave much of a page unused gets one of its own.
        if len > PAGE_BYTES_MAX || (len > usual / 4 && usual < PAGE_BYTES_MAX) {
            return self.add_page(len);
        }
        if let Some(open) = self.open {
            let page = &mut self.pages[usize::from(open)];
            self.page_bytes -= page.block.len();
            page.block.shrink_towards(page.end as usize);
            self.page_bytes += page.block.len();
        }
        let index = self.add_page(usual.min(PAGE_BYTES_MAX) / len * len);
        self.open = Some(index as u16);
        index
    }

    fn add_page(&mut self, len: usize) -> usize {
        let index = self.vacant.pop().map_or(self.pages.len(), usize::from);
        if index == self.pages.len() {
            assert!(index < Handle::NONE.page(), "writes stop once an arena is full");
            self.pages.push(Page::default());
        }
        self.pages[index].block = Block::new(len);
        self.page_bytes += self.pages[index].block.len();
        index
    }

    fn free_range(&mut self, index: usize, offset: usize, len: usize) {
        self.live -= len;
        let page = &mut self.pages[index];
        page.live -= len as u32;
        if page.live == 0 {
            self.unlist_holes(index, |_| len);
            return self.remove_page(index);
        }
        let mut hole_len = len;
        if let Some(next_len) = page.hole_at(offset + len) {
            self.free.remove(&mut self.pages, Handle::new(index, offset + len), next_len);
            self.holes -= next_len;
            hole_len += next_len;
        }
        let page = &mut self.pages[index];
        if self.open == Some(index as u16) && offset + hole_len == page.end as usize {
            page.end = offset as u32;
        } else {
            self.free.add(&mut self.pages, Handle::new(index, offset), hole_len);
            self.holes += hole_len;
        }
    }

    /// Withdraws a page's holes from use.
    fn unlist_holes(&mut self, index: usize, len_of: impl Fn(&[u8]) -> usize) {
        let mut offset = 0;
        while offset < self.pages[index].end as usize {
            offset += match self.pages[index].hole_at(offset) {
                Some(len) => {
                    self.free.remove(&mut self.pages, Handle::new(index, offset), len);
                    self.holes -= len;
                    len
                }
                None => Self::padded(len_of(&self.pages[index].block[offset..])),
            };
        }
        self.open.take_if(|open| usize::from(*open) == index);
    }

    fn remove_page(&mut self, index: usize) {
        self.page_bytes -= std::mem::take(&mut self.pages[index]).block.len();
        self.vacant.push(index as u16);
        if self.live == 0 {
            *self = Self::default();
        }
    }

    /// Moves the records out of the page with the largest share of holes, and frees it.
    /// `moved(arena, old, new)` is told of each record, while it can be read at both handles.
    pub fn compact(
        &mut self,
        len_of: impl Fn(&[u8]) -> usize,
        mut moved: impl FnMut(&Self, Handle, Handle),
    ) {
        let sparseness = |page: &Page| (page.holes() << 16) / page.block.len();
        let with_holes = self.pages.iter().enumerate().filter(|(_, page)| page.holes() > 0);
        let Some((index, _)) = with_holes.max_by_key(|(_, page)| sparseness(page)) else { return };
        self.unlist_holes(index, &len_of);
        let mut offset = 0;
        while offset < self.pages[index].end as usize {
            if let Some(len) = self.pages[index].hole_at(offset) {
                offset += len;
                continue;
            }
            let old = Handle::new(index, offset);
            let len = Self::padded(len_of(self.bytes(old)));
            let new = self.allocate(len);
            let [from, to] = self.pages.get_disjoint_mut([index, new.page()]).expect("two pages");
            to.block[new.offset()..][..len].copy_from_slice(&from.block[offset..][..len]);
            self.live -= len;
            moved(self, old, new);
            offset += len;
        }
        self.remove_page(index);
    }

    /// Vacant ones included.
    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// Lends `visit` each record of a page, for as long as it answers with the record's length.
    /// Says whether it saw them all.
    #[inline]
    pub fn visit_page(
        &mut self,
        index: usize,
        mut visit: impl FnMut(&mut [u8]) -> Option<usize>,
    ) -> bool {
        let (page, mut offset) = (&mut self.pages[index], 0);
        while offset < page.end as usize {
            let len = page.hole_at(offset).or_else(|| visit(&mut page.block[offset..]));
            let Some(len) = len else { return false };
            offset += Self::padded(len);
        }
        true
    }

    /// Recounts every total and returns the handles of all records.
    pub fn validate(&self, len_of: impl Fn(&[u8]) -> usize) -> Vec<Handle> {
        let (mut records, mut holes) = (Vec::new(), Vec::new());
        for (index, page) in self.pages.iter().enumerate() {
            let (mut offset, mut live) = (0, 0);
            while offset < page.end as usize {
                let handle = Handle::new(index, offset);
                if let Some(len) = page.hole_at(offset) {
                    holes.push((handle, len));
                    offset += len;
                } else {
                    let len = Self::padded(len_of(self.bytes(handle)));
                    records.push(handle);
                    (offset, live) = (offset + len, live + len);
                }
            }
            assert_eq!((offset, live), (page.end as usize, page.live as usize));
            assert_eq!(live == 0, self.vacant.contains(&(index as u16)));
        }
        self.free.validate(&self.pages, &holes);
        assert_eq!(self.live, self.pages.iter().map(|page| page.live as usize).sum());
        assert_eq!(self.holes, self.pages.iter().map(Page::holes).sum());
        assert_eq!(self.page_bytes, self.pages.iter().map(|page| page.block.len()).sum());
        records
    }
}
