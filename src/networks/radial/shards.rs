//! Networks whose patterns are kept on several workers. Each shard is an ordinary network that
//! gives a *partial* row for each query; partial rows merge, and the last is finished.
//!
//! The shards share one gain, and their weights, priors included, add up to 1 over all of them.

use std::f64::consts::LN_2;

use super::decision::{Regrets, decide_by_merits};
use super::pnn::{log_faded, log_total, log_volume};
use super::{DROPPED, Floor, Grnn, Pnn, SINGLE_TOLERANCE, Validated, gamma};
use crate::error::{Error, Result, collected, copied, filled, require};
use crate::kernels::simd::Level;
use crate::matrix::{Data, Matrix};
use crate::pairwise::log_sums::{GroupLogSums, LogSums, Scaled};
use crate::pairwise::sums::{Cutoff, KernelSums, SumError, Sums, shares};
use crate::pairwise::{LeaveOut, Query};
use crate::runtime::Runtime;

/// The relative error of rough sums. They settle every lead of more than 1%.
const ROUGH: f64 = 1.0 / 256.0;

/// A shard cannot see how close the final call is, so the caller says how precise to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accuracy {
    Rough,
    WithinTolerance,
    Exact,
}

/// What a partial row holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The nearest separation, then each class's sum in units of the term there.
    Sums(Accuracy),
    /// Such a separation and sum for each class by itself.
    LogSums,
    /// Such a separation and the sum of the weights, then for each output a centre and the mean's
    /// offset from it.
    Means,
}

impl Kind {
    /// The length of a partial row, for this many classes or outputs.
    pub fn width(self, count: usize) -> usize {
        match self {
            Self::Sums(_) => 1 + count,
            Self::LogSums => 2 * count,
            Self::Means => 2 + 2 * count,
        }
    }

    /// The number of classes or outputs in `partial`.
    pub fn count(self, partial: Matrix<f64>) -> Result<usize> {
        let count =
            partial.columns().saturating_sub(self.width(0)) / (self.width(1) - self.width(0));
        require!(count > 0 && self.width(count) == partial.columns(), "these are not {self:?}");
        Ok(count)
    }
}

/// What a shard must allow for that was not known when it was packed.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub leave_out: Option<&'a LeaveOut>,
    /// How much more one class's terms will count than another's, in bits.
    pub leverage: f64,
}

impl Scope<'_> {
    fn deepened(self, cutoff: Cutoff) -> Cutoff {
        Cutoff { rounded: cutoff.rounded + self.leverage, exact: cutoff.exact + self.leverage }
    }
}

impl Pnn {
    pub fn partial(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        kind: Kind,
        scope: Scope,
    ) -> Result<Vec<f64>> {
        let (layer, gamma) = (self.layer(), gamma(spread)?);
        let mut out = filled(&[data.rows(), kind.width(self.classes())], 0.0)?;
        match kind {
            Kind::Sums(accuracy) => {
                // Sums that are off by a relative `r` move a probability by `r / 2` at the most.
                // Dropped terms are a small share of each shard's total, and so of the whole.
                let coarsest =
                    if accuracy == Accuracy::Rough { ROUGH } else { 1.4 * layer.tolerance };
                let gammas = std::slice::from_ref(&gamma);
                let reduction = match accuracy {
                    Accuracy::Exact => self.sums_to_decide(gammas, coarsest),
                    _ => layer.sums(gammas, coarsest),
                };
                let cutoff = scope.deepened(reduction.cutoff);
                let reduction = KernelSums { cutoff, leave_out: scope.leave_out, ..reduction };
                let write = |sums: &mut Sums, query: &Query, out: &mut [f64]| {
                    out[0] = sums.nearest(query.lane);
                    for (out, sum) in out[1..].iter_mut().zip(sums.of(query.lane)) {
                        *out = *sum * layer.unit_weight;
                    }
                    sums.error(query, 0).relative <= coarsest
                };
                if accuracy == Accuracy::Exact {
                    layer.prototypes.reduce_exactly(runtime, &reduction, data, &mut out, write)?;
                } else {
                    layer.prototypes.reduce(runtime, &reduction, data, &mut out, write)?;
                }
            }
            Kind::LogSums => {
                let write = |sums: &mut LogSums, query: &Query, out: &mut [f64]| {
                    let classes = sums.of(query.lane).iter().copied();
                    for (out, class) in out.chunks_exact_mut(2).zip(classes.clone()) {
                        out.copy_from_slice(&[class.nearest, class.sum * layer.unit_weight]);
                    }
                    let (nearest, log_total) = log_total(classes.clone(), gamma);
                    let shares = classes.map(|class| log_faded(class, nearest, gamma) - log_total);
                    let shares = shares.map(|share| (share + scope.leverage * LN_2).min(0.0));
                    self.logarithms_are_certain(sums, query, nearest, shares)
                };
                let reduction = GroupLogSums { leave_out: scope.leave_out, ..self.log_sums(gamma) };
                layer.prototypes.reduce(runtime, &reduction, data, &mut out, write)?;
            }
            Kind::Means => return Err(Error::Invalid("a PNN has no means".into())),
        }
        Ok(out)
    }
}

impl Grnn {
    pub fn partial(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        kind: Kind,
        scope: Scope,
    ) -> Result<Vec<f64>> {
        require!(kind == Kind::Means, "a GRNN has no class sums");
        let mut out = filled(&[data.rows(), kind.width(self.outputs())], 0.0)?;
        self.with_sums(runtime, data, spread, Some(scope), &mut out, |sums, nearest, out| {
            out[..2].copy_from_slice(&[nearest, self.layer().unit_weight * sums[0]]);
            for ((out, output), sum) in out[2..].chunks_mut(2).zip(&self.outputs).zip(&sums[1..]) {
                out.copy_from_slice(&[output.centre, sum / sums[0] * output.unit]);
            }
        })?;
        Ok(out)
    }
}

/// The partial rows of the same queries over all the shards behind `parts`.
pub fn merge(kind: Kind, parts: &[Matrix<f64>], spread: f64) -> Result<Vec<f64>> {
    require!(!parts.is_empty(), "there is nothing to merge");
    let (first, gamma) = (parts[0], gamma(spread)?);
    let width = kind.width(kind.count(first)?);
    let mut merged = copied(first.values())?;
    for part in &parts[1..] {
        require!((part.rows(), part.columns()) == (first.rows(), width), "the shapes differ");
        for (own, more) in merged.chunks_exact_mut(width).zip(part.values().chunks_exact(width)) {
            match kind {
                Kind::Sums(_) => merge_sums(own, more, gamma),
                Kind::LogSums => merge_log_sums(own, more, gamma),
                Kind::Means => merge_means(own, more, gamma),
            }
        }
    }
    Ok(merged)
}

fn merge_sums(own: &mut [f64], more: &[f64], gamma: f64) {
    let [keep, add] = shares(gamma, own[0], more[0]);
    own[0] = own[0].min(more[0]);
    own.iter_mut().zip(more).skip(1).for_each(|(own, more)| *own = *own * keep + more * add);
}

fn scaled(pair: &[f64]) -> Scaled {
    Scaled { nearest: pair[0], sum: pair[1] }
}

fn merge_log_sums(own: &mut [f64], more: &[f64], gamma: f64) {
    for (own, more) in own.chunks_exact_mut(2).zip(more.chunks_exact(2)) {
        let mut class = scaled(own);
        class.add(scaled(more), gamma);
        own.copy_from_slice(&[class.nearest, class.sum]);
    }
}

fn merge_means(own: &mut [f64], more: &[f64], gamma: f64) {
    let [keep, add] = shares(gamma, own[0], more[0]);
    let (kept, added) = (own[1] * keep, more[1] * add);
    (own[0], own[1]) = (own[0].min(more[0]), kept + added);
    let minor = kept.min(added) / own[1];
    for (own, more) in own[2..].chunks_exact_mut(2).zip(more[2..].chunks_exact(2)) {
        // The heavier side's centre stays, so that a faint shard of huge targets costs no digits.
        let (heavy, light) = if kept >= added { (&*own, more) } else { (more, &*own) };
        let gap = (light[0] - heavy[0]) + (light[1] - heavy[1]);
        let pooled = [heavy[0], heavy[1] + minor * gap];
        own.copy_from_slice(&pooled);
    }
}

/// A PNN's merged partial rows, with `floor` in them.
pub fn lifted(kind: Kind, merged: Matrix<f64>, spread: f64, floor: &Floor) -> Result<Vec<f64>> {
    let (mut rows, gamma) = (copied(merged.values())?, gamma(spread)?);
    for row in rows.chunks_exact_mut(kind.width(kind.count(merged)?)) {
        match kind {
            Kind::LogSums => floor.lift_scaled(row, gamma),
            _ => floor.lift(&mut row[1..]),
        }
    }
    Ok(rows)
}

/// Rows by classes, from [`Kind::Sums`].
pub fn probabilities(sums: Matrix<f64>) -> Result<Vec<f64>> {
    let rows = sums.values().chunks_exact(sums.columns()).flat_map(|row| {
        let total: f64 = row[1..].iter().sum();
        row[1..].iter().map(move |sum| sum / total)
    });
    collected(rows)
}

/// Rows by classes, from [`Kind::LogSums`].
pub fn log_probabilities(sums: Matrix<f64>, spread: f64) -> Result<Vec<f64>> {
    let (gamma, _) = (gamma(spread)?, Kind::LogSums.count(sums)?);
    let rows = sums.values().chunks_exact(sums.columns()).flat_map(|row| {
        let classes = row.chunks_exact(2).map(scaled);
        let (nearest, log_total) = log_total(classes.clone(), gamma);
        classes.map(move |class| log_faded(class, nearest, gamma) - log_total)
    });
    collected(rows)
}

/// From [`Kind::Sums`].
pub fn log_densities(sums: Matrix<f64>, spread: f64, gain: &[f64]) -> Result<Vec<f64>> {
    let gamma = gamma(spread)?;
    let log_volume = log_volume(gain.len(), spread, gain.iter().map(|gain| gain.ln()).sum());
    let rows = sums.values().chunks_exact(sums.columns());
    let totals = rows.map(|row| Scaled { nearest: row[0], sum: row[1..].iter().sum() });
    collected(totals.map(|total| log_faded(total, 0.0, gamma) - log_volume))
}

/// Each row's class, or −1 where only exact sums can tell.
pub fn decisions(
    level: Level,
    sums: Matrix<f64>,
    kind: Kind,
    costs: Option<&[f64]>,
) -> Result<Vec<i64>> {
    require!(matches!(kind, Kind::Sums(_)), "decisions need class sums");
    let classes = kind.count(sums)?;
    let regrets = costs.map(|costs| Regrets::new(costs, classes)).transpose()?;
    // Twice what the shards, which were built with the same costs, can have dropped.
    let leverage = regrets.as_ref().map_or(0.0, Regrets::leverage);
    let dropped = 2.0 * DROPPED * SINGLE_TOLERANCE * (-leverage).exp2();
    let rows = sums.values().chunks_exact(sums.columns());
    let mut merits = filled(&[sums.rows(), classes], 0.0)?;
    merits
        .chunks_exact_mut(classes)
        .zip(rows.clone())
        .for_each(|(to, row)| to.copy_from_slice(&row[1..]));
    regrets.as_ref().inspect(|regrets| regrets.weigh(level, &mut merits));
    let answer = |(row, merits): (&[f64], &[f64])| {
        let absolute = dropped * row[1..].iter().sum::<f64>();
        // The hundredth more is for the roundings of merging.
        let error = SumError { relative: 1.01 * ROUGH, absolute };
        let decision = decide_by_merits(regrets.as_ref(), merits, error);
        let is_final = decision.is_certain || kind == Kind::Sums(Accuracy::Exact);
        if is_final { decision.class as i64 } else { -1 }
    };
    collected(rows.zip(merits.chunks_exact(classes)).map(answer))
}

/// Rows by outputs, from [`Kind::Means`]. `bounds` has each output's lowest and highest.
pub fn means(partial: Matrix<f64>, bounds: &[(f64, f64)]) -> Result<Vec<f64>> {
    require!(Kind::Means.count(partial)? == bounds.len(), "one pair of bounds an output is needed");
    let rows = partial.values().chunks_exact(partial.columns());
    let outputs = rows.flat_map(|row| row[2..].chunks_exact(2).zip(bounds));
    collected(outputs.map(|(own, &(low, high))| (own[0] + own[1]).max(low).min(high)))
}
