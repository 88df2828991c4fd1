//! Networks whose patterns are kept in several places. Each shard is an ordinary network that
//! gives a *partial* row for each query; partial rows merge, and the last is finished.
//!
//! The shards share one gain, and their weights, priors included, add up to 1 over all of them.

use super::pnn::{decide, log_faded, log_shares, log_volume};
use super::{Grnn, Judged, Pnn, exponent_error, sharpness};
use crate::error::{Error, Result, filled, require};
use crate::matrix::{Data, Matrix};
use crate::pairwise::Query;
use crate::pairwise::log_sums::{GroupLogSums, LogSums, Scaled};
use crate::pairwise::sums::{Sums, shares};
use crate::runtime::Runtime;

/// The exponent error, in bits, of rough sums. They settle every lead of more than 1%.
const ROUGH: f64 = 1.0 / 256.0;
/// Exact sums this close differ only by the order of their additions, and count as a tie.
const TIE: f64 = 1e-13;

/// A shard cannot see how close the final call is, so the caller says how precise to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Care {
    Rough,
    WithinTolerance,
    Exact,
}

/// What a partial row holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The nearest separation, then each class's sum in units of the term there.
    Sums(Care),
    /// Such a separation and sum for each class by itself.
    LogSums,
    /// Such a separation and the sum of the weights, then for each output a centre, the mean's
    /// offset from it, and the deviation (zero unless it is asked for).
    Moments { deviations: bool },
}

impl Kind {
    /// The length of a partial row, for this many classes or outputs.
    pub fn width(self, count: usize) -> usize {
        match self {
            Self::Sums(_) => 1 + count,
            Self::LogSums => 2 * count,
            Self::Moments { .. } => 2 + 3 * count,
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

impl Pnn {
    pub fn partial(
        &self,
        runtime: &Runtime,
        data: Data,
        spread: f64,
        kind: Kind,
    ) -> Result<Vec<f64>> {
        let (layer, sharpness) = (self.layer(), sharpness(spread)?);
        let mut out = filled(&[data.rows(), kind.width(self.classes())], 0.0)?;
        // An exponent error of e bits moves a probability by 0.35 e at the most.
        let coarsest = if kind == Kind::Sums(Care::Rough) { ROUGH } else { layer.tolerance };
        let is_sure =
            |query: &Query, nearest| exponent_error(query, nearest, sharpness) <= coarsest;
        match kind {
            Kind::Sums(care) => {
                let reduction = layer.sums(std::slice::from_ref(&sharpness), coarsest);
                let write = |sums: &Sums, query: &Query, out: &mut [f64]| {
                    out[0] = sums.nearest(query.lane);
                    for (out, sum) in out[1..].iter_mut().zip(sums.of(query.lane)) {
                        *out = sum * layer.unit_weight;
                    }
                    is_sure(query, out[0])
                };
                if care == Care::Exact {
                    layer.prototypes.reduce_exactly(runtime, &reduction, data, &mut out, write)?;
                } else {
                    layer.prototypes.reduce(runtime, &reduction, data, &mut out, write)?;
                }
            }
            Kind::LogSums => {
                let reduction =
                    GroupLogSums { values: &layer.values, sharpness, hopeless: coarsest };
                let write = |sums: &LogSums, query: &Query, out: &mut [f64]| {
                    let mut nearest = f64::INFINITY;
                    for (out, class) in out.chunks_exact_mut(2).zip(sums.of(query.lane)) {
                        out.copy_from_slice(&[class.nearest, class.sum * layer.unit_weight]);
                        nearest = nearest.min(class.nearest);
                    }
                    is_sure(query, nearest)
                };
                layer.prototypes.reduce(runtime, &reduction, data, &mut out, write)?;
            }
            Kind::Moments { .. } => return Err(Error::Invalid("a PNN has no moments".into())),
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
    ) -> Result<Vec<f64>> {
        let Kind::Moments { deviations } = kind else {
            return Err(Error::Invalid("a GRNN has no class sums".into()));
        };
        let count = self.outputs();
        let mut means = filled(&[data.rows(), count], 0.0)?;
        let mut variances = filled(&[data.rows(), count], 0.0)?;
        let wanted = deviations.then_some(&mut variances[..]);
        let firsts = self.scaled_moments(runtime, data, spread, &mut means, wanted)?;
        let mut out = filled(&[data.rows(), kind.width(count)], 0.0)?;
        for (row, out) in out.chunks_exact_mut(kind.width(count)).enumerate() {
            let first = &firsts[row * (count + 2)..];
            out[..2].copy_from_slice(&[first[0], self.layer().unit_weight / first[1]]);
            for (k, (out, output)) in out[2..].chunks_exact_mut(3).zip(&self.outputs).enumerate() {
                let (mean, variance) = (means[row * count + k], variances[row * count + k]);
                let moments = [output.centre, mean * output.unit, variance.sqrt() * output.unit];
                out.copy_from_slice(&moments);
            }
        }
        Ok(out)
    }
}

/// The partial rows of the same queries over all the shards behind `parts`.
pub fn merge(kind: Kind, parts: &[Matrix<f64>], spread: f64) -> Result<Vec<f64>> {
    require!(!parts.is_empty(), "there is nothing to merge");
    let (first, sharpness) = (parts[0], sharpness(spread)?);
    let width = kind.width(kind.count(first)?);
    let mut merged = first.values().to_vec();
    for part in &parts[1..] {
        require!((part.rows(), part.columns()) == (first.rows(), width), "the shapes differ");
        for (own, more) in merged.chunks_exact_mut(width).zip(part.values().chunks_exact(width)) {
            match kind {
                Kind::Sums(_) => merge_sums(own, more, sharpness),
                Kind::LogSums => merge_log_sums(own, more, sharpness),
                Kind::Moments { .. } => merge_moments(own, more, sharpness),
            }
        }
    }
    Ok(merged)
}

fn merge_sums(own: &mut [f64], more: &[f64], sharpness: f64) {
    let [keep, add] = shares(sharpness, own[0], more[0]);
    own[0] = own[0].min(more[0]);
    own.iter_mut().zip(more).skip(1).for_each(|(own, more)| *own = *own * keep + more * add);
}

fn scaled(pair: &[f64]) -> Scaled {
    Scaled { nearest: pair[0], sum: pair[1] }
}

fn merge_log_sums(own: &mut [f64], more: &[f64], sharpness: f64) {
    for (own, more) in own.chunks_exact_mut(2).zip(more.chunks_exact(2)) {
        let mut class = scaled(own);
        class.add(scaled(more), sharpness);
        own.copy_from_slice(&[class.nearest, class.sum]);
    }
}

/// Pooled variance: that within each side, and that between their means. No term is subtracted.
fn merge_moments(own: &mut [f64], more: &[f64], sharpness: f64) {
    let [keep, add] = shares(sharpness, own[0], more[0]);
    let (kept, added) = (own[1] * keep, more[1] * add);
    (own[0], own[1]) = (own[0].min(more[0]), kept + added);
    let (major, minor) = (kept.max(added) / own[1], kept.min(added) / own[1]);
    for (own, more) in own[2..].chunks_exact_mut(3).zip(more[2..].chunks_exact(3)) {
        // The heavier side's centre stays, so that a faint shard of huge targets costs no digits.
        let (heavy, light) = if kept >= added { (&*own, more) } else { (more, &*own) };
        let gap = (light[0] - heavy[0]) + (light[1] - heavy[1]);
        let within = (major.sqrt() * heavy[2]).hypot(minor.sqrt() * light[2]);
        let pooled = [heavy[0], heavy[1] + minor * gap, within.hypot((major * minor).sqrt() * gap)];
        own.copy_from_slice(&pooled);
    }
}

/// Rows by classes, from [`Kind::Sums`].
pub fn probabilities(sums: Matrix<f64>) -> Vec<f64> {
    let rows = sums.values().chunks_exact(sums.columns()).flat_map(|row| {
        let total: f64 = row[1..].iter().sum();
        row[1..].iter().map(move |sum| sum / total)
    });
    rows.collect()
}

/// Rows by classes, from [`Kind::LogSums`].
pub fn log_probabilities(sums: Matrix<f64>, spread: f64) -> Result<Vec<f64>> {
    let (sharpness, _) = (sharpness(spread)?, Kind::LogSums.count(sums)?);
    let rows = sums.values().chunks_exact(sums.columns()).flat_map(|row| {
        log_shares(&row.chunks_exact(2).map(scaled).collect::<Vec<_>>(), sharpness).1
    });
    Ok(rows.collect())
}

/// From [`Kind::Sums`].
pub fn log_densities(sums: Matrix<f64>, spread: f64, gain: &[f64]) -> Result<Vec<f64>> {
    let sharpness = sharpness(spread)?;
    let log_volume = log_volume(gain.len(), spread, gain.iter().map(|gain| gain.ln()).sum());
    let rows = sums.values().chunks_exact(sums.columns());
    Ok(rows.map(|row| log_faded(row[1..].iter().sum(), row[0], sharpness) - log_volume).collect())
}

/// Each row's class, or −1 where only exact sums can tell.
pub fn decisions(sums: Matrix<f64>, kind: Kind, costs: Option<&[f64]>) -> Result<Vec<i64>> {
    require!(matches!(kind, Kind::Sums(_)), "decisions need class sums");
    let classes = kind.count(sums)?;
    require!(costs.is_none_or(|c| c.len() == classes * classes), "costs are classes by classes");
    let answer = |row: &[f64]| {
        // 2^ROUGH - 1 is 0.7 ROUGH, which leaves room for additions and dropped terms.
        let (class, is_sure) = decide(costs, &row[1..], ROUGH);
        match (is_sure, kind) {
            (true, _) => class as i64,
            (false, Kind::Sums(Care::Exact)) => first_tied(costs, &row[1..], class) as i64,
            (false, _) => -1,
        }
    };
    Ok(sums.values().chunks_exact(sums.columns()).map(answer).collect())
}

/// The lowest class that is as good an answer as `best`.
fn first_tied(costs: Option<&[f64]>, sums: &[f64], best: usize) -> usize {
    let is_tied = |&other: &usize| {
        let Some(costs) = costs else { return sums[other] >= sums[best] * (1.0 - TIE) };
        let rows = costs.chunks_exact(sums.len()).zip(sums);
        let extra = rows.map(|(costs, sum)| (costs[other] - costs[best]) * sum);
        extra.map(|extra| extra - TIE * extra.abs()).sum::<f64>() <= 0.0
    };
    (0..best).find(is_tied).unwrap_or(best)
}

/// Both rows by outputs, from [`Kind::Moments`]. `bounds` has each output's lowest and highest.
pub fn means_and_deviations(
    moments: Matrix<f64>,
    bounds: &[(f64, f64)],
) -> Result<(Vec<f64>, Vec<f64>)> {
    let count = Kind::Moments { deviations: true }.count(moments)?;
    require!(count == bounds.len(), "one pair of bounds an output is needed");
    let rows = moments.values().chunks_exact(moments.columns());
    let outputs = rows.flat_map(|row| row[2..].chunks_exact(3).zip(bounds));
    Ok(outputs.map(|(own, &(low, high))| ((own[0] + own[1]).max(low).min(high), own[2])).unzip())
}
