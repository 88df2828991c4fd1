//! The loss over a whole set, and its gradient, for validation and for full-batch solvers.

use super::activation::Head;
use super::backward::Dropout;
use super::batch::{Backprop, useful_members};
use super::examples::{Examples, Targets, Weighing};
use super::forward::Workspace;
use super::network::{Layout, Network};
use super::score::{BLOCK, first_largest};
use super::update::Use;
use crate::error::{Result, filled};
use crate::kernels::simd::*;
use crate::matrix::Aligned;
use crate::runtime::{Runtime, ranges};
use crate::training::Evaluation;

/// A task is about this many multiply-adds, so that cancellation is seen within milliseconds.
const TASK_WORK: usize = 1 << 24;
/// Or this many blocks at most, so that a few thousand rows are still shared between threads.
const TASK_BLOCKS: usize = 16;

impl<T: Real> Network<T> {
    pub fn evaluate(&self, runtime: &Runtime, examples: &Examples) -> Result<Evaluation> {
        examples.check(self.design())?;
        evaluate(runtime, &self.layout, &self.weights, examples)
    }

    /// The weighted mean loss, summed over the outputs and without the L2 term, and its gradient.
    pub fn gradient(&self, runtime: &Runtime, examples: &Examples) -> Result<(f64, Vec<T>)> {
        examples.check(self.design())?;
        let (layout, rows) = (&*self.layout, examples.counted()?);
        let weighing =
            Weighing { scale: 1.0 / examples.weights.iter().sum::<f64>(), cap: f64::INFINITY };
        let mut weights = Aligned::copy_of(&self.weights)?;
        runtime.team(useful_members(layout, rows.len()), |leader| {
            let mut backprop = Backprop::new(layout, &weights, leader.members(), rows.len(), true)?;
            let manner = (weighing, Dropout::NONE);
            let (loss, _) =
                backprop.run(runtime, leader, &mut weights, examples, &rows, manner, Use::Keep)?;
            Ok((loss, layout.unpack(backprop.gradient())?))
        })
    }
}

pub(super) fn evaluate<T: Real>(
    runtime: &Runtime,
    layout: &Layout,
    weights: &[T],
    examples: &Examples,
) -> Result<Evaluation> {
    let (design, outputs) = (&layout.design, layout.design.outputs());
    let weighing = Weighing::clipped::<T>(1.0 / examples.weights.iter().sum::<f64>());
    let classifies = matches!(examples.targets, Targets::Classes(_)) || design.head == Head::Binary;
    let tasks = ranges(
        examples.rows(),
        BLOCK * (TASK_WORK / (BLOCK * layout.work())).clamp(1, TASK_BLOCKS),
    );
    // For each task: the loss, the weight answered wrongly, then each output's squared error.
    let mut tallies = filled(&[tasks.len(), 2 + outputs], 0.0)?;
    runtime.for_each(
        examples.rows().saturating_mul(layout.work()),
        tasks.zip(tallies.chunks_mut(2 + outputs)),
        || Workspace::new(layout, examples.rows().min(BLOCK), true),
        |space, (rows, tally)| {
            let counted: Vec<usize> = rows.filter(|&row| examples.weights[row] > 0.0).collect();
            for rows in counted.chunks(BLOCK) {
                let mut losses = [0.0; BLOCK];
                dispatch!(layout.level, simd => {
                    space.load(layout, &examples.source, rows.iter().copied());
                    space.forward(simd, layout, weights);
                    space.loss_and_deltas(simd, layout, examples, rows, weighing, &mut losses);
                    if !classifies {
                        design.head.activation().apply(simd, space.outputs().first(rows.len()));
                    }
                });
                tally[0] += losses.iter().sum::<f64>();
                for (at, &row) in rows.iter().enumerate() {
                    let (values, weight) =
                        (&space.outputs().row(at)[..outputs], examples.weights[row]);
                    let target = |k| examples.target(design, row, k);
                    let is_right = match examples.targets {
                        Targets::Classes(classes)
                            if outputs > 1 || design.head == Head::Softmax =>
                        {
                            first_largest(values) == classes[row] as usize
                        }
                        _ => {
                            classifies
                                && (0..outputs).all(|k| (values[k] > T::ZERO) == (target(k) > 0.5))
                        }
                    };
                    tally[1] += if is_right { 0.0 } else { weight };
                    for k in (0..outputs).filter(|_| !classifies) {
                        tally[2 + k] +=
                            weight * weighing.scale * (values[k].wide() - target(k)).powi(2);
                    }
                }
            }
            Ok(())
        },
    )?;
    let sum = |column: usize| tallies.iter().skip(column).step_by(2 + outputs).sum::<f64>();
    let explained = |k: usize| {
        let mean_of = |of: &dyn Fn(f64) -> f64| {
            let terms = examples
                .weights
                .iter()
                .enumerate()
                .filter(|(_, w)| **w > 0.0)
                .map(|(row, w)| w * of(examples.target(design, row, k)));
            terms.sum::<f64>() * weighing.scale
        };
        let mean = mean_of(&|target| target);
        let variance = mean_of(&|target| (target - mean).powi(2));
        if variance > 0.0 { 1.0 - sum(2 + k) / variance } else { f64::from(sum(2 + k) == 0.0) }
    };
    let score = if classifies {
        1.0 - sum(1) * weighing.scale
    } else {
        (0..outputs).map(explained).sum::<f64>() / outputs as f64
    };
    Ok(Evaluation { loss: sum(0) * design.reported_share(), score })
}
