//! Kernel sums for each group relative to a reference of that group's own, so that the logarithm
//! of even the farthest group's sum is finite and accurate. Nothing can be skipped.
//!
//! The method is that of [`super::sums`], a prototype at a time: one that beats its group's
//! reference by `HEADROOM` bits fades the sum and takes over, and any other adds its term.

use std::f64::consts::LN_2;

use super::sums::{
    Cutoff, EXP2_ROUNDINGS, HEADROOM, Losses, SumError, Values, as_gap, narrowed, shares,
};
use super::{Batch, LeaveOut, Merge, Panel, Query, Reduction, Rounding, lowest};
use crate::error::{Result, filled};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};

pub struct GroupLogSums<'a> {
    /// With one column.
    pub values: &'a Values,
    pub gamma: f64,
    pub cutoff: Cutoff,
    pub leave_out: Option<&'a LeaveOut>,
    /// A relative error at which the rounded tier is not worth trying.
    pub hopeless: f64,
}

/// A sum in units of the term at separation `nearest`, which is within `HEADROOM` bits of its
/// nearest prototype's.
#[derive(Debug, Clone, Copy)]
pub struct Scaled {
    pub nearest: f64,
    pub sum: f64,
}

impl Scaled {
    const EMPTY: Self = Self { nearest: f64::INFINITY, sum: 0.0 };

    pub fn add(&mut self, other: Self, gamma: f64) {
        let [keep, add] = shares(gamma, self.nearest, other.nearest);
        *self = Self {
            nearest: self.nearest.min(other.nearest),
            sum: self.sum * keep + other.sum * add,
        };
    }
}

pub struct LogSums {
    gamma: f64,
    groups: usize,
    /// `[lane][group]`.
    sums: Vec<Scaled>,
    losses: Losses,
}

impl LogSums {
    pub fn of(&self, lane: usize) -> &[Scaled] {
        &self.sums[lane * self.groups..][..self.groups]
    }

    /// The error in the logarithm of the kept terms of a group whose reference is at `nearest`.
    pub fn log_error(&self, query: &Query, nearest: f64) -> f64 {
        self.losses.of_logarithm(query, nearest, self.gamma)
    }

    /// The error of all the groups' sums, in units of the term at the `nearest` reference.
    pub fn error(&self, query: &Query, nearest: f64) -> SumError {
        self.losses.of_sums(query, nearest, self.gamma)
    }
}

impl Merge for LogSums {
    fn merge(&mut self, other: Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(own, more)| own.add(more, self.gamma));
        self.losses.merge(other.losses);
    }
}

pub struct Running<T> {
    /// `[group][lane]`, as is `recent`.
    reference: Vec<T>,
    recent: Vec<T>,
    /// For each group, the prototypes met.
    counts: Vec<usize>,
    /// `[lane][group]`.
    carried: Vec<Scaled>,
}

/// A group's additions in `T` before its sum is carried into float64.
const fn carry_after<T: Real>() -> usize {
    if T::BITS == 64 { 4096 } else { 512 }
}

impl GroupLogSums<'_> {
    #[inline(never)]
    fn carry<T: Real>(&self, panel: &Panel<T>, running: &mut Running<T>, group: usize) {
        for (lane, carried) in running.carried.chunks_exact_mut(self.values.groups).enumerate() {
            let at = group * panel.width + lane;
            let sum = std::mem::replace(&mut running.recent[at], T::ZERO).wide();
            if sum > 0.0 {
                let nearest = panel.separation(lane, running.reference[at]);
                carried[group].add(Scaled { nearest, sum }, self.gamma);
            }
        }
        running.reference[group * panel.width..][..panel.width].fill(lowest());
    }
}

impl<T: Real> Reduction<T> for GroupLogSums<'_> {
    type Partial = Running<T>;
    type Outcome = LogSums;
    const SKIPS: bool = false;
    const CERTIFIES: bool = true;

    fn accepts(&self, rounding: &Rounding) -> bool {
        self.cutoff.fits::<T>(self.values)
            && rounding.error(0.0) * self.gamma * LN_2 < self.hopeless
    }

    fn leave_out(&self) -> Option<&LeaveOut> {
        self.leave_out
    }

    fn start(&self, panel: &Panel<T>) -> Result<Running<T>> {
        let groups = self.values.groups;
        Ok(Running {
            reference: filled(&[groups, panel.width], lowest())?,
            recent: filled(&[groups, panel.width], T::ZERO)?,
            counts: filled(&[groups], 0)?,
            carried: filled(&[panel.rows.len(), groups], Scaled::EMPTY)?,
        })
    }

    #[inline(always)]
    fn absorb<S: Simd>(
        &self,
        simd: S,
        panel: &Panel<T>,
        running: &mut Running<T>,
        batch: &Batch<T>,
    ) -> Result<()> {
        let width = VECTORS * lanes::<T, S>();
        let floor = splat(simd, T::of(-self.cutoff.bits(panel) - HEADROOM));
        let (gamma, headroom) = (narrowed::<T>(self.gamma), as_gap::<T>(HEADROOM, self.gamma));
        for (index, tile) in batch.tiles.clone().enumerate() {
            let scores = [batch.scores(simd, index, 0), batch.scores(simd, index, 1)];
            let weights = &T::pick(&self.values.table)[tile * ROWS..][..ROWS];
            let groups = &self.values.group[tile * ROWS..][..ROWS];
            for r in 0..ROWS {
                for half in 0..VECTORS {
                    let at = groups[r] as usize * width + half * lanes::<T, S>();
                    let (reference, sum) =
                        (load(simd, &running.reference, at), load(simd, &running.recent, at));
                    let (rise, weight) = (scores[half][r] - reference, splat(simd, weights[r]));
                    // One `exp2` serves either case: it fades the sum, or it is the new term.
                    let leads = rise.simd_gt(headroom);
                    let power = exp2_above::<T, S>(simd, leads.select(-rise, rise) * gamma, floor);
                    let sum = leads.select(sum, weight).mul_add(power, leads.select(weight, sum));
                    store::<T, S>(sum, &mut running.recent, at);
                    let reference = leads.select(scores[half][r], reference);
                    store::<T, S>(reference, &mut running.reference, at);
                }
            }
            for &group in groups {
                running.counts[group as usize] += 1;
                if running.counts[group as usize].is_multiple_of(carry_after::<T>()) {
                    self.carry(panel, running, group as usize);
                }
            }
        }
        Ok(())
    }

    fn close<S: Simd>(&self, _: S, panel: &Panel<T>, mut running: Running<T>) -> Result<LogSums> {
        let (groups, bits) = (self.values.groups, self.cutoff.bits(panel));
        (0..groups).for_each(|group| self.carry(panel, &mut running, group));
        let most = running.counts.iter().copied().max().unwrap_or(0);
        // Each fade is by `HEADROOM` bits or more, so a term that is still kept has met few.
        let fades = (bits / HEADROOM) as usize + 2;
        let roundings = most.min(carry_after::<T>() + ROWS) + fades * EXP2_ROUNDINGS;
        let wide = 4 * (most / carry_after::<T>() + 1);
        let losses = Losses::new::<T>(bits, self.values, roundings, wide);
        Ok(LogSums { gamma: self.gamma, groups, sums: running.carried, losses })
    }
}
