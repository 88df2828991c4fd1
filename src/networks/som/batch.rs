//! The batch map (Kohonen, *Self-Organizing Maps*, 3rd edition, 2001).
//!
//! An epoch finds each row's winner, sums the rows that each unit won, spreads those sums over the
//! neighbourhoods, and divides: each unit becomes the weighted mean of the rows that pull it.
//!
//! A column with a large common offset is summed as differences from that offset, which keeps its
//! digits. A cell that the subtraction would make *larger*, such as 15 in a column that is mostly
//! 1e20, is summed as it is. With `shifted` and `plain` the weights of the two kinds of cell,
//!
//! ```text
//! mean = (offset · shifted + sum) / (shifted + plain)
//! ```
//!
//! No term is larger than twice its cell, so the error is never much above that of a plain sum.

use super::grid::{Grid, Neighbourhood};
use super::map::Map;
use crate::error::{Result, collected, copied, filled, require};
use crate::kernels::simd::*;
use crate::matrix::{Data, Matrix};
use crate::pairwise::metric::{Arithmetic, Lanes};
use crate::pairwise::{Metric, medians};
use crate::runtime::{Runtime, ranges};

/// What an epoch needs of some rows. The statistics of separate sets of rows add up.
pub struct Statistics {
    /// For each unit, the sum in each feature and then the shifted weight in each. After all the
    /// units, the plain weights, units by features.
    pub table: Vec<f64>,
    /// The weighted sum of the distances to the winners, and the sum of those weights.
    pub error: (f64, f64),
}

/// A block of rows' share of the statistics. Features are padded to whole vectors.
struct Tally {
    /// Units by features.
    sums: Vec<f64>,
    /// For each unit, the weight of its rows whose cells were all observed and shifted.
    regular: Vec<f64>,
    /// The other rows' shifted and plain weights, units by features. Empty until there is one.
    irregular: [Vec<f64>; 2],
    error: (f64, f64),
}

/// The map's weights and each feature's gain and offset, padded to whole vectors.
struct Padded {
    weights: Vec<f64>,
    gains: Vec<f64>,
    offsets: Vec<f64>,
}

impl Map {
    /// `units` holds a guess at each row's winner, or is all -1. It receives the winners.
    pub fn statistics(
        &self,
        runtime: &Runtime,
        data: Data,
        weights: &[f64],
        units: &mut [i64],
    ) -> Result<Statistics> {
        require!(
            [weights.len(), units.len()] == [data.rows(); 2],
            "one weight and one unit a row are needed"
        );
        let hints = units.iter().any(|&unit| unit >= 0).then(|| copied(units)).transpose()?;
        self.prototypes.nearest_indices(runtime, data, hints.as_deref(), units)?;

        let (dims, count) = (data.columns(), self.grid.units());
        let stride = dims.next_multiple_of(runtime.level.lanes::<f64>());
        let pad = |rows: &[f64]| -> Result<Vec<f64>> {
            let mut padded = filled(&[rows.len() / dims, stride], 0.0)?;
            for (to, from) in padded.chunks_exact_mut(stride).zip(rows.chunks_exact(dims)) {
                to[..dims].copy_from_slice(from);
            }
            Ok(padded)
        };
        let padded = Padded {
            weights: pad(&self.weights)?,
            gains: pad(self.prototypes.frame().1)?,
            offsets: pad(&common_offsets(&self.weights, dims)?)?,
        };
        // Blocks of many rows for each unit, so that their tables are cheap beside them.
        let blocks = ranges(data.rows(), data.rows().div_ceil(16).max(16 * count));
        let tallies = runtime.map(16 * data.rows() * dims, blocks, |rows| {
            let (weights, units) = (&weights[rows.clone()], &units[rows.clone()]);
            let data = data.slice(rows);
            dispatch!(runtime.level, simd => self.tally(simd, runtime, data, weights, units, &padded))
        })?;

        let (mut table, mut error) = (filled(&[count, 3 * dims], 0.0)?, (0.0, 0.0));
        let (first, plain) = table.split_at_mut(count * 2 * dims);
        for tally in &tallies {
            let rows = first.chunks_exact_mut(2 * dims).zip(plain.chunks_exact_mut(dims));
            for (unit, (row, plain)) in rows.enumerate() {
                let add = |totals: &mut [f64], table: &[f64]| {
                    let more = table.get(unit * stride..).unwrap_or_default();
                    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
                };
                let (sums, shifted) = row.split_at_mut(dims);
                add(sums, &tally.sums);
                shifted.iter_mut().for_each(|weight| *weight += tally.regular[unit]);
                add(shifted, &tally.irregular[0]);
                add(plain, &tally.irregular[1]);
            }
            error = (error.0 + tally.error.0, error.1 + tally.error.1);
        }
        Ok(Statistics { table, error })
    }

    #[inline(always)]
    fn tally<S: Simd>(
        &self,
        simd: S,
        runtime: &Runtime,
        data: Data,
        weights: &[f64],
        units: &[i64],
        padded: &Padded,
    ) -> Result<Tally> {
        let (dims, stride, lanes) = (data.columns(), padded.gains.len(), lanes::<f64, S>());
        let (space, zero) = (self.prototypes.space(), splat(simd, 0f64));
        // A cosine is taken apart from the loop, where a distance then only shows up the gaps.
        let metric =
            if space.metric() == Metric::Manhattan { Metric::Manhattan } else { Metric::Euclidean };
        let mut tally = Tally {
            sums: filled(&[padded.weights.len()], 0.0)?,
            regular: filled(&[self.grid.units()], 0.0)?,
            irregular: Default::default(),
            error: (0.0, 0.0),
        };
        // Rows are widened a few ahead of their use: a load straight after the store would stall.
        let mut points = filled(&[16, stride], 0.0)?;
        for rows in ranges(data.rows(), 16) {
            if rows.start % 4096 == 0 {
                runtime.check()?;
            }
            for (row, point) in rows.clone().zip(points.chunks_exact_mut(stride)) {
                data.read(row, &mut point[..dims]);
            }
            for (row, point) in rows.zip(points.chunks_exact(stride)) {
                let Ok(unit) = usize::try_from(units[row]) else { continue };
                let (weight, start) = (weights[row], unit * stride);
                let own = &padded.weights[start..][..stride];
                let cells = || point.chunks_exact(lanes).zip(padded.offsets.chunks_exact(lanes));
                let (mut size, mut growth) = (Lanes::<f64, S>::new(simd).start(), zero);
                let scaled = own.chunks_exact(lanes).zip(padded.gains.chunks_exact(lanes));
                for ((x, offset), (w, gain)) in cells().zip(scaled) {
                    let x = load(simd, x, 0);
                    metric.add(&mut size, x, load(simd, w, 0), load(simd, gain, 0));
                    growth = growth.max((x - load(simd, offset, 0)).abs() - x.abs());
                }
                let mut separation = metric.separation(size.across_lanes(), 1.0);
                if separation.is_nan() || growth.simd_gt(zero).any_true() {
                    tally.add_irregular(simd, point, &padded.offsets, weight, start)?;
                } else {
                    let sums = tally.sums[start..][..stride].chunks_exact_mut(lanes);
                    for ((x, offset), sums) in cells().zip(sums) {
                        let term = load(simd, x, 0) - load(simd, offset, 0);
                        store::<f64, S>(term.mul_add(weight, load(simd, sums, 0)), sums, 0);
                    }
                    tally.regular[unit] += weight;
                }
                if separation.is_nan() || space.metric() == Metric::Cosine {
                    separation = self.separation(&point[..dims], own);
                }
                tally.error =
                    (tally.error.0 + weight * space.distance(separation), tally.error.1 + weight);
            }
        }
        Ok(tally)
    }

    /// Of a row, which may have gaps, from a unit's weights.
    fn separation(&self, row: &[f64], unit: &[f64]) -> f64 {
        let (metric, (origin, gains)) = (self.prototypes.space().metric(), self.prototypes.frame());
        metric.between((0..row.len()).map(|k| match metric {
            Metric::Cosine => ((row[k] - origin[k]) * gains[k], (unit[k] - origin[k]) * gains[k]),
            _ => ((row[k] - unit[k]) * gains[k], 0.0),
        }))
    }
}

impl Tally {
    /// Adds a row cell by cell to the unit whose features begin at `start`. A gap fails both
    /// comparisons, and so adds nothing.
    #[inline(always)]
    fn add_irregular<S: Simd>(
        &mut self,
        simd: S,
        point: &[f64],
        offsets: &[f64],
        weight: f64,
        start: usize,
    ) -> Result<()> {
        if self.irregular[0].is_empty() {
            self.irregular = [filled(&[self.sums.len()], 0.0)?, filled(&[self.sums.len()], 0.0)?];
        }
        let (zero, one) = (splat(simd, 0f64), splat(simd, 1f64));
        for k in (0..point.len()).step_by(lanes::<f64, S>()) {
            let x = load(simd, point, k);
            let shifted = x - load(simd, offsets, k);
            let (shrinks, grows) = (shifted.abs().simd_le(x.abs()), shifted.abs().simd_gt(x.abs()));
            let [shifted_weights, plain_weights] = &mut self.irregular;
            for (table, term) in [
                (&mut self.sums, shrinks.select(shifted, grows.select(x, zero))),
                (shifted_weights, shrinks.select(one, zero)),
                (plain_weights, grows.select(one, zero)),
            ] {
                store::<f64, S>(
                    term.mul_add(weight, load(simd, table, start + k)),
                    table,
                    start + k,
                );
            }
        }
        Ok(())
    }
}

impl Grid {
    /// Moves each unit to the mean of the rows that pull it, counting its present weights as
    /// `mass` of earlier rows. `table` is that of [`Statistics`], taken with the weights `old`.
    /// Returns the weights and the new mass, both units by features.
    pub fn updated(
        &self,
        runtime: &Runtime,
        old: Matrix<f64>,
        table: &[f64],
        kind: Neighbourhood,
        sigma: f64,
        mass: Option<&[f64]>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (dims, old) = (old.columns(), old.values());
        require!(old.len() == self.units() * dims, "one row of weights a unit is needed");
        require!(table.len() == 3 * old.len(), "the statistics do not match the weights");
        require!(
            mass.is_none_or(|mass| mass.len() == old.len()),
            "the mass does not match the weights"
        );
        let (first, plain) = table.split_at(2 * old.len());
        let first = self.smooth(runtime, Matrix::new(first, 2 * dims)?, kind, sigma)?;
        let plain = match plain.iter().any(|&weight| weight > 0.0) {
            true => self.smooth(runtime, Matrix::new(plain, dims)?, kind, sigma)?,
            false => Vec::new(),
        };
        let (mut weights, offsets) = (copied(old)?, common_offsets(old, dims)?);
        let mut mass = mass.map_or_else(|| filled(&[old.len()], 0.0), copied)?;
        for (unit, first) in first.chunks_exact(2 * dims).enumerate() {
            for (k, &offset) in offsets.iter().enumerate() {
                let at = unit * dims + k;
                let (mut sum, mut shifted) = (first[k], first[dims + k]);
                let mut plain = plain.get(at).copied().unwrap_or(0.0);
                // A unit that nothing pulls stays where it is.
                if shifted + plain <= 1e-290 {
                    continue;
                }
                if (old[at] - offset).abs() <= old[at].abs() {
                    (sum, shifted) = (sum + (old[at] - offset) * mass[at], shifted + mass[at]);
                } else {
                    (sum, plain) = (sum + old[at] * mass[at], plain + mass[at]);
                }
                mass[at] = shifted + plain;
                let share = if plain > 0.0 { shifted / mass[at] } else { 1.0 };
                weights[at] = offset * share + sum / mass[at];
            }
        }
        Ok((weights, mass))
    }
}

/// For each feature, the median of a few dozen units if most of them share its first eight bits.
/// Otherwise zero: a shift would gain little, and would leave many cells to the slower path.
fn common_offsets(weights: &[f64], dims: usize) -> Result<Vec<f64>> {
    let sample = weights.chunks_exact(dims).step_by((weights.len() / dims).div_ceil(64));
    let sample = collected(sample.flatten().copied())?;
    let mut offsets = medians(&sample, dims, false)?;
    for (k, offset) in offsets.iter_mut().enumerate() {
        let column = sample[k..].iter().step_by(dims);
        let near = column.filter(|&value| (value - *offset).abs() <= offset.abs() / 256.0).count();
        if 2 * near <= sample.len() / dims {
            *offset = 0.0;
        }
    }
    Ok(offsets)
}
