//! Every query's distance to every prototype, for callers who ask for the whole matrix.

use super::metric::Lanes;
use super::{Batch, Merge, Panel, Prototypes, Reduction};
use crate::error::{Result, filled, require, reserve};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::matrix::Data;
use crate::runtime::Runtime;

impl Prototypes {
    /// Fills `out`, rows by prototypes. The exact tier is used, because the product form loses
    /// half the digits of a small distance.
    pub fn distances<Out: Real>(
        &self,
        runtime: &Runtime,
        data: Data,
        out: &mut [Out],
    ) -> Result<()> {
        require!(out.len() == data.rows() * self.count(), "the output must be rows by prototypes");
        self.reduce_exactly(runtime, &Store::Distances, data, out, |stored, query, out| {
            for run in &stored.0 {
                let values = run.values.chunks_exact(run.width);
                for (&index, values) in self.order()[run.first_slot..].iter().zip(values) {
                    out[index] = Out::of(values[query.lane]);
                }
            }
            true
        })
    }
}

/// Keeps every pair's distance, or its separation.
pub enum Store {
    Distances,
    Separations,
}

struct Run {
    first_slot: usize,
    width: usize,
    /// `[slot][lane]`.
    values: Vec<f64>,
}

/// Runs of slots, in order.
pub struct Stored(Vec<Run>);

impl Stored {
    /// One query's value for each slot, padding included.
    pub fn of(&self, lane: usize) -> impl Iterator<Item = f64> {
        self.0
            .iter()
            .flat_map(move |run| run.values.chunks_exact(run.width).map(move |all| all[lane]))
    }
}

impl Merge for Stored {
    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Reduction<f64> for Store {
    type Partial = Stored;
    type Outcome = Stored;
    const SKIPS: bool = false;

    fn start(&self, _: &Panel<f64>) -> Result<Stored> {
        Ok(Stored(Vec::new()))
    }

    #[inline(always)]
    fn absorb<S: Simd>(
        &self,
        simd: S,
        panel: &Panel<f64>,
        partial: &mut Stored,
        batch: &Batch<f64>,
    ) -> Result<()> {
        let (first_slot, width) = (batch.tiles.start * ROWS, panel.width);
        let metric = panel.tier.prototypes.space.metric;
        let mut values = filled(&[batch.tiles.len(), ROWS, width], 0.0)?;
        for (tile, out) in values.chunks_exact_mut(ROWS * width).enumerate() {
            for half in 0..VECTORS {
                for (r, row) in batch.scores(simd, tile, half).into_iter().enumerate() {
                    let separation = splat(simd, 0f64) - row;
                    let value = match self {
                        Self::Distances => metric.distance(Lanes::<f64, S>::new(simd), separation),
                        Self::Separations => separation,
                    };
                    store::<f64, S>(value, out, r * width + half * lanes::<f64, S>());
                }
            }
        }
        reserve(&mut partial.0, 1)?;
        partial.0.push(Run { first_slot, width, values });
        Ok(())
    }

    fn close<S: Simd>(&self, _: S, _: &Panel<f64>, partial: Stored) -> Result<Stored> {
        Ok(partial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pairwise::Space;
    use crate::testing::{double, in_every_mode, noise, squared_distance};

    #[test]
    fn every_cell_is_the_direct_distance() {
        for (count, rows, dims) in [(1, 1, 1), (7, 9, 3), (200, 70, 100)] {
            let (points, queries) = (noise(1, count * dims), noise(2, rows * dims));
            in_every_mode(&points, dims, |runtime, given| {
                let space = Space::euclidean(&vec![2.0; dims]).unwrap();
                let mut out = vec![f64::NAN; rows * count];
                let prototypes = Prototypes::new(runtime, given, space).unwrap();
                prototypes.distances(runtime, double(&queries, dims), &mut out).unwrap();
                let pairs =
                    queries.chunks(dims).flat_map(|q| points.chunks(dims).map(move |p| (q, p)));
                for (got, (query, point)) in out.iter().zip(pairs) {
                    assert!((got - 2.0 * squared_distance(query, point).sqrt()).abs() < 1e-13);
                }
            });
        }
    }
}
