//! Judging a network on its own patterns, each left out in turn.
//!
//! Identical rows with one target are copies and leave together: a copy left behind would make
//! the narrowest spread look perfect. But in a table of a few categories, which its rows fill many
//! times over, queries will be rows already seen. There repeats are observations, and one leaves.

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use super::{Layer, exponent_error, gather, sharpness};
use crate::error::{Result, require};
use crate::matrix::{Data, Matrix};
use crate::pairwise::LeaveOut;
use crate::pairwise::scatter::Scatter;
use crate::pairwise::sums::{KernelSums, Sums};
use crate::runtime::Runtime;

/// No pattern that counts has this mark.
const NO_MARK: u32 = u32::MAX >> 2;

/// How well a left-out pattern was answered, or the weighted mean of that over many.
#[derive(Debug, Clone, Copy, Default)]
pub struct Verdict {
    /// Accuracy, or R².
    pub score: f64,
    /// What the search minimises: the error rate under the priors and costs, or 1 - R².
    pub risk: f64,
    /// The Brier score, which breaks ties in the risk.
    pub squared_error: f64,
}

/// What leave-one-out asks of a network. `sums` lack weight `removed` of `pattern` and its copies.
pub trait Judged: Sync {
    fn layer(&self) -> &Layer;
    /// The factor on a pattern's weight in the risk.
    fn importance(&self, pattern: usize) -> f64;
    /// Adds `weight` of the pattern, at distance zero.
    fn add_own(&self, pattern: usize, weight: f64, sums: &mut [f64]);
    fn verdict(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> Verdict;
    /// Returns a smooth loss, and replaces each sum by the loss's derivative in it.
    fn slope(&self, pattern: usize, removed: f64, sums: &mut [f64]) -> f64;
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
        let mut order: Vec<usize> =
            (0..patterns.rows()).filter(|&row| weights[row] > 0.0).collect();
        require!(most > 0 && !order.is_empty(), "there is no pattern to leave out");
        sort(runtime, &mut order, &|a, b| {
            compare(patterns, a, b).then_with(|| compare(targets, a, b))
        })?;
        let cells = || order.chunk_by(|&a, &b| compare(patterns, a, b).is_eq());
        let distinct: Vec<usize> = cells().map(|same_row| same_row[0]).collect();
        let counts_repeats = weights.iter().sum::<f64>() >= 4.0 * distinct.len() as f64
            && fills_its_categories(patterns, &distinct);
        let (mut marks, mut trials) = (vec![NO_MARK; patterns.rows()], Vec::new());
        for copies in
            cells().flat_map(|same_row| same_row.chunk_by(|&a, &b| compare(targets, a, b).is_eq()))
        {
            copies.iter().for_each(|&copy| marks[copy] = trials.len() as u32);
            let weight: f64 = copies.iter().map(|&copy| weights[copy]).sum();
            let removed = if counts_repeats && weight > 1.5 { 1.0 } else { weight };
            trials.push(Trial { pattern: copies[0], weight, removed });
        }
        if trials.len() > most {
            runtime.check()?;
            // Even steps through the order of the targets keep every class's share.
            trials.sort_by(|a, b| compare(targets, a.pattern, b.pattern));
            trials = (0..most).map(|n| trials[(2 * n + 1) * trials.len() / (2 * most)]).collect();
        }
        let rows: Vec<usize> = trials.iter().map(|trial| trial.pattern).collect();
        Ok(Self { marks, trials, points: gather(patterns, &rows), dims: patterns.columns() })
    }

    /// The distances from a few hundred trials to the nearest pattern that stays.
    pub fn nearest(&self, runtime: &Runtime, network: &dyn Judged) -> Result<Vec<f64>> {
        let layer = network.layer();
        let rows: Vec<usize> =
            (0..self.trials.len()).step_by(self.trials.len().div_ceil(256)).collect();
        let leave_out = self.leave_out(layer, rows.iter().map(|&row| &self.trials[row]))?;
        let points = gather(self.data()?, &rows);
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

    /// The mean verdict for each of `spreads`, which must fall. They share every distance.
    pub fn verdicts(
        &self,
        runtime: &Runtime,
        network: &dyn Judged,
        spreads: &[f64],
    ) -> Result<Vec<Verdict>> {
        require!(!spreads.is_empty() && spreads.is_sorted_by(|a, b| a >= b), "spreads must fall");
        let mut each = vec![Verdict::default(); self.trials.len() * spreads.len()];
        self.with_sums(runtime, network, spreads, &mut each, &|trial, _, sums, out| {
            for (sums, out) in sums.chunks_exact_mut(network.layer().values.sums()).zip(out) {
                *out = network.verdict(trial.pattern, trial.removed, sums);
            }
        })?;
        let total: f64 = self.trials.iter().map(|trial| trial.weight).sum();
        let mut means = vec![Verdict::default(); spreads.len()];
        for ((trial, share), verdicts) in
            self.trials.iter().zip(self.shares(network)).zip(each.chunks_exact(spreads.len()))
        {
            for (mean, verdict) in means.iter_mut().zip(verdicts) {
                mean.score += verdict.score * trial.weight;
                mean.risk += verdict.risk * share;
                mean.squared_error += verdict.squared_error * share;
            }
        }
        means.iter_mut().for_each(|mean| mean.score /= total);
        Ok(means)
    }

    /// The mean smooth loss, and its derivative in the logarithm of each feature's width.
    /// `patterns` and `gain` are those that the network was built from.
    pub fn slope(
        &self,
        runtime: &Runtime,
        network: &dyn Judged,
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
        let mut firsts = vec![0.0; self.trials.len() * width];
        self.with_sums(runtime, network, &[spread], &mut firsts, &|trial, nearest, sums, out| {
            (out[0], out[1]) = (network.slope(trial.pattern, trial.removed, sums), nearest);
            out[2..].copy_from_slice(sums);
        })?;
        let coefficients: Vec<f64> =
            firsts.chunks_exact(width).flat_map(|row| &row[1..]).copied().collect();
        let here: Vec<f64> =
            self.points.iter().zip(gain.iter().cycle()).map(|(x, gain)| x * gain).collect();
        let there =
            layer.prototypes.by_slot(dims, |n, k| patterns.get(layer.patterns[n], k) * gain[k]);
        let leave_out = self.leave_out(layer, self.trials.iter())?;
        let scatter = Scatter {
            values: &layer.values,
            sharpness: sharpness(spread)?,
            bits: layer.values.bits::<f32>(),
            leave_out: Some(&leave_out),
            coefficients: Matrix::new(&coefficients, width - 1)?,
            here: Matrix::new(&here, dims)?,
            there: Matrix::new(&there, dims)?,
        };
        let mut each = vec![0.0; here.len()];
        scatter.run(runtime, &layer.prototypes, self.data()?, &mut each)?;
        let (mut loss, mut gradient) = (0.0, vec![0.0; dims]);
        for ((share, first), each) in
            self.shares(network).zip(firsts.chunks_exact(width)).zip(each.chunks_exact(dims))
        {
            loss += share * first[0];
            let factor = share * scatter.sharpness * LN_2;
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
    fn shares(&self, network: &dyn Judged) -> impl Iterator<Item = f64> {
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
        Ok(LeaveOut::new(
            &layer.prototypes.by_slot(1, |n, _| self.marks[layer.patterns[n]]),
            &by_row,
        ))
    }

    #[allow(clippy::type_complexity)]
    fn with_sums<Out: Send + Sync>(
        &self,
        runtime: &Runtime,
        network: &dyn Judged,
        spreads: &[f64],
        out: &mut [Out],
        write: &(dyn Fn(&Trial, f64, &mut [f64], &mut [Out]) + Sync),
    ) -> Result<()> {
        let layer = network.layer();
        let sharpness =
            spreads.iter().map(|&spread| sharpness(spread)).collect::<Result<Vec<_>>>()?;
        // Comparing spreads needs fewer digits than a prediction.
        let coarsest = if spreads.len() > 1 { 0.05 } else { 10.0 * layer.tolerance };
        let leave_out = self.leave_out(layer, self.trials.iter())?;
        let reduction =
            KernelSums { leave_out: Some(&leave_out), ..layer.sums(&sharpness, coarsest) };
        layer.prototypes.reduce(
            runtime,
            &reduction,
            self.data()?,
            out,
            |sums: &Sums, query, out| {
                let (trial, nearest) = (&self.trials[query.row], sums.nearest(query.lane));
                let mut sums = sums.of(query.lane).to_vec();
                for sums in sums
                    .chunks_exact_mut(layer.values.sums())
                    .filter(|_| trial.removed < trial.weight)
                {
                    network.add_own(trial.pattern, -trial.removed, sums);
                }
                write(trial, nearest, &mut sums, out);
                exponent_error(query, nearest, sharpness[sharpness.len() - 1]) <= coarsest
            },
        )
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
