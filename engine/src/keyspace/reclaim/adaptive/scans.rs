//! Notices within a fraction of the cache's size that new keys have stopped being read again.
//!
//! The model alone is too slow for that: a scan would push out the working set while its keys still
//! passed for ordinary newcomers. A new working set is told from a scan because its keys do return.

/// The windows, in arrivals, as multiples of the keys that fit.
const RECENT: f64 = 1.0 / 8.0;
const USUAL: f64 = 8.0;
/// Fewer would mistake chance for a scan.
const WINDOW_MIN: f64 = 64.0;
/// Now and then a new key is mistaken for a ghost: this many in a window, and this share.
const FALSE_READS: (f64, f64) = (2.0, 1.0 / 500.0);
/// Where even fewer newcomers are usually read, they are a scan all the time.
const USUAL_SHARE_MIN: f64 = 0.02;
/// Above zero, so that a scan's keys keep their order among themselves.
const TRUST_MIN: f64 = 1e-6;

/// Keys that entered a class, and reads of the keys in it.
#[derive(Clone, Copy, Default)]
pub struct Flow<T> {
    pub arrivals: T,
    pub reads: T,
}

impl Flow<f64> {
    fn add(&mut self, more: Flow<u32>, window: f64) {
        let kept = window / (window + f64::from(more.arrivals));
        self.arrivals = (self.arrivals + f64::from(more.arrivals)) * kept;
        self.reads = (self.reads + f64::from(more.reads)) * kept;
    }
}

#[derive(Default)]
pub struct ScanWatch {
    recent: Flow<f64>,
    usual: Flow<f64>,
}

impl ScanWatch {
    /// Gives the factor for the class's worth: 1 until its reads fall to half of the usual.
    pub fn trust_after(&mut self, flow: Flow<u32>, capacity: f64) -> f32 {
        self.recent.add(flow, (capacity * RECENT).max(WINDOW_MIN));
        self.usual.add(flow, capacity * USUAL);
        let Flow { arrivals, reads } = self.recent;
        if arrivals < WINDOW_MIN / 2.0 {
            return 1.0;
        }
        let recent = ((reads - FALSE_READS.0) / arrivals - FALSE_READS.1).max(0.0);
        let usual = (self.usual.reads / self.usual.arrivals).max(USUAL_SHARE_MIN);
        (2.0 * recent / usual).powi(2).clamp(TRUST_MIN, 1.0) as f32
    }
}
