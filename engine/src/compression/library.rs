//! Keeps the dictionary that values are compressed with, and decides when to renew and retire.
//!
//! One dictionary is current, and is trained on whatever mix of values is being compressed: one for
//! each kind of value would save 5% to 20% more, but needs a way to tell kinds apart. It is put to
//! trial on fresh samples when the ratio drifts, and now and then in any case. Compression never
//! waits for that: what is compressed meanwhile is marked as provisional, and done again.

use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::dictionary::Dictionary;
use super::training::{SAMPLES_MIN, Samples, Verdict};

/// The samples for one training are this fraction of the memory, within these bounds.
const SAMPLE_DIVISOR: usize = 128;
const SAMPLE_BYTES_BOUNDS: (usize, usize) = (128 << 10, 1 << 20);
/// A ratio that has changed by this factor, either way, means that the values have.
const DRIFT: f32 = 1.2;
/// Trials are apart by at least, and at most, so many times their samples. Each one that changes
/// nothing doubles the distance, and a change only quarters it, since varied values win some by luck.
const TRIAL_DISTANCE_BOUNDS: (usize, usize) = (1, 128);
/// The newest dictionaries, which take part in trials and are never retired.
const KEPT: usize = 4;
/// Older ones retire once all take this fraction of the memory, and none is added past twice that.
const RETIRE_DIVISOR: usize = 32;
/// Under stress a dictionary lasts for so many chunks.
const STRESS_CHUNKS: usize = 16;

enum Stage {
    Sampling(Samples),
    Training { thread: JoinHandle<(Verdict, Duration)>, heap_bytes: usize },
    Watching { plain: usize, compressed: usize },
}

/// The end of a trial.
pub struct Renewal {
    pub has_changed: bool,
    pub took: Duration,
}

pub struct Library {
    current: Option<Arc<Dictionary>>,
    /// Oldest first.
    all: Vec<Weak<Dictionary>>,
    stage: Stage,
    /// Whether the trial under way is likely to change the dictionary.
    expects_change: bool,
    expected_ratio: f32,
    bytes_since_trial: usize,
    trial_distance: usize,
    /// The samples of the last training, if they were fewer than it wanted.
    hurried_samples: usize,
    chunks_under_stress: usize,
    /// What the sizes of samples and dictionaries are in proportion to.
    pub memory: usize,
}

impl Default for Library {
    fn default() -> Self {
        Self {
            current: None,
            all: Vec::new(),
            stage: Stage::Sampling(Samples::default()),
            expects_change: true,
            expected_ratio: 1.0,
            bytes_since_trial: 0,
            trial_distance: TRIAL_DISTANCE_BOUNDS.0,
            hurried_samples: 0,
            chunks_under_stress: 0,
            memory: 0,
        }
    }
}

impl Library {
    pub fn current(&self) -> Option<Arc<Dictionary>> {
        self.current.clone()
    }

    pub fn expects_change(&self) -> bool {
        self.expects_change
    }

    pub fn is_training(&self) -> bool {
        matches!(self.stage, Stage::Training { .. })
    }

    /// Newest first.
    pub fn dictionaries(&self) -> impl Iterator<Item = Arc<Dictionary>> {
        self.all.iter().rev().filter_map(Weak::upgrade)
    }

    fn dictionary_bytes(&self) -> usize {
        self.dictionaries().map(|it| it.heap_bytes()).sum()
    }

    pub fn heap_bytes(&self) -> usize {
        self.dictionary_bytes()
            + match &self.stage {
                Stage::Sampling(samples) => samples.heap_bytes(),
                Stage::Training { heap_bytes, .. } => *heap_bytes,
                Stage::Watching { .. } => 0,
            }
    }

    /// Starts afresh. It remembers only which ids are taken, for as long as a snapshot needs them.
    pub fn forget(&mut self) {
        self.dictionaries().for_each(|it| it.retire());
        *self = Self { all: std::mem::take(&mut self.all), ..Self::default() };
    }

    /// Follows the compression of a plain value's chunk, with the current dictionary.
    pub fn observe(&mut self, chunk: &[u8], compressed_len: usize) {
        let sample_bytes =
            (self.memory / SAMPLE_DIVISOR).clamp(SAMPLE_BYTES_BOUNDS.0, SAMPLE_BYTES_BOUNDS.1);
        match &mut self.stage {
            Stage::Sampling(samples) => {
                if !samples.add(chunk, sample_bytes) {
                    self.hurried_samples = 0;
                    self.begin_training();
                }
            }
            Stage::Training { .. } => {}
            Stage::Watching { plain, compressed } => {
                (*plain, *compressed) = (*plain + chunk.len(), *compressed + compressed_len);
                if *plain >= sample_bytes / 2 {
                    self.bytes_since_trial += *plain;
                    let ratio = std::mem::take(plain) as f32 / std::mem::take(compressed) as f32;
                    self.review(ratio, self.bytes_since_trial / sample_bytes);
                }
            }
        }
    }

    fn review(&mut self, ratio: f32, distance: usize) {
        let has_drifted = !(1.0 / DRIFT..DRIFT).contains(&(ratio / self.expected_ratio));
        if distance >= if has_drifted { self.trial_distance } else { TRIAL_DISTANCE_BOUNDS.1 } {
            (self.stage, self.expects_change) = (Stage::Sampling(Samples::default()), has_drifted);
        }
    }

    /// Trains on the samples that there are, if they are twice as many as when it last hurried.
    /// Sampling then goes on.
    pub fn hurry(&mut self) {
        if let Stage::Sampling(samples) = &self.stage
            && samples.count() >= SAMPLES_MIN.max(2 * self.hurried_samples)
        {
            self.hurried_samples = samples.count();
            self.begin_training();
        }
    }

    fn begin_training(&mut self) {
        let Stage::Sampling(samples) = &mut self.stage else { return };
        let samples = std::mem::take(samples);
        let heap_bytes = samples.heap_bytes() + samples.working_bytes();
        let has_room = self.dictionary_bytes() <= 2 * self.memory / RETIRE_DIVISOR;
        let new_id = self.free_id().filter(|_| has_room);
        let old = self.dictionaries().filter(|it| !it.is_retiring()).take(KEPT).collect();
        let train = move || {
            let started = Instant::now();
            (samples.judge(new_id, old), started.elapsed())
        };
        // A process that may start no more threads tries again with the next samples.
        if let Ok(thread) = std::thread::Builder::new().name("training".into()).spawn(train) {
            self.stage = Stage::Training { thread, heap_bytes };
        }
    }

    fn free_id(&self) -> Option<u8> {
        (1..=Dictionary::ID_MAX).find(|&id| self.dictionaries().all(|it| it.id != id))
    }

    /// Takes up the outcome of a training that has ended, or that it `waits` for.
    pub fn conclude(&mut self, waits: bool) -> Option<Renewal> {
        if !matches!(&self.stage, Stage::Training { thread, .. } if waits || thread.is_finished()) {
            return None;
        }
        let next = match self.hurried_samples {
            0 => Stage::Watching { plain: 0, compressed: 0 },
            _ => Stage::Sampling(Samples::default()),
        };
        let Stage::Training { thread, .. } = std::mem::replace(&mut self.stage, next) else {
            unreachable!("it was just matched")
        };
        let (Verdict { dictionary, ratio }, took) = thread.join().expect("training does not panic");
        let has_changed =
            dictionary.as_ref().map(Arc::as_ptr) != self.current.as_ref().map(Arc::as_ptr);
        self.trial_distance = match has_changed {
            true => (self.trial_distance / 4).max(TRIAL_DISTANCE_BOUNDS.0),
            false => (2 * self.trial_distance).min(TRIAL_DISTANCE_BOUNDS.1),
        };
        (self.expected_ratio, self.bytes_since_trial, self.expects_change) = (ratio, 0, false);
        self.adopt(dictionary);
        if self.dictionary_bytes() > self.memory / RETIRE_DIVISOR
            || self.all.len() > usize::from(Dictionary::ID_MAX / 2)
        {
            self.dictionaries().skip(KEPT).for_each(|it| it.retire());
        }
        Some(Renewal { has_changed, took })
    }

    fn adopt(&mut self, dictionary: Option<Arc<Dictionary>>) {
        self.current = dictionary;
        let current = self.current.as_ref().map(Arc::downgrade);
        self.all.retain(|it| it.strong_count() > 0 && !current.iter().any(|new| new.ptr_eq(it)));
        self.all.extend(current);
    }

    /// Stands in for `observe` under stress: every few chunks, one becomes the dictionary as it is
    /// and all others retire.
    pub fn churn(&mut self, chunk: &[u8]) {
        self.chunks_under_stress += 1;
        let is_due = self.chunks_under_stress.is_multiple_of(STRESS_CHUNKS) && !self.is_training();
        let Some(id) = is_due.then(|| self.free_id()).flatten() else { return };
        self.dictionaries().for_each(|it| it.retire());
        // zstd would take content that begins with its magic number for a trained dictionary.
        let content = [&[0; 8], &chunk[..chunk.len().min(1 << 10)]].concat();
        self.adopt(Some(Arc::new(Dictionary::new(id, &content))));
    }
}
