//! One epoch of stochastic gradient descent: each buffer shuffled, and cut into batches.

use super::backward::Dropout;
use super::batch::{Backprop, useful_members};
use super::examples::{Examples, Supplier, WEIGHTLESS, Weighing};
use super::forward::Workspace;
use super::network::Layout;
use super::train::Stochastic;
use super::update::Use;
use crate::error::{Result, require};
use crate::kernels::simd::*;
use crate::runtime::{Leader, Runtime};
use crate::training::Checkpoint;

/// Multiply-adds between checks for cancellation: a millisecond or two.
const CHECK_EVERY: usize = 1 << 21;
/// A batch's loss and penalty are divided by its weight, but by no less than this share of a mean
/// row's. Otherwise a batch of nearly weightless rows would take a huge step on the penalty.
const LIGHTEST_BATCH: f64 = 1e-3;

enum Kernel<'a, T> {
    Online(Workspace<T>),
    Batches(Backprop<'a, T>),
}

/// The weights as they move, and the memory that lasts from epoch to epoch.
pub(super) struct Epochs<'a, T> {
    layout: &'a Layout,
    steps: Stochastic,
    live: Checkpoint<T>,
    random: fastrand::Rng,
    /// The current buffer's rows of positive weight, in the order of their turns.
    order: Vec<usize>,
    /// With the batch size and the number of members that it was made for.
    kernel: Option<((usize, usize), Kernel<'a, T>)>,
    since_check: usize,
}

impl<'a, T: Real> Epochs<'a, T> {
    pub fn new(
        layout: &'a Layout,
        steps: Stochastic,
        start: Checkpoint<T>,
        rows_seen: u64,
    ) -> Result<Self> {
        require!(
            steps.batch > 0 && (0.0..1.0).contains(&steps.dropout),
            "impossible batch size or dropout"
        );
        let random = fastrand::Rng::with_seed(steps.seed ^ rows_seen);
        Ok(Self { layout, steps, live: start, random, order: vec![], kernel: None, since_check: 0 })
    }

    pub fn reached(&self) -> &Checkpoint<T> {
        &self.live
    }

    /// Learns from every row once. Returns their mean loss, with the L2 term, and their number.
    pub fn run_one(
        &mut self,
        runtime: &Runtime,
        supplier: &dyn Supplier,
        rate: f64,
    ) -> Result<(f64, usize)> {
        let (mut total, mut rows) = (0.0, 0);
        supplier.each_buffer(&mut |examples| {
            if self.order.is_empty() || !supplier.is_fixed() {
                self.order = examples.counted()?;
                if self.order.is_empty() {
                    return Ok(());
                }
                examples.check(&self.layout.design)?;
            }
            if self.steps.shuffle {
                self.random.shuffle(&mut self.order);
            }
            let batch = self.steps.batch.min(self.order.len());
            // A team is worth assembling only for a buffer much longer than its wake-up.
            let is_long = self.order.len() * self.layout.work() > CHECK_EVERY;
            let wanted = if is_long && batch > 1 { useful_members(self.layout, batch) } else { 1 };
            total += runtime
                .team(wanted, |leader| self.descend(runtime, leader, examples, batch, rate))?;
            rows += self.order.len();
            Ok(())
        })?;
        require!(rows > 0, "{WEIGHTLESS}");
        Ok((total / rows as f64, rows))
    }

    /// One update for each batch of `order`. Returns the sum of the rows' losses.
    fn descend(
        &mut self,
        runtime: &Runtime,
        leader: &Leader,
        examples: &Examples,
        batch: usize,
        rate: f64,
    ) -> Result<f64> {
        let (layout, steps, shape) = (self.layout, self.steps, (batch, leader.members()));
        let Checkpoint { weights, moments, updates } = &mut self.live;
        self.kernel.take_if(|(made_for, _)| *made_for != shape);
        let (_, kernel) = match &mut self.kernel {
            Some(kernel) => kernel,
            none if batch == 1 => {
                none.insert((shape, Kernel::Online(Workspace::new(layout, 1, true)?)))
            }
            none => {
                let backprop = Backprop::new(layout, weights, leader.members(), batch, false)?;
                none.insert((shape, Kernel::Batches(backprop)))
            }
        };
        let dropout = Dropout { keep: 1.0 - steps.dropout, seed: self.random.u64(..) };
        let mean_weight = examples.weights.iter().sum::<f64>() / self.order.len() as f64;
        let (share, clipped) = (layout.design.reported_share(), Weighing::clipped::<T>(1.0));
        let mut total = 0.0;
        for rows in self.order.chunks(batch) {
            // Dividing a lone row by its own weight would cancel that weight.
            let weight = match batch {
                1 => mean_weight,
                _ => rows.iter().map(|&row| examples.weights[row]).sum(),
            };
            let scale = 1.0 / weight.max(LIGHTEST_BATCH * mean_weight);
            *updates += 1;
            let step = steps.optimizer.step(rate, steps.alpha * scale, *updates);
            let manner = (Weighing { scale, ..clipped }, dropout);
            let (loss, squares) = match kernel {
                Kernel::Online(space) => dispatch!(layout.level, simd => {
                    space.learn(simd, layout, weights, examples, rows[0], manner, step, moments)
                }),
                Kernel::Batches(backprop) => {
                    let purpose = Use::Update(step, moments);
                    backprop.run(runtime, leader, weights, examples, rows, manner, purpose)?
                }
            };
            let penalty = if steps.alpha > 0.0 { 0.5 * steps.alpha * scale * squares } else { 0.0 };
            total += (loss * share + penalty) * rows.len() as f64;
            self.since_check += rows.len() * layout.work();
            if self.since_check > CHECK_EVERY {
                self.since_check = 0;
                runtime.check()?;
            }
        }
        Ok(total)
    }
}
