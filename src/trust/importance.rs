//! How much each column matters: how far the answers for held-out rows move when it is shuffled,
//! times the belief that it is more than noise.
//!
//! The movement alone would credit whatever was overfitted, such as a category of many levels. The
//! rise in loss alone (Breiman's permutation importance, 2001) cannot tell a column of noise from
//! one that others repeat. So belief takes either kind of evidence: the loss rises, or the targets
//! depend on the column by itself.

use super::association::{Bins, association};
use crate::error::{Result, collected, filled};
use crate::input::knots::Cell;
use crate::input::ramps::Ramps;
use crate::runtime::Runtime;

/// The most rows that an [`Answer`] is given at once.
pub const BLOCK: usize = 96;
/// The shuffled rows that are answered over all the columns, and the fewest and most for one.
const ANSWERS: usize = 8000;
const FEWEST: usize = 96;
const MOST: usize = 1000;
/// Held-out rows that are looked at.
const TRIALS: usize = 3000;
/// Evidence of this many standard deviations earns half belief, and each more this in log odds.
const HALF_BELIEF: f64 = 3.0;
const STEEPNESS: f64 = 2.0;
/// When the targets are tested against a column, classes past this many share the indicators.
const INDICATORS: usize = 16;

/// A held-out row.
pub struct Trial<'a> {
    pub cells: &'a [Cell],
    pub weight: f64,
    /// Its class, or its standardised outputs.
    pub targets: Vec<f64>,
}

/// Answers trials, whose cells are replaced by those given, with the probability of each one's
/// own class or with its outputs.
pub trait Answer: FnMut(&[&Trial], &[Cell], &mut [f32]) {}
impl<F: FnMut(&[&Trial], &[Cell], &mut [f32])> Answer for F {}

/// One for each column, adding up to 1. Each fold's trials are in a random order, and `answerer`
/// makes the network that never learnt from them. `work` is that of one answer.
pub fn importances<A: Answer>(
    runtime: &Runtime,
    ramps: &Ramps,
    (folds, has_classes): (&[Vec<Trial>], bool),
    (answerer, work): (impl Fn(usize) -> Result<A> + Sync, usize),
) -> Result<Vec<f64>> {
    let columns = ramps.knots.columns();
    let most = TRIALS.div_ceil(folds.len());
    let folds = collected(folds.iter().map(|fold| &fold[..fold.len().min(most)]))?;
    let quota = (ANSWERS / columns).clamp(FEWEST, MOST).div_ceil(folds.len());
    let effects = runtime.map(work * ANSWERS, folds.iter().enumerate(), |(fold, trials)| {
        shuffled(runtime, trials, (columns, has_classes), quota, answerer(fold)?)
    })?;
    let trials = collected(folds.iter().copied().flatten())?;
    let (bins, (centred, width)) = (Bins::of(ramps)?, centred(&trials, has_classes)?);
    let mut found = runtime.map(16 * columns * centred.len(), 0..columns, |column| {
        let slots = ramps.knots.slots_of(column);
        let rows = trials.iter().zip(centred.chunks(width)).map(|(trial, values)| {
            (bins.of_cell(trial.cells[column]) - slots.start, trial.weight, values)
        });
        let total = |of: fn(&Effect) -> f64| effects.iter().map(|e| of(&e[column])).sum::<f64>();
        let by_loss = total(|e| e.rise) / total(|e| e.squared_rise).sqrt();
        // `max` passes over the NaN of a column that changed nothing.
        let evidence = association((slots.len() + 1, width), rows)?.max(by_loss);
        let belief = 1.0 / (1.0 + (STEEPNESS * (HALF_BELIEF - evidence)).exp());
        Ok(total(|e| e.squared_movement).sqrt() * belief)
    })?;
    let total: f64 = found.iter().sum();
    let is_flat = !(total > 0.0 && total.is_finite());
    found
        .iter_mut()
        .for_each(|own| *own = if is_flat { 1.0 / columns as f64 } else { *own / total });
    Ok(found)
}

/// Weighted sums over a fold's trials, with one column shuffled.
#[derive(Clone, Copy, Default)]
struct Effect {
    squared_movement: f64,
    /// In the squared error.
    rise: f64,
    squared_rise: f64,
}

fn shuffled(
    runtime: &Runtime,
    trials: &[Trial],
    (columns, has_classes): (usize, bool),
    quota: usize,
    mut answer: impl Answer,
) -> Result<Vec<Effect>> {
    let mut effects = filled(&[columns], Effect::default())?;
    let Some(width) = trials.first().map(|trial| trial.targets.len()) else { return Ok(effects) };
    let donor = |row: usize, column: usize| trials[(row + 1) % trials.len()].cells[column];
    let mut answers = |rows: &[usize], column: Option<usize>| -> Result<Vec<f32>> {
        let mut out = filled(&[rows.len(), width], 0.0)?;
        for (rows, out) in rows.chunks(BLOCK).zip(out.chunks_mut(BLOCK * width)) {
            runtime.check()?;
            let mut cells = filled(&[rows.len(), columns], Cell::default())?;
            for (&row, cells) in rows.iter().zip(cells.chunks_mut(columns)) {
                cells.copy_from_slice(trials[row].cells);
                column.into_iter().for_each(|column| cells[column] = donor(row, column));
            }
            answer(&collected(rows.iter().map(|&row| &trials[row]))?, &cells, out);
        }
        Ok(out)
    };
    // Only rows that change are answered, so a rare value is measured as well as a common one.
    let changed = |column: usize| {
        (0..trials.len()).filter(move |&row| donor(row, column) != trials[row].cells[column])
    };
    let last = (0..columns).filter_map(|column| changed(column).take(quota).last()).max();
    let before = answers(&collected(0..last.map_or(0, |last| last + 1))?, None)?;
    for (column, effect) in effects.iter_mut().enumerate() {
        let rows = collected(changed(column).take(quota))?;
        let stands_for = changed(column).count() as f64 / rows.len() as f64;
        for (&row, after) in rows.iter().zip(answers(&rows, Some(column))?.chunks(width)) {
            let (weight, mut rise) = (stands_for * trials[row].weight, 0.0);
            for (k, &target) in trials[row].targets.iter().enumerate() {
                let (before, after) = (f64::from(before[row * width + k]), f64::from(after[k]));
                let goal = if has_classes { 1.0 } else { target };
                effect.squared_movement += weight * (after - before).powi(2);
                rise += weight * ((after - goal).powi(2) - (before - goal).powi(2));
            }
            effect.rise += rise;
            effect.squared_rise += rise * rise;
        }
    }
    Ok(effects)
}

/// The trials' outputs or class indicators less their means, and how many a trial has.
fn centred(trials: &[&Trial], has_classes: bool) -> Result<(Vec<f64>, usize)> {
    let classes = trials.iter().map(|trial| trial.targets[0] as usize).max().unwrap_or(0);
    let outputs = trials.first().map_or(1, |trial| trial.targets.len());
    let width = if has_classes { classes.min(INDICATORS - 1) + 1 } else { outputs };
    let value = |trial: &Trial, k: usize| match has_classes {
        true => f64::from(trial.targets[0] as usize % INDICATORS == k),
        false => trial.targets[k],
    };
    let total: f64 = trials.iter().map(|trial| trial.weight).sum();
    let mean = |k| trials.iter().map(|trial| trial.weight * value(trial, k)).sum::<f64>() / total;
    let means = collected((0..width).map(mean))?;
    let cells = (0..trials.len() * width).map(|at| (trials[at / width], at % width));
    Ok((collected(cells.map(|(trial, k)| value(trial, k) - means[k]))?, width))
}
