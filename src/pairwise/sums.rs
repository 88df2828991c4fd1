//! Sums of the kernel `2^(-sharpness · separation)` times each prototype's values: class sums
//! and weighted means, at several sharpnesses from one pass over the distances.
//!
//! Terms are taken relative to the nearest prototype met so far, so nothing underflows however
//! far the query is.

use super::{Batch, LeaveOut, MAX_PANEL, Merge, Panel, PerQuery, Reduction, Rounding, lowest};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::matrix::Aligned;

/// Sums are rescaled only once a term would pass `2^HEADROOM`, not at every new leader.
const HEADROOM: f64 = 12.0;
/// Half tiles added in float32 before moving to float64. Even 512 equal additions lose under 2e-5.
const CARRY_EVERY: usize = 128;

/// What each prototype adds, by slot. There are several groups or several columns, not both.
pub struct Values {
    /// The sum that each prototype goes to.
    pub group: Vec<u32>,
    pub groups: usize,
    /// `[tile][column][row]`: the prototype's weight, then its weight times each target.
    pub table: Both,
    pub columns: usize,
    /// `log₂` of the largest possible sum over the smallest value that must still count.
    pub depth: f64,
}

impl Values {
    /// Lays out a table given as `[slot][column]`.
    pub fn table_of(by_slot: &[f64], columns: usize) -> Both {
        let tiles = by_slot.chunks_exact(ROWS * columns);
        let across = tiles
            .flat_map(|tile| (0..tile.len()).map(move |n| tile[n % ROWS * columns + n / ROWS]));
        across.collect::<Vec<_>>().into()
    }

    /// Tiles between carries. With many groups a carry is dear, and in float64 rarely needed.
    pub(super) fn carry_every<T: Real>(&self) -> usize {
        if T::BITS == 64 { 1 << 16 } else { CARRY_EVERY * (self.groups / 32).clamp(1, 4) }
    }

    pub fn sums(&self) -> usize {
        self.groups * self.columns
    }

    /// Terms under `2^-bits` of the nearest add up to a quarter of the tolerance at most.
    pub fn bits<T: Real>(&self) -> f64 {
        (self.depth + (4.0 / tolerance::<T>()).log2()).min(T::EXPONENT_RANGE - HEADROOM)
    }

    /// Whether a term times a value can fall out of the range of `T`.
    pub(super) fn outranges<T: Real>(&self) -> bool {
        self.depth > T::EXPONENT_RANGE / 2.5
    }
}

/// How far a probability may be from the float64 reference.
pub fn tolerance<T: Real>() -> f64 {
    if T::BITS == 32 { 1e-4 } else { 1e-9 }
}

pub struct KernelSums<'a> {
    pub values: &'a Values,
    /// In rising order.
    pub sharpness: &'a [f64],
    pub leave_out: Option<&'a LeaveOut>,
    /// An exponent error, in bits, at which the rounded tier is not worth trying.
    pub hopeless: f64,
}

pub struct Running<T> {
    best: PerQuery<T>,
    /// The score whose term is 1 in `recent`.
    reference: PerQuery<T>,
    /// `[sharpness][sum][lane]`, as is `carried`.
    recent: Aligned<T>,
    recent_tiles: usize,
    carried: Vec<f64>,
    carried_reference: PerQuery<T>,
    bits: T,
    /// Each sharpness, with the score gap past which its terms are negligible.
    kernels: Vec<(T, T)>,
    /// `HEADROOM` as a score gap.
    headroom: T,
}

/// Closed sums of a panel.
pub struct Sums {
    sharpness: Vec<f64>,
    /// For each lane, the separation of the nearest prototype; infinite if it met none.
    nearest: PerQuery<f64>,
    /// `[lane][sharpness][sum]`, in units of the nearest prototype's term.
    totals: Vec<f64>,
    per_lane: usize,
}

impl Sums {
    pub fn nearest(&self, lane: usize) -> f64 {
        self.nearest[lane]
    }

    /// `[sharpness][sum]`.
    pub fn of(&self, lane: usize) -> &[f64] {
        &self.totals[lane * self.per_lane..][..self.per_lane]
    }
}

impl Merge for Sums {
    fn merge(&mut self, other: Self) {
        let count = self.per_lane / self.sharpness.len();
        let runs = self.totals.chunks_exact_mut(count).zip(other.totals.chunks_exact(count));
        for (run, (own, more)) in runs.enumerate() {
            let (lane, sharpness) =
                (run / self.sharpness.len(), self.sharpness[run % self.sharpness.len()]);
            let [keep, add] = shares(sharpness, self.nearest[lane], other.nearest[lane]);
            own.iter_mut().zip(more).for_each(|(own, more)| *own = *own * keep + more * add);
        }
        (0..MAX_PANEL)
            .for_each(|lane| self.nearest[lane] = self.nearest[lane].min(other.nearest[lane]));
    }
}

/// The factors that bring two sums, each in units of its own nearest term, to the nearer unit.
pub fn shares(sharpness: f64, first: f64, second: f64) -> [f64; 2] {
    let fade = |by: f64| if by.is_finite() { (-by * sharpness).exp2() } else { 0.0 };
    if first <= second { [1.0, fade(second - first)] } else { [fade(first - second), 1.0] }
}

/// The sharpness in `T`. Where that clamps, the rounded tier has been refused.
#[inline(always)]
pub(super) fn narrowed<T: Real>(sharpness: f64) -> T {
    T::of(sharpness.min(T::MAX.wide()))
}

impl KernelSums<'_> {
    /// Moves the reference of one vector of lanes up to its best score.
    #[inline(always)]
    fn rescale<T: Real, S: Simd>(&self, simd: S, running: &mut Running<T>, at: usize) {
        let width = VECTORS * lanes::<T, S>();
        let best = load(simd, &running.best, at);
        let drop = load(simd, &running.reference, at) - best;
        store::<T, S>(best, &mut running.reference, at);
        let runs = running.recent.chunks_exact_mut(self.values.sums() * width);
        for (sums, &sharpness) in runs.zip(self.sharpness) {
            let floor = splat(simd, -running.bits - T::of(HEADROOM));
            let fade = exp2_above::<T, S>(simd, drop * narrowed::<T>(sharpness), floor);
            for sum in sums.chunks_exact_mut(width) {
                let faded = load(simd, sum, at) * fade;
                let is_tiny = faded.abs().simd_lt(T::of(T::TINY * 1e4));
                store::<T, S>(is_tiny.select(splat(simd, T::ZERO), faded), sum, at);
            }
        }
    }

    #[inline(always)]
    fn carry<T: Real>(&self, running: &mut Running<T>, width: usize) {
        let len = self.values.sums() * width;
        let runs = running.carried.chunks_exact_mut(len).zip(running.recent.chunks_exact_mut(len));
        for ((carried, recent), sharpness) in runs.zip(self.sharpness) {
            let mut fades = [1.0; MAX_PANEL];
            for lane in 0..width {
                let (old, new) = (running.carried_reference[lane], running.reference[lane]);
                if old != new && old != lowest() {
                    fades[lane] = ((old.wide() - new.wide()) * sharpness).exp2();
                }
            }
            for (carried, recent) in
                carried.chunks_exact_mut(width).zip(recent.chunks_exact_mut(width))
            {
                for lane in 0..width {
                    carried[lane] = carried[lane] * fades[lane] + recent[lane].wide();
                }
                recent.fill(T::ZERO);
            }
        }
        (running.carried_reference, running.recent_tiles) = (running.reference, 0);
    }

    /// Adds the terms of one vector of lanes, at one sharpness. Returns how many tiles had any.
    #[inline(always)]
    fn add<T: Real, S: Simd>(
        &self,
        simd: S,
        running: &mut Running<T>,
        batch: &Batch<T>,
        half: usize,
        candidate: usize,
    ) -> usize {
        let (at, width) = (half * lanes::<T, S>(), VECTORS * lanes::<T, S>());
        let (columns, len) = (self.values.columns, self.values.sums() * width);
        let (sharpness, reach) = running.kernels[candidate];
        let (reference, floor) = (load(simd, &running.reference, at), splat(simd, -running.bits));
        let tiles = batch.reaching(simd, half, load(simd, &running.best, at) - reach);
        let sums = &mut running.recent[candidate * len..][at..len];
        let table = &T::pick(&self.values.table)[batch.tiles.start * ROWS * columns..];
        let groups = &self.values.group.as_chunks::<ROWS>().0[batch.tiles.clone()];
        let mut added = 0;
        for tile in tiles {
            let mut terms = batch.scores(simd, tile, half);
            for r in 0..ROWS {
                terms[r] = (terms[r] - reference) * sharpness;
            }
            let terms = exp2_above_each::<T, S, ROWS>(simd, terms, floor);
            let (values, groups) =
                (&table[tile * ROWS * columns..][..ROWS * columns], &groups[tile]);
            if groups[1..] == groups[..ROWS - 1] {
                for (column, values) in values.as_chunks::<ROWS>().0.iter().enumerate() {
                    let mut pairs = [terms[0] * values[0], terms[1] * values[1]];
                    for r in 2..ROWS {
                        pairs[r % 2] = terms[r].mul_add(values[r], pairs[r % 2]);
                    }
                    let place = (groups[0] as usize + column) * width;
                    store::<T, S>(pairs[0] + pairs[1] + load(simd, sums, place), sums, place);
                }
            } else {
                for r in 0..ROWS {
                    let place = groups[r] as usize * width;
                    store::<T, S>(
                        terms[r].mul_add(values[r], load(simd, sums, place)),
                        sums,
                        place,
                    );
                }
            }
            added += 1;
        }
        added
    }
}

impl<T: Real> Reduction<T> for KernelSums<'_> {
    type Partial = Running<T>;
    type Outcome = Sums;

    fn accepts(&self, rounding: &Rounding) -> bool {
        let sharpest = self.sharpness[self.sharpness.len() - 1];
        !self.values.outranges::<T>() && rounding.error(0.0) * sharpest < self.hopeless
    }

    fn leave_out(&self) -> Option<&LeaveOut> {
        self.leave_out
    }

    fn start(&self, panel: &Panel<T>) -> Running<T> {
        let len = self.sharpness.len() * self.values.sums() * panel.width;
        let bits = self.values.bits::<T>();
        // Without a tree there is little to save, so small probabilities are kept.
        let kept = if panel.tier.prototypes.tree.is_some() { 0.0 } else { 0.6 * T::EXPONENT_RANGE };
        let bits = bits.max(kept);
        // Clamped, so that the first prototype always becomes the reference.
        let as_gap =
            |bits: f64, sharpness: f64| T::of((bits / sharpness).min(-0.5 * lowest::<T>().wide()));
        Running {
            best: [lowest(); MAX_PANEL],
            reference: [lowest(); MAX_PANEL],
            recent: Aligned::filled(&[len], T::ZERO).expect("no larger than the model"),
            recent_tiles: 0,
            carried: vec![0.0; len],
            carried_reference: [lowest(); MAX_PANEL],
            bits: T::of(bits),
            kernels: self.sharpness.iter().map(|&k| (narrowed(k), as_gap(bits, k))).collect(),
            headroom: as_gap(HEADROOM, self.sharpness[self.sharpness.len() - 1]),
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
        for half in 0..panel.rows.len().div_ceil(lanes::<T, S>()) {
            let at = half * lanes::<T, S>();
            let best = load(simd, &batch.best, at).max(load(simd, &running.best, at));
            store::<T, S>(best, &mut running.best, at);
            if (best - load(simd, &running.reference, at)).simd_gt(running.headroom).any_true() {
                self.rescale(simd, running, at);
            }
            for candidate in 0..self.sharpness.len() {
                let added = self.add(simd, running, batch, half, candidate);
                running.recent_tiles += if candidate == 0 { added } else { 0 };
                if added == 0 {
                    break;
                }
            }
        }
        if running.recent_tiles >= self.values.carry_every::<T>() {
            self.carry(running, VECTORS * lanes::<T, S>());
        }
    }

    #[inline(always)]
    fn floor<S: Simd>(
        &self,
        simd: S,
        _: &Panel<T>,
        running: &Running<T>,
        at: usize,
    ) -> Vector<T, S> {
        load(simd, &running.best, at) - running.kernels[0].1
    }

    #[inline(always)]
    fn close<S: Simd>(&self, simd: S, panel: &Panel<T>, mut running: Running<T>) -> Sums {
        let width = VECTORS * lanes::<T, S>();
        self.rescale(simd, &mut running, 0);
        self.rescale(simd, &mut running, lanes::<T, S>());
        self.carry(&mut running, width);
        let per_lane = running.carried.len() / width;
        let mut totals = Vec::with_capacity(per_lane * panel.rows.len());
        let mut nearest = [f64::INFINITY; MAX_PANEL];
        for lane in 0..panel.rows.len() {
            totals.extend(running.carried.chunks_exact(width).map(|sums| sums[lane]));
            if running.best[lane] > lowest() {
                nearest[lane] = panel.offset[lane].wide() - running.best[lane].wide();
            }
        }
        Sums { sharpness: self.sharpness.to_vec(), nearest, totals, per_lane }
    }
}
