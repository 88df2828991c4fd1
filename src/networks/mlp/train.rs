//! The epoch loop of the stochastic solvers: shuffling, schedules, validation and stopping.

use super::backward::Dropout;
use super::batch::{Backprop, Use, useful_members};
use super::examples::{Examples, Weighing};
use super::forward::Workspace;
use super::network::{Layout, Network};
use super::objective::{Evaluation, evaluate};
use super::optimizer::Rule;
use crate::error::{Error, Result, require};
use crate::kernels::simd::*;
use crate::matrix::Aligned;
use crate::runtime::{Leader, Runtime};

/// Multiply-adds between checks for cancellation: a millisecond or two.
const CHECK_EVERY: usize = 1 << 21;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Schedule {
    Constant,
    /// The rate is divided by `(rows seen + 1)` to this power.
    InverseScaling(f64),
    /// The rate is divided by 5 whenever progress stalls, until it is under 1e-6.
    Adaptive,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub rule: Rule,
    pub rate: f64,
    pub schedule: Schedule,
    /// The L2 penalty.
    pub alpha: f64,
    pub batch: usize,
    pub epochs: usize,
    pub shuffle: bool,
    pub dropout: f64,
    pub seed: u64,
    /// An epoch that does not beat the best loss by this much is stale.
    pub tolerance: f64,
    /// More stale epochs in a row than this stall the training.
    pub patience: u64,
    /// Watch the validation loss, and end on the weights that had the lowest.
    pub early_stopping: bool,
    /// End as soon as an epoch's loss is zero.
    pub stop_when_perfect: bool,
}

/// What carries over from one call to the next.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub updates: u64,
    pub rows_seen: u64,
    /// What the schedule has multiplied the rate by.
    pub rate_factor: f64,
    pub best_loss: f64,
    pub stale_epochs: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    pub loss: f64,
    pub validation: Option<Evaluation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Converged,
    OutOfEpochs,
}

struct Learnt<T> {
    weights: Aligned<T>,
    moments: Vec<Aligned<T>>,
    updates: u64,
}

impl<T: Real> Learnt<T> {
    fn copy(&self) -> Result<Self> {
        let moments =
            self.moments.iter().map(|moment| Aligned::copy_of(moment)).collect::<Result<_>>()?;
        Ok(Self { weights: Aligned::copy_of(&self.weights)?, moments, updates: self.updates })
    }

    fn assign(&mut self, other: &Self) {
        self.weights.copy_from_slice(&other.weights);
        self.moments
            .iter_mut()
            .zip(&other.moments)
            .for_each(|(own, other)| own.copy_from_slice(other));
        self.updates = other.updates;
    }
}

/// Its getters always describe a whole epoch, however [`Self::run`] ended.
pub struct Trainer<T> {
    layout: Layout,
    settings: Settings,
    progress: Progress,
    /// The last whole epoch or, under early stopping, the best.
    kept: Learnt<T>,
    history: Vec<Epoch>,
}

enum Learner<'a, T> {
    Online(Workspace<T>),
    Batches(Backprop<'a, T>),
}

impl<T: Real> Trainer<T> {
    /// `moments` is the rule's running averages, flat and one after another, or empty to start anew.
    pub fn new(
        network: &Network<T>,
        settings: Settings,
        progress: Progress,
        moments: &[T],
    ) -> Result<Self> {
        let (layout, count) = (network.layout.clone(), network.design().weight_count());
        require!(
            settings.batch > 0 && (0.0..1.0).contains(&settings.dropout),
            "impossible batch size or dropout"
        );
        require!(
            [0, settings.rule.moments() * count].contains(&moments.len()),
            "the optimizer's state does not match"
        );
        let moment = |n: usize| match moments.get(n * count..(n + 1) * count) {
            Some(flat) => layout.pack(flat),
            None => Aligned::filled(&[layout.len()], T::ZERO),
        };
        let moments = (0..settings.rule.moments()).map(moment).collect::<Result<_>>()?;
        let kept = Learnt {
            weights: Aligned::copy_of(&network.weights)?,
            moments,
            updates: progress.updates,
        };
        Ok(Self { layout, settings, progress, kept, history: Vec::new() })
    }

    pub fn weights(&self) -> Result<Vec<T>> {
        self.layout.unpack(&self.kept.weights)
    }

    pub fn moments(&self) -> Result<Vec<T>> {
        let flat = self.kept.moments.iter().map(|moment| self.layout.unpack(moment));
        Ok(flat.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn progress(&self) -> Progress {
        Progress { updates: self.kept.updates, ..self.progress }
    }

    pub fn history(&self) -> &[Epoch] {
        &self.history
    }

    pub fn run(
        &mut self,
        runtime: &Runtime,
        examples: &Examples,
        validation: Option<&Examples>,
    ) -> Result<Ending> {
        let layout = &self.layout.clone();
        examples.check(&layout.design)?;
        validation.map_or(Ok(()), |validation| validation.check(&layout.design))?;
        require!(
            validation.is_some() || !self.settings.early_stopping,
            "early stopping needs validation rows"
        );
        let batch = self.settings.batch.min(examples.rows());
        let mut order: Vec<usize> = (0..examples.rows()).collect();
        let mut random = fastrand::Rng::with_seed(self.settings.seed ^ self.progress.rows_seen);
        let mut live = self.kept.copy()?;
        let mut learner = None;
        let mut since_check = 0;
        for _ in 0..self.settings.epochs {
            if self.settings.shuffle {
                random.shuffle(&mut order);
            }
            let dropout = Dropout { keep: 1.0 - self.settings.dropout, seed: random.u64(..) };
            // A team is worth assembling only for an epoch much longer than its wake-up.
            let is_long = order.len() * layout.work() > CHECK_EVERY;
            let wanted =
                if is_long && self.settings.batch > 1 { useful_members(layout, batch) } else { 1 };
            let loss = runtime.team(wanted, |leader| {
                let learner = match &mut learner {
                    Some(learner) => learner,
                    None if self.settings.batch == 1 => {
                        learner.insert(Learner::Online(Workspace::new(layout, 1, true)?))
                    }
                    None => learner.insert(Learner::Batches(Backprop::new(
                        layout,
                        &live.weights,
                        leader.members(),
                        batch,
                        false,
                    )?)),
                };
                self.epoch(
                    runtime,
                    leader,
                    learner,
                    &mut live,
                    examples,
                    &order,
                    dropout,
                    &mut since_check,
                )
            })?;
            let validation = validation
                .map(|rows| evaluate(runtime, layout, &live.weights, rows))
                .transpose()?;
            let is_sound =
                |values: &[T]| values.iter().fold(true, |all, &value| all & (value <= T::MAX));
            if !(loss.is_finite()
                && validation.is_none_or(|v| v.loss.is_finite())
                && is_sound(&live.weights)
                && live.moments.iter().all(|m| is_sound(m)))
            {
                return Err(Error::Diverged);
            }
            runtime.advance(1);
            if self.conclude(Epoch { loss, validation }, &live, examples.rows()) {
                return Ok(Ending::Converged);
            }
        }
        Ok(Ending::OutOfEpochs)
    }

    /// One pass over `order`. Returns the mean loss, with the L2 term.
    #[allow(clippy::too_many_arguments)]
    fn epoch(
        &self,
        runtime: &Runtime,
        leader: &Leader,
        learner: &mut Learner<T>,
        live: &mut Learnt<T>,
        examples: &Examples,
        order: &[usize],
        dropout: Dropout,
        since_check: &mut usize,
    ) -> Result<f64> {
        let (layout, settings) = (&self.layout, &self.settings);
        let (rate, share) =
            (settings.rate * self.progress.rate_factor, layout.design.reported_share());
        // Dividing a lone row by its own weight would cancel that weight.
        let mean_weight = examples.weights.iter().sum::<f64>() / order.len() as f64;
        let (clipped, mut total) = (Weighing::clipped::<T>(1.0), 0.0);
        for rows in order.chunks(settings.batch) {
            let weight: f64 = rows.iter().map(|&row| examples.weights[row]).sum();
            if weight == 0.0 {
                continue;
            }
            let scale = 1.0 / if settings.batch == 1 { mean_weight } else { weight };
            live.updates += 1;
            let step = settings.rule.step(rate, settings.alpha * scale, live.updates);
            let (manner, Learnt { weights, moments, .. }) =
                ((Weighing { scale, ..clipped }, dropout), &mut *live);
            let (loss, squares) = match learner {
                Learner::Online(space) => dispatch!(layout.level, simd => {
                    space.learn(simd, layout, weights, examples, rows[0], manner, step, moments)
                }),
                Learner::Batches(backprop) => backprop.run(
                    runtime,
                    leader,
                    weights,
                    examples,
                    rows,
                    manner,
                    Use::Update(step, moments),
                )?,
            };
            let penalty =
                if settings.alpha > 0.0 { 0.5 * settings.alpha * scale * squares } else { 0.0 };
            total += (loss * share + penalty) * rows.len() as f64;
            *since_check += rows.len() * layout.work();
            if *since_check > CHECK_EVERY {
                *since_check = 0;
                runtime.check()?;
            }
        }
        Ok(total / order.len() as f64)
    }

    /// Records a whole epoch and moves the schedule on. Returns whether to stop.
    fn conclude(&mut self, epoch: Epoch, live: &Learnt<T>, rows: usize) -> bool {
        let (settings, progress) = (&self.settings, &mut self.progress);
        let watched =
            epoch.validation.filter(|_| settings.early_stopping).map_or(epoch.loss, |v| v.loss);
        if watched < progress.best_loss || !settings.early_stopping {
            self.kept.assign(live);
        }
        self.history.push(epoch);
        let is_stale = watched > progress.best_loss - settings.tolerance;
        progress.stale_epochs = if is_stale { progress.stale_epochs + 1 } else { 0 };
        progress.best_loss = progress.best_loss.min(watched);
        progress.rows_seen += rows as u64;
        if let Schedule::InverseScaling(power) = settings.schedule {
            progress.rate_factor = (progress.rows_seen as f64 + 1.0).powf(-power);
        }
        if progress.stale_epochs <= settings.patience {
            return settings.stop_when_perfect && epoch.loss == 0.0;
        }
        if settings.schedule != Schedule::Adaptive || settings.rate * progress.rate_factor <= 1e-6 {
            return true;
        }
        (progress.rate_factor, progress.stale_epochs) = (progress.rate_factor / 5.0, 0);
        false
    }
}
