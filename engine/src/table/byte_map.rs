//! A map from bytes to bytes on an arena and a table: the body of large hashes and sets.
//!
//! An entry is `| key length | value length | key | value |`. A length is one byte, or `LONG`
//! and four more.

use rand::rngs::SmallRng;

use super::{KeyHash, Records, Table};
use crate::memory::{Arena, FREE_MARK, Handle, movable, same_bytes};

const LONG: u8 = FREE_MARK - 1;
/// Lookups prepared at a time: about as many loads as a core keeps in flight.
pub const BATCH: usize = 16;
/// More than any one entry grows by when its integers are spelled out and it is padded.
const UNPACKING_SLACK: usize = 64;

/// Handles stay valid until their entry is removed, resized by `set_value`, or `compact`ed.
/// A clone has the same handles.
#[derive(Clone, Default)]
pub struct ByteMap {
    arena: Arena,
    table: Table,
}

movable!(ByteMap { arena, table });

struct Entries<'a>(&'a Arena);

impl Records for Entries<'_> {
    #[inline]
    fn hash(&self, entry: Handle) -> KeyHash {
        KeyHash::of(decode(self.0.bytes(entry)).0)
    }

    #[inline]
    fn prefetch(&self, entry: Handle) {
        self.0.prefetch(entry, 0);
    }
}

#[inline(always)]
fn read_length(bytes: &[u8]) -> (usize, &[u8]) {
    match *bytes {
        [LONG, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => (bytes[0].into(), &bytes[1..]),
    }
}

#[inline]
fn write_length(bytes: &mut [u8], len: usize) -> &mut [u8] {
    bytes[0] = len.min(LONG.into()) as u8;
    if bytes[0] != LONG {
        return &mut bytes[1..];
    }
    bytes[1..5].copy_from_slice(&(len as u32).to_le_bytes());
    &mut bytes[5..]
}

#[inline(always)]
fn decode(entry: &[u8]) -> (&[u8], &[u8]) {
    let (key_len, rest) = read_length(entry);
    let (value_len, rest) = read_length(rest);
    rest[..key_len + value_len].split_at(key_len)
}

#[inline]
fn encoded_len(key_len: usize, value_len: usize) -> usize {
    let with_length = |len: usize| len + if len < LONG.into() { 1 } else { 5 };
    with_length(key_len) + with_length(value_len)
}

#[inline]
fn entry_len(entry: &[u8]) -> usize {
    let (key, value) = decode(entry);
    encoded_len(key.len(), value.len())
}

/// Makes a map from all its entries, with one table of the final size. That is quicker than growing
/// one.
pub struct MapBuilder {
    map: ByteMap,
    entries: Vec<(KeyHash, Handle)>,
}

impl MapBuilder {
    /// See `ByteMap::for_unpacking`.
    pub fn for_unpacking(len: usize) -> Self {
        Self { map: ByteMap::for_unpacking(len), entries: Vec::new() }
    }

    /// Adds a key, and returns its entry and its value to fill in, unless the map is full.
    #[inline]
    pub fn push(&mut self, key: &[u8], value_len: usize) -> Option<(Handle, &mut [u8])> {
        if self.map.is_full() {
            return None;
        }
        let entry = self.map.arena.allocate(encoded_len(key.len(), value_len));
        self.map.write_key(entry, key, value_len);
        self.entries.push((KeyHash::of(key), entry));
        Some((entry, self.map.value_mut(entry)))
    }

    /// `None` if a key was added twice.
    pub fn finish(self) -> Option<ByteMap> {
        let Self { mut map, entries } = self;
        let same = |a, b| same_bytes(map.entry(a).0, map.entry(b).0);
        map.table = Table::of(&entries, 0, &Entries(&map.arena), same)?;
        Some(map)
    }

    /// The entries were added in the order of the map that wrote `layout`, and keep that order.
    pub fn finish_with_layout(self, layout: &[u8]) -> ByteMap {
        let handles = self.entries.iter().map(|&(_, entry)| entry);
        ByteMap { table: Table::from_layout(layout, handles), ..self.map }
    }
}

impl ByteMap {
    /// For the entries of a packed value of `len` bytes. One page holds most of them, where an
    /// arena left to grow would spend a fifth of its memory on keeping track of small pages.
    pub fn for_unpacking(len: usize) -> Self {
        let arena =
            if len == 0 { Arena::default() } else { Arena::with_page(len + UNPACKING_SLACK) };
        Self { arena, table: Table::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.arena.heap_bytes() + self.table.heap_bytes()
    }

    /// Whether it must not grow any further; see `Arena::is_full`.
    pub fn is_full(&self) -> bool {
        self.arena.is_full()
    }

    /// Makes room for `count` more entries at once, if that is much cheaper than growing, and
    /// says whether it did. Then `fit` must follow the inserts.
    pub fn reserve(&mut self, count: usize) -> bool {
        let pays = count > self.len();
        if pays {
            self.table.resize(count, &Entries(&self.arena));
        }
        pays
    }

    /// Gives back the room that was reserved and not used.
    pub fn fit(&mut self) {
        if self.table.is_roomy() {
            self.table.resize(0, &Entries(&self.arena));
        }
    }

    /// Starts loading the bucket for `hash`.
    #[inline]
    pub fn prefetch_bucket(&self, hash: KeyHash) {
        self.table.prefetch(hash);
    }

    /// One step of a search for `hash`; see `Large::prefetch`.
    #[inline]
    pub fn prefetch_search(&self, hash: KeyHash, entry: bool) {
        if entry { self.prefetch_entry(hash) } else { self.prefetch_bucket(hash) }
    }

    /// Starts loading the entry that probably has `hash`.
    #[inline]
    pub fn prefetch_entry(&self, hash: KeyHash) {
        if let Some(entry) = self.table.find(hash, |_| true) {
            self.prefetch(entry);
        }
    }

    #[inline]
    pub fn prefetch(&self, entry: Handle) {
        self.arena.prefetch(entry, 0);
        self.arena.prefetch(entry, 32);
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Handle> {
        self.table.find(hash, |entry| same_bytes(self.entry(entry).0, key))
    }

    /// Calls `found` with the index and the value of each of at most `BATCH` keys that it has.
    /// The searches advance together, so that their cache misses overlap.
    #[inline]
    pub fn find_each(&self, keys: &[impl AsRef<[u8]>], mut found: impl FnMut(usize, &[u8])) {
        let mut hashes = [KeyHash::default(); BATCH];
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = KeyHash::of(key.as_ref());
            self.prefetch_bucket(*hash);
        }
        let (mut likely, mut count) = ([(0, bytemuck::Zeroable::zeroed()); BATCH], 0);
        for (index, &hash) in hashes[..keys.len()].iter().enumerate() {
            if let Some(entry) = self.table.find(hash, |_| true) {
                self.prefetch(entry);
                (likely[count], count) = ((index, entry), count + 1);
            }
        }
        for &(index, entry) in &likely[..count] {
            let (wanted, (key, value)) = (keys[index].as_ref(), self.entry(entry));
            if same_bytes(key, wanted) {
                found(index, value);
            } else if let Some(entry) = self.find(hashes[index], wanted) {
                found(index, self.entry(entry).1);
            }
        }
    }

    /// The key and the value.
    #[inline(always)]
    pub fn entry(&self, entry: Handle) -> (&[u8], &[u8]) {
        decode(self.arena.bytes(entry))
    }

    #[inline]
    pub fn value_mut(&mut self, entry: Handle) -> &mut [u8] {
        let (key, value) = self.entry(entry);
        let (end, len) = (encoded_len(key.len(), value.len()), value.len());
        &mut self.arena.bytes_mut(entry)[end - len..end]
    }

    /// Adds a key that is absent, and returns its entry and its value to fill in.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, key: &[u8], value_len: usize) -> (Handle, &mut [u8]) {
        let entry = self.arena.allocate(encoded_len(key.len(), value_len));
        self.write_key(entry, key, value_len);
        self.table.insert(hash, entry, &Entries(&self.arena));
        (entry, self.value_mut(entry))
    }

    /// Makes room for another value of `key`, whose entry is `old`. Returns the entry, which may
    /// have moved, and the value to fill in.
    #[inline]
    pub fn set_value(
        &mut self,
        hash: KeyHash,
        key: &[u8],
        old: Handle,
        value_len: usize,
    ) -> (Handle, &mut [u8]) {
        let (old_len, len) = (entry_len(self.arena.bytes(old)), encoded_len(key.len(), value_len));
        let in_place = self.arena.resize(old, old_len, len);
        let entry = if in_place { old } else { self.arena.allocate(len) };
        self.write_key(entry, key, value_len);
        if !in_place {
            self.table.replace(hash, old, entry);
            self.arena.free(old, old_len);
        }
        (entry, self.value_mut(entry))
    }

    #[inline]
    fn write_key(&mut self, entry: Handle, key: &[u8], value_len: usize) {
        let rest = write_length(write_length(self.arena.bytes_mut(entry), key.len()), value_len);
        rest[..key.len()].copy_from_slice(key);
    }

    pub fn remove(&mut self, hash: KeyHash, entry: Handle) {
        self.table.remove(hash, entry, &Entries(&self.arena));
        self.arena.free(entry, entry_len(self.arena.bytes(entry)));
    }

    /// Empties one page if holes have come to outweigh half of the entries; call it after
    /// `remove` and `set_value`. `moved(arena, old, new)` can read any entry with `entry_in`.
    #[inline]
    pub fn compact(&mut self, mut moved: impl FnMut(&Arena, Handle, Handle)) {
        if self.arena.hole_bytes() > self.arena.live_bytes() / 2 + 256 {
            self.arena.compact(entry_len, |arena, old, new| {
                self.table.replace(Entries(arena).hash(new), old, new);
                moved(arena, old, new);
            });
        }
    }

    /// The key and the value, during `compact`.
    #[inline]
    pub fn entry_in(arena: &Arena, entry: Handle) -> (&[u8], &[u8]) {
        decode(arena.bytes(entry))
    }

    /// Every key and value, in an order that holds until the map changes.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.table.iter(|entry| self.prefetch(entry)).map(|entry| self.entry(entry))
    }

    /// Writes where each entry lies in the table. False if that is too large.
    pub fn write_layout(&self, out: &mut Vec<u8>) -> bool {
        self.table.write_layout(out)
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor, 0 at the end.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> u64 {
        let Ok(position) = cursor.try_into() else { return 0 };
        let next = self.scan_entries(position, count, |entry| {
            let (key, value) = self.entry(entry);
            visit(key, value);
        });
        next.map_or(0, u64::from)
    }

    /// See `Table::scan`.
    pub fn scan_entries(
        &self,
        position: u32,
        count: usize,
        visit: impl FnMut(Handle),
    ) -> Option<u32> {
        self.table.scan(position, count, &Entries(&self.arena), visit)
    }

    pub fn random(&self, rng: &mut SmallRng) -> Option<Handle> {
        self.table.random(rng)
    }

    pub fn validate(&self) {
        self.table.validate(&self.arena.validate(entry_len), &Entries(&self.arena));
    }
}
