//! Items in the order of their keys, in pages. Streams and the index by slot are made of these.
//!
//! A page is sealed once another follows it, so a copy takes about one step for each page, and
//! later copies only the pages that it changes. The two ends, where a queue works, need no search.
//!
//! Invariants (see `validate`): no page is empty unless it is the only one, and `page_bytes` is
//! what the pages own.

mod part;

use crate::memory::{Array, Movable, Mover};
pub use part::Part;

const PAGE_ITEMS: usize = if cfg!(test) { 4 } else { 128 };
/// A page keeps room for this many, so that a queue that is often empty does not allocate.
const KEPT_ITEMS: usize = 16;

pub trait Item: Clone {
    type Key: Ord + ?Sized;

    fn key(&self) -> &Self::Key;

    fn heap_bytes(&self) -> usize {
        0
    }

    /// At least the part of `heap_bytes` that no copy shares.
    fn unshared_bytes(&self) -> usize {
        self.heap_bytes()
    }
}

type Page<T> = Part<Array<T>>;

#[derive(Clone)]
pub struct Sorted<T> {
    pages: Array<Page<T>>,
    len: usize,
    /// All that the pages and their items own.
    page_bytes: usize,
}

#[derive(Clone, Copy)]
struct Place {
    page: usize,
    at: usize,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { pages: Array::new(), len: 0, page_bytes: 0 }
    }
}

impl<T: Movable + Clone> Movable for Sorted<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        self.pages.relocate(mover);
    }
}

/// What a page takes, apart from what its items own.
#[inline]
fn frame_bytes<T: Item>(page: &Page<T>) -> usize {
    page.overhead() + page.heap_bytes()
}

fn bytes_of<T: Item>(page: &Page<T>) -> usize {
    frame_bytes(page) + page.iter().map(T::heap_bytes).sum::<usize>()
}

/// Reads.
impl<T: Item> Sorted<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.page_bytes + self.pages.heap_bytes()
    }

    /// At least the part of `heap_bytes` that no copy shares.
    pub fn unshared_bytes(&self) -> usize {
        let own = self.pages.iter().filter(|page| !page.is_lent());
        let of_page =
            |page: &Page<T>| frame_bytes(page) + page.iter().map(T::unshared_bytes).sum::<usize>();
        self.pages.heap_bytes() + own.map(of_page).sum::<usize>()
    }

    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.pages.first()?.first()
    }

    #[inline]
    pub fn last(&self) -> Option<&T> {
        self.pages.last()?.last()
    }

    /// Where the key is, or else where it would go.
    #[inline]
    fn find(&self, key: &T::Key) -> Result<Place, Place> {
        let ends_before = |page: &Page<T>| page.last().is_none_or(|last| last.key() < key);
        let page = match &self.pages[..] {
            [] => return Err(Place { page: 0, at: 0 }),
            [_] => 0,
            [first, ..] if !ends_before(first) => 0,
            [.., before_last, _] if ends_before(before_last) => self.pages.len() - 1,
            pages => pages.partition_point(ends_before),
        };
        let items = &self.pages[page];
        let at = match items.first() {
            _ if ends_before(items) => Err(items.len()),
            Some(first) if first.key() == key => Ok(0),
            _ => items.binary_search_by(|item| item.key().cmp(key)),
        };
        at.map(|at| Place { page, at }).map_err(|at| Place { page, at })
    }

    #[inline]
    pub fn get(&self, key: &T::Key) -> Option<&T> {
        self.find(key).ok().map(|Place { page, at }| &self.pages[page][at])
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    /// The items whose keys are not below `key`.
    #[inline]
    pub fn starting_at<'a>(&'a self, key: &T::Key) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let (Ok(Place { page, at }) | Err(Place { page, at })) = self.find(key);
        let mut pages = self.pages[page..].iter();
        let first = pages.next().map_or(&[][..], |first| &first[at..]);
        first.iter().chain(pages.flat_map(|page| page.iter()))
    }

    /// How many items that `starting_at` gives pass `test`, which none does after one has failed.
    #[inline]
    pub fn count_while(&self, key: &T::Key, test: impl Fn(&T) -> bool) -> usize {
        let (Ok(Place { page, mut at }) | Err(Place { page, mut at })) = self.find(key);
        let mut count = 0;
        for page in &self.pages[page..] {
            let items = &page[std::mem::take(&mut at)..];
            if !items.last().is_some_and(&test) {
                return count + items.iter().take_while(|item| test(item)).count();
            }
            count += items.len();
        }
        count
    }

    /// The first item that `starting_at` gives, if any, and then those before it, last first.
    pub fn back_from<'a>(&'a self, key: &T::Key) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let (Ok(Place { page, at }) | Err(Place { page, at })) = self.find(key);
        let last = self.pages.get(page).map_or(&[][..], |last| &last[..last.len().min(at + 1)]);
        self.pages[..page].iter().flat_map(|page| page.iter()).chain(last).rev()
    }

    pub fn validate(&self) {
        assert!(self.iter().is_sorted_by(|a, b| a.key() < b.key()));
        assert!(self.pages.len() == 1 || self.pages.iter().all(|page| !page.is_empty()));
        assert!(self.pages.iter().all(|page| page.len() <= PAGE_ITEMS));
        assert_eq!(self.len, self.iter().count());
        assert_eq!(self.page_bytes, self.pages.iter().map(bytes_of).sum());
    }
}

/// Writes.
impl<T: Item> Sorted<T> {
    /// Changes a page. The caller accounts for what its items own.
    #[inline]
    fn edit_page<R>(&mut self, page: usize, edit: impl FnOnce(&mut Array<T>) -> R) -> R {
        let page = &mut self.pages[page];
        self.page_bytes -= frame_bytes(page);
        let result = edit(page.to_mut());
        self.page_bytes += frame_bytes(page);
        result
    }

    #[inline]
    fn edit_item<R>(&mut self, Place { page, at }: Place, edit: impl FnOnce(&mut T) -> R) -> R {
        let (before, result, after) = self.edit_page(page, |items| {
            let item = &mut items[at];
            (item.heap_bytes(), edit(item), item.heap_bytes())
        });
        self.page_bytes = self.page_bytes - before + after;
        result
    }

    /// Changes the item that has this key. It must keep its place in the order.
    #[inline]
    pub fn update<R>(&mut self, key: &T::Key, edit: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key).ok().map(|place| self.edit_item(place, edit))
    }

    #[inline]
    pub fn update_last<R>(&mut self, edit: impl FnOnce(&mut T) -> R) -> Option<R> {
        let page = self.pages.len().checked_sub(1)?;
        let at = self.pages[page].len().checked_sub(1)?;
        Some(self.edit_item(Place { page, at }, edit))
    }

    /// Gives back the item that had the same key.
    #[inline]
    pub fn insert(&mut self, item: T) -> Option<T> {
        let mut place = match self.find(item.key()) {
            Ok(place) => return Some(self.edit_item(place, |old| std::mem::replace(old, item))),
            Err(place) => place,
        };
        if self.pages.get(place.page).is_none_or(|page| page.len() == PAGE_ITEMS) {
            place = self.add_page(place);
        }
        (self.len, self.page_bytes) = (self.len + 1, self.page_bytes + item.heap_bytes());
        self.edit_page(place.page, |items| items.insert(place.at, item));
        None
    }

    /// Makes room at a place whose page is full or missing, and says where that place now is.
    #[cold]
    fn add_page(&mut self, Place { page, at }: Place) -> Place {
        if self.pages.is_empty() {
            self.pages.push(Part::Sole(Array::with_capacity(1)));
            self.page_bytes += frame_bytes(&self.pages[0]);
            return Place { page, at };
        }
        // Items that arrive in order leave full pages behind them.
        let kept = if at == PAGE_ITEMS { at } else { PAGE_ITEMS / 2 };
        let mut moved = Array::with_capacity(PAGE_ITEMS);
        if kept < PAGE_ITEMS {
            self.edit_page(page, |items| {
                moved.extend((kept..PAGE_ITEMS).filter_map(|_| items.pop()))
            });
            moved.reverse();
        }
        self.page_bytes -= frame_bytes(&self.pages[page]);
        self.pages.insert(page + 1, Part::Sole(moved));
        let last = self.pages.len() - 1;
        self.pages[page..last.min(page + 2)].iter_mut().for_each(Part::seal);
        self.page_bytes += self.pages[page..page + 2].iter().map(frame_bytes).sum::<usize>();
        if at < kept { Place { page, at } } else { Place { page: page + 1, at: at - kept } }
    }

    #[inline]
    pub fn remove(&mut self, key: &T::Key) -> Option<T> {
        self.find(key).ok().map(|place| self.remove_at(place))
    }

    #[inline]
    fn remove_at(&mut self, Place { page, at }: Place) -> T {
        let item = self.edit_page(page, |items| {
            let item = items.remove(at);
            if items.capacity() > KEPT_ITEMS.max(4 * items.len()) {
                items.shrink_to(KEPT_ITEMS.max(2 * items.len()));
            }
            item
        });
        (self.len, self.page_bytes) = (self.len - 1, self.page_bytes - item.heap_bytes());
        if self.pages[page].is_empty() && self.pages.len() > 1 {
            self.page_bytes -= frame_bytes(&self.pages.remove(page));
            self.fit_directory();
        }
        item
    }

    fn fit_directory(&mut self) {
        if self.pages.capacity() > 4 * self.pages.len() {
            self.pages.shrink_to(2 * self.pages.len());
        }
    }

    /// Removes the first `count` items. Those in whole pages are not freed, but given back.
    pub fn remove_first(&mut self, mut count: usize) -> Self {
        let mut removed = Self::default();
        let is_covered = |page: &&Page<T>| {
            count.checked_sub(page.len().max(1)).map(|rest| count = rest).is_some()
        };
        let whole = self.pages.iter().take_while(is_covered).count();
        if whole > 0 {
            removed.pages = (0..whole).map(|_| self.pages.remove(0)).collect();
            removed.len = removed.pages.iter().map(|page| page.len()).sum();
            removed.page_bytes = removed.pages.iter().map(bytes_of).sum();
            self.len -= removed.len;
            self.page_bytes -= removed.page_bytes;
            self.fit_directory();
        }
        (0..count).for_each(|_| drop(self.remove_at(Place { page: 0, at: 0 })));
        removed
    }
}
