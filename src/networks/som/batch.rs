//! A batch epoch: one winner search, sums for each unit, and one smoothing of those sums.

use super::grid::{Grid, Neighbourhood};
use super::map::Map;
use crate::error::{Result, filled, require};
use crate::kernels::simd::*;
use crate::matrix::{Data, Matrix};
use crate::pairwise::{Metric, medians};
use crate::runtime::{Runtime, ranges};

/// What an epoch needs of some rows. The statistics of separate sets of rows add up.
pub struct Statistics {
    /// For each unit: its rows' weighted sum in each feature, then the weight observed in each.
    /// Values are taken from the weights' median, so that an offset costs no digits.
    pub table: Vec<f64>,
    /// The weighted sum of the distances to the winners, and the sum of those weights.
    pub error: (f64, f64),
}

/// Some rows' share of the statistics. Each unit's sums are taken from its own weights.
struct Tally {
    /// Units by features, padded to whole vectors.
    sums: Vec<f64>,
    /// For each unit, the weight of its complete rows.
    complete: Vec<f64>,
    /// Units by features: the weight observed in the other rows. Empty until there is one.
    partial: Vec<f64>,
    error: (f64, f64),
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
        let hints = units.iter().any(|&unit| unit >= 0).then(|| units.to_vec());
        self.prototypes.nearest_indices(runtime, data, hints.as_deref(), units)?;

        let (dims, count) = (data.columns(), self.grid.units());
        let padded = dims.next_multiple_of(runtime.level.lanes::<f64>());
        let pad = |values: &[f64]| [values, &vec![0.0; padded - dims]].concat();
        let own: Vec<f64> = self.weights.chunks_exact(dims).flat_map(pad).collect();
        let gains = pad(self.prototypes.frame().1);
        // Blocks of many rows for each unit, so that their tables are cheap beside them.
        let blocks = ranges(data.rows(), data.rows().div_ceil(16).max(16 * count));
        let tallies = runtime.map(16 * data.rows() * dims, blocks, |rows| {
            let (data, weights, units) = (data.slice(rows.clone()), &weights[rows.clone()], &units[rows]);
            dispatch!(runtime.level, simd => self.tally(simd, runtime, data, weights, units, &own, &gains))
        })?;

        let (mut table, mut error) = (filled(&[count, 2 * dims], 0.0)?, (0.0, 0.0));
        for tally in &tallies {
            for (unit, row) in table.chunks_exact_mut(2 * dims).enumerate() {
                let (sums, observed) = row.split_at_mut(dims);
                sums.iter_mut()
                    .zip(&tally.sums[unit * padded..])
                    .for_each(|(sum, more)| *sum += more);
                observed.iter_mut().for_each(|weight| *weight += tally.complete[unit]);
                let partial = tally.partial.get(unit * dims..).unwrap_or_default();
                observed.iter_mut().zip(partial).for_each(|(weight, more)| *weight += more);
            }
            error = (error.0 + tally.error.0, error.1 + tally.error.1);
        }
        let origin = origin(&self.weights, dims);
        for (row, own) in table.chunks_exact_mut(2 * dims).zip(self.weights.chunks_exact(dims)) {
            (0..dims).for_each(|k| row[k] += row[dims + k] * (own[k] - origin[k]));
        }
        Ok(Statistics { table, error })
    }

    /// `own` and `gains` are the map's weights and gains, padded to whole vectors.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn tally<S: Simd>(
        &self,
        simd: S,
        runtime: &Runtime,
        data: Data,
        weights: &[f64],
        units: &[i64],
        own: &[f64],
        gains: &[f64],
    ) -> Result<Tally> {
        let (dims, padded, lanes) = (data.columns(), gains.len(), lanes::<f64, S>());
        let (space, origin) = (self.prototypes.space(), self.prototypes.frame().0);
        let is_manhattan = space.metric() == Metric::Manhattan;
        let (sums, complete) = (filled(&[own.len()], 0.0)?, vec![0.0; self.grid.units()]);
        let mut tally = Tally { sums, complete, partial: Vec::new(), error: (0.0, 0.0) };
        // Rows are widened a few ahead of their use: a load straight after the store would stall.
        let mut points = vec![0.0; 16 * padded];
        for rows in ranges(data.rows(), 16) {
            if rows.start % 4096 == 0 {
                runtime.check()?;
            }
            for (row, point) in rows.clone().zip(points.chunks_exact_mut(padded)) {
                data.read(row, &mut point[..dims]);
            }
            for (row, point) in rows.zip(points.chunks_exact(padded)) {
                let Ok(unit) = usize::try_from(units[row]) else { continue };
                let (own, sums, weight) = (
                    &own[unit * padded..][..padded],
                    &mut tally.sums[unit * padded..][..padded],
                    weights[row],
                );
                let vectors = || point.chunks_exact(lanes).zip(own.chunks_exact(lanes));
                let mut size = splat(simd, 0f64);
                for ((x, w), gain) in vectors().zip(gains.chunks_exact(lanes)) {
                    let gap = (load(simd, x, 0) - load(simd, w, 0)) * load(simd, gain, 0);
                    size = if is_manhattan { size + gap.abs() } else { gap.mul_add(gap, size) };
                }
                let mut separation = size.reduce_sum() * if is_manhattan { 1.0 } else { 0.5 };
                if separation.is_nan() {
                    tally.partial.resize(self.weights.len(), 0.0);
                    for k in (0..dims).filter(|&k| !point[k].is_nan()) {
                        sums[k] += weight * (point[k] - own[k]);
                        tally.partial[unit * dims + k] += weight;
                    }
                } else {
                    for ((x, w), sums) in vectors().zip(sums.chunks_exact_mut(lanes)) {
                        let gap = load(simd, x, 0) - load(simd, w, 0);
                        store::<f64, S>(gap.mul_add(weight, load(simd, sums, 0)), sums, 0);
                    }
                    tally.complete[unit] += weight;
                }
                if separation.is_nan() || space.metric() == Metric::Cosine {
                    let scaled = |k: usize| {
                        ((point[k] - origin[k]) * gains[k], (own[k] - origin[k]) * gains[k])
                    };
                    separation = space.metric().separation((0..dims).map(scaled));
                }
                tally.error =
                    (tally.error.0 + weight * space.distance(separation), tally.error.1 + weight);
            }
        }
        Ok(tally)
    }
}

impl Grid {
    /// Moves each unit to the mean of the rows that pull it, counting its present weights as
    /// `mass` of earlier rows. Returns the weights and the new mass, both units by features.
    pub fn updated(
        &self,
        runtime: &Runtime,
        old: Matrix<f64>,
        table: Matrix<f64>,
        kind: Neighbourhood,
        sigma: f64,
        mass: Option<&[f64]>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (dims, old) = (old.columns(), old.values());
        require!(old.len() == self.units() * dims, "one row of weights a unit is needed");
        require!(table.columns() == 2 * dims, "the statistics do not match the features");
        require!(
            mass.is_none_or(|mass| mass.len() == old.len()),
            "the mass does not match the weights"
        );
        let smooth = self.smooth(runtime, table, kind, sigma)?;
        let (mut weights, origins) = (old.to_vec(), origin(old, dims));
        let mut mass = mass.map_or_else(|| vec![0.0; weights.len()], <[f64]>::to_vec);
        let units = weights.chunks_exact_mut(dims).zip(mass.chunks_exact_mut(dims));
        for ((weights, mass), smooth) in units.zip(smooth.chunks_exact(2 * dims)) {
            // A unit that nothing pulls stays where it is.
            for k in (0..dims).filter(|&k| smooth[dims + k] > 1e-290) {
                let (origin, total) = (origins[k], mass[k] + smooth[dims + k]);
                weights[k] = origin + ((weights[k] - origin) * mass[k] + smooth[k]) / total;
                mass[k] = total;
            }
        }
        Ok((weights, mass))
    }
}

/// The median of a few dozen units: near most of them, whatever outliers there are.
fn origin(weights: &[f64], dims: usize) -> Vec<f64> {
    let sample = weights.chunks_exact(dims).step_by((weights.len() / dims).div_ceil(64));
    medians(&sample.flatten().copied().collect::<Vec<_>>(), dims, false)
}
