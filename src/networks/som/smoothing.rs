//! Spreading each unit's values over its neighbourhood, with no units × units matrix.

use super::grid::{Grid, Neighbourhood};
use crate::error::{Result, collected, filled, require};
use crate::kernels::simd::*;
use crate::matrix::Matrix;
use crate::runtime::Runtime;

impl Grid {
    /// For each unit, the sum of every unit's row of `table` times its pull.
    pub fn smooth(
        &self,
        runtime: &Runtime,
        table: Matrix<f64>,
        kind: Neighbourhood,
        sigma: f64,
    ) -> Result<Vec<f64>> {
        require!(table.rows() == self.units(), "one row a unit is needed");
        require!(sigma > 0.0 && sigma.is_finite(), "sigma must be positive and finite");
        if kind != Neighbourhood::Gaussian {
            let reach = sigma.min(self.units() as f64) as usize + 1;
            let span = self.units().min((2 * reach + 1).pow(2));
            return self.gather(runtime, table.columns(), span, |unit, sum| {
                // Rows of a hexagonal grid are closer than 1, so more of them are in reach.
                for row in self.window(unit / self.columns, self.rows, reach + reach / 6 + 1) {
                    let down = self.squared_down(row as f64 - (unit / self.columns) as f64);
                    let origin = self.position(unit)[0] - self.shift(row);
                    let columns = self.window(unit % self.columns, self.columns, reach);
                    let pull = |column: usize| {
                        kind.pull(down + self.squared_across(column as f64 - origin), sigma)
                    };
                    add(
                        runtime,
                        sum,
                        columns
                            .map(|column| (pull(column), table.row(row * self.columns + column))),
                    );
                }
            });
        }
        // A Gaussian is a product of one along the rows and one down the columns. On a hexagonal
        // grid the first is taken twice: toward the even rows' columns, and toward the odd rows'.
        let across = |halves: usize| kind.pull(self.squared_across(halves as f64 / 2.0), sigma);
        let down = |rows: usize| kind.pull(self.squared_down(rows as f64), sigma);
        let by_halves = collected((0..2 * self.columns).map(across))?;
        let by_rows = collected((0..self.rows).map(down))?;
        let reach = (26.0 * sigma).min(self.units() as f64) as usize + 1;
        let along = |target_row: usize| {
            self.gather(runtime, table.columns(), self.columns, |unit, sum| {
                let (row, column) = (unit / self.columns, unit % self.columns);
                let origin = 2 * column + (2.0 * self.shift(target_row)) as usize;
                let pull = |other: usize| {
                    by_halves[origin.abs_diff(2 * other + (2.0 * self.shift(row)) as usize)]
                };
                let others = self.window(column, self.columns, reach);
                add(
                    runtime,
                    sum,
                    others.map(|other| (pull(other), table.row(row * self.columns + other))),
                );
            })
        };
        let parities = if self.hexagonal { self.rows.min(2) } else { 1 };
        let passes = (0..parities).map(along).collect::<Result<Vec<_>>>()?;
        let width = table.columns();
        self.gather(runtime, width, self.rows, |unit, sum| {
            let (row, column) = (unit / self.columns, unit % self.columns);
            let source = |other: usize| {
                &passes[row % parities][(other * self.columns + column) * width..][..width]
            };
            add(
                runtime,
                sum,
                (0..self.rows).map(|other| (by_rows[row.abs_diff(other)], source(other))),
            );
        })
    }

    /// The indices within `reach` of `at` along an axis, each once.
    fn window(&self, at: usize, size: usize, reach: usize) -> impl Iterator<Item = usize> + use<> {
        let indices = match (self.toroidal, 2 * reach < size) {
            (true, true) => at + size - reach..at + size + reach + 1,
            (true, false) => 0..size,
            (false, _) => at.saturating_sub(reach)..size.min(at + reach + 1),
        };
        indices.map(move |index| if index < size { index } else { (index - size) % size })
    }

    fn gather(
        &self,
        runtime: &Runtime,
        width: usize,
        span: usize,
        sum: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let (mut out, batch) = (filled(&[self.units(), width], 0.0)?, 16);
        let work = out.len().saturating_mul(4 * span);
        runtime.map(work, out.chunks_mut(batch * width).enumerate(), |(index, rows)| {
            rows.chunks_exact_mut(width)
                .zip(index * batch..)
                .for_each(|(row, unit)| sum(unit, row));
            Ok(())
        })?;
        Ok(out)
    }
}

#[inline(always)]
fn add<'a>(runtime: &Runtime, sum: &mut [f64], terms: impl Iterator<Item = (f64, &'a [f64])>) {
    dispatch!(runtime.level, _simd => {
        for (pull, row) in terms {
            if pull > 0.0 {
                sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += pull * value);
            }
        }
    });
}
