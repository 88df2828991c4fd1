//! The online map (Kohonen, "Self-organized formation of topologically correct feature maps", 1982).
//!
//! For each row in turn: find the nearest unit, then move every unit toward the row by the learning
//! rate times the neighbourhood's pull at its grid distance from that winner. Each step needs the
//! one before, so threads split the units, not the rows.

mod frame;
mod sweep;

use std::sync::Mutex;

use frame::Frame;
use sweep::{Probe, Pull, Shard, Sweep, VECTORS};

use super::grid::Neighbourhood;
use super::map::Map;
use crate::error::{Result, collected, copied, filled, require};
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
pub struct Schedule {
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
        schedule: Schedule,
    ) -> Result<(Vec<f64>, f64)> {
        data.require_columns(self.prototypes.dims())?;
        data.check(true)?;
        require!(weights.len() == data.rows(), "one weight a row is needed");
        let mut order = collected((0..data.rows()).filter(|&row| weights[row] > 0.0))?;
        let frame = Frame::of(self, data, &order)?;
        if let Some(seed) = schedule.seed {
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
        }
        let learn = if frame.single { learn::<f32> } else { learn::<f64> };
        learn(self, runtime, &frame, data, weights, &order, schedule)
    }
}

fn learn<T: Real>(
    map: &Map,
    runtime: &Runtime,
    frame: &Frame,
    data: Data,
    row_weights: &[f64],
    order: &[usize],
    schedule: Schedule,
) -> Result<(Vec<f64>, f64)> {
    let (dims, space) = (data.columns(), map.prototypes.space());
    let shift = collected(frame.shift.iter().map(|&shift| T::of(shift)))?;
    // Added to each learnt value: a weight that keeps being pulled to zero would turn denormal.
    let nudge = T::TINY.sqrt();
    let mean_weight = row_weights.iter().sum::<f64>() / order.len() as f64;
    let last_step = (order.len() as f64 * schedule.epoch.1 as f64 - 1.0).max(1.0);
    let block = VECTORS * runtime.level.lanes::<T>();
    runtime.team(map.weights.len() / MEMBER_WORK, |leader| {
        let share = map.grid.units().div_ceil(leader.members()).next_multiple_of(block);
        let shards = ranges(map.grid.units(), share)
            .map(|units| Shard::<T>::new(map, frame, units, block).map(Mutex::new));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let shard = |member: usize| shards[member].lock().expect("no member panicked");
        let run = |update: Option<(Pull, &Probe<T>)>, probe: &Probe<T>| {
            let sweep = Sweep {
                grid: map.grid,
                kind: schedule.kind,
                weakest_pull: frame.weakest_pull,
                metric: space.metric(),
                shift: &shift,
                update,
                probe,
            };
            leader.run(&|member| {
                if member < shards.len() {
                    dispatch!(runtime.level, simd => shard(member).sweep(simd, sweep));
                }
            });
            (0..shards.len())
                .map(|member| shard(member).nearest)
                .fold(Neighbour::NONE, |a, b| if b < a { b } else { a })
        };
        let blank = || -> Result<Probe<T>> {
            let (sought, learnt) = (filled(&[dims], T::ZERO)?, filled(&[dims], T::ZERO)?);
            Ok(Probe { exact: filled(&[dims], 0.0)?, sought, learnt, has_holes: false })
        };
        let (mut probe, mut earlier, mut pull, mut error) = (blank()?, blank()?, None, (0.0, 0.0));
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
                probe.exact[k] = if frame.counts[k] { value + frame.shift[k] } else { f64::NAN };
                probe.sought[k] = T::of(probe.exact[k]);
                probe.learnt[k] = T::of(value + nudge);
            }
            probe.has_holes = probe.exact.iter().any(|x| x.is_nan());
            let winner = run(pull.map(|pull| (pull, &earlier)), &probe);
            let zoom = if space.metric() == Metric::Cosine { 1.0 } else { frame.zoom };
            error = (
                error.0 + row_weights[row] * (space.distance(winner.separation) / zoom),
                error.1 + row_weights[row],
            );
            let progress = (schedule.epoch.0 as f64 * order.len() as f64 + step as f64) / last_step;
            let rate = schedule.rate.0 + (schedule.rate.1 - schedule.rate.0) * progress;
            let sigma = schedule.sigma.0 * (schedule.sigma.1 / schedule.sigma.0).powf(progress);
            pull = Some(Pull {
                winner: winner.index,
                rate: (rate * row_weights[row] / mean_weight).min(1.0),
                sigma,
            });
            std::mem::swap(&mut probe, &mut earlier);
        }
        run(pull.map(|pull| (pull, &earlier)), &earlier);

        let mut weights = copied(&map.weights)?;
        for (unit, weights) in weights.chunks_exact_mut(dims).enumerate() {
            let shard = shard(unit / share);
            for (k, value) in shard.unit(unit % share, dims, block).enumerate() {
                let value = if value.abs() < 2.0 * nudge { 0.0 } else { value };
                weights[k] = value / frame.factor[k] + frame.origin[k];
            }
        }
        Ok((weights, error.0 / error.1.max(f64::MIN_POSITIVE)))
    })
}
