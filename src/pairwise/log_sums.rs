//! Kernel sums for each group relative to that group's own nearest prototype, so that the
//! logarithm of even the farthest group's sum is finite and accurate. Nothing can be skipped.

use super::sums::{Values, narrowed, shares};
use super::{Batch, Merge, Panel, Reduction, Rounding, lowest};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};

pub struct GroupLogSums<'a> {
    /// With one column.
    pub values: &'a Values,
    pub sharpness: f64,
    /// An exponent error, in bits, at which the rounded tier is not worth trying.
    pub hopeless: f64,
}

/// A sum in units of the term at separation `nearest`.
#[derive(Debug, Clone, Copy)]
pub struct Scaled {
    pub nearest: f64,
    pub sum: f64,
}

impl Scaled {
    const EMPTY: Self = Self { nearest: f64::INFINITY, sum: 0.0 };

    pub fn add(&mut self, other: Self, sharpness: f64) {
        let [keep, add] = shares(sharpness, self.nearest, other.nearest);
        *self = Self {
            nearest: self.nearest.min(other.nearest),
            sum: self.sum * keep + other.sum * add,
        };
    }
}

pub struct LogSums {
    sharpness: f64,
    groups: usize,
    /// `[lane][group]`.
    sums: Vec<Scaled>,
}

impl LogSums {
    pub fn of(&self, lane: usize) -> &[Scaled] {
        &self.sums[lane * self.groups..][..self.groups]
    }
}

impl Merge for LogSums {
    fn merge(&mut self, other: Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(own, more)| own.add(more, self.sharpness));
    }
}

pub struct Running<T> {
    /// `[group][lane]`, as is `recent`.
    best: Vec<T>,
    recent: Vec<T>,
    recent_tiles: usize,
    carried: LogSums,
}

impl GroupLogSums<'_> {
    fn carry<T: Real>(&self, panel: &Panel<T>, running: &mut Running<T>) {
        for (lane, carried) in running.carried.sums.chunks_exact_mut(self.values.groups).enumerate()
        {
            for (group, carried) in carried.iter_mut().enumerate() {
                let at = group * panel.width + lane;
                if running.recent[at] > T::ZERO {
                    let nearest = panel.offset[lane].wide() - running.best[at].wide();
                    carried.add(Scaled { nearest, sum: running.recent[at].wide() }, self.sharpness);
                }
            }
        }
        running.best.fill(lowest());
        running.recent.fill(T::ZERO);
        running.recent_tiles = 0;
    }
}

impl<T: Real> Reduction<T> for GroupLogSums<'_> {
    type Partial = Running<T>;
    type Outcome = LogSums;
    const SKIPS: bool = false;

    fn accepts(&self, rounding: &Rounding) -> bool {
        !self.values.outranges::<T>() && rounding.error(0.0) * self.sharpness < self.hopeless
    }

    fn start(&self, panel: &Panel<T>) -> Running<T> {
        let groups = self.values.groups;
        let sums = vec![Scaled::EMPTY; groups * panel.rows.len()];
        Running {
            best: vec![lowest(); groups * panel.width],
            recent: vec![T::ZERO; groups * panel.width],
            recent_tiles: 0,
            carried: LogSums { sharpness: self.sharpness, groups, sums },
        }
    }

    #[inline(always)]
    fn absorb<S: Simd>(
        &self,
        simd: S,
        panel: &Panel<T>,
        running: &mut Running<T>,
        batch: &Batch<T>,
    ) {
        let width = VECTORS * lanes::<T, S>();
        let (floor, steep) =
            (splat(simd, T::of(-self.values.bits::<T>())), narrowed::<T>(self.sharpness));
        for (index, tile) in batch.tiles.clone().enumerate() {
            let scores = [batch.scores(simd, index, 0), batch.scores(simd, index, 1)];
            let weights = &T::pick(&self.values.table)[tile * ROWS..][..ROWS];
            let groups = &self.values.group[tile * ROWS..][..ROWS];
            for r in 0..ROWS {
                for half in 0..VECTORS {
                    let at = groups[r] as usize * width + half * lanes::<T, S>();
                    let (best, sum) =
                        (load(simd, &running.best, at), load(simd, &running.recent, at));
                    let (rise, weight) = (scores[half][r] - best, splat(simd, weights[r]));
                    // Whichever of the old sum and the new term is farther fades.
                    let fade = exp2_above::<T, S>(simd, rise.abs() * -steep, floor);
                    let leads = rise.simd_gt(T::ZERO);
                    let sum = leads.select(sum, weight).mul_add(fade, leads.select(weight, sum));
                    store::<T, S>(sum, &mut running.recent, at);
                    store::<T, S>(best.max(scores[half][r]), &mut running.best, at);
                }
            }
            running.recent_tiles += 1;
            if running.recent_tiles >= self.values.carry_every::<T>() {
                self.carry(panel, running);
            }
        }
    }

    fn close<S: Simd>(&self, _: S, panel: &Panel<T>, mut running: Running<T>) -> LogSums {
        self.carry(panel, &mut running);
        running.carried
    }
}
