//! The coordinates and the precision in which an online epoch runs.
//!
//! Kernels see `(x - origin) * factor`. A column's origin is the point of its range that is nearest
//! zero: that removes a common offset, and makes no value larger, so none loses a digit. Float32
//! runs only where it resolves the steps between typical rows across the whole range.

use crate::error::{Result, collected, filled};
use crate::kernels::simd::Real;
use crate::matrix::Data;
use crate::networks::som::map::Map;
use crate::pairwise::Metric;

/// How many typical steps a range may span in float32: each step then keeps 12 of the 24 bits.
const WIDEST_SPAN: f64 = 4096.0;
/// The largest value becomes 2 to this power, so that the smallest squares stay normal numbers
/// while 2²⁴ of the largest still add up.
const SINGLE_TOP: f64 = 48.0;
const DOUBLE_TOP: f64 = 480.0;

pub(super) struct Frame {
    pub single: bool,
    pub origin: Vec<f64>,
    pub factor: Vec<f64>,
    /// Cosine only: what to add to a coordinate to measure it from the metric's own origin.
    pub shift: Vec<f64>,
    /// Whether a feature counts in distances. One that does not still learns.
    pub counts: Vec<bool>,
    /// The part of `factor` that is not the metric's own gain.
    pub zoom: f64,
    /// A Gaussian pull under 2 to this power is lost in the rounding of a weight.
    pub weakest_pull: f64,
}

impl Frame {
    /// Only `rows` are looked at, so a row of weight zero has no effect.
    pub fn of(map: &Map, data: Data, rows: &[usize]) -> Result<Self> {
        let (centre, gain) = map.prototypes.frame();
        let (dims, is_cosine) = (gain.len(), map.prototypes.space().metric() == Metric::Cosine);
        let (low, high) = bounds(map, data, rows)?;
        let origin = collected((0..dims).map(|k| 0f64.clamp(low[k], high[k])))?;
        let shift = |k: usize| if is_cosine { origin[k] - centre[k] } else { 0.0 };
        let reach = |k: usize| (high[k] - origin[k]).max(origin[k] - low[k]) + shift(k).abs();
        let scaled = || (0..dims).map(|k| reach(k) * gain[k]).filter(|&reach| reach > 0.0);
        let (narrowest, widest) = (scaled().fold(f64::MAX, f64::min), scaled().fold(0.0, f64::max));

        // A feature that does not count has a factor of its own, and so its own span.
        let mut span = widest / typical_step(data, rows, 0..dims, |k| gain[k]);
        for k in (0..dims).filter(|&k| gain[k] == 0.0) {
            span = span.max(reach(k) / typical_step(data, rows, k..k + 1, |_| 1.0));
        }
        let is_narrow = span <= WIDEST_SPAN;
        let single = map.single && is_narrow && narrowest >= widest * (-SINGLE_TOP).exp2();
        let (top, bits) = match single {
            true => (SINGLE_TOP, f32::FRACTION_BITS),
            false => (DOUBLE_TOP, f64::FRACTION_BITS),
        };
        // A power of two that brings `size` to the top, and that times `gain` is still finite.
        let zoom = |size: f64, gain: f64| {
            (top - size.log2().ceil()).min(1000.0 - gain.max(1.0).log2().ceil()).exp2()
        };
        let common = zoom(widest, gain.iter().copied().fold(0.0, f64::max));
        let factor = |k: usize| if gain[k] > 0.0 { gain[k] * common } else { zoom(reach(k), 1.0) };
        // A faint pull toward a very far row is still a long step.
        let extra_bits = if is_narrow { 0.0 } else { span.log2().min(900.0) };
        Ok(Self {
            single,
            factor: collected((0..dims).map(factor))?,
            shift: collected((0..dims).map(|k| shift(k) * factor(k)))?,
            counts: collected(gain.iter().map(|&gain| gain > 0.0))?,
            zoom: common,
            weakest_pull: -(f64::from(bits) + 4.0 + extra_bits),
            origin,
        })
    }
}

/// Each feature's lowest and highest value among the units and the rows.
fn bounds(map: &Map, data: Data, rows: &[usize]) -> Result<(Vec<f64>, Vec<f64>)> {
    let dims = data.columns();
    let (mut low, mut high) = (filled(&[dims], f64::MAX)?, filled(&[dims], f64::MIN)?);
    let mut cover = |point: &[f64]| {
        for ((&value, low), high) in point.iter().zip(&mut low).zip(&mut high) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    };
    map.weights.chunks_exact(dims).for_each(&mut cover);
    let mut point = filled(&[dims], 0.0)?;
    for &row in rows {
        data.read(row, &mut point);
        cover(&point);
    }
    Ok((low, high))
}

/// How far apart unlike rows are, in their farthest feature: a low quantile over a few dozen
/// pairs, so that it is the spread within a cluster and not that between clusters.
fn typical_step(
    data: Data,
    rows: &[usize],
    features: std::ops::Range<usize>,
    gain: impl Fn(usize) -> f64,
) -> f64 {
    let sample = rows.iter().step_by(rows.len().div_ceil(64).max(1));
    let step = |(&a, &b): (&usize, &usize)| {
        let gaps = features.clone().map(|k| (data.get(a, k) - data.get(b, k)).abs() * gain(k));
        gaps.fold(0.0, f64::max)
    };
    let mut steps: Vec<f64> = sample.clone().zip(sample.skip(1)).map(step).collect();
    steps.retain(|&step| step > 0.0);
    steps.sort_unstable_by(f64::total_cmp);
    steps.get(steps.len() / 8).copied().unwrap_or(f64::MIN_POSITIVE)
}
