//! A histogram of each column of a coded matrix. Those of any parts of the rows add up exactly.
//!
//! A number's bins widen with its distance from the column's centre, four to each doubling, as
//! floats do. So they are fixed before the rows are seen, and still tell values apart when the unit
//! changes a thousandfold, or when a stream's first rows are unlike the rest.

use crate::error::{Result, collected, filled, require};
use crate::kernels::simd::{dispatch, prefetch};
use crate::matrix::{Data, LARGEST, Matrix};
use crate::runtime::{Runtime, ranges};

/// To a column. A category's level `n` is bin `n + 1`.
pub const BINS: usize = 512;
/// The bin of missing values.
pub const GAP: usize = 0;
/// A number within a unit of the centre.
const MIDDLE: i32 = 256;

/// A task's rows and columns, and the rows that it takes at a time.
const TASK_ROWS: usize = 1 << 14;
const STRIP: usize = 32;
const TILE: usize = 128;
const LANES: usize = 8;
/// Between columns' counters. With a power of two, their busy bins would share a cache set.
const STRIDE: usize = BINS + 48;

/// A column's centre and unit. A category has no unit.
pub type Scale = [f64; 2];
/// The sum, the least and the greatest of a column's values.
pub type Totals = [f64; 3];
const NO_VALUES: Totals = [0.0, LARGEST, -LARGEST];

/// For a column of numbers, from a sample of its values.
pub fn scale_of(sample: impl Iterator<Item = f64>) -> Scale {
    fn median(values: &mut [f64]) -> Option<f64> {
        let middle = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
    }
    let mut values: Vec<f64> = sample.filter(|value| value.abs() <= LARGEST).collect();
    let centre = median(&mut values).unwrap_or(0.0);
    // Without the centre itself, which may be most of the column.
    values.retain(|&value| value != centre);
    values.iter_mut().for_each(|value| *value = (*value - centre).abs());
    // The centre's own bin must hold it after float32, or six digits of text.
    let rounding = centre.abs() / 65_536.0;
    let unit = match median(&mut values) {
        Some(deviation) if values.len() >= 16 => deviation / 16.0,
        // So few may all be outliers.
        Some(deviation) => rounding.clamp(deviation / 16_384.0, deviation / 16.0),
        None if centre == 0.0 => 1e-9,
        None => rounding,
    };
    // An irrational factor keeps round values off the edges, where rounding would decide their bin.
    [centre, (unit * std::f64::consts::FRAC_PI_3).max(1e-300)]
}

/// The bin of a number that is `units` from the centre.
#[inline(always)]
pub fn bin_of(units: f32) -> i32 {
    // The exponent and two bits of the fraction.
    let size = |value: f32| (value.abs().to_bits() >> 21) as i32;
    let steps = (size(units) - size(1.0) + 1).clamp(0, MIDDLE - 1);
    if units < 0.0 { MIDDLE - steps } else { MIDDLE + steps }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Histograms {
    /// `column * BINS + bin` and its count, for the bins that have rows, in rising order.
    pub bins: Vec<(u32, i64)>,
    pub totals: Vec<Totals>,
}

impl Histograms {
    /// Adds rows. A value that the kernels would refuse counts as missing.
    pub fn count(&mut self, runtime: &Runtime, scales: &[Scale], data: Data) -> Result<()> {
        let width = scales.len();
        data.require_columns(width)?;
        require!(width == self.totals.len(), "the histograms are of other columns");
        require!(width <= u32::MAX as usize / BINS, "{width} columns are too many");
        // A few tasks' bins at a time, so that memory does not grow with the rows.
        for wave in ranges(data.rows(), 64 * TASK_ROWS) {
            let data = data.slice(wave);
            let tasks = collected(ranges(data.rows(), TASK_ROWS).flat_map(|rows| {
                ranges(width, STRIP).map(move |strip| (data.slice(rows.clone()), strip))
            }))?;
            let parts = runtime.map(16 * data.rows() * width, tasks.iter(), |(rows, strip)| {
                let (first, scales) = (strip.start, &scales[strip.clone()]);
                dispatch!(runtime.level, _simd => match *rows {
                    Data::Single(rows) => count_strip(rows, first, scales),
                    Data::Double(rows) => count_strip(rows, first, scales),
                })
            })?;
            self.absorb(tasks.iter().map(|task| task.1.start).zip(&parts));
        }
        Ok(())
    }

    /// Adds histograms whose totals each start at a given column.
    pub fn absorb<'a>(&mut self, parts: impl Iterator<Item = (usize, &'a Self)>) {
        for (first, part) in parts {
            self.bins.extend(&part.bins);
            for (own, other) in self.totals[first..].iter_mut().zip(&part.totals) {
                *own = joined(*own, *other);
            }
        }
        self.bins.sort_by_key(|bin| bin.0);
        self.bins.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
    }

    /// One column's counts, empty bins included.
    pub fn column(&self, column: usize) -> [f64; BINS] {
        let start = self.bins.partition_point(|bin| (bin.0 as usize) < column * BINS);
        let mut counts = [0.0; BINS];
        for bin in self.bins[start..].iter().take_while(|bin| bin.0 as usize / BINS == column) {
            counts[bin.0 as usize % BINS] = bin.1 as f64;
        }
        counts
    }
}

#[inline(always)]
fn joined(a: Totals, b: Totals) -> Totals {
    [a[0] + b[0], a[1].min(b[1]), a[2].max(b[2])]
}

#[inline(always)]
fn count_strip<T: Copy + Into<f64>>(
    rows: Matrix<T>,
    first: usize,
    scales: &[Scale],
) -> Result<Histograms> {
    let mut counters = filled(&[scales.len(), STRIDE], 0u16)?;
    let mut lanes = vec![NO_VALUES.map(|start| [start; LANES]); scales.len()];
    let mut slots = vec![[0i32; TILE]; scales.len()];
    for tile in ranges(rows.rows(), TILE) {
        let (tile, mut values) = (rows.slice(tile), [f64::NAN; TILE]);
        let len = tile.rows().next_multiple_of(LANES);
        for (k, slots) in slots.iter_mut().enumerate() {
            let cells = tile.values()[first + k..].iter().step_by(tile.columns());
            values.iter_mut().zip(cells).for_each(|(value, &cell)| *value = cell.into());
            place(&values[..len], scales[k], (k * STRIDE) as i32, slots);
            add_up(&values[..len], &mut lanes[k]);
        }
        // Row by row, or a column of one value would wait on its own counter.
        for row in 0..tile.rows().min(TILE) {
            // The next tile will be read down its columns, which the processor cannot foresee.
            prefetch(
                tile.row(row).as_ptr().wrapping_add(TILE * tile.columns() + first),
                slots.len(),
            );
            slots.iter().for_each(|slots| counters[slots[row] as usize] += 1);
        }
    }
    let mut bins = Vec::new();
    for (k, counters) in counters.chunks(STRIDE).enumerate() {
        let runs = counters.as_chunks::<16>().0.iter().enumerate();
        for (run, counts) in runs.filter(|run| *run.1 != [0; 16]) {
            let counts = (((first + k) * BINS + 16 * run) as u32..).zip(counts.map(i64::from));
            bins.extend(counts.filter(|bin| bin.1 > 0));
        }
    }
    let of_lanes = |lanes: &[[f64; LANES]; 3]| {
        (0..LANES).map(|lane| lanes.map(|totals| totals[lane])).fold(NO_VALUES, joined)
    };
    Ok(Histograms { bins, totals: lanes.iter().map(of_lanes).collect() })
}

/// Each value's bin, counted from `start`.
#[inline(always)]
fn place(values: &[f64], [centre, unit]: Scale, start: i32, slots: &mut [i32]) {
    if unit == 0.0 {
        // A whole number that is added to 2^23 shows in the low bits. A cast would not vectorise.
        for (slot, &level) in slots.iter_mut().zip(values) {
            let bin = (level as f32 + 8_388_609.0).to_bits() as i32 & (BINS as i32 - 1);
            *slot = start + if level >= 0.0 { bin } else { GAP as i32 };
        }
        return;
    }
    let gain = unit.recip();
    for (slot, &value) in slots.iter_mut().zip(values) {
        let bin = bin_of(((value - centre) * gain) as f32);
        *slot = start + if value.abs() <= LARGEST { bin } else { GAP as i32 };
    }
}

#[inline(always)]
fn add_up(values: &[f64], lanes: &mut [[f64; LANES]; 3]) {
    let [mut sums, mut lows, mut highs] = *lanes;
    for values in values.as_chunks::<LANES>().0 {
        for (lane, &value) in values.iter().enumerate() {
            let value = if value.abs() <= LARGEST { value } else { f64::NAN };
            sums[lane] += if value.is_nan() { 0.0 } else { value };
            lows[lane] = if value < lows[lane] { value } else { lows[lane] };
            highs[lane] = if value > highs[lane] { value } else { highs[lane] };
        }
    }
    *lanes = [sums, lows, highs];
}
