//! The probabilistic network: a sum per class, then a competitive layer.

use std::f64::consts::{LN_2, PI};

use super::{Judged, Layer, Shape, Verdict, exponent_error, sharpness};
use crate::error::{Result, filled, require};
use crate::matrix::Data;
use crate::pairwise::log_sums::{GroupLogSums, LogSums, Scaled};
use crate::pairwise::sums::Sums;
use crate::runtime::Runtime;

/// With a larger exponent error, only a query whose answer is beyond doubt could pass.
const HOPELESS: f64 = 0.5;

pub struct Pnn {
    layer: Layer,
    labels: Vec<u32>,
    /// Each class's weight, and the factor that turns a weight into its share of the prior.
    class_weights: Vec<f64>,
    prior_factors: Option<Vec<f64>>,
    /// `[truth][answer]`.
    costs: Option<Vec<f64>>,
    /// The logarithms of the total weight and of the product of the gains.
    log_total: f64,
    log_gain: f64,
}

impl Pnn {
    /// `priors` of `None` leaves each class its own weight.
    #[allow(clippy::too_many_arguments)]
    pub fn new(
        runtime: &Runtime,
        patterns: Data,
        gain: &[f64],
        weights: &[f64],
        labels: &[u32],
        classes: usize,
        priors: Option<&[f64]>,
        costs: Option<&[f64]>,
    ) -> Result<Self> {
        require!(
            labels.len() == patterns.rows() && weights.len() == labels.len(),
            "one label and one weight a pattern are needed"
        );
        require!(labels.iter().all(|&label| (label as usize) < classes), "a label is not a class");
        require!(
            priors.is_none_or(|priors| priors.len() == classes),
            "one prior a class is needed"
        );
        require!(
            costs.is_none_or(|c| c.len() == classes * classes && c.iter().all(|c| c.is_finite())),
            "costs must be finite, classes by classes"
        );
        let mut class_weights = vec![0.0; classes];
        labels
            .iter()
            .zip(weights)
            .for_each(|(&label, weight)| class_weights[label as usize] += weight);
        let prior_factors: Option<Vec<f64>> = priors.map(|priors| {
            priors
                .iter()
                .zip(&class_weights)
                .map(|(p, &w)| if w > 0.0 { p / w } else { 0.0 })
                .collect()
        });
        let factor =
            |label: u32| prior_factors.as_ref().map_or(1.0, |factors| factors[label as usize]);
        let shares: Vec<f64> =
            labels.iter().zip(weights).map(|(&label, w)| w * factor(label)).collect();
        let shape = Shape {
            groups: classes,
            columns: 1,
            group: &|pattern| labels[pattern],
            factor: &|_, _| 1.0,
            leverage: costs.map_or(0.0, cost_leverage),
        };
        let layer = Layer::new(runtime, patterns, gain, &shares, shape)?;
        Ok(Self {
            log_total: shares.iter().map(|share| share / layer.unit_weight).sum::<f64>().ln(),
            log_gain: gain.iter().map(|gain| gain.ln()).sum(),
            layer,
            labels: labels.to_vec(),
            class_weights,
            prior_factors,
            costs: costs.map(<[f64]>::to_vec),
        })
    }

    pub fn classes(&self) -> usize {
        self.class_weights.len()
    }

    /// Fills `out`, rows by classes.
    pub fn probabilities(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        out: &mut [f64],
    ) -> Result<()> {
        require!(out.len() == data.rows() * self.classes(), "the output must be rows by classes");
        let sharpness = [sharpness(spread)?];
        let reduction = self.layer.sums(&sharpness, HOPELESS);
        self.layer.prototypes.reduce(runtime, &reduction, data, out, |sums: &Sums, query, out| {
            let total: f64 = sums.of(query.lane).iter().sum();
            out.iter_mut().zip(sums.of(query.lane)).for_each(|(out, sum)| *out = sum / total);
            self.are_sure(out, exponent_error(query, sums.nearest(query.lane), sharpness[0]))
        })
    }

    /// Fills `out`, rows by classes. Only a class of no weight gets minus infinity.
    pub fn log_probabilities(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        out: &mut [f64],
    ) -> Result<()> {
        require!(out.len() == data.rows() * self.classes(), "the output must be rows by classes");
        let (sharpness, coarsest) = (sharpness(spread)?, self.coarsest_logarithm());
        let reduction = GroupLogSums { values: &self.layer.values, sharpness, hopeless: coarsest };
        self.layer.prototypes.reduce(
            runtime,
            &reduction,
            data,
            out,
            |sums: &LogSums, query, out| {
                let (nearest, logarithms) = log_shares(sums.of(query.lane), sharpness);
                out.iter_mut().zip(&logarithms).for_each(|(out, logarithm)| *out = logarithm.exp());
                let error = exponent_error(query, nearest, sharpness);
                let is_sure = error <= coarsest && self.are_sure(out, error);
                out.copy_from_slice(&logarithms);
                is_sure
            },
        )
    }

    /// Each row's class: the most probable, or the one of least expected cost.
    pub fn decisions(&self, runtime: &Runtime, data: Data, spread: f64) -> Result<Vec<i64>> {
        let mut out = filled(&[data.rows()], 0)?;
        let sharpness = [sharpness(spread)?];
        let reduction = self.layer.sums(&sharpness, HOPELESS);
        self.layer.prototypes.reduce(
            runtime,
            &reduction,
            data,
            &mut out,
            |sums: &Sums, query, out| {
                let error = exponent_error(query, sums.nearest(query.lane), sharpness[0]);
                let (class, is_sure) = self.decide(sums.of(query.lane), self.relative_error(error));
                out[0] = class as i64;
                is_sure
            },
        )?;
        Ok(out)
    }

    /// The logarithm of the mixture's density at each row, in the data's own units.
    pub fn log_densities(&self, runtime: &Runtime, data: Data, spread: f64) -> Result<Vec<f64>> {
        let mut out = filled(&[data.rows()], 0.0)?;
        let (sharpness, coarsest) = ([sharpness(spread)?], self.coarsest_logarithm());
        let log_volume = log_volume(data.columns(), spread, self.log_gain);
        let reduction = self.layer.sums(&sharpness, coarsest);
        self.layer.prototypes.reduce(
            runtime,
            &reduction,
            data,
            &mut out,
            |sums: &Sums, query, out| {
                let nearest = sums.nearest(query.lane);
                let sum = sums.of(query.lane).iter().sum();
                out[0] = log_faded(sum, nearest, sharpness[0]) - self.log_total - log_volume;
                exponent_error(query, nearest, sharpness[0]) <= coarsest
            },
        )?;
        Ok(out)
    }

    /// The exponent error that keeps a logarithm within ten tolerances.
    fn coarsest_logarithm(&self) -> f64 {
        10.0 * self.layer.tolerance / (2.0 * LN_2)
    }

    /// How far one class's sum may be off, from its exponents, its additions and dropped terms.
    fn relative_error(&self, exponent_error: f64) -> f64 {
        // 2^x - 1 is below x up to 1.
        if exponent_error < 1.0 {
            exponent_error + 0.5 * self.layer.tolerance
        } else {
            f64::INFINITY
        }
    }

    /// Whether probabilities are within tolerance, and in the right order where they lead.
    fn are_sure(&self, probabilities: &[f64], exponent_error: f64) -> bool {
        // Moving one sum up and the rest down moves its share by p(1 - p) times the ratio's excess.
        let excess = (2.0 * exponent_error).exp2() - 1.0;
        let (leader, is_clear) = most_probable(probabilities, self.relative_error(exponent_error));
        let doubt = (1.0 - probabilities[leader]).clamp(0.25 * self.layer.tolerance, 0.5);
        is_clear && excess * doubt * (1.0 - doubt) <= 0.7 * self.layer.tolerance
    }

    fn decide(&self, sums: &[f64], error: f64) -> (usize, bool) {
        decide(self.costs.as_deref(), sums, error)
    }

    /// Turns leave-one-out sums into probabilities. Returns what each of the pattern's own
    /// class's and the other classes' sums was multiplied by.
    fn normalise(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> (f64, f64) {
        let class = self.labels[pattern] as usize;
        // Under a fixed prior, the rest of the class takes over the removed weight.
        let remaining = self.class_weights[class] - removed;
        let takes_over = self.prior_factors.is_some() && remaining > 0.0;
        let own = if takes_over { self.class_weights[class] / remaining } else { 1.0 };
        sums[class] *= own;
        let total: f64 = sums.iter().sum();
        let rest = if total > 0.0 { 1.0 / total } else { 0.0 };
        sums.iter_mut().for_each(|sum| *sum *= rest);
        (own * rest, rest)
    }
}

/// The class to answer, and whether sums that are off by `error` would give the same.
pub(super) fn decide(costs: Option<&[f64]>, sums: &[f64], error: f64) -> (usize, bool) {
    let Some(costs) = costs else { return most_probable(sums, error) };
    let rows = || costs.chunks_exact(sums.len()).zip(sums).filter(|(_, sum)| **sum > 0.0);
    let expected = |answer: usize| rows().map(|(costs, sum)| costs[answer] * sum).sum::<f64>();
    let priced = (0..sums.len()).map(|answer| (expected(answer), answer));
    let (_, best) = priced.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a class");
    let is_beaten = |other: usize| {
        let extra = rows().map(|(costs, sum)| (costs[other] - costs[best]) * sum);
        extra.map(|extra| extra - error * extra.abs()).sum::<f64>() > 0.0
    };
    (best, (0..sums.len()).filter(|&other| other != best).all(is_beaten))
}

/// The nearest separation of all, and the logarithm of each class's share of the total.
pub(super) fn log_shares(classes: &[Scaled], sharpness: f64) -> (f64, Vec<f64>) {
    let nearest = classes.iter().map(|class| class.nearest).fold(f64::INFINITY, f64::min);
    let logarithm = |class: &Scaled| log_faded(class.sum, class.nearest - nearest, sharpness);
    let mut logarithms: Vec<f64> = classes.iter().map(logarithm).collect();
    let log_total = logarithms.iter().map(|logarithm| logarithm.exp()).sum::<f64>().ln();
    logarithms.iter_mut().for_each(|logarithm| *logarithm -= log_total);
    (nearest, logarithms)
}

/// The logarithm of a sum that is in units of the term at `separation`.
pub(super) fn log_faded(sum: f64, separation: f64, sharpness: f64) -> f64 {
    sum.ln() - (separation * sharpness * LN_2).min(f64::MAX)
}

/// The logarithm of the kernel's integral, which is spread · √(π / ln 2) along each feature.
pub(super) fn log_volume(features: usize, spread: f64, log_gain: f64) -> f64 {
    features as f64 * (spread.ln() + 0.5 * (PI / LN_2).ln()) - log_gain
}

/// The first of the largest, and whether it leads by more than a relative `error` in each.
fn most_probable(sums: &[f64], error: f64) -> (usize, bool) {
    let (mut leader, mut runner_up) = (0, 0f64);
    for (class, &sum) in sums.iter().enumerate().skip(1) {
        runner_up = runner_up.max(sum.min(sums[leader]));
        leader = if sum > sums[leader] { class } else { leader };
    }
    (leader, runner_up * (1.0 + error) < sums[leader] * (1.0 - error))
}

/// `log₂` of the widest difference between two costs over the narrowest.
fn cost_leverage(costs: &[f64]) -> f64 {
    let mut sorted = costs.to_vec();
    sorted.sort_by(f64::total_cmp);
    let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
    let narrowest = steps.fold(f64::INFINITY, f64::min);
    ((sorted[sorted.len() - 1] - sorted[0]) / narrowest).log2().max(0.0)
}

impl Judged for Pnn {
    fn layer(&self) -> &Layer {
        &self.layer
    }

    fn importance(&self, pattern: usize) -> f64 {
        self.prior_factors.as_ref().map_or(1.0, |factors| factors[self.labels[pattern] as usize])
    }

    fn add_own(&self, pattern: usize, weight: f64, sums: &mut [f64]) {
        sums[self.labels[pattern] as usize] +=
            weight * self.importance(pattern) / self.layer.unit_weight;
    }

    fn verdict(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> Verdict {
        let truth = self.labels[pattern] as usize;
        let met_any = self.normalise(pattern, removed, sums).1 > 0.0;
        let answer = self.decide(sums, 0.0).0;
        let is_right = met_any && answer == truth;
        let cost = self.costs.as_ref().map(|costs| costs[truth * sums.len() + answer]);
        Verdict {
            score: f64::from(is_right),
            risk: cost.unwrap_or(f64::from(!is_right)),
            squared_error: sums.iter().map(|p| p * p).sum::<f64>() - 2.0 * sums[truth] + 1.0,
        }
    }

    fn slope(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> f64 {
        // Without it, one mislabelled row would outweigh hundreds of good ones.
        const SOFTENING: f64 = 0.02;
        let truth = self.labels[pattern] as usize;
        let (own, rest) = self.normalise(pattern, removed, sums);
        let probability = sums[truth];
        sums.fill(rest * probability / (probability + SOFTENING));
        sums[truth] = own * (probability - 1.0) / (probability + SOFTENING);
        -(probability + SOFTENING).ln()
    }
}
