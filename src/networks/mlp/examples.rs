//! Training rows with their targets, and the loss at the output layer.

use super::activation::{Activation, Head, exponentiate, subtract_largest, total};
use super::forward::Workspace;
use super::network::{Design, Layout};
use super::score::softplus;
use crate::error::{Result, collected, require};
use crate::input::source::Source;
use crate::kernels::simd::*;
use crate::matrix::Matrix;

pub(super) const WEIGHTLESS: &str = "at least one row must have a weight above zero";

#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// Each row's class. Its output should be on and the others off; of two classes, one output
    /// stands for the second.
    Classes(&'a [u32]),
    Values(Matrix<'a, f64>),
}

/// A row of weight zero is never read, so whatever it holds changes nothing.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub source: Source<'a>,
    pub targets: Targets<'a>,
    pub weights: &'a [f64],
}

/// The rows of an epoch, a buffer at a time.
pub trait Supplier: Sync {
    /// Calls `visit` with buffers that hold every row once between them.
    fn each_buffer(&self, visit: &mut (dyn FnMut(&Examples) -> Result<()> + Send)) -> Result<()>;

    /// Whether every epoch is the same one buffer.
    fn is_fixed(&self) -> bool {
        false
    }
}

impl Supplier for Examples<'_> {
    fn each_buffer(&self, visit: &mut (dyn FnMut(&Examples) -> Result<()> + Send)) -> Result<()> {
        visit(self)
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

impl Examples<'_> {
    pub fn rows(&self) -> usize {
        self.weights.len()
    }

    /// The rows of positive weight.
    pub(super) fn counted(&self) -> Result<Vec<usize>> {
        let mut rows = collected(0..self.rows())?;
        rows.retain(|&row| self.weights[row] > 0.0);
        Ok(rows)
    }

    pub(super) fn check(&self, design: &Design) -> Result<()> {
        let (rows, outputs) = (self.source.rows(), design.outputs());
        require!(self.source.columns() == design.inputs(), "X does not match the first layer");
        require!(self.weights.len() == rows, "one weight a row is needed");
        require!(self.weights.iter().any(|&w| w > 0.0), "{WEIGHTLESS}");
        let fit = match self.targets {
            Targets::Classes(classes) => {
                classes.len() == rows && classes.iter().all(|&c| (c as usize) < outputs.max(2))
            }
            Targets::Values(values) => {
                [values.rows(), values.columns()] == [rows, outputs] && design.head != Head::Softmax
            }
        };
        require!(fit, "y does not match the rows or the last layer");
        Ok(())
    }

    /// What output `k` should be for `row`, in the network's own units.
    #[inline(always)]
    pub(super) fn target(&self, design: &Design, row: usize, k: usize) -> f64 {
        match (self.targets, &design.target_scaling) {
            (Targets::Values(values), None) => values.row(row)[k],
            (Targets::Values(values), Some((offset, scale))) => {
                (values.row(row)[k] - offset[k]) / scale[k]
            }
            (Targets::Classes(classes), _) => {
                let is_on = classes[row] as usize == if design.outputs() == 1 { 1 } else { k };
                let is_bipolar =
                    matches!(design.head, Head::Squared(Activation::Sign | Activation::Tanh(_)));
                if is_on { 1.0 } else { -f64::from(is_bipolar) }
            }
        }
    }
}

/// How rows count in a loss.
#[derive(Clone, Copy)]
pub(super) struct Weighing {
    /// The factor on each row's weight.
    pub scale: f64,
    /// The most that one cross-entropy term counts.
    pub cap: f64,
}

impl Weighing {
    /// scikit-learn clips probabilities at the machine epsilon when it reports a loss.
    pub fn clipped<T: Real>(scale: f64) -> Self {
        Self { scale, cap: -(2.0 * T::ROUNDOFF).ln() }
    }
}

impl<T: Real> Workspace<T> {
    /// After a forward pass of `rows`: writes their weighted losses, summed over the outputs, and
    /// the last layer's deltas.
    #[inline(always)]
    pub(super) fn loss_and_deltas<S: Simd>(
        &mut self,
        simd: S,
        layout: &Layout,
        examples: &Examples,
        rows: &[usize],
        weighing: Weighing,
        losses: &mut [f64],
    ) {
        let (design, last) = (&layout.design, layout.layers.len() - 1);
        let (sums, deltas) = (&mut self.activations[last + 1], &mut self.deltas[last]);
        let (stride, padded) = (deltas.stride, layout.layers[last].padded);
        if let (Head::Softmax, Targets::Classes(classes)) = (design.head, examples.targets) {
            subtract_largest(simd, sums.first(rows.len()), stride, padded);
            deltas.first(rows.len()).copy_from_slice(sums.first(rows.len()));
            // Fainter terms would make denormal products further back.
            exponentiate(simd, deltas.first(rows.len()), 0.4 * T::EXPONENT_RANGE);
            for (at, &row) in rows.iter().enumerate() {
                let (class, weight) =
                    (classes[row] as usize, examples.weights[row] * weighing.scale);
                let deltas = &mut deltas.row_mut(at)[..padded];
                let total = total(simd, deltas);
                let share = T::of(weight) / total;
                for chunk in deltas.chunks_exact_mut(lanes::<T, S>()) {
                    store::<T, S>(load(simd, chunk, 0) * share, chunk, 0);
                }
                deltas[class] -= T::of(weight);
                losses[at] =
                    weight * capped(total.wide().ln() - sums.row(at)[class].wide(), weighing.cap);
            }
            return;
        }
        let (activation, outputs) = (design.head.activation(), design.outputs());
        let derivative = activation.derivative::<T>(1.0);
        for (at, &row) in rows.iter().enumerate() {
            let (sums, deltas) = (&sums.row(at)[..padded], &mut deltas.row_mut(at)[..padded]);
            deltas.iter_mut().zip(sums).for_each(|(delta, &sum)| *delta = sum);
            activation.apply(simd, deltas);
            let (weight, mut loss) = (examples.weights[row] * weighing.scale, 0.0);
            for k in 0..outputs {
                let (target, sum, value) =
                    (examples.target(design, row, k), sums[k].wide(), deltas[k]);
                let mut error = value.wide() - target;
                loss += match design.head {
                    Head::Squared(_) => {
                        let loss = 0.5 * error * error;
                        error *= derivative.at(value).wide();
                        loss
                    }
                    Head::Poisson if target > 0.0 => target * (target.ln() - sum) + error,
                    Head::Poisson => error,
                    _ => capped(softplus(if target > 0.5 { -sum } else { sum }), weighing.cap),
                };
                deltas[k] = T::of(error * weight);
            }
            deltas[outputs..].iter_mut().for_each(|padding| *padding = T::ZERO);
            losses[at] = weight * loss;
        }
    }
}

/// Unlike `min`, this keeps a NaN, which is how divergence shows.
#[inline(always)]
fn capped(loss: f64, cap: f64) -> f64 {
    if loss > cap { cap } else { loss }
}

impl Design {
    /// The factor from a loss summed over the outputs to the one reported. scikit-learn reports
    /// the squared error's mean over the outputs, though it descends their sum.
    pub fn reported_share(&self) -> f64 {
        if matches!(self.head, Head::Squared(_)) { 1.0 / self.outputs() as f64 } else { 1.0 }
    }
}
