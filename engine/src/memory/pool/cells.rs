//! Serves small allocations from slabs, each of which is cut into cells of one size.
//!
//! ```text
//! | header | cell | cell | cell | never used |
//! ```
//! A slab is aligned to its length, so a cell's address leads to its header. Free cells form a list
//! through their first word. The fullest slab is filled first, so that the others tend to empty.

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use super::slack::Slack;
use super::system::PAGE_BYTES;
use super::zone::{self, SLABS};
use crate::memory::CACHE_LINE;

pub const CELL_BYTES_MAX: usize = 512;
const SIZE_STEP: usize = 16;
const SLAB_BYTES_MIN: usize = 32 << 10;
const HEADER_BYTES: usize = CACHE_LINE;
/// Slabs with free cells are listed by how full they are, in so many grades.
const GRADES: usize = 16;
/// The list of the slabs that are being emptied.
const CONDEMNED: usize = GRADES;
/// Stands for the list of a full slab.
const UNLISTED: usize = GRADES + 1;
/// Bounds the time for which condemning holds a lock.
const CONDEMNED_MAX: usize = 2048;

/// One for each size. Those of the sizes that `fit` skips stay empty.
static CLASSES: [CachePadded<Mutex<Class>>; CELL_BYTES_MAX / SIZE_STEP] =
    [const { CachePadded::new(Mutex::new(Class::new())) }; _];

/// It changes only under its class's lock; atomics let it be shared without more `unsafe`.
#[derive(Default)]
struct Header {
    is_condemned: AtomicBool,
    used: AtomicU32,
    /// The offset of the first free cell, or zero.
    free: AtomicU32,
    /// The bytes in cells that have ever been used.
    carved: AtomicU32,
    list: AtomicU32,
    /// Its index in that list.
    place: AtomicU32,
}

fn get(field: &AtomicU32) -> usize {
    field.load(Relaxed) as usize
}

fn set(field: &AtomicU32, value: usize) {
    field.store(value as u32, Relaxed);
}

/// The address of a slab that is listed or has a cell in use, and so has a header.
#[derive(Clone, Copy)]
struct Slab(usize);

impl Slab {
    /// # Safety
    /// The cell is in use.
    unsafe fn of(cell: NonNull<u8>) -> Self {
        Self(cell.addr().get() & !(slab_bytes() - 1))
    }

    fn at<T>(self, offset: usize) -> NonNull<T> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.0 + offset)).expect("it is mapped")
    }

    fn header(&self) -> &Header {
        // SAFETY: `Class::add_slab` wrote it, and no `Slab` outlives the giving back of its run.
        unsafe { self.at(0).as_ref() }
    }
}

/// Whole pages, so that an emptied slab leaves no gap.
fn slab_bytes() -> usize {
    SLAB_BYTES_MIN.max(*PAGE_BYTES)
}

fn cells_per_slab(len: usize) -> usize {
    ((slab_bytes() - HEADER_BYTES) as u32 / len as u32) as usize
}

struct Class {
    lists: [Vec<Slab>; GRADES + 1],
    /// In its slabs and in no cell that is in use.
    unused_bytes: usize,
    free_cells: usize,
    slack: Slack,
}

impl Class {
    const fn new() -> Self {
        Self {
            lists: [const { Vec::new() }; _],
            unused_bytes: 0,
            free_cells: 0,
            slack: Slack::NONE,
        }
    }

    #[cold]
    fn add_slab(&mut self, len: usize) -> Slab {
        let start = zone::take(SLABS, slab_bytes());
        let header = Header { list: AtomicU32::new(UNLISTED as u32), ..Header::default() };
        // SAFETY: the run was just taken, and is aligned to its length.
        unsafe { start.cast().write(header) };
        self.unused_bytes += slab_bytes();
        self.free_cells += cells_per_slab(len);
        Slab(start.addr().get())
    }

    /// Files a slab by how full it is.
    fn grade(&mut self, slab: Slab, len: usize) {
        let (used, cells) = (get(&slab.header().used), cells_per_slab(len));
        let grade = (used * GRADES) as u32 / cells as u32;
        self.file(slab, if used == cells { UNLISTED } else { grade as usize });
    }

    fn file(&mut self, slab: Slab, list: usize) {
        let header = slab.header();
        let (old, place) = (get(&header.list), get(&header.place));
        if old == list {
            return;
        }
        if let Some(slabs) = self.lists.get_mut(old) {
            slabs.swap_remove(place);
            slabs.get(place).inspect(|moved| set(&moved.header().place, place));
        }
        if let Some(slabs) = self.lists.get_mut(list) {
            set(&header.place, slabs.len());
            slabs.push(slab);
        }
        set(&header.list, list);
        header.is_condemned.store(list == CONDEMNED, Relaxed);
    }
}

fn classes() -> impl Iterator<Item = (usize, &'static Mutex<Class>)> {
    (SIZE_STEP..).step_by(SIZE_STEP).zip(CLASSES.iter().map(|class| &**class))
}

/// `len` is a multiple of 16, from 16 to `CELL_BYTES_MAX`.
pub fn take(len: usize) -> NonNull<u8> {
    let class = &mut *CLASSES[len / SIZE_STEP - 1].lock();
    let fullest = class.lists[..GRADES].iter().rev().find_map(|slabs| slabs.last().copied());
    let slab = fullest.unwrap_or_else(|| class.add_slab(len));
    let header = slab.header();
    let mut offset = get(&header.free);
    if offset == 0 {
        offset = HEADER_BYTES + get(&header.carved);
        set(&header.carved, get(&header.carved) + len);
    } else {
        // SAFETY: `give_back` left the link in this free cell.
        set(&header.free, unsafe { slab.at::<usize>(offset).read() });
    }
    set(&header.used, get(&header.used) + 1);
    class.grade(slab, len);
    class.free_cells -= 1;
    class.unused_bytes -= len;
    class.slack.report(class.unused_bytes);
    slab.at(offset)
}

/// # Safety
/// `take(len)` returned the cell, which is not used again.
pub unsafe fn give_back(cell: NonNull<u8>, len: usize) {
    // SAFETY: it is in use until it is counted out below.
    let slab = unsafe { Slab::of(cell) };
    let (header, mut guard) = (slab.header(), CLASSES[len / SIZE_STEP - 1].lock());
    let class = &mut *guard;
    // SAFETY: the cell is aligned and long enough for a word, and nobody else refers to it.
    unsafe { cell.cast().write(get(&header.free)) };
    set(&header.free, cell.addr().get() - slab.0);
    set(&header.used, get(&header.used) - 1);
    class.free_cells += 1;
    class.unused_bytes += len;
    // The last slab with room is kept, or a cell that comes and goes would take a slab each time.
    let is_surplus = get(&header.used) == 0 && class.free_cells > cells_per_slab(len);
    if is_surplus {
        class.file(slab, UNLISTED);
        class.free_cells -= cells_per_slab(len);
        class.unused_bytes -= slab_bytes();
    } else if get(&header.list) != CONDEMNED {
        class.grade(slab, len);
    }
    class.slack.report(class.unused_bytes);
    drop(guard);
    if is_surplus {
        // SAFETY: the slab is unlisted and has no cell in use.
        unsafe { zone::give_back(SLABS, slab.at(0), slab_bytes()) };
    }
}

/// The bytes in the slabs that would be emptied if the cells were packed.
pub fn gap_bytes() -> usize {
    let slabs = classes().map(|(len, class)| class.lock().free_cells / cells_per_slab(len));
    slabs.sum::<usize>() * slab_bytes()
}

/// Takes the emptiest slabs out of use: as many as the others have room for the cells of.
pub fn condemn_slabs() {
    for (len, class) in classes() {
        let mut class = class.lock();
        for _ in 0..(class.free_cells / cells_per_slab(len)).min(CONDEMNED_MAX) {
            // Those of the fullest grade are not worth the moves.
            let emptiest = class.lists[..GRADES - 1].iter().find_map(|slabs| slabs.last().copied());
            let Some(slab) = emptiest else { break };
            class.file(slab, CONDEMNED);
        }
    }
}

/// Puts the condemned slabs that could not be emptied back into use.
pub fn pardon_slabs() {
    for (len, class) in classes() {
        let mut class = class.lock();
        while let Some(&slab) = class.lists[CONDEMNED].last() {
            class.grade(slab, len);
        }
    }
}

/// # Safety
/// The cell is in use.
pub unsafe fn is_condemned(cell: NonNull<u8>) -> bool {
    // SAFETY: the caller says so.
    unsafe { Slab::of(cell) }.header().is_condemned.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_the_cells_of_condemned_slabs_packs_them() {
        // `fit` never gives this size, so no other test shares the class.
        const LEN: usize = CELL_BYTES_MAX - SIZE_STEP;
        let bytes = |cell: NonNull<u8>| cell.cast::<[u8; LEN]>();
        let filled = |number: usize| {
            let cell = take(LEN);
            // SAFETY: the cell was just taken.
            unsafe { bytes(cell).write([number as u8; LEN]) };
            (number, cell)
        };
        let free = |(number, cell): (usize, NonNull<u8>)| {
            // SAFETY: each cell comes from `filled`, and is freed once.
            unsafe {
                assert_eq!(bytes(cell).read(), [number as u8; LEN]);
                give_back(cell, LEN);
            }
        };
        let unused = || CLASSES[LEN / SIZE_STEP - 1].lock().unused_bytes;
        let mut cells: Vec<_> = (0..40 * cells_per_slab(LEN)).map(filled).collect();
        cells.extract_if(.., |(number, _)| *number % 4 != 0).for_each(free);
        assert!(unused() > 29 * slab_bytes());
        condemn_slabs();
        for cell in &mut cells {
            // SAFETY: it has not been freed.
            if unsafe { is_condemned(cell.1) } {
                free(std::mem::replace(cell, filled(cell.0)));
            }
        }
        pardon_slabs();
        assert!(unused() < 2 * slab_bytes(), "{}", unused());
        cells.into_iter().for_each(free);
        assert_eq!(unused(), slab_bytes());
    }
}
