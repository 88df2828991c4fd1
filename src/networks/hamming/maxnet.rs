//! MaxNet: neurons inhibit each other, `yᵢ ← max(0, yᵢ − Σ_{j≠i} eᵢⱼ·yⱼ)`, until one is left.
//!
//! It is the winner-take-all layer of Lippmann, "An introduction to computing with neural nets", 1987.

use super::MOST_RESULTS;
use crate::error::{Result, filled, require, reserve};
use crate::kernels::simd::*;
use crate::matrix::{Data, LARGEST};
use crate::runtime::{Runtime, ranges};

/// Neuron updates between two looks at the cancellation flag.
const CHECK_EVERY: usize = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Inhibition {
    /// `1/(a − 1)` while `a` neurons are active: those above their mean survive.
    Adaptive,
    Fixed(f64),
    /// A weight for each ordered pair of the `m` neurons, uniform in `(0, 1/(m − 1))`.
    Random {
        seed: u64,
    },
}

/// Checked settings.
#[derive(Debug, Clone, Copy)]
pub struct MaxNet {
    inhibition: Inhibition,
    max_rounds: usize,
}

/// The strongest neuron when the rounds end: when one neuron is left, when equal weights face
/// equal survivors, before a round that would silence them all, or at the limit on rounds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcome {
    pub winner: usize,
    pub rounds: usize,
}

impl MaxNet {
    pub fn new(inhibition: Inhibition, max_rounds: usize) -> Result<Self> {
        if let Inhibition::Fixed(weight) = inhibition {
            require!(weight > 0.0 && weight.is_finite(), "inhibition must be positive and finite");
        }
        Ok(Self { inhibition, max_rounds })
    }

    /// The rough time of one competition, in multiply-adds.
    pub(super) fn cost(&self, neurons: usize) -> usize {
        let per_neuron = match self.inhibition {
            Inhibition::Adaptive => 100,
            Inhibition::Fixed(_) => 1000,
            Inhibition::Random { .. } => 500 * neurons,
        };
        neurons.saturating_mul(per_neuron).saturating_add(2000)
    }

    /// Runs a competition on each row. If `traced`, also returns for each row its activations
    /// before the first round and after every round; otherwise no traces at all.
    pub fn run(
        &self,
        runtime: &Runtime,
        activations: Data,
        traced: bool,
    ) -> Result<(Vec<Outcome>, Vec<Vec<f64>>)> {
        let (rows, neurons) = (activations.rows(), activations.columns());
        let mut outcomes = filled(&[rows], Outcome::default())?;
        let mut traces = filled(&[if traced { rows } else { 0 }], Vec::new())?;
        if traced {
            // A run without traces tells their size.
            let rounds = self.run(runtime, activations, false)?.0;
            let lengths = rounds.iter().map(|outcome| (outcome.rounds + 1).saturating_mul(neurons));
            let total = lengths.clone().fold(0, usize::saturating_add);
            require!(
                total <= MOST_RESULTS,
                "the traces would hold {total} values, but the limit is {MOST_RESULTS}: \
                 lower max_rounds, or give fewer rows at a time"
            );
            traces.iter_mut().zip(lengths).try_for_each(|(trace, len)| reserve(trace, len))?;
        }
        let step = (1 << 21) / self.cost(neurons) + 1;
        let mut trace_chunks = traces.chunks_mut(step);
        let tasks = ranges(rows, step).zip(outcomes.chunks_mut(step));
        runtime.for_each(
            self.cost(neurons).saturating_mul(rows),
            tasks.map(|task| (task, trace_chunks.next().unwrap_or_default())),
            || Ok((Arena::new(*self, neurons)?, filled(&[neurons], 0.0)?)),
            |(arena, values), ((rows, outcomes), traces)| {
                for (at, row) in rows.clone().enumerate() {
                    activations.read(row, values);
                    require_activations(values, row)?;
                    outcomes[at] = arena.run(runtime, values, &[], traces.get_mut(at))?;
                }
                runtime.advance(rows.len());
                Ok(())
            },
        )?;
        Ok((outcomes, traces))
    }
}

fn require_activations(values: &[f64], row: usize) -> Result<()> {
    let allowed = |&value: &f64| (0.0..=LARGEST).contains(&value);
    // A fold without early exit vectorises.
    if !values.iter().fold(true, |all, value| all & allowed(value)) {
        for (column, value) in values.iter().enumerate() {
            require!(
                allowed(value),
                "activations must be from 0 to {LARGEST:e}, but row {row}, column {column} is {value:?}"
            );
        }
    }
    Ok(())
}

/// One thread's memory for competitions among a fixed number of neurons.
pub(super) struct Arena {
    maxnet: MaxNet,
    /// The active neurons' values; with random weights also their next ones, numbers and keys.
    values: Vec<f64>,
    next: Vec<f64>,
    neurons: Vec<usize>,
    keys: Vec<u32>,
    unchecked: usize,
}

impl Arena {
    pub fn new(maxnet: MaxNet, neurons: usize) -> Result<Self> {
        let is_random = matches!(maxnet.inhibition, Inhibition::Random { .. });
        let padded = neurons + MAX_LANES;
        let extra = if is_random { padded } else { 0 };
        Ok(Self {
            maxnet,
            values: filled(&[padded], 0.0)?,
            next: filled(&[extra], 0.0)?,
            neurons: filled(&[extra], 0)?,
            keys: filled(&[extra], 0)?,
            unchecked: 0,
        })
    }

    /// One competition among activations that are not negative. A tie goes to the first neuron
    /// without `wins`, or else to the first.
    pub fn run(
        &mut self,
        runtime: &Runtime,
        start: &[f64],
        wins: &[u32],
        mut trace: Option<&mut Vec<f64>>,
    ) -> Result<Outcome> {
        record(&mut trace, start.iter().copied())?;
        dispatch!(runtime.level, simd => match self.maxnet.inhibition {
            Inhibition::Random { seed } => self.run_random(runtime, seed, start, wins, trace),
            _ => self.run_uniform(simd, runtime, start, wins, trace),
        })
    }

    #[inline(always)]
    fn spend(&mut self, runtime: &Runtime, updates: usize) -> Result<()> {
        self.unchecked += updates;
        if self.unchecked >= CHECK_EVERY {
            self.unchecked = 0;
            runtime.check()?;
        }
        Ok(())
    }

    /// With one weight `e`, a round is `y ← (1 + e)·y − e·Σy` for all, so every activation stays
    /// `gain · (start − floor)`. Only those two numbers are updated: rounding can then neither
    /// reorder two neurons nor make them tie, and a round in which none dies reads no neuron.
    #[inline(always)]
    fn run_uniform<S: Simd>(
        &mut self,
        simd: S,
        runtime: &Runtime,
        start: &[f64],
        wins: &[u32],
        mut trace: Option<&mut Vec<f64>>,
    ) -> Result<Outcome> {
        let (mut floor, mut gain, mut rounds, mut held) = (0.0, 1.0, 0, start.len());
        self.values[..held].copy_from_slice(start);
        let mut active = Census::above(simd, floor, &mut self.values, held);
        while active.weakest < active.strongest && rounds < self.maxnet.max_rounds {
            let mean = active.sum / active.count;
            let (weight, raised) = match self.maxnet.inhibition {
                Inhibition::Fixed(e) => (e, floor + e / (1.0 + e) * active.count * (mean - floor)),
                // The true mean lies in this range, and the rounded one is held to it.
                _ => {
                    let mean = mean.clamp(active.weakest, active.strongest.next_down());
                    (1.0 / (active.count - 1.0), mean)
                }
            };
            if raised >= active.strongest || raised <= floor {
                break;
            }
            (floor, gain, rounds) = (raised, gain * (1.0 + weight), rounds + 1);
            record(&mut trace, start.iter().map(|value| gain * (value - floor).max(0.0)))?;
            if floor >= active.weakest {
                active = Census::above(simd, floor, &mut self.values, held);
                self.spend(runtime, held)?;
                if held > 64 && active.count < (held / 8) as f64 {
                    held = keep_above(floor, &mut self.values[..held]);
                }
            }
            self.spend(runtime, if trace.is_some() { start.len() } else { 8 })?;
        }
        self.spend(runtime, start.len())?;
        let leaders = (0..start.len()).filter(|&neuron| start[neuron] == active.strongest);
        Ok(Outcome { winner: tie_break(leaders, wins), rounds })
    }

    /// The weights are hashed from the pair's keys as they are needed, so memory stays linear.
    #[inline(always)]
    fn run_random(
        &mut self,
        runtime: &Runtime,
        seed: u64,
        start: &[f64],
        wins: &[u32],
        mut trace: Option<&mut Vec<f64>>,
    ) -> Result<Outcome> {
        const ABREAST: usize = 8;
        let (mut active, mut rounds) = (0, 0);
        for (neuron, &value) in start.iter().enumerate().filter(|(_, value)| **value > 0.0) {
            (self.values[active], self.neurons[active]) = (value, neuron);
            self.keys[active] = keys(seed, neuron).0;
            active += 1;
        }
        if active == 0 {
            return Ok(Outcome { winner: tie_break(0..start.len(), wins), rounds });
        }
        let largest_weight = 1.0 / (start.len() as f64 - 1.0);
        while active > 1 && rounds < self.maxnet.max_rounds {
            let padded = active.next_multiple_of(ABREAST);
            self.values[active..padded].fill(0.0);
            for at in 0..active {
                let (own, value) = (keys(seed, self.neurons[at]), self.values[at]);
                let mut sums = [0.0; ABREAST];
                let values = self.values[..padded].as_chunks::<ABREAST>().0;
                for (values, keys) in values.iter().zip(self.keys.as_chunks::<ABREAST>().0) {
                    for lane in 0..ABREAST {
                        sums[lane] += uniform(keys[lane], own.1) * values[lane];
                    }
                }
                let others = sums.iter().sum::<f64>() - uniform(own.0, own.1) * value;
                self.next[at] = value - largest_weight * others;
                self.spend(runtime, padded)?;
            }
            if !self.next[..active].iter().any(|&value| value > 0.0) {
                break;
            }
            let mut kept = 0;
            for at in 0..active {
                (self.values[kept], self.neurons[kept]) = (self.next[at], self.neurons[at]);
                self.keys[kept] = self.keys[at];
                kept += usize::from(self.next[at] > 0.0);
            }
            (active, rounds) = (kept, rounds + 1);
            record(&mut trace, start.iter().map(|_| 0.0))?;
            if let Some(trace) = &mut trace {
                let row = trace.len() - start.len();
                (0..active).for_each(|at| trace[row + self.neurons[at]] = self.values[at]);
            }
        }
        let strongest = self.values[..active].iter().copied().fold(0.0, f64::max);
        let leaders = (0..active).filter(|&at| self.values[at] == strongest);
        Ok(Outcome { winner: tie_break(leaders.map(|at| self.neurons[at]), wins), rounds })
    }
}

/// The active neurons, by their starting values.
struct Census {
    count: f64,
    sum: f64,
    weakest: f64,
    strongest: f64,
}

impl Census {
    /// Of the first `held` values. The rest of their last vector is cleared.
    #[inline(always)]
    fn above<S: Simd>(simd: S, floor: f64, values: &mut [f64], held: usize) -> Self {
        let lanes = S::f64s::LEN;
        let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
        let huge = S::f64s::splat(simd, f64::MAX);
        zero.store_slice(&mut values[held..][..lanes]);
        let (mut count, mut sum, mut weakest, mut strongest) = (zero, zero, huge, zero);
        for values in values[..held.next_multiple_of(lanes)].chunks_exact(lanes) {
            let values = S::f64s::from_slice(simd, values);
            let is_active = values.simd_gt(floor);
            count += is_active.select(one, zero);
            sum += is_active.select(values, zero);
            weakest = weakest.min(is_active.select(values, huge));
            strongest = strongest.max(values);
        }
        Self {
            count: count.reduce_sum(),
            sum: sum.reduce_sum(),
            weakest: weakest.reduce_min(),
            strongest: strongest.reduce_max(),
        }
    }
}

/// Moves the values above `floor` to the front, and counts them.
#[inline(always)]
fn keep_above(floor: f64, values: &mut [f64]) -> usize {
    let mut kept = 0;
    for at in 0..values.len() {
        values[kept] = values[at];
        kept += usize::from(values[at] > floor);
    }
    kept
}

#[inline(always)]
fn tie_break(mut leaders: impl Iterator<Item = usize>, wins: &[u32]) -> usize {
    let is_new = |neuron: &usize| wins.get(*neuron).is_none_or(|&wins| wins == 0);
    let first = leaders.next().unwrap_or(0);
    if is_new(&first) { first } else { leaders.find(is_new).unwrap_or(first) }
}

#[inline(always)]
fn record(
    trace: &mut Option<&mut Vec<f64>>,
    row: impl ExactSizeIterator<Item = f64>,
) -> Result<()> {
    if let Some(trace) = trace {
        reserve(trace, row.len())?;
        trace.extend(row);
    }
    Ok(())
}

/// A neuron's keys as a source of inhibition and as its target: the halves of SplitMix64's output.
/// A saved model keeps only its seed, so this and [`uniform`] must never change.
#[inline(always)]
fn keys(seed: u64, neuron: usize) -> (u32, u32) {
    let mut bits = seed.wrapping_add((neuron as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^= bits >> 31;
    (bits as u32, (bits >> 32) as u32)
}

/// A number in (0, 1) for a pair of keys, by MurmurHash3's 32-bit mixing steps.
#[inline(always)]
fn uniform(source: u32, target: u32) -> f64 {
    let mut bits = source.wrapping_add(target);
    bits = (bits ^ bits >> 16).wrapping_mul(0x85EB_CA6B);
    bits = (bits ^ bits >> 13).wrapping_mul(0xC2B2_AE35);
    f64::from((bits >> 1 | 1) as i32) / f64::from(1u32 << 31)
}

#[cfg(test)]
mod tests;
