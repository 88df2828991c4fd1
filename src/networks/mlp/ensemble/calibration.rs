//! The loss of rows set aside, and the one factor on their sums that makes it least.
//!
//! Sums are measured from the table's baseline, so a factor of zero answers with the classes'
//! shares or the mean. For classes this is temperature scaling (Guo et al., 2017). Training stops
//! by the loss after it, since overconfidence can be mended and an early stop cannot (Berta et
//! al., "Rethinking Early Stopping: Refine, Then Calibrate", 2025).

use super::folds::{Answers, Observation, Table};
use crate::error::Result;
use crate::runtime::Runtime;

/// Folds without a mistake would drive the factor up for ever.
const LARGEST_FACTOR: f64 = 1.5;
/// The search ends on a step this short, whose gain the parabola foretells well enough.
const LAST_STEP: f64 = 0.03;
const MOST_STEPS: usize = 8;

/// Observations, and the last sums of a member that did not learn from them.
#[derive(Clone, Copy)]
pub(super) struct HeldOut<'a> {
    pub observations: &'a [Observation],
    pub sums: &'a [f32],
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Calibration {
    pub factor: f64,
    /// The mean log loss or squared error under it.
    pub loss: f64,
}

/// Newton's method from `factor`. The loss is convex, and short steps keep the factor positive.
pub(super) fn calibrate(
    runtime: &Runtime,
    table: &Table,
    folds: &[HeldOut],
    mut factor: f64,
) -> Result<Calibration> {
    let mut loss = 0.0;
    for _ in 0..MOST_STEPS {
        let work = folds.iter().map(|fold| 128 * fold.sums.len()).sum();
        let totals = runtime.map(work, folds.iter(), |fold| Ok(fold.totals(table, factor)))?;
        let sum = |n: usize| totals.iter().map(|totals| totals[n]).sum::<f64>();
        let [value, slope, curvature] = [0, 1, 2].map(|n| sum(n) / sum(3));
        let step = (-slope / curvature.max(1e-12)).clamp(-0.4 * factor, 0.5);
        let step = step.min(LARGEST_FACTOR - factor);
        (factor, loss) =
            (factor + step, (value + step * (slope + 0.5 * step * curvature)).max(0.0));
        if step.abs() < LAST_STEP {
            break;
        }
    }
    Ok(Calibration { factor, loss })
}

impl HeldOut<'_> {
    /// The weighted sums of the loss and of its first two derivatives in the factor, then the weight.
    fn totals(&self, table: &Table, factor: f64) -> [f64; 4] {
        let mut totals = [0.0; 4];
        for (observation, sums) in self.observations.iter().zip(self.sums.chunks(table.outputs())) {
            let terms = match &table.answers {
                Answers::Classes(classes) => {
                    let class = classes[observation.group as usize] as usize;
                    log_loss(sums, &table.baseline, class, factor)
                }
                Answers::Values(..) => squared_error(sums, table.values(observation), factor),
            };
            (0..3).for_each(|n| totals[n] += f64::from(observation.weight) * terms[n]);
            totals[3] += f64::from(observation.weight);
        }
        totals
    }
}

fn log_loss(sums: &[f32], baseline: &[f64], class: usize, factor: f64) -> [f64; 3] {
    let evidence = |k: usize| f64::from(sums[k]) - baseline[k];
    let logit = |k: usize| baseline[k] + factor * evidence(k);
    let largest = (0..sums.len()).map(logit).fold(f64::NEG_INFINITY, f64::max);
    let (mut total, mut first, mut second) = (0.0, 0.0, 0.0);
    for k in 0..sums.len() {
        let (term, lead) = ((logit(k) - largest).exp(), evidence(k) - evidence(class));
        (total, first, second) = (total + term, first + term * lead, second + term * lead * lead);
    }
    let mean = first / total;
    [total.ln() + largest - logit(class), mean, second / total - mean * mean]
}

fn squared_error(sums: &[f32], targets: &[f64], factor: f64) -> [f64; 3] {
    let mut totals = [0.0; 3];
    for (&sum, target) in sums.iter().zip(targets) {
        let (sum, share) = (f64::from(sum), 1.0 / sums.len() as f64);
        let error = factor * sum - target;
        totals[0] += share * error * error;
        totals[1] += share * 2.0 * error * sum;
        totals[2] += share * 2.0 * sum * sum;
    }
    totals
}
