//! The general regression network: the kernel-weighted mean of the patterns' targets.

use std::f64::consts::LN_2;

use super::{Judged, Layer, Shape, Verdict, exponent_error, sharpness};
use crate::error::{Result, filled, require};
use crate::input::scaling::Columns;
use crate::matrix::{Data, Matrix};
use crate::pairwise::scatter::Scatter;
use crate::pairwise::sums::Sums;
use crate::runtime::Runtime;

pub struct Grnn {
    layer: Layer,
    pub(super) outputs: Vec<Output>,
    /// `[pattern][output]`, as `(target - centre) / unit`.
    targets: Vec<f64>,
}

/// Targets are summed around their median, so an offset costs no digits.
pub(super) struct Output {
    pub centre: f64,
    /// The typical distance from the centre.
    pub unit: f64,
    low: f64,
    high: f64,
    /// One over the variance, in units; zero for a constant.
    precision: f64,
}

impl Output {
    fn restore(&self, scaled: f64) -> f64 {
        (self.centre + scaled * self.unit).clamp(self.low, self.high)
    }
}

impl Grnn {
    pub fn new(
        runtime: &Runtime,
        patterns: Data,
        gain: &[f64],
        weights: &[f64],
        targets: Matrix<f64>,
    ) -> Result<Self> {
        require!(targets.rows() == patterns.rows(), "one row of targets a pattern is needed");
        require!(Data::Double(targets).check(false).is_ok(), "targets must be finite");
        require!(
            weights.iter().any(|&w| w > 0.0),
            "at least one pattern must have a weight above zero"
        );
        let columns = Columns::of(runtime, Data::Double(targets), Some(weights))?;
        let describe = |k: usize| {
            let counted = (0..targets.rows()).filter(|&row| weights[row] > 0.0);
            let mut values: Vec<f64> = counted.map(|row| targets.row(row)[k]).collect();
            let centre = median(&mut values).unwrap_or(0.0);
            values.iter_mut().for_each(|value| *value = (*value - centre).abs());
            values.retain(|&deviation| deviation > 0.0);
            let (low, high) = (columns.low[k], columns.high[k]);
            let unit = median(&mut values).unwrap_or(1.0).max((high - low) * 1e-100);
            let variance = columns.scatter[k] / columns.weight[k] / unit / unit;
            Output {
                centre,
                unit,
                low,
                high,
                precision: if variance > 0.0 { 1.0 / variance } else { 0.0 },
            }
        };
        let outputs: Vec<Output> = (0..targets.columns()).map(describe).collect();
        let pairs = targets.values().iter().zip(outputs.iter().cycle());
        let targets: Vec<f64> =
            pairs.map(|(target, output)| (target - output.centre) / output.unit).collect();
        let widest = outputs.iter().map(|o| (o.high - o.low) / o.unit).fold(1.0, f64::max);
        let shape = Shape {
            groups: 1,
            columns: 1 + outputs.len(),
            group: &|_| 0,
            factor: &|pattern, k| {
                if k == 0 { 1.0 } else { targets[pattern * outputs.len() + k - 1] }
            },
            leverage: widest.log2(),
        };
        Ok(Self { layer: Layer::new(runtime, patterns, gain, weights, shape)?, outputs, targets })
    }

    pub fn outputs(&self) -> usize {
        self.outputs.len()
    }

    /// Fills `out`, rows by outputs.
    pub fn means(&self, runtime: &Runtime, data: Data, spread: f64, out: &mut [f64]) -> Result<()> {
        require!(out.len() == data.rows() * self.outputs(), "the output must be rows by outputs");
        self.with_sums(runtime, data, spread, out, |sums, _, out| {
            for ((out, sum), output) in out.iter_mut().zip(&sums[1..]).zip(&self.outputs) {
                *out = output.restore(sum / sums[0]);
            }
        })
    }

    /// Fills `means` and `deviations`, both rows by outputs. A deviation is that of the targets
    /// under the same weights as the mean.
    pub fn means_and_deviations(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        means: &mut [f64],
        deviations: &mut [f64],
    ) -> Result<()> {
        let count = self.outputs();
        require!(
            [means.len(), deviations.len()] == [data.rows() * count; 2],
            "the outputs must be rows by outputs"
        );
        self.scaled_moments(runtime, data, spread, means, Some(&mut *deviations))?;
        for ((mean, deviation), output) in
            means.iter_mut().zip(deviations).zip(self.outputs.iter().cycle())
        {
            (*mean, *deviation) = (output.restore(*mean), deviation.sqrt() * output.unit);
        }
        Ok(())
    }

    /// Fills `means` and any `variances`, in each output's units and about its centre. Returns rows
    /// of `2 + outputs` that start with the nearest separation and one over the sum of the weights.
    pub(super) fn scaled_moments(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        means: &mut [f64],
        variances: Option<&mut [f64]>,
    ) -> Result<Vec<f64>> {
        let (count, layer) = (self.outputs(), &self.layer);
        let mut firsts = filled(&[data.rows(), count + 2], 0.0)?;
        self.with_sums(runtime, data, spread, &mut firsts, |sums, nearest, out| {
            out[..2].copy_from_slice(&[nearest, 1.0 / sums[0]]);
            out[2..].iter_mut().zip(&sums[1..]).for_each(|(out, sum)| *out = sum / sums[0]);
        })?;
        for (first, means) in firsts.chunks_exact_mut(count + 2).zip(means.chunks_exact_mut(count))
        {
            // The means move out, which leaves the plain weights as the only coefficient.
            means.copy_from_slice(&first[2..]);
            first[2..].fill(0.0);
        }
        let Some(variances) = variances else { return Ok(firsts) };
        let there =
            layer.prototypes.by_slot(count, |n, k| self.targets[layer.patterns[n] * count + k]);
        let scatter = Scatter {
            values: &layer.values,
            sharpness: sharpness(spread)?,
            // A square root follows, which halves the digits.
            bits: (2.0 * (layer.values.depth - layer.tolerance.log2())).min(1000.0),
            leave_out: None,
            coefficients: Matrix::new(&firsts, count + 2)?,
            here: Matrix::new(means, count)?,
            there: Matrix::new(&there, count)?,
        };
        scatter.run(runtime, &layer.prototypes, data, variances)?;
        Ok(firsts)
    }

    fn with_sums(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        out: &mut [f64],
        write: impl Fn(&[f64], f64, &mut [f64]) + Sync,
    ) -> Result<()> {
        let sharpness = [sharpness(spread)?];
        // The mean moves by at most this relative error of the terms times half the targets' range.
        let coarsest = 1.4 * self.layer.tolerance / LN_2;
        let reduction = self.layer.sums(&sharpness, coarsest);
        self.layer.prototypes.reduce(runtime, &reduction, data, out, |sums: &Sums, query, out| {
            write(sums.of(query.lane), sums.nearest(query.lane), out);
            exponent_error(query, sums.nearest(query.lane), sharpness[0]) <= coarsest
        })
    }

    /// Replaces the target sums by the errors of their means, and returns the mean squared error
    /// as a share of the variance.
    fn errors(&self, pattern: usize, sums: &mut [f64]) -> f64 {
        let (total, sums) = sums.split_first_mut().expect("the weights' sum comes first");
        let mut squared = 0.0;
        for ((sum, target), output) in
            sums.iter_mut().zip(self.targets_of(pattern)).zip(&self.outputs)
        {
            *sum = if *total > 0.0 { *sum / *total } else { 0.0 } - target;
            squared += *sum * *sum * output.precision;
        }
        squared / self.outputs() as f64
    }

    fn targets_of(&self, pattern: usize) -> &[f64] {
        &self.targets[pattern * self.outputs()..][..self.outputs()]
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

impl Judged for Grnn {
    fn layer(&self) -> &Layer {
        &self.layer
    }

    fn importance(&self, _: usize) -> f64 {
        1.0
    }

    fn add_own(&self, pattern: usize, weight: f64, sums: &mut [f64]) {
        let weight = weight / self.layer.unit_weight;
        sums[0] += weight;
        sums[1..]
            .iter_mut()
            .zip(self.targets_of(pattern))
            .for_each(|(sum, target)| *sum += weight * target);
    }

    fn verdict(&self, pattern: usize, _: f64, sums: &mut [f64]) -> Verdict {
        let squared_error = self.errors(pattern, sums);
        Verdict { score: 1.0 - squared_error, risk: squared_error, squared_error }
    }

    fn slope(&self, pattern: usize, _: f64, sums: &mut [f64]) -> f64 {
        let loss = self.errors(pattern, sums);
        let factor = if sums[0] > 0.0 { 2.0 / sums[0] / self.outputs() as f64 } else { 0.0 };
        sums[0] = 0.0;
        for (k, (target, output)) in self.targets_of(pattern).iter().zip(&self.outputs).enumerate()
        {
            let mean = sums[k + 1] + target;
            sums[k + 1] *= factor * output.precision;
            sums[0] -= sums[k + 1] * mean;
        }
        loss
    }
}
