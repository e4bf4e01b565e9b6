//! Places on the globe, and the grid that turns a place into a score.
//!
//! The map is halved 26 times each way. A score interleaves the bits of a cell's column and row, so
//! the places in any coarser cell have one range of scores. The arithmetic keeps the order of
//! operations that gives Redis's digits.

use std::ops::Range;

pub const DEPTH_MAX: u32 = 26;
const LONGITUDE_MAX: f64 = 180.0;
/// Where the square Mercator map ends.
const LATITUDE_MAX: f64 = 85.051_128_78;

/// In degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub longitude: f64,
    pub latitude: f64,
}

/// A cell of the map once it is halved `depth` times. The map's eastern and northern edges lie in a
/// column and a row of their own, just beyond it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    column: u32,
    row: u32,
    depth: u32,
}

impl Place {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= LONGITUDE_MAX && self.latitude.abs() <= LATITUDE_MAX
    }

    pub fn score(self) -> f64 {
        Cell::around(self, DEPTH_MAX).scores().start
    }

    /// The middle of a score's cell. Any score gives a place, also one that `ZADD` stored.
    #[inline]
    pub fn of_score(score: f64) -> Self {
        let bits = match score {
            ..9.223_372_036_854_776e18 => score as i64 as u64,
            ..1.844_674_407_370_955_2e19 => score as u64,
            _ => 0,
        };
        let cell = Cell { column: even_bits(bits >> 1), row: even_bits(bits), depth: DEPTH_MAX };
        let middle = |edges: Range<f64>, max: f64| ((edges.start + edges.end) / 2.0).min(max);
        Self {
            longitude: middle(cell.longitudes(), LONGITUDE_MAX),
            latitude: middle(cell.latitudes(), LATITUDE_MAX),
        }
    }

    /// The standard geohash, whose map reaches the poles. A score has no bits for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = index_of(self.latitude, 90.0, DEPTH_MAX);
        let bits = Cell { row, ..Cell::around(self, DEPTH_MAX) }.bits();
        std::array::from_fn(|at| match at {
            ..10 => LETTERS[(bits >> (2 * DEPTH_MAX as usize - 5 * (at + 1))) as usize % 32],
            _ => LETTERS[0],
        })
    }
}

impl Cell {
    pub fn around(place: Place, depth: u32) -> Self {
        let column = index_of(place.longitude, LONGITUDE_MAX, depth);
        Self { column, row: index_of(place.latitude, LATITUDE_MAX, depth), depth }
    }

    /// The cell that many steps away. A step off one edge of the map comes in at the other.
    #[inline]
    pub fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.depth),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    #[inline]
    pub fn longitudes(self) -> Range<f64> {
        edges_of(self.column, LONGITUDE_MAX, self.depth)
    }

    #[inline]
    pub fn latitudes(self) -> Range<f64> {
        edges_of(self.row, LATITUDE_MAX, self.depth)
    }

    #[inline]
    pub fn scores(self) -> Range<f64> {
        let score = |bits: i64| (bits << (2 * (DEPTH_MAX - self.depth))) as f64;
        score(self.bits())..score(self.bits() + 1)
    }

    #[inline]
    fn bits(self) -> i64 {
        (spread(self.column) << 1 | spread(self.row)) as i64
    }
}

#[inline]
fn index_of(degrees: f64, max: f64, depth: u32) -> u32 {
    ((degrees + max) / (2.0 * max) * f64::from(1 << depth)) as u32
}

#[inline]
fn edges_of(index: u32, max: f64, depth: u32) -> Range<f64> {
    let share = 1.0 / f64::from(1 << depth);
    let edge = |index: f64| index * share * (2.0 * max) - max;
    edge(index.into())..edge(f64::from(index) + 1.0)
}

/// Mask `n` keeps every other run of `2^n` bits.
const RUNS: [u64; 6] =
    [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65_537, u32::MAX as u64];

/// Puts a zero above each bit.
#[inline]
fn spread(index: u32) -> u64 {
    (0..5).rev().fold(index.into(), |bits: u64, n| (bits | bits << (1 << n)) & RUNS[n])
}

#[inline]
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, n| (bits | bits >> (1 << n)) & RUNS[n + 1]) as u32
}
