//! Kohonen's rule, row by row.

mod sweep;

use std::sync::Mutex;

use sweep::{Probe, Pull, Shard, Sweep, VECTORS};

use super::grid::Neighbourhood;
use super::map::Map;
use crate::error::{Result, require};
use crate::kernels::simd::*;
use crate::matrix::Data;
use crate::pairwise::Metric;
use crate::pairwise::nearest::Neighbour;
use crate::runtime::{Runtime, ranges};

/// The least weights for which one more thread repays a handshake at every row.
const MEMBER_WORK: usize = 1 << 15;

/// One pass over the rows, within a longer schedule. Each pair is a value at the schedule's first
/// and last step: σ falls exponentially between them, and the rate linearly.
#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    pub kind: Neighbourhood,
    pub sigma: (f64, f64),
    pub rate: (f64, f64),
    /// This pass's number, and the number of passes.
    pub epoch: (usize, usize),
    /// Shuffles the rows.
    pub seed: Option<u64>,
}

impl Map {
    /// The weights after one pass, and the weighted mean distance of the rows to their winners.
    pub fn online_epoch(
        &self,
        runtime: &Runtime,
        data: Data,
        weights: &[f64],
        stretch: Stretch,
    ) -> Result<(Vec<f64>, f64)> {
        data.require_columns(self.prototypes.dims())?;
        data.check(true)?;
        require!(weights.len() == data.rows(), "one weight a row is needed");
        if self.single {
            learn::<f32>(self, runtime, data, weights, stretch)
        } else {
            learn::<f64>(self, runtime, data, weights, stretch)
        }
    }
}

/// Kernels see `(x - origin) * factor`, which is centred and at most 1 in size.
struct Frame {
    origin: Vec<f64>,
    factor: Vec<f64>,
    /// Whether a feature counts in distances. One that does not still learns.
    counts: Vec<bool>,
    /// The part of `factor` that is not the metric's own gain.
    shrink: f64,
}

impl Frame {
    fn of(map: &Map, data: Data) -> Self {
        let (origin, gain) = map.prototypes.frame();
        let mut reach = vec![0f64; origin.len()];
        let mut point = reach.clone();
        let mut cover = |point: &[f64]| {
            (0..point.len()).for_each(|k| reach[k] = reach[k].max((point[k] - origin[k]).abs()))
        };
        map.weights.chunks_exact(origin.len()).for_each(&mut cover);
        for row in 0..data.rows() {
            data.read(row, &mut point);
            cover(&point);
        }
        let inverse = |size: f64| if size > 1e-300 { (-size.log2().ceil()).exp2() } else { 1.0 };
        let shrink = inverse(
            reach.iter().zip(gain).fold(0.0, |most, (reach, gain)| (reach * gain).max(most)),
        );
        let factor = gain
            .iter()
            .zip(&reach)
            .map(|(&gain, &reach)| if gain > 0.0 { gain * shrink } else { inverse(reach) });
        Self {
            origin: origin.to_vec(),
            factor: factor.collect(),
            counts: gain.iter().map(|&gain| gain > 0.0).collect(),
            shrink,
        }
    }
}

fn learn<T: Real>(
    map: &Map,
    runtime: &Runtime,
    data: Data,
    row_weights: &[f64],
    stretch: Stretch,
) -> Result<(Vec<f64>, f64)> {
    let (frame, dims, space) = (Frame::of(map, data), data.columns(), map.prototypes.space());
    let mut order: Vec<usize> = (0..data.rows()).filter(|&row| row_weights[row] > 0.0).collect();
    if let Some(seed) = stretch.seed {
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
    }
    let mean_weight = row_weights.iter().sum::<f64>() / order.len() as f64;
    let last_step = (order.len() as f64 * stretch.epoch.1 as f64 - 1.0).max(1.0);
    let block = VECTORS * runtime.level.lanes::<T>();
    runtime.team(map.weights.len() / MEMBER_WORK, |leader| {
        let share = map.grid.units().div_ceil(leader.members()).next_multiple_of(block);
        let shards = ranges(map.grid.units(), share)
            .map(|units| Shard::<T>::new(map, &frame, units, block).map(Mutex::new));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let shard = |member: usize| shards[member].lock().expect("no member panicked");
        let run = |update: Option<(Pull, &Probe<T>)>, probe: &Probe<T>| {
            let sweep =
                Sweep { grid: map.grid, kind: stretch.kind, metric: space.metric(), update, probe };
            leader.run(&|member| {
                if member < shards.len() {
                    dispatch!(runtime.level, simd => shard(member).sweep(simd, sweep));
                }
            });
            (0..shards.len())
                .map(|member| shard(member).nearest)
                .fold(Neighbour::NONE, |a, b| if b < a { b } else { a })
        };
        let mut probe = Probe {
            exact: vec![0.0; dims],
            sought: vec![T::ZERO; dims],
            learnt: vec![T::ZERO; dims],
            has_holes: false,
        };
        let (mut earlier, mut pull, mut error) = (probe.clone(), None, (0.0, 0.0));
        for (step, &row) in order.iter().enumerate() {
            if step % (1 + (1 << 22) / (map.weights.len() + 1024)) == 0 {
                runtime.check()?;
            }
            data.read(row, &mut probe.exact);
            if probe.exact.iter().all(|x| x.is_nan()) {
                continue;
            }
            for k in 0..dims {
                let value = (probe.exact[k] - frame.origin[k]) * frame.factor[k];
                probe.exact[k] = if frame.counts[k] { value } else { f64::NAN };
                probe.sought[k] = T::of(probe.exact[k]);
                // A weight that keeps being pulled to the very centre would turn denormal.
                probe.learnt[k] = T::of(value + T::TINY.sqrt());
            }
            probe.has_holes = probe.exact.iter().any(|x| x.is_nan());
            let winner = run(pull.map(|pull| (pull, &earlier)), &probe);
            let unshrink = if space.metric() == Metric::Cosine { 1.0 } else { 1.0 / frame.shrink };
            error = (
                error.0 + row_weights[row] * space.distance(winner.separation) * unshrink,
                error.1 + row_weights[row],
            );
            let progress = (stretch.epoch.0 as f64 * order.len() as f64 + step as f64) / last_step;
            let rate = stretch.rate.0 + (stretch.rate.1 - stretch.rate.0) * progress;
            let sigma = stretch.sigma.0 * (stretch.sigma.1 / stretch.sigma.0).powf(progress);
            pull = Some(Pull {
                winner: winner.index,
                rate: (rate * row_weights[row] / mean_weight).min(1.0),
                sigma,
            });
            std::mem::swap(&mut probe, &mut earlier);
        }
        run(pull.map(|pull| (pull, &earlier)), &earlier);

        let mut weights = map.weights.clone();
        for (unit, weights) in weights.chunks_exact_mut(dims).enumerate() {
            let shard = shard(unit / share);
            for (k, value) in shard.unit(unit % share, dims, block).enumerate() {
                weights[k] = value / frame.factor[k] + frame.origin[k];
            }
        }
        Ok((weights, error.0 / error.1.max(f64::MIN_POSITIVE)))
    })
}
