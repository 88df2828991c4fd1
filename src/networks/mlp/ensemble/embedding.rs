//! A member's first step: each column becomes a few inputs, its *channels*, by a table of its own.
//!
//! A number's channels are piecewise linear between its knots, and a category has a row of them
//! for each level. In training, the table is folded from weights on the column's
//! [ramps](crate::input::ramps):
//!
//! ```text
//! weight[feature] = gain[column] · (start[feature] + reach[feature] · change[feature])
//! ```
//!
//! `start` gives the clipped value, or a flag for each level. A penalty draws `change` to zero, so
//! a column bends only as far as the rows insist. Another draws the gain to zero, which together
//! with the decay of the next layer silences a column that tells nothing.

use fastrand::Rng;

use crate::error::{Result, collected, filled, require};
use crate::input::knots::{Cell, Knots};
use crate::input::ramps::{Feature, Ramps};
use crate::kernels::simd::MAX_LANES;

/// The most channels of a column. Every row of a table is this wide, so a cell is one vector.
pub const CHANNELS: usize = 8;
/// The start of a value or a flag on its own channel, which gives that about unit variance.
const OWN_START: f32 = 1.5;
/// The deviation of the ramps' start on a number's further channels, which begin as random curves.
const CURVE_START: f32 = 0.7;
/// The same for the levels of a category that has more of them than channels.
const LEVEL_START: f32 = 0.1;
/// The reach of a feature that has a channel of its own, and whose gain does most of the work.
const OWN_REACH: f32 = 0.2;

#[derive(Debug, Clone)]
pub struct Embedding {
    knots: Knots,
    /// Each column's first input, then the count of inputs.
    firsts: Vec<usize>,
}

impl Embedding {
    pub fn new(knots: Knots, channels: &[u32]) -> Result<Self> {
        require!(
            channels.len() == knots.columns()
                && channels.iter().all(|&count| (1..=CHANNELS as u32).contains(&count)),
            "each column needs from 1 to {CHANNELS} channels"
        );
        let ends = channels.iter().scan(0, |end, &count| {
            *end += count as usize;
            Some(*end)
        });
        Ok(Self { firsts: collected(std::iter::once(0).chain(ends))?, knots })
    }

    /// A number gets `of_numbers` channels, and a category one for each level while they last.
    pub(super) fn for_ramps(ramps: &Ramps, of_numbers: u32) -> Result<Self> {
        let mut channels = filled(&[ramps.knots.columns()], 0u32)?;
        let mut bends = filled(&[channels.len()], false)?;
        for (column, feature) in ramps.features() {
            channels[column] += u32::from(!matches!(feature, Feature::Ramp | Feature::Unused));
            bends[column] |= feature == Feature::Ramp;
        }
        for (count, bends) in channels.iter_mut().zip(bends) {
            *count = (*count + u32::from(bends) * (of_numbers - 1)).clamp(1, CHANNELS as u32);
        }
        Self::new(ramps.knots.clone(), &channels)
    }

    pub fn knots(&self) -> &Knots {
        &self.knots
    }

    pub fn channels(&self) -> impl Iterator<Item = usize> {
        self.firsts.windows(2).map(|pair| pair[1] - pair[0])
    }

    pub fn inputs(&self) -> usize {
        self.firsts[self.knots.columns()]
    }

    /// That of a table with the spare row that the last slot blends with.
    pub(super) fn table_len(&self) -> usize {
        (self.knots.slots() + 1) * CHANNELS
    }

    /// Writes one row's inputs, and up to [`CHANNELS`] zeros after them. Each cell writes a whole
    /// vector, and the next overwrites what it did not need.
    #[inline(always)]
    pub(super) fn write(&self, table: &[f32], cells: &[Cell], inputs: &mut [f32]) {
        let table = table.as_chunks::<CHANNELS>().0;
        for (cell, &first) in cells.iter().zip(&self.firsts) {
            let [low, high] = *table[cell.slot as usize..].first_chunk().expect("a spare row");
            let blend: [f32; CHANNELS] =
                std::array::from_fn(|k| low[k] + cell.fraction * (high[k] - low[k]));
            inputs[first..first + CHANNELS].copy_from_slice(&blend);
        }
    }

    /// The transpose of [`Self::write`]. Past a column's channels, `table` gains nothing of meaning.
    #[inline(always)]
    pub(super) fn scatter(&self, table: &mut [f32], cells: &[Cell], deltas: &[f32]) {
        let table = table.as_chunks_mut::<CHANNELS>().0;
        for (cell, &first) in cells.iter().zip(&self.firsts) {
            let deltas: [f32; CHANNELS] = *deltas[first..].first_chunk().expect("spare values");
            let [low, high] = table[cell.slot as usize..].first_chunk_mut().expect("a spare row");
            *low = std::array::from_fn(|k| low[k] + (1.0 - cell.fraction) * deltas[k]);
            *high = std::array::from_fn(|k| high[k] + cell.fraction * deltas[k]);
        }
    }
}

/// One member's table in training. Its parameters are the changes, then each column's gain.
pub(super) struct Learner<'a> {
    ramps: &'a Ramps,
    /// Features by channels, and zero past a column's channels.
    start: Vec<f32>,
    reach: Vec<f32>,
    /// The features' weights, or the gradient in them.
    scratch: Vec<f32>,
}

impl<'a> Learner<'a> {
    pub fn new(ramps: &'a Ramps, embedding: &Embedding, random: &mut Rng) -> Result<Self> {
        let zeros = || filled(&[ramps.knots.slots(), CHANNELS], 0.0);
        let (mut start, mut reach) = (zeros()?, zeros()?);
        let (features, mut normal) =
            (collected(ramps.features())?, || (random.f32() - 0.5) * 12f32.sqrt());
        for (column, channels) in embedding.channels().enumerate() {
            let slots = ramps.knots.slots_of(column);
            let used = || (slots.start..=slots.end).filter(|&at| features[at].1 != Feature::Unused);
            let plain = used().filter(|&at| features[at].1 != Feature::Ramp).count();
            let mut next = 0;
            for slot in used() {
                let feature = features[slot].1;
                let own = slot * CHANNELS..slot * CHANNELS + channels;
                let (start, reach) = (&mut start[own.clone()], &mut reach[own]);
                if feature == Feature::Ramp {
                    start[plain..].fill_with(|| CURVE_START * normal());
                    reach.fill(1.0);
                } else if plain > CHANNELS {
                    start.fill_with(|| LEVEL_START * normal());
                    reach.fill(1.0);
                } else {
                    (start[next], next) = (OWN_START, next + 1);
                    reach.fill(OWN_REACH);
                }
            }
        }
        Ok(Self { ramps, start, reach, scratch: zeros()? })
    }

    /// How many of the parameters are changes, with padding to whole vectors.
    pub fn changes(&self) -> usize {
        self.start.len().next_multiple_of(MAX_LANES)
    }

    pub fn parameters(&self) -> usize {
        self.changes() + self.ramps.knots.columns().next_multiple_of(MAX_LANES)
    }

    #[inline(always)]
    fn span(&self, column: usize) -> std::ops::Range<usize> {
        let slots = self.ramps.knots.slots_of(column);
        slots.start * CHANNELS..(slots.end + 1) * CHANNELS
    }

    #[inline(always)]
    pub fn fold(&mut self, parameters: &[f32], table: &mut [f32]) {
        let (changes, gains) = parameters.split_at(self.changes());
        for (column, gain) in gains.iter().enumerate().take(self.ramps.knots.columns()) {
            let span = self.span(column);
            let terms = self.start[span.clone()].iter().zip(&self.reach[span.clone()]);
            for ((weight, (start, reach)), change) in
                self.scratch[span.clone()].iter_mut().zip(terms).zip(&changes[span])
            {
                *weight = gain * (start + reach * change);
            }
        }
        self.ramps.fold(&self.scratch, CHANNELS, table);
        table[self.scratch.len()..].fill(0.0);
    }

    /// From the gradient in the table to that in the parameters.
    #[inline(always)]
    pub fn unfold(&mut self, parameters: &[f32], of_table: &[f32], gradient: &mut [f32]) {
        self.ramps.unfold(of_table, CHANNELS, &mut self.scratch);
        let (changes, gains) = parameters.split_at(self.changes());
        let (of_changes, of_gains) = gradient.split_at_mut(self.changes());
        for column in 0..self.ramps.knots.columns() {
            let mut of_gain = [0.0; CHANNELS];
            for at in self.span(column).step_by(CHANNELS) {
                let row = |values: &[f32]| *values[at..].first_chunk::<CHANNELS>().expect("a row");
                let (of_weights, start, reach, changes) =
                    (row(&self.scratch), row(&self.start), row(&self.reach), row(changes));
                let mut own = [0.0; CHANNELS];
                for k in 0..CHANNELS {
                    own[k] = of_weights[k] * gains[column] * reach[k];
                    of_gain[k] += of_weights[k] * (start[k] + reach[k] * changes[k]);
                }
                of_changes[at..at + CHANNELS].copy_from_slice(&own);
            }
            of_gains[column] = of_gain.iter().sum();
        }
    }
}
