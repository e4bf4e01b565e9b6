//! Trains a dictionary on samples, and tries it against the old ones on samples that it has not seen.

use std::sync::Arc;

use zstd::zstd_safe::zstd_sys::{
    ZDICT_fastCover_params_t, ZDICT_isError, ZDICT_params_t, ZDICT_trainFromBuffer_fastCover,
};

use super::dictionary::Dictionary;
use super::encoder::{Encoder, LEVEL};

/// A dictionary is this fraction of its samples.
const DICTIONARY_DIVISOR: usize = 8;
/// One sample in so many is kept back for the trial.
const TRIAL_PERIOD: usize = 8;
pub const SAMPLES_MIN: usize = 16;
/// To displace the newest dictionary, another must leave values this fraction smaller. Less may be
/// chance, and each change has values compressed again.
const GAIN_MIN_DIVISOR: usize = 10;
/// A dictionary is made of segments of this length.
const SEGMENT_BYTES: u32 = 512;

/// Byte strings, end to end.
#[derive(Default)]
struct Pieces {
    bytes: Vec<u8>,
    lens: Vec<usize>,
}

impl Pieces {
    fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.lens.capacity() * size_of::<usize>()
    }

    fn compressed_len(&self, encoder: &mut Encoder, dictionary: Option<&Arc<Dictionary>>) -> usize {
        let (mut rest, mut out) = (&self.bytes[..], Vec::new());
        let compress = |&len: &usize| {
            out.clear();
            let mut piece = rest.split_off(..len).expect("the lengths add up");
            encoder.add_chunk(&mut piece, dictionary, &mut out);
            out.len()
        };
        self.lens.iter().map(compress).sum()
    }
}

#[derive(Default)]
pub struct Samples {
    training: Pieces,
    trial: Pieces,
}

/// The best of the dictionaries tried, which may be none at all.
pub struct Verdict {
    pub dictionary: Option<Arc<Dictionary>>,
    pub ratio: f32,
}

impl Samples {
    pub fn count(&self) -> usize {
        self.training.lens.len() + self.trial.lens.len()
    }

    /// Takes the start of a chunk. False once there is no room for more within `bytes_max`.
    pub fn add(&mut self, chunk: &[u8], bytes_max: usize) -> bool {
        let piece = &chunk[..chunk.len().min(bytes_max / SAMPLES_MIN / 2)];
        let is_trial = self.count().is_multiple_of(TRIAL_PERIOD);
        let pieces = if is_trial { &mut self.trial } else { &mut self.training };
        if pieces.bytes.capacity() < pieces.bytes.len() + piece.len() {
            pieces.bytes.reserve_exact(bytes_max / TRIAL_PERIOD);
        }
        pieces.bytes.extend_from_slice(piece);
        pieces.lens.push(piece.len());
        self.training.bytes.len() + self.trial.bytes.len() + piece.len() < bytes_max
    }

    pub fn heap_bytes(&self) -> usize {
        self.training.heap_bytes() + self.trial.heap_bytes()
    }

    fn dictionary_len(&self) -> usize {
        (self.training.bytes.len() + self.trial.bytes.len()) / DICTIONARY_DIVISOR
    }

    /// About the most that `judge` allocates: zstd's counters, tables and contexts.
    pub fn working_bytes(&self) -> usize {
        (128 << 10) + 12 * self.dictionary_len()
    }

    /// Chooses between no dictionary, the `old` ones (newest first), and a new one if there is an id for it.
    pub fn judge(self, new_id: Option<u8>, old: Vec<Arc<Dictionary>>) -> Verdict {
        let new = new_id.and_then(|id| Some(Arc::new(Dictionary::new(id, &self.train()?))));
        let mut encoder = Encoder::default();
        let mut best = (self.trial.compressed_len(&mut encoder, None), None);
        let rivals = old.into_iter().enumerate().map(|(age, it)| (it, age > 0));
        for (dictionary, needs_margin) in rivals.chain(new.map(|it| (it, true))) {
            let len = self.trial.compressed_len(&mut encoder, Some(&dictionary));
            if len + usize::from(needs_margin) * best.0 / GAIN_MIN_DIVISOR < best.0 {
                best = (len, Some(dictionary));
            }
        }
        Verdict { dictionary: best.1, ratio: self.trial.bytes.len() as f32 / best.0 as f32 }
    }

    /// `None` if zstd finds the samples too few. The crate's safe function would search for the best
    /// parameters, in several times the time and with megabytes of counters.
    fn train(&self) -> Option<Vec<u8>> {
        let (Pieces { bytes, lens }, mut content) =
            (&self.training, vec![0; self.dictionary_len()]);
        let parameters = ZDICT_fastCover_params_t {
            k: SEGMENT_BYTES,
            d: 8,
            f: content.len().max(1 << 10).ilog2(),
            steps: 0,
            nbThreads: 0,
            splitPoint: 1.0,
            accel: 2,
            shrinkDict: 0,
            shrinkDictMaxRegression: 0,
            zParams: ZDICT_params_t { compressionLevel: LEVEL, notificationLevel: 0, dictID: 0 },
        };
        // SAFETY: `content` and `lens` are as long as zstd is told, `Samples::add` makes `lens` add
        // up to the length of `bytes`, and zstd keeps no pointer.
        let len = unsafe {
            let len = ZDICT_trainFromBuffer_fastCover(
                content.as_mut_ptr().cast(),
                content.len(),
                bytes.as_ptr().cast(),
                lens.as_ptr(),
                lens.len() as u32,
                parameters,
            );
            (ZDICT_isError(len) == 0).then_some(len)
        };
        content.truncate(len?);
        Some(content)
    }
}
