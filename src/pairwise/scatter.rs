//! Kernel-weighted squared differences, `Σⱼ aⱼ (hereₖ - thereⱼₖ)²`, as a second pass after
//! [`super::sums`]. It gives the gradient of a loss with respect to the features' widths.

use super::sums::Values;
use super::{Batch, LeaveOut, MAX_PANEL, Merge, Panel, PerQuery, Prototypes, Reduction};
use crate::error::{Result, filled};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::matrix::{Data, Matrix};
use crate::runtime::Runtime;

/// `aⱼ` is prototype `j`'s term of each kernel sum, times that sum's coefficient.
pub struct Scatter<'a> {
    pub values: &'a Values,
    pub gamma: f64,
    /// Terms under `2^-bits` of the nearest are dropped.
    pub bits: f64,
    pub leave_out: Option<&'a LeaveOut>,
    /// For each row, the first pass's nearest separation, then a coefficient for each sum.
    pub coefficients: Matrix<'a, f64>,
    /// By row.
    pub here: Matrix<'a, f64>,
    /// By slot.
    pub there: Matrix<'a, f64>,
}

impl Scatter<'_> {
    /// Fills `out`, which is shaped like `here`.
    pub fn run(
        &self,
        runtime: &Runtime,
        prototypes: &Prototypes,
        data: Data,
        out: &mut [f64],
    ) -> Result<()> {
        prototypes.reduce_exactly(runtime, self, data, out, |totals, query, out| {
            let width = totals.0.len() / out.len();
            out.iter_mut()
                .zip(totals.0.chunks_exact(width))
                .for_each(|(out, all)| *out = all[query.lane]);
            true
        })
    }
}

/// Every table is `[column][lane]`.
pub struct Running {
    nearest: PerQuery<f64>,
    coefficients: Vec<f64>,
    here: Vec<f64>,
    totals: Vec<f64>,
}

pub struct Totals(Vec<f64>);

impl Merge for Totals {
    fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }
}

impl Reduction<f64> for Scatter<'_> {
    type Partial = Running;
    type Outcome = Totals;

    fn leave_out(&self) -> Option<&LeaveOut> {
        self.leave_out
    }

    fn start(&self, panel: &Panel<f64>) -> Result<Running> {
        let across = |matrix: Matrix<f64>| -> Result<Vec<f64>> {
            let mut table = filled(&[matrix.columns(), panel.width], 0.0)?;
            for (lane, &row) in panel.rows.iter().enumerate() {
                matrix
                    .row(row)
                    .iter()
                    .enumerate()
                    .for_each(|(k, &v)| table[k * panel.width + lane] = v);
            }
            Ok(table)
        };
        let mut coefficients = across(self.coefficients)?;
        let mut nearest = [0.0; MAX_PANEL];
        nearest.iter_mut().zip(coefficients.drain(..panel.width)).for_each(|(to, from)| *to = from);
        let here = across(self.here)?;
        Ok(Running { nearest, coefficients, totals: filled(&[here.len()], 0.0)?, here })
    }

    #[inline(always)]
    fn absorb<S: Simd>(
        &self,
        simd: S,
        panel: &Panel<f64>,
        running: &mut Running,
        batch: &Batch<f64>,
    ) -> Result<()> {
        let (width, columns) = (VECTORS * lanes::<f64, S>(), self.values.columns);
        let (table, floor) = (f64::pick(&self.values.table), splat(simd, -self.bits));
        for half in 0..VECTORS {
            let at = half * lanes::<f64, S>();
            for index in batch.reaching(simd, half, self.floor(simd, panel, running, at)) {
                let (tile, scores) = (batch.tiles.start + index, batch.scores(simd, index, half));
                let nearest = load(simd, &running.nearest, at);
                let (mut amounts, mut there) = ([floor; ROWS], [&table[..0]; ROWS]);
                for r in 0..ROWS {
                    let slot = tile * ROWS + r;
                    let first = self.values.group[slot] as usize * columns;
                    let mut factor = splat(simd, 0f64);
                    for column in 0..columns {
                        let value = table[(tile * columns + column) * ROWS + r];
                        let coefficient =
                            load(simd, &running.coefficients, (first + column) * width + at);
                        factor = coefficient.mul_add(value, factor);
                    }
                    let exponent = (scores[r] + nearest) * self.gamma;
                    amounts[r] = factor * exp2_above::<f64, S>(simd, exponent, floor);
                    there[r] = self.there.row(slot);
                }
                let tables =
                    running.totals.chunks_exact_mut(width).zip(running.here.chunks_exact(width));
                for (k, (totals, here)) in tables.enumerate() {
                    let (here, mut total) = (load(simd, here, at), load(simd, totals, at));
                    for r in 0..ROWS {
                        let difference = here - there[r][k];
                        total = (amounts[r] * difference).mul_add(difference, total);
                    }
                    store::<f64, S>(total, totals, at);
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
        running: &Running,
        at: usize,
    ) -> Vector<f64, S> {
        -load(simd, &running.nearest, at) - (self.bits / self.gamma).min(1e307)
    }

    fn close<S: Simd>(&self, _: S, _: &Panel<f64>, running: Running) -> Result<Totals> {
        Ok(Totals(running.totals))
    }
}
