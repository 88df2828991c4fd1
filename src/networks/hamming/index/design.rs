//! Choosing an index's parts, and foreseeing what its steps will cost.
//!
//! Parts are runs of positions with equal shares of the entropy, so constant and skewed positions
//! do not leave one table with a few huge buckets. Costs take the positions to be independent. Where
//! they are not, a lookup sees the true sizes of its buckets before it reads them.

use super::{Entry, Fields, STEPS};
use crate::error::{Result, collected, filled};
use crate::networks::hamming::segment::Segment;

/// Work in multiply-adds, 50 to the nanosecond: to find a bucket, to rule out an entry by its
/// fold, to measure and list one that passes, and to put one in a table.
pub const PROBE_WORK: f64 = 350.0;
pub const ENTRY_WORK: f64 = 45.0;
pub const HIT_WORK: f64 = 500.0;
pub const BUILD_WORK: f64 = 700.0;

pub const MOST_TABLES: usize = 16;
/// In bits: a position with less is left out, and a part with more has no two patterns to part.
const LEAST_ENTROPY: f64 = 0.02;
const MOST_ENTROPY: f64 = 48.0;

#[derive(PartialEq)]
pub struct Part {
    pub positions: Vec<usize>,
    /// Its table has 2^bits buckets.
    pub bits: u32,
    /// Each value has a bucket to itself.
    pub is_direct: bool,
}

pub struct Design {
    pub parts: Vec<Part>,
    /// The buckets that each step reads.
    pub probes: [f64; STEPS],
    /// The expected work of the steps up to and including each.
    pub work: [f64; STEPS],
    pub bytes: f64,
}

/// What a sample says of a segment.
pub struct Statistics {
    fields: Fields,
    slots: f64,
    /// The positions that vary, each with −log₂ of the chance that two patterns agree there.
    entropies: Vec<(usize, f64)>,
}

impl Statistics {
    pub fn of(segment: &Segment) -> Result<Self> {
        const SAMPLE: usize = 256;
        let fields = segment.fields();
        let mut lane = filled(&[32, fields.words], 0)?;
        let mut sample = filled(&[SAMPLE, fields.words], 0)?;
        let mut random = fastrand::Rng::with_seed(0);
        for row in sample.chunks_mut(fields.words) {
            let slot = random.usize(..segment.slots);
            segment.unpack(&fields, slot / 32, &mut lane);
            row.copy_from_slice(&lane[slot % 32 * fields.words..][..fields.words]);
        }
        // Queries for a much repeated pattern will be scanned, and must not spoil the others' index.
        let mut rows = collected(sample.chunks(fields.words))?;
        rows.sort_unstable();
        rows.dedup();
        let pairs = (rows.len() * (rows.len() - 1) / 2).max(1) as f64;
        let entropy = |position| {
            let (word, shift) = fields.locate(position);
            let (mut counts, mut agreeing) = ([0u16; 256], 0);
            for row in &rows {
                let count = &mut counts[(row[word] >> shift & fields.mask()) as usize % 256];
                agreeing += u32::from(*count);
                *count += 1;
            }
            (position, (pairs / f64::from(agreeing.max(1))).log2().min(fields.bits as f64))
        };
        let entropies = collected((0..fields.width).map(entropy).filter(|e| e.1 > LEAST_ENTROPY))?;
        Ok(Self { fields, slots: segment.slots as f64, entropies })
    }

    /// An index of so many tables, if enough positions vary. `is_trimmed` cuts each part to the
    /// length that tells the patterns apart, which leaves fewer values near a query's.
    pub fn design(&self, tables: usize, is_trimmed: bool) -> Option<Design> {
        let Self { fields, slots, entropies } = self;
        let bits = (slots.log2().ceil() as u32).clamp(1, 30);
        let most = if is_trimmed { f64::from(bits + 1) } else { MOST_ENTROPY };
        let share = entropies.iter().map(|e| e.1).sum::<f64>() / tables as f64;
        let (mut runs, mut before) = (vec![(Vec::new(), 0.0); tables], 0.0);
        for &(position, entropy) in entropies {
            let run = &mut runs[(((before + entropy / 2.0) / share) as usize).min(tables - 1)];
            if run.1 + entropy <= most {
                run.0.push(position);
                run.1 += entropy;
            }
            before += entropy;
        }
        let (mut parts, mut probes, mut work) = (Vec::new(), [0.0; STEPS], [0.0; STEPS]);
        let mut bytes = if fields.words > 1 { slots * 8.0 * fields.words as f64 } else { 0.0 };
        for (table, (positions, entropy)) in runs.into_iter().enumerate() {
            let span = (positions.last()? - positions[0] + 1) * fields.bits;
            let is_direct = span <= bits as usize + 1;
            let bits = if is_direct { span as u32 } else { bits };
            let strangers = if is_direct { 0.0 } else { slots / f64::from(bits).exp2() };
            // The number of the part's positions at which two patterns differ is binomial.
            let (len, others) = (positions.len(), (fields.letters - 1) as f64);
            let odds = (entropy / len as f64).exp2() - 1.0;
            let (mut values, mut entries) = (1.0, slots / entropy.exp2());
            for (changes, step) in (table..STEPS).step_by(tables).enumerate() {
                probes[step] = values;
                work[step] =
                    values * PROBE_WORK + (entries + values * strangers) * self.entry(step);
                let ways = len.saturating_sub(changes) as f64 / (changes + 1) as f64;
                (values, entries) = ((values * ways * others).min(1e30), entries * ways * odds);
            }
            bytes += slots * size_of::<Entry>() as f64 + 4.0 * f64::from(bits).exp2();
            parts.push(Part { positions, bits, is_direct });
        }
        (1..STEPS).for_each(|step| work[step] += work[step - 1]);
        Some(Design { parts, probes, work, bytes })
    }

    /// Unrelated folds differ in half their fields or more, so a wide radius lets many pass.
    fn entry(&self, radius: usize) -> f64 {
        let is_blunt = self.fields.words > 1 && 5 * radius > 2 * self.fields.per_word;
        if is_blunt { HIT_WORK / 2.0 } else { ENTRY_WORK }
    }
}
