//! One column of a GRNN's targets: where its sums are centred, and how faint a term can matter.
//!
//! A column may hold 1e20 beside 15. No one typical size suits both, so none is used to round or
//! to drop anything without a check against the query's own answer.

use crate::matrix::Matrix;

/// Targets that are looked at to guess a column's resolution. A poor guess costs only speed.
const SAMPLE: usize = 1024;
/// The resolution is that of the finest part of this many.
const PARTS: usize = 32;

pub struct Output {
    /// The point of the targets' range that is nearest zero. Subtracting it removes a common
    /// offset, and makes no target larger, so it costs none of them a digit.
    pub centre: f64,
    /// A power of two that brings the range to about 2⁴⁰⁰: its square is finite, and targets far
    /// smaller keep their digits when multiplied by a faint term.
    pub unit: f64,
    low: f64,
    high: f64,
    /// An answer smaller than this counts as zero: the least target that is not, or else 1.
    least: f64,
    /// The size of the differences that most queries must resolve.
    resolution: f64,
    /// One over the variance, in units; zero for a constant.
    pub precision: f64,
}

impl Output {
    /// Column `k` over `rows`, which have positive weights. There is at least one.
    pub fn new(targets: Matrix<f64>, k: usize, rows: &[usize], weights: &[f64]) -> Self {
        let values = || rows.iter().map(|&row| targets.row(row)[k]);
        let low = values().fold(f64::INFINITY, f64::min);
        let high = values().fold(f64::NEG_INFINITY, f64::max);
        let least = values().map(f64::abs).filter(|&size| size > 0.0).fold(1.0, f64::min);
        let centre = 0f64.clamp(low, high);
        let unit = 2f64.powi(((high - low).log2().max(-600.0) as i32) - 400);

        let heaviest = rows.iter().map(|&row| weights[row]).fold(0.0, f64::max);
        let shares = || rows.iter().map(|&row| weights[row] / heaviest);
        let total: f64 = shares().sum();
        let average = |of: &dyn Fn(f64) -> f64| {
            values().zip(shares()).map(|(y, w)| w * of((y - centre) / unit)).sum::<f64>() / total
        };
        let mean = average(&|y| y);
        let variance = average(&|y| (y - mean) * (y - mean));
        let precision = if variance > 0.0 { 1.0 / variance } else { 0.0 };

        let sample = values().step_by(rows.len().div_ceil(SAMPLE)).collect();
        let resolution = resolution(sample, least);
        Self { centre, unit, low, high, least, resolution, precision }
    }

    pub fn range(&self) -> (f64, f64) {
        (self.low, self.high)
    }

    pub fn scaled(&self, target: f64) -> f64 {
        (target - self.centre) / self.unit
    }

    pub fn restored(&self, scaled: f64) -> f64 {
        (self.centre + scaled * self.unit).clamp(self.low, self.high)
    }

    /// How much more than its weight a term can matter, in bits: to most queries.
    pub fn usual_leverage(&self) -> f64 {
        self.leverage(self.resolution)
    }

    /// The same for any query.
    pub fn worst_leverage(&self) -> f64 {
        self.leverage(self.resolution.min(self.least))
    }

    fn leverage(&self, size: f64) -> f64 {
        ((self.high - self.low).log2() - size.log2()).max(0.0)
    }

    /// A scaled value as a share of the range: at most 1 in size.
    pub fn share_of_range(&self, scaled: f64) -> f64 {
        if self.high > self.low { scaled * self.unit / (self.high - self.low) } else { 0.0 }
    }

    /// Whether an `error`, given as a share of the range, is within this share of a mean's size.
    pub fn is_small(&self, error: f64, scaled_mean: f64, share: f64) -> bool {
        let size = self.restored(scaled_mean).abs().max(self.least);
        error * (self.high - self.low) <= share * size
    }
}

/// The narrowest span that holds one part of the distinct values, or the size that one part of the
/// values are below, if that is less. A fill value is one distinct value, however often it comes.
fn resolution(mut sample: Vec<f64>, least: f64) -> f64 {
    let part = sample.len() / PARTS;
    let small = *sample.select_nth_unstable_by(part, |a, b| a.abs().total_cmp(&b.abs())).1;
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    let spans = sample.windows(sample.len() / PARTS + 2).map(|part| part[part.len() - 1] - part[0]);
    spans.fold(small.abs().max(least), f64::min)
}
