//! The local scale of a network's errors, for normalised conformal intervals (Papadopoulos,
//! Gammerman and Vovk, "Normalized nonconformity measures for regression conformal prediction",
//! 2008).
//!
//! Its logarithm is a sum of piecewise linear terms: one in the prediction, and one for each column
//! on which the size of the held-out errors clearly depends. They are fitted by backfitting, once
//! without each of a few folds. So no row's *score*, its error over its scale, owes anything to that
//! error, and the scale that is kept is the mean of the folds'.

use super::association::{Bins, association};
use crate::error::{Result, collected, filled, require};
use crate::input::knots::{Cell, Knots, Lookup};
use crate::input::ramps::Ramps;
use crate::matrix::{Data, Matrix};
use crate::runtime::Runtime;

/// Ramps for each number.
pub const SEGMENTS: usize = 5;
const FOLDS: usize = 4;
const SWEEPS: usize = 4;
/// A column gets a term on evidence of this many standard deviations.
const EVIDENCE: f64 = 2.5;
/// Each step is drawn toward no change, as if by this many more rows.
const PRIOR_ROWS: f64 = 20.0;
/// An error counts as at most this many times its scale, so that one wild row bends no term.
const LARGEST_RATIO: f64 = 5.0;

pub struct Noise {
    /// The columns that have a term, with the predictions last.
    pub columns: Vec<usize>,
    /// From those columns to the logarithm of each output's scale.
    pub log_scales: Lookup,
    /// Rows by outputs.
    pub scores: Vec<f64>,
}

/// `rows` are coded, and end with a column for each output's prediction. `ramps` are theirs.
pub fn fit(
    runtime: &Runtime,
    ramps: &Ramps,
    rows: Data,
    errors: Matrix<f64>,
    weights: &[f64],
) -> Result<Noise> {
    let (knots, count, outputs) = (&ramps.knots, rows.rows(), errors.columns());
    require!(
        [errors.rows(), weights.len()] == [count; 2] && outputs <= knots.columns(),
        "each row needs a weight, and a prediction and an error for each output"
    );
    let by_row = knots.cells(runtime, rows, &collected(0..count)?)?;
    let cells =
        collected((0..by_row.len()).map(|at| by_row[at % count * knots.columns() + at / count]))?;
    let (bins, inputs) = (Bins::of(ramps)?, knots.columns() - outputs);
    let unit = weights.iter().sum::<f64>() / weights.iter().map(|w| w * w).sum::<f64>();
    let mut fits = runtime.map(64 * cells.len() * outputs, 0..outputs * FOLDS, |task| {
        let (output, fold) = (task / FOLDS, task % FOLDS);
        let weight = |row: usize| if row % FOLDS == fold { 0.0 } else { weights[row] * unit };
        let mut fit = Backfit {
            knots,
            bins: &bins,
            cells: &cells,
            weights: collected((0..count).map(weight))?,
            ratios: collected((0..count).map(|row| errors.row(row)[output].abs()))?,
            excesses: filled(&[count], 0.0)?,
            terms: filled(&[knots.slots()], 0.0)?,
            level: 0.0,
        };
        fit.run(runtime, inputs + output, inputs).map(|()| fit)
    })?;
    // Scores are pooled, so the folds' scales may differ in shape but not in size.
    for (output, fits) in fits.chunks_mut(FOLDS).enumerate() {
        let level = fits.iter().map(|fit| fit.level).sum::<f64>() / FOLDS as f64;
        fits.iter_mut().for_each(|fit| fit.rescale(inputs + output, (level - fit.level).exp()));
    }
    let has_term = |column: usize| {
        let slots = knots.slots_of(column);
        fits.iter().any(|fit| fit.terms[slots.start..=slots.end].iter().any(|&term| term != 0.0))
    };
    let columns = collected((0..knots.columns()).filter(|&at| at >= inputs || has_term(at)))?;
    let slots = |&column: &usize| knots.slots_of(column).start..knots.slots_of(column).end + 1;
    let table = collected(columns.iter().flat_map(slots).flat_map(|slot| {
        let mean =
            move |fits: &[Backfit]| fits.iter().map(|fit| fit.terms[slot] / FOLDS as f64).sum();
        fits.chunks(FOLDS).map(mean)
    }))?;
    let mut starts = vec![0];
    for column in &columns {
        starts.push(starts[starts.len() - 1] + slots(column).len() as u32);
    }
    let kept = Knots::new(
        starts,
        collected(columns.iter().map(|&column| knots.is_category(column)))?,
        collected(columns.iter().flat_map(slots).map(|slot| knots.parts().2[slot]))?,
    )?;
    let score = |(at, error): (usize, &f64)| {
        let (row, output) = (at / outputs, at % outputs);
        fits[output * FOLDS + row % FOLDS].ratios[row].min(f64::MAX).copysign(*error)
    };
    let scores = collected(errors.values().iter().enumerate().map(score))?;
    Ok(Noise { columns, log_scales: Lookup::new(kept, &table, outputs)?, scores })
}

/// One output's terms, from the rows outside one fold.
struct Backfit<'a> {
    knots: &'a Knots,
    bins: &'a Bins,
    /// Columns by rows.
    cells: &'a [Cell],
    /// Zero in the fold. A row that counts as one observation has 1.
    weights: Vec<f64>,
    /// Each error's size over its scale so far.
    ratios: Vec<f64>,
    /// The capped ratios over their mean, less 1.
    excesses: Vec<f64>,
    /// By slot.
    terms: Vec<f64>,
    /// The mean of the rows' log scales.
    level: f64,
}

impl Backfit<'_> {
    fn run(&mut self, runtime: &Runtime, prediction: usize, inputs: usize) -> Result<()> {
        let mut sizes = collected(self.ratios.iter().copied().filter(|&size| size > 0.0))?;
        if sizes.is_empty() {
            return Ok(());
        }
        let rank = sizes.len() * 4 / 5;
        let large = sizes.select_nth_unstable_by(rank, f64::total_cmp).1.max(f64::MIN_POSITIVE);
        self.rescale(prediction, large);
        self.centre(prediction);
        let mut chosen = filled(&[self.knots.columns()], false)?;
        for sweep in 0..SWEEPS {
            for column in std::iter::once(prediction).chain(0..inputs) {
                runtime.check()?;
                // The second sweep finds what a stronger column hid from the first.
                chosen[column] = chosen[column] || (sweep < 2 && self.evidence(column)? > EVIDENCE);
                if chosen[column] {
                    self.step(column)?;
                    self.centre(prediction);
                }
            }
            if !chosen.contains(&true) {
                break;
            }
        }
        Ok(())
    }

    fn rows(&self, column: usize) -> impl Iterator<Item = (Cell, f64, &f64)> {
        let cells = self.cells[column * self.weights.len()..].iter();
        cells.zip(&self.weights).zip(&self.excesses).map(|((&cell, &w), excess)| (cell, w, excess))
    }

    fn evidence(&self, column: usize) -> Result<f64> {
        let slots = self.knots.slots_of(column);
        let rows = self.rows(column).map(|(cell, weight, excess)| {
            (self.bins.of_cell(cell) - slots.start, weight, std::slice::from_ref(excess))
        });
        association((slots.len() + 1, 1), rows)
    }

    /// Moves a column's term by each slot's mean ratio. A knot's is drawn toward that of its bin,
    /// so that the few rows of a tail follow their neighbours.
    fn step(&mut self, column: usize) -> Result<()> {
        let slots = self.knots.slots_of(column);
        let pairs = || filled(&[slots.len() + 2], (0.0, 0.0));
        let (mut by_slot, mut by_bin) = (pairs()?, pairs()?);
        let add =
            |sums: &mut (f64, f64), more: (f64, f64)| *sums = (sums.0 + more.0, sums.1 + more.1);
        for (cell, weight, excess) in self.rows(column) {
            let (at, upper) = (cell.slot as usize - slots.start, weight * f64::from(cell.fraction));
            add(&mut by_slot[at], ((weight - upper) * excess, weight - upper));
            add(&mut by_slot[at + 1], (upper * excess, upper));
        }
        let bin = |at: usize| self.bins.of_slot(slots.start + at) - slots.start;
        (0..=slots.len()).for_each(|at| add(&mut by_bin[bin(at)], by_slot[at]));
        let mut steps = filled(&[slots.len() + 2], 0.0)?;
        for at in 0..=slots.len() {
            let ((sum, weight), (bin_sum, bin_weight)) = (by_slot[at], by_bin[bin(at)]);
            let prior = (bin_sum - sum) / (bin_weight - weight + PRIOR_ROWS);
            steps[at] = ((sum + PRIOR_ROWS * prior) / (weight + PRIOR_ROWS)).ln_1p();
            self.terms[slots.start + at] += steps[at];
        }
        let cells = &self.cells[column * self.weights.len()..];
        for (ratio, cell) in self.ratios.iter_mut().zip(cells) {
            let at = cell.slot as usize - slots.start;
            let step = steps[at] + f64::from(cell.fraction) * (steps[at + 1] - steps[at]);
            *ratio /= step.exp();
            self.level += step / self.weights.len() as f64;
        }
        Ok(())
    }

    /// Brings the capped ratios' mean to 1.
    fn centre(&mut self, prediction: usize) {
        let capped = self.ratios.iter().map(|ratio| ratio.min(LARGEST_RATIO));
        let sum: f64 = capped.clone().zip(&self.weights).map(|(ratio, w)| ratio * w).sum();
        let mean = if sum > 0.0 { sum / self.weights.iter().sum::<f64>() } else { 1.0 };
        self.excesses.iter_mut().zip(capped).for_each(|(excess, r)| *excess = r / mean - 1.0);
        self.rescale(prediction, mean);
    }

    /// The constant lives in the prediction's term.
    fn rescale(&mut self, prediction: usize, factor: f64) {
        self.ratios.iter_mut().for_each(|ratio| *ratio /= factor);
        self.level += factor.ln();
        self.terms[self.knots.slots_of(prediction)]
            .iter_mut()
            .for_each(|term| *term += factor.ln());
    }
}
