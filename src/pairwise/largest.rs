//! Each query's few largest shares of its kernel sum, from direct float64 differences.
//!
//! A prototype of weight `w ≤ 1` has the share `w · (factor · 2^(gamma · (nearest - separation)) +
//! base)`, where `nearest` and `factor` come from the query's sum. Each lane keeps its best in a
//! heap, and the worst of those says how far a prototype can be and still enter.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{Batch, MAX_PANEL, Merge, Panel, PerQuery, Reduction, lowest};
use crate::error::{Result, collected, reserve};
use crate::kernels::simd::*;
use crate::kernels::tile::ROWS;

pub struct Largest<'a> {
    pub count: usize,
    pub gamma: f64,
    /// By slot.
    pub weights: &'a [f64],
    pub base: f64,
    /// For each row, `nearest` and `factor`.
    pub sums: &'a [[f64; 2]],
}

/// The better is the less: the larger share, then the nearer, then the lower index.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    pub share: f64,
    separation: f64,
    pub index: usize,
    weight: f64,
}

impl Eq for Term {}

impl Ord for Term {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_distance = self.separation.total_cmp(&other.separation);
        other.share.total_cmp(&self.share).then(by_distance).then(self.index.cmp(&other.index))
    }
}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Leaders {
    heaps: Vec<BinaryHeap<Term>>,
    floors: PerQuery<f64>,
}

impl Leaders {
    /// A lane's `count` best, in order.
    pub fn take(&mut self, lane: usize, count: usize) -> Vec<Term> {
        let mut terms = std::mem::take(&mut self.heaps[lane]).into_vec();
        terms.sort_unstable();
        terms.truncate(count);
        terms
    }
}

impl Merge for Leaders {
    fn merge(&mut self, other: Self) {
        self.heaps.iter_mut().zip(other.heaps).for_each(|(own, mut more)| own.append(&mut more));
    }
}

impl Largest<'_> {
    /// Not inlined, since few pairs come this far.
    #[inline(never)]
    fn offer(
        &self,
        panel: &Panel<f64>,
        leaders: &mut Leaders,
        lane: usize,
        slot: usize,
        score: f64,
    ) {
        let (heap, weight) = (&mut leaders.heaps[lane], self.weights[slot]);
        let ([nearest, factor], separation) = (self.sums[panel.rows[lane]], -score);
        let worst = heap.peek().copied().filter(|_| heap.len() == self.count);
        if worst.is_some_and(|worst| separation > worst.separation && weight <= worst.weight) {
            return;
        }
        let share = weight * (factor * (self.gamma * (nearest - separation)).exp2() + self.base);
        let term = Term { share, separation, index: panel.tier.prototypes.order()[slot], weight };
        match worst {
            None => heap.push(term),
            Some(worst) if term < worst => *heap.peek_mut().expect("it is full") = term,
            Some(_) => return,
        }
        if let Some(worst) = heap.peek().filter(|_| heap.len() == self.count) {
            // Only a heavier prototype can be farther and yet have more. The slack is for rounding.
            let needed = (worst.share * (1.0 - 1e-9) - self.base).max(0.0) / factor;
            let heavier =
                if worst.weight < 1.0 { nearest - needed.log2() / self.gamma } else { 0.0 };
            leaders.floors[lane] = (-worst.separation.max(heavier)).max(lowest());
        }
    }
}

impl Reduction<f64> for Largest<'_> {
    type Partial = Leaders;
    type Outcome = Leaders;

    fn start(&self, panel: &Panel<f64>) -> Result<Leaders> {
        let heap = |_| {
            let mut terms = Vec::new();
            reserve(&mut terms, self.count).map(|()| BinaryHeap::from(terms))
        };
        let heaps = collected(panel.rows.iter().map(heap))?.into_iter().collect::<Result<_>>()?;
        // A lane without a query asks for nothing.
        let mut floors = [0.0; MAX_PANEL];
        floors[..panel.rows.len()].fill(lowest());
        Ok(Leaders { heaps, floors })
    }

    #[inline(always)]
    fn absorb<S: Simd>(
        &self,
        simd: S,
        panel: &Panel<f64>,
        leaders: &mut Leaders,
        batch: &Batch<f64>,
    ) -> Result<()> {
        let (lanes, mut scores) = (lanes::<f64, S>(), [0.0; MAX_LANES]);
        for half in 0..panel.rows.len().div_ceil(lanes) {
            let at = half * lanes;
            for tile in batch.reaching(simd, half, load(simd, &leaders.floors, at)) {
                for (r, row) in batch.scores(simd, tile, half).into_iter().enumerate() {
                    store::<f64, S>(row, &mut scores, 0);
                    for (lane, &score) in (at..panel.rows.len()).zip(&scores[..lanes]) {
                        if score >= leaders.floors[lane] {
                            let slot = (batch.tiles.start + tile) * ROWS + r;
                            self.offer(panel, leaders, lane, slot, score);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn floor<S: Simd>(
        &self,
        simd: S,
        _: &Panel<f64>,
        leaders: &Leaders,
        at: usize,
    ) -> Vector<f64, S> {
        load(simd, &leaders.floors, at)
    }

    fn close<S: Simd>(&self, _: S, _: &Panel<f64>, leaders: Leaders) -> Result<Leaders> {
        Ok(leaders)
    }
}
