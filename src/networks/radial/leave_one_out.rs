//! Cross-validating a network on its own patterns, each left out in turn.
//!
//! Identical rows with one target are copies and leave together: a copy left behind would make
//! the narrowest spread look perfect. But in a table of a few categories, which its rows fill many
//! times over, queries will be rows already seen. There repeats are observations, and one leaves.

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use super::{Layer, SINGLE_TOLERANCE, gamma, gather};
use crate::error::{Result, collected, filled, require, reserve};
use crate::matrix::{Data, Matrix};
use crate::pairwise::scatter::Scatter;
use crate::pairwise::sums::{KernelSums, SumError, Sums};
use crate::pairwise::{LeaveOut, Query};
use crate::runtime::Runtime;

/// No pattern that counts has this mark.
const NO_MARK: u32 = u32::MAX >> 2;

/// How well a left-out pattern was answered, or the weighted mean of that over many.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evaluation {
    /// Accuracy, or R².
    pub score: f64,
    /// What the search minimises: the error rate under the priors and costs, or 1 - R².
    pub risk: f64,
    /// The Brier score, which breaks ties in the risk.
    pub squared_error: f64,
}

/// What leave-one-out asks of a network. `sums` lack weight `removed` of `pattern` and its copies.
pub trait Validated: Sync {
    fn layer(&self) -> &Layer;
    /// The sums that it scores rows with.
    fn sums<'a>(&'a self, gammas: &'a [f64], hopeless: f64) -> KernelSums<'a> {
        self.layer().sums(gammas, hopeless)
    }
    /// The factor on a pattern's weight in the risk.
    fn importance(&self, pattern: usize) -> f64;
    /// Adds `weight` of the pattern, at distance zero.
    fn add_own(&self, pattern: usize, weight: f64, sums: &mut [f64]);
    /// Also returns whether any decision that it made holds despite `error`.
    fn evaluate(
        &self,
        pattern: usize,
        removed: f64,
        sums: &mut [f64],
        error: SumError,
    ) -> (Evaluation, bool);
    /// Returns a smooth loss, and replaces each sum by the loss's derivative in it.
    fn loss(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> f64;
}

#[derive(Clone, Copy)]
struct Trial {
    pattern: usize,
    weight: f64,
    /// All of `weight`, or 1.
    removed: f64,
}

/// A sample of patterns to leave out. It does not depend on the order of the rows.
pub struct HeldOut {
    /// Patterns with the same mark leave together.
    marks: Vec<u32>,
    trials: Vec<Trial>,
    /// The trials' rows.
    points: Vec<f64>,
    dims: usize,
}

impl HeldOut {
    pub fn new(
        runtime: &Runtime,
        patterns: Data,
        targets: Data,
        weights: &[f64],
        most: usize,
    ) -> Result<Self> {
        require!(
            [targets.rows(), weights.len()] == [patterns.rows(); 2],
            "one target and one weight a pattern are needed"
        );
        let mut order = collected((0..patterns.rows()).filter(|&row| weights[row] > 0.0))?;
        require!(most > 0 && !order.is_empty(), "there is no pattern to leave out");
        sort(runtime, &mut order, &|a, b| {
            compare(patterns, a, b).then_with(|| compare(targets, a, b))
        })?;
        let cells = || order.chunk_by(|&a, &b| compare(patterns, a, b).is_eq());
        let distinct = collected(cells().map(|same_row| same_row[0]))?;
        let counts_repeats = weights.iter().sum::<f64>() >= 4.0 * distinct.len() as f64
            && fills_its_categories(patterns, &distinct);
        let (mut marks, mut trials) = (filled(&[patterns.rows()], NO_MARK)?, Vec::new());
        for copies in
            cells().flat_map(|same_row| same_row.chunk_by(|&a, &b| compare(targets, a, b).is_eq()))
        {
            copies.iter().for_each(|&copy| marks[copy] = trials.len() as u32);
            let weight: f64 = copies.iter().map(|&copy| weights[copy]).sum();
            let removed = if counts_repeats && weight > 1.5 { 1.0 } else { weight };
            reserve(&mut trials, 1)?;
            trials.push(Trial { pattern: copies[0], weight, removed });
        }
        if trials.len() > most {
            runtime.check()?;
            // Even steps through the order of the targets keep every class's share.
            trials.sort_unstable_by(|a, b| {
                let by_mark = || marks[a.pattern].cmp(&marks[b.pattern]);
                compare(targets, a.pattern, b.pattern).then_with(by_mark)
            });
            trials = collected((0..most).map(|n| trials[(2 * n + 1) * trials.len() / (2 * most)]))?;
        }
        let points = gather(patterns, trials.iter().map(|trial| trial.pattern))?;
        Ok(Self { marks, trials, points, dims: patterns.columns() })
    }

    /// The distances from a few hundred trials to the nearest pattern that stays.
    pub fn nearest(&self, runtime: &Runtime, network: &dyn Validated) -> Result<Vec<f64>> {
        let layer = network.layer();
        let rows: Vec<usize> =
            (0..self.trials.len()).step_by(self.trials.len().div_ceil(256)).collect();
        let leave_out = self.leave_out(layer, rows.iter().map(|&row| &self.trials[row]))?;
        let points = gather(self.data()?, rows.iter().copied())?;
        let reduction = KernelSums { leave_out: Some(&leave_out), ..layer.sums(&[1e305], 0.0) };
        let (data, mut out) =
            (Data::Double(Matrix::new(&points, self.dims)?), vec![0.0; rows.len()]);
        layer.prototypes.reduce_exactly(
            runtime,
            &reduction,
            data,
            &mut out,
            |sums, query, out| {
                out[0] = (2.0 * sums.nearest(query.lane)).sqrt();
                true
            },
        )?;
        Ok(out)
    }

    /// The mean evaluation for each of `spreads`, which must fall. They share every distance.
    pub fn evaluate(
        &self,
        runtime: &Runtime,
        network: &dyn Validated,
        spreads: &[f64],
    ) -> Result<Vec<Evaluation>> {
        require!(!spreads.is_empty() && spreads.is_sorted_by(|a, b| a >= b), "spreads must fall");
        let mut each = filled(&[self.trials.len(), spreads.len()], Evaluation::default())?;
        self.with_sums(runtime, network, spreads, &mut each, &|trial, _, sums, error, out| {
            let is_certain;
            (out[0], is_certain) = network.evaluate(trial.pattern, trial.removed, sums, error);
            is_certain
        })?;
        let total: f64 = self.trials.iter().map(|trial| trial.weight).sum();
        let mut means = vec![Evaluation::default(); spreads.len()];
        for ((trial, share), evaluations) in
            self.trials.iter().zip(self.shares(network)).zip(each.chunks_exact(spreads.len()))
        {
            for (mean, evaluation) in means.iter_mut().zip(evaluations) {
                mean.score += evaluation.score * trial.weight;
                mean.risk += evaluation.risk * share;
                mean.squared_error += evaluation.squared_error * share;
            }
        }
        means.iter_mut().for_each(|mean| mean.score /= total);
        Ok(means)
    }

    /// The mean smooth loss, and its derivative in the logarithm of each feature's width.
    /// `patterns` and `gain` are those that the network was built from.
    pub fn loss_and_gradient(
        &self,
        runtime: &Runtime,
        network: &dyn Validated,
        patterns: Data,
        gain: &[f64],
        spread: f64,
    ) -> Result<(f64, Vec<f64>)> {
        let (layer, dims) = (network.layer(), self.dims);
        require!(
            [patterns.rows(), patterns.columns(), gain.len()] == [self.marks.len(), dims, dims],
            "these are not the network's patterns"
        );
        let width = layer.values.sums() + 2;
        let mut firsts = filled(&[self.trials.len(), width], 0.0)?;
        self.with_sums(
            runtime,
            network,
            &[spread],
            &mut firsts,
            &|trial, nearest, sums, _, out| {
                (out[0], out[1]) = (network.loss(trial.pattern, trial.removed, sums), nearest);
                out[2..].copy_from_slice(sums);
                true
            },
        )?;
        let coefficients =
            collected(firsts.chunks_exact(width).flat_map(|row| &row[1..]).copied())?;
        let here = collected(self.points.iter().enumerate().map(|(at, x)| x * gain[at % dims]))?;
        let there =
            layer.prototypes.by_slot(dims, |n, k| patterns.get(layer.patterns[n], k) * gain[k])?;
        let leave_out = self.leave_out(layer, self.trials.iter())?;
        let scatter = Scatter {
            values: &layer.values,
            gamma: gamma(spread)?,
            // A gradient only steers the search, so it needs few digits.
            bits: (layer.cutoff.rounded + (layer.tolerance / SINGLE_TOLERANCE).log2()).min(1000.0),
            leave_out: Some(&leave_out),
            coefficients: Matrix::new(&coefficients, width - 1)?,
            here: Matrix::new(&here, dims)?,
            there: Matrix::new(&there, dims)?,
        };
        let mut each = filled(&[here.len()], 0.0)?;
        scatter.run(runtime, &layer.prototypes, self.data()?, &mut each)?;
        let (mut loss, mut gradient) = (0.0, filled(&[dims], 0.0)?);
        for ((share, first), each) in
            self.shares(network).zip(firsts.chunks_exact(width)).zip(each.chunks_exact(dims))
        {
            loss += share * first[0];
            let factor = share * scatter.gamma * LN_2;
            gradient.iter_mut().zip(each).for_each(|(sum, each)| *sum += factor * each);
        }
        Ok((loss, gradient))
    }

    pub fn trials(&self) -> usize {
        self.trials.len()
    }

    fn data(&self) -> Result<Data<'_>> {
        Matrix::new(&self.points, self.dims).map(Data::Double)
    }

    /// Each trial's share of the risk.
    fn shares(&self, network: &dyn Validated) -> impl Iterator<Item = f64> {
        let weights =
            self.trials.iter().map(|trial| trial.weight * network.importance(trial.pattern));
        let total = weights.clone().sum::<f64>().max(f64::MIN_POSITIVE);
        weights.map(move |weight| weight / total)
    }

    fn leave_out<'a>(
        &self,
        layer: &Layer,
        trials: impl Iterator<Item = &'a Trial>,
    ) -> Result<LeaveOut> {
        require!(
            layer.patterns.iter().all(|&n| n < self.marks.len()),
            "these are not the network's patterns"
        );
        let by_row: Vec<u32> = trials
            .map(
                |trial| {
                    if trial.removed < trial.weight { NO_MARK } else { self.marks[trial.pattern] }
                },
            )
            .collect();
        LeaveOut::new(&layer.prototypes.by_slot(1, |n, _| self.marks[layer.patterns[n]])?, &by_row)
    }

    /// Calls `write` for each trial and spread, with the nearest separation, the sums, their error
    /// and an equal part of the trial's output. It returns whether the error did no harm.
    #[allow(clippy::type_complexity)]
    fn with_sums<Out: Send + Sync>(
        &self,
        runtime: &Runtime,
        network: &dyn Validated,
        spreads: &[f64],
        out: &mut [Out],
        write: &(dyn Fn(&Trial, f64, &mut [f64], SumError, &mut [Out]) -> bool + Sync),
    ) -> Result<()> {
        let layer = network.layer();
        let gammas = spreads.iter().map(|&spread| gamma(spread)).collect::<Result<Vec<_>>>()?;
        // Comparing spreads needs fewer digits than a prediction. Decisions are certified anyway.
        let coarsest = if spreads.len() > 1 { 0.05 } else { 10.0 * layer.tolerance };
        let (leave_out, count) = (self.leave_out(layer, self.trials.iter())?, layer.values.sums());
        let reduction =
            KernelSums { leave_out: Some(&leave_out), ..network.sums(&gammas, coarsest) };
        let finish = |all: &mut Sums, query: &Query, out: &mut [Out]| {
            let (trial, nearest) = (&self.trials[query.row], all.nearest(query.lane));
            let mut is_certain = true;
            for (index, out) in out.chunks_exact_mut(out.len() / gammas.len()).enumerate() {
                let mut error = all.error(query, index);
                let sums = &mut all.of(query.lane)[index * count..][..count];
                if trial.removed < trial.weight {
                    network.add_own(trial.pattern, -trial.removed, sums);
                    // The error of the whole weight stays with what is left of it.
                    error.relative *= trial.weight / (trial.weight - trial.removed);
                }
                is_certain &= write(trial, nearest, sums, error, out) && error.relative <= coarsest;
            }
            is_certain
        };
        layer.prototypes.reduce(runtime, &reduction, self.data()?, out, finish)
    }
}

/// Whether each column has few values, and the distinct rows are a good part of their
/// combinations: at least the square root of the number that the columns' entropies allow.
fn fills_its_categories(patterns: Data, distinct: &[usize]) -> bool {
    const MOST_CATEGORIES: usize = 32;
    let (rows, mut entropy) = (distinct.len() as f64, 0.0);
    for column in 0..patterns.columns() {
        let mut counts: Vec<(f64, f64)> = Vec::new();
        for value in distinct.iter().map(|&row| patterns.get(row, column)) {
            match counts.iter().position(|&(seen, _)| seen == value) {
                Some(at) => counts[at].1 += 1.0,
                None if counts.len() == MOST_CATEGORIES => return false,
                None => counts.push((value, 1.0)),
            }
        }
        entropy += counts.iter().map(|(_, count)| count / rows * (rows / count).ln()).sum::<f64>();
        if entropy > 2.0 * rows.ln() + 1e-9 {
            return false;
        }
    }
    true
}

/// Orders two rows as a dictionary would.
fn compare(data: Data, a: usize, b: usize) -> Ordering {
    match data {
        Data::Single(matrix) => matrix.row(a).partial_cmp(matrix.row(b)),
        Data::Double(matrix) => matrix.row(a).partial_cmp(matrix.row(b)),
    }
    .unwrap_or(Ordering::Equal)
}

/// Sorts in pieces short enough for a cancellation to be seen between them.
fn sort(
    runtime: &Runtime,
    rows: &mut [usize],
    order: &dyn Fn(usize, usize) -> Ordering,
) -> Result<()> {
    runtime.check()?;
    if rows.len() <= 1 << 16 {
        rows.sort_unstable_by(|&a, &b| order(a, b));
        return Ok(());
    }
    let (low, _, high) = rows.select_nth_unstable_by(rows.len() / 2, |&a, &b| order(a, b));
    sort(runtime, low, order).and_then(|()| sort(runtime, high, order))
}
