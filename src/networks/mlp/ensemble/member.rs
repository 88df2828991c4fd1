//! One member in training: its embedding and its layers descend together, under Adam.

use fastrand::Rng;

use super::super::activation::Head;
use super::super::backward::Dropout;
use super::super::batch::Backprop;
use super::super::examples::{Examples, Targets, Weighing};
use super::super::forward::Workspace;
use super::super::network::Layout;
use super::super::score::BLOCK;
use super::super::update::Use;
use super::calibration::HeldOut;
use super::embedding::{CHANNELS, Learner};
use super::folds::{Answers, Observation, Table};
use super::plan::Plan;
use super::score::forward;
use crate::error::{Result, collected, filled};
use crate::kernels::simd::*;
use crate::matrix::{Aligned, Data, Matrix};
use crate::runtime::Runtime;
use crate::training::{Average, Checkpoint, Optimizer, Step};

/// A short memory of the squares suits a training of a thousand steps.
const ADAM: Optimizer = Optimizer::Adam { beta_1: 0.9, beta_2: 0.98, epsilon: 1e-8 };
/// The rate rises over this many steps, while Adam's averages are still rough.
const WARM_UP: f64 = 10.0;
/// The embedding's rates, against the layers'.
const CHANGE_RATE: f64 = 2.0;
const GAIN_RATE: f64 = 4.0;
/// The precisions of Gaussian priors about zero, so they count for less the more rows there are.
const LAYER_PRECISION: f64 = 0.3;
const CHANGE_PRECISION: f64 = 0.8;
const GAIN_PRECISION: f64 = 6.0;
/// Each step also takes this times the rate off the layers' weights.
const DECAY: f64 = 0.1;
/// The running mean samples the weights this often, and counts a sample as its number to this power.
const SAMPLE_EVERY: u64 = 2;
const AVERAGING: f64 = 6.0;
/// The first layer's biases start within this of zero, so that its kinks are spread out.
const FIRST_BIAS: f32 = 0.3;

/// What the members share.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    pub table: &'a Table,
    pub layout: &'a Layout,
    pub plan: &'a Plan,
}

/// Its weights are the packed layers, then the embedding's parameters.
pub(super) struct Member<'a> {
    shared: Shared<'a>,
    learner: Learner<'a>,
    backprop: Backprop<'a, f32>,
    live: Checkpoint<f32>,
    average: Average<f32>,
    random: Rng,
    /// The observations that it learns from, in the order of their turns, and whose turn it is.
    order: Vec<Observation>,
    turn: usize,
    set_aside: Vec<Observation>,
    /// The last sums of those set aside.
    sums: Vec<f32>,
    /// The embedding's table, or the gradient in it.
    lookup: Aligned<f32>,
    /// The gradient in the embedding's parameters.
    gradient: Vec<f32>,
    batch: Batch,
}

struct Batch {
    inputs: Vec<f32>,
    classes: Vec<u32>,
    values: Vec<f64>,
    weights: Vec<f64>,
    /// From 0 up.
    rows: Vec<usize>,
}

impl<'a> Member<'a> {
    pub fn new(shared: Shared<'a>, fold: usize, mut random: Rng) -> Result<Self> {
        let Shared { table, layout, plan } = shared;
        let part = |is_aside: bool| {
            let all = table.observations.iter().copied();
            collected(all.filter(|o| (o.fold == Some(fold as u32)) == is_aside))
        };
        let (order, set_aside) = (part(false)?, part(true)?);
        let learner = Learner::new(&table.ramps, &plan.embedding, &mut random)?;
        let zeros = || Aligned::filled(&[layout.len() + learner.parameters()], 0.0);
        let mut weights = zeros()?;
        start_layers(shared, &mut random, &mut weights);
        weights[layout.len() + learner.changes()..].fill(1.0);
        let size = plan.batch.min(order.len());
        Ok(Self {
            backprop: Backprop::new(layout, &weights, 1, size, false)?,
            average: Average::new(&weights, AVERAGING)?,
            live: Checkpoint { weights, moments: vec![zeros()?, zeros()?], updates: 0 },
            sums: filled(&[set_aside.len(), table.outputs()], 0.0)?,
            lookup: Aligned::filled(&[plan.embedding.table_len()], 0.0)?,
            gradient: filled(&[learner.parameters()], 0.0)?,
            batch: Batch {
                inputs: filled(&[size * plan.embedding.inputs() + CHANNELS], 0.0)?,
                classes: filled(&[size], 0)?,
                values: filled(&[size, table.outputs()], 0.0)?,
                weights: filled(&[size], 0.0)?,
                rows: collected(0..size)?,
            },
            turn: order.len(),
            shared,
            learner,
            random,
            order,
            set_aside,
        })
    }

    /// The running mean of its weights.
    pub fn mean(&self) -> &[f32] {
        self.average.mean()
    }

    /// `pace` is the rate, and a factor on the priors. Returns the sum of the batches' mean losses.
    pub fn train(&mut self, runtime: &Runtime, steps: usize, pace: (f64, f64)) -> Result<f64> {
        let (level, mut total) = (self.shared.layout.level, 0.0);
        for _ in 0..steps {
            runtime.check()?;
            self.live.updates += 1;
            let (updates, size) = (self.live.updates, self.batch.rows.len());
            let rate = pace.0 * (updates as f64 / WARM_UP).min(1.0);
            let prior = pace.1 / self.shared.table.effective_count;
            let step =
                |speed: f64, precision: f64| ADAM.step(rate * speed, precision * prior, updates);
            if self.turn + size > self.order.len() {
                self.random.shuffle(&mut self.order);
                self.turn = 0;
            }
            self.embed();
            total += self.descend(runtime, step(1.0, LAYER_PRECISION).shrinking(rate * DECAY))?;
            self.descend_embedding([
                step(CHANGE_RATE, CHANGE_PRECISION),
                step(GAIN_RATE, GAIN_PRECISION),
            ]);
            self.turn += size;
            if updates.is_multiple_of(SAMPLE_EVERY) {
                dispatch!(level, _simd => self.average.add(&self.live.weights));
            }
        }
        Ok(total)
    }

    /// Fills the batch with the observations whose turn it is.
    fn embed(&mut self) {
        let Shared { table, layout, plan } = self.shared;
        let (batch, width) = (&mut self.batch, plan.embedding.inputs());
        let drawn = &self.order[self.turn..][..batch.rows.len()];
        for (at, observation) in drawn.iter().enumerate() {
            // They arrive from memory while the table is folded.
            prefetch(table.cells(observation).as_ptr(), table.cells(observation).len());
            batch.weights[at] = observation.weight.into();
            match &table.answers {
                Answers::Classes(classes) => {
                    batch.classes[at] = classes[observation.group as usize]
                }
                Answers::Values(..) => batch.values[at * table.outputs()..][..table.outputs()]
                    .copy_from_slice(table.values(observation)),
            }
        }
        dispatch!(layout.level, _simd => {
            self.learner.fold(&self.live.weights[layout.len()..], &mut self.lookup);
            for (at, observation) in drawn.iter().enumerate() {
                let inputs = &mut batch.inputs[at * width..];
                plan.embedding.write(&self.lookup, table.cells(observation), inputs);
            }
        });
    }

    /// Moves the layers. Returns the batch's mean loss.
    fn descend(&mut self, runtime: &Runtime, step: Step<f32>) -> Result<f64> {
        let (Shared { table, layout, .. }, batch) = (self.shared, &self.batch);
        let (size, width) = (batch.rows.len(), layout.design.inputs());
        let targets = match table.answers {
            Answers::Classes(_) => Targets::Classes(&batch.classes),
            Answers::Values(..) => Targets::Values(Matrix::new(&batch.values, table.outputs())?),
        };
        let source = Data::Single(Matrix::new(&batch.inputs[..size * width], width)?).into();
        let examples = Examples { source, targets, weights: &batch.weights };
        let manner = (Weighing::clipped::<f32>(1.0 / size as f64), Dropout::NONE);
        let Checkpoint { weights, moments, .. } = &mut self.live;
        let (loss, _) = runtime.team(1, |leader| {
            let purpose = Use::Update(step, moments);
            self.backprop.run(runtime, leader, weights, &examples, &batch.rows, manner, purpose)
        })?;
        Ok(loss)
    }

    /// Moves the changes and the gains, by the deltas that [`Self::descend`] has left.
    fn descend_embedding(&mut self, steps: [Step<f32>; 2]) {
        let (Shared { table, layout, plan }, drawn) = (self.shared, &self.order[self.turn..]);
        let parameters = &mut self.live.weights[layout.len()..];
        let [means, squares] = &mut self.live.moments[..] else { unreachable!() };
        let (means, squares) = (&mut means[layout.len()..], &mut squares[layout.len()..]);
        let parts = [0..self.learner.changes(), self.learner.changes()..parameters.len()];
        dispatch!(layout.level, simd => {
            self.lookup.fill(0.0);
            self.backprop.each_input_delta(#[inline(always)] |at, deltas| {
                plan.embedding.scatter(&mut self.lookup, table.cells(&drawn[at]), deltas);
            });
            self.learner.unfold(parameters, &self.lookup, &mut self.gradient);
            for (step, part) in steps.iter().zip(parts) {
                let moments = [&mut means[part.clone()], &mut squares[part.clone()]];
                step.apply_to_all(simd, &mut parameters[part.clone()], &self.gradient[part], moments);
            }
        });
    }

    /// The embedding's table under these weights.
    pub fn lookup(&mut self, weights: &[f32]) -> &[f32] {
        self.learner.fold(&weights[self.shared.layout.len()..], &mut self.lookup);
        &self.lookup
    }

    /// Scores its fold under these weights, for [`Self::held_out`].
    pub fn score_fold(&mut self, runtime: &Runtime, weights: &[f32]) -> Result<()> {
        let Shared { table, layout, plan } = self.shared;
        self.lookup(weights);
        let (mut space, outputs) = (Workspace::new(layout, BLOCK, false)?, table.outputs());
        let outs = self.sums.chunks_mut(BLOCK * outputs);
        for (block, out) in self.set_aside.chunks(BLOCK).zip(outs) {
            runtime.check()?;
            let rows = block.iter().map(|observation| table.cells(observation));
            let sums = forward(layout, &plan.embedding, (&self.lookup, weights), rows, &mut space);
            for (row, out) in out.chunks_exact_mut(outputs).enumerate() {
                out.copy_from_slice(&sums.row(row)[..outputs]);
            }
        }
        Ok(())
    }

    pub fn held_out(&self) -> HeldOut<'_> {
        HeldOut { observations: &self.set_aside, sums: &self.sums }
    }
}

/// Random hidden layers that keep their inputs' variance, under one that answers with the baseline.
fn start_layers(Shared { table, layout, .. }: Shared, random: &mut Rng, weights: &mut [f32]) {
    let (last, hidden) = layout.layers.split_last().expect("a network has layers");
    for (index, layer) in hidden.iter().enumerate() {
        let of_weights = (3.0 / (layer.rows - 1) as f32).sqrt();
        let of_biases = if index == 0 { FIRST_BIAS } else { 0.0 };
        for (row, column) in (0..layer.rows).flat_map(|r| (0..layer.columns).map(move |c| (r, c))) {
            let reach = if row + 1 < layer.rows { of_weights } else { of_biases };
            weights[layer.index(row, column)] = reach * (2.0 * random.f32() - 1.0);
        }
    }
    // As in a packed network, padding then never leads a row.
    let padding = if layout.design.head == Head::Softmax { f32::NEG_INFINITY } else { 0.0 };
    for column in 0..last.padded {
        let bias = table.baseline.get(column).map_or(padding, |&sum| sum as f32);
        weights[last.index(last.rows - 1, column)] = bias;
    }
}
