//! Specht's networks: a radial-basis layer of stored patterns with kernel `2^(-(d/spread)²)`,
//! summed by class ([`Pnn`]) or into a weighted mean ([`Grnn`]).

mod grnn;
mod leave_one_out;
mod pnn;
pub mod shards;

pub use grnn::Grnn;
pub use leave_one_out::{HeldOut, Judged, Verdict};
pub use pnn::Pnn;

use crate::error::{Result, require};
use crate::matrix::{Data, Matrix};
use crate::pairwise::sums::{KernelSums, Values, tolerance};
use crate::pairwise::{Prototypes, Query, Space};
use crate::runtime::Runtime;

/// The patterns of positive weight, and what each adds to the sums.
pub struct Layer {
    prototypes: Prototypes,
    values: Values,
    /// The pattern that each prototype is.
    patterns: Vec<usize>,
    /// The weight that is 1 in `values`.
    unit_weight: f64,
    tolerance: f64,
}

/// How a pattern's weight is spread over the sums.
struct Shape<'a> {
    groups: usize,
    columns: usize,
    group: &'a dyn Fn(usize) -> u32,
    /// The factor on the weight, by pattern and column.
    factor: &'a dyn Fn(usize, usize) -> f64,
    /// `log₂` of how much more than its weight a term can matter.
    leverage: f64,
}

impl Layer {
    fn new(
        runtime: &Runtime,
        data: Data,
        gain: &[f64],
        weights: &[f64],
        shape: Shape,
    ) -> Result<Self> {
        require!(weights.len() == data.rows(), "one weight a pattern is needed");
        require!(
            weights.iter().all(|w| w.is_finite() && *w >= 0.0),
            "weights must be finite and not negative"
        );
        let unit_weight = weights.iter().copied().fold(0.0, f64::max);
        require!(unit_weight > 0.0, "at least one pattern must have a weight above zero");
        // Beside the heaviest, lighter patterns than this would leave float64's range.
        let patterns: Vec<usize> =
            (0..data.rows()).filter(|&n| weights[n] / unit_weight > 1e-250).collect();
        let space = Space::euclidean(gain)?;
        let prototypes = if patterns.len() == data.rows() {
            Prototypes::new(runtime, data, space)?
        } else {
            let kept = gather(data, &patterns);
            let kept = Data::Double(Matrix::new(&kept, data.columns())?);
            Prototypes::with_precision(runtime, kept, space, data.is_single())?
        };
        let weight = |prototype: usize| weights[patterns[prototype]] / unit_weight;
        let lightest = (0..patterns.len()).map(weight).fold(1.0, f64::min);
        let total: f64 = (0..patterns.len()).map(weight).sum();
        let table =
            prototypes.by_slot(shape.columns, |n, k| weight(n) * (shape.factor)(patterns[n], k));
        let values = Values {
            group: prototypes.by_slot(1, |n, _| (shape.group)(patterns[n])),
            groups: shape.groups,
            table: Values::table_of(&table, shape.columns),
            columns: shape.columns,
            depth: (total / lightest).log2() + shape.leverage,
        };
        let tolerance = if data.is_single() { tolerance::<f32>() } else { tolerance::<f64>() };
        Ok(Self { prototypes, values, patterns, unit_weight, tolerance })
    }

    fn sums<'a>(&'a self, sharpness: &'a [f64], hopeless: f64) -> KernelSums<'a> {
        KernelSums { values: &self.values, sharpness, leave_out: None, hopeless }
    }
}

/// The kernel's exponent per unit of separation, which is half the squared distance.
fn sharpness(spread: f64) -> Result<f64> {
    require!(
        spread > 0.0 && spread.is_finite(),
        "spread must be positive and finite, not {spread}"
    );
    Ok((2.0 / spread / spread).clamp(1e-305, 1e305))
}

/// How far, in bits, rounding may have moved the exponent of a term that matters: one within
/// a few bits of the nearest prototype's.
fn exponent_error(query: &Query, nearest: f64, sharpness: f64) -> f64 {
    query.rounding.error(nearest + 4.0 / sharpness) * sharpness
}

/// The chosen rows, in float64.
fn gather(data: Data, rows: &[usize]) -> Vec<f64> {
    let mut values = vec![0.0; rows.len() * data.columns()];
    rows.iter()
        .zip(values.chunks_exact_mut(data.columns()))
        .for_each(|(&row, to)| data.read(row, to));
    values
}

#[cfg(test)]
mod tests;
