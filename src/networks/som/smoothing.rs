//! Spreading each unit's values over its neighbourhood, with no units × units matrix.

use std::slice::from_ref;

use super::grid::{Grid, Neighbourhood};
use crate::error::{Result, collected, filled, require, reserve};
use crate::kernels::simd::*;
use crate::matrix::Matrix;
use crate::runtime::{Runtime, ranges};

/// Sums that stay in registers: eight vectors on AVX2.
const BLOCK: usize = 32;
/// A wide table is smoothed this many columns at a time, so that its passes stay in cache.
const SLAB: usize = 16;
/// Sums to a task.
const PIECE: usize = 32 * BLOCK;

/// The pull at each step along an axis, from `back` steps behind a unit on.
struct Kernel {
    back: usize,
    pulls: Vec<f64>,
}

impl Kernel {
    /// Fills `out` with the sums around `line[start..]`, in which a step is `stride` values. The
    /// line's first and last `BLOCK` values are zeros.
    #[inline(always)]
    fn apply(&self, line: &[f64], start: usize, stride: usize, out: &mut [f64]) {
        for (out, at) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            // A step that leaves the line would meet nothing but those zeros.
            let back = self.back.min(at / stride);
            let sources = line[at - back * stride..].windows(BLOCK).step_by(stride);
            let mut sums = [0.0; BLOCK];
            for (&pull, source) in self.pulls[self.back - back..].iter().zip(sources) {
                for k in 0..BLOCK {
                    sums[k] += pull * source[k];
                }
            }
            out.copy_from_slice(&sums[..out.len()]);
        }
    }
}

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
        let width = table.columns();
        if width < 8 * SLAB {
            return self.gaussian(runtime, table, sigma, true);
        }
        let work = table.values().len().saturating_mul(4 * (self.rows + self.columns));
        let slabs = runtime.map(work, ranges(width, SLAB), |columns| {
            let mut slab = filled(&[self.units(), columns.len()], 0.0)?;
            for (unit, row) in slab.chunks_exact_mut(columns.len()).enumerate() {
                row.copy_from_slice(&table.row(unit)[columns.clone()]);
            }
            self.gaussian(runtime, Matrix::new(&slab, columns.len())?, sigma, false)
        })?;
        let mut smoothed = filled(&[self.units(), width], 0.0)?;
        for (unit, row) in smoothed.chunks_exact_mut(width).enumerate() {
            for (part, slab) in row.chunks_mut(SLAB).zip(&slabs) {
                part.copy_from_slice(&slab[unit * part.len()..][..part.len()]);
            }
        }
        Ok(smoothed)
    }

    /// A Gaussian is a product of one along the rows and one down the columns. On a hexagonal
    /// grid the first is taken twice: toward the even rows' columns, and toward the odd rows'.
    fn gaussian(
        &self,
        runtime: &Runtime,
        table: Matrix<f64>,
        sigma: f64,
        has_threads: bool,
    ) -> Result<Vec<f64>> {
        let (width, parities) =
            (table.columns(), if self.hexagonal { self.rows.min(2) } else { 1 });
        let down = self.kernel(self.rows, sigma, |step| self.squared_down(step))?;
        let toward = |target: usize| {
            let across = |source: usize| {
                let apart = self.shift(source) - self.shift(target);
                self.kernel(self.columns, sigma, |step| self.squared_across(step + apart))
            };
            let across = (0..parities).map(across).collect::<Result<Vec<_>>>()?;
            let along =
                self.convolve(runtime, table.values(), self.columns, width, &across, has_threads)?;
            self.convolve(
                runtime,
                &along,
                self.rows,
                self.columns * width,
                from_ref(&down),
                has_threads,
            )
        };
        let mut smoothed = toward(0)?;
        if parities == 2 {
            let (odd, row) = (toward(1)?, self.columns * width);
            let rows = smoothed.chunks_exact_mut(row).zip(odd.chunks_exact(row));
            rows.skip(1).step_by(2).for_each(|(to, from)| to.copy_from_slice(from));
        }
        Ok(smoothed)
    }

    /// A Gaussian along an axis of `size` units, where a step has this `squared` length.
    fn kernel(&self, size: usize, sigma: f64, squared: impl Fn(f64) -> f64) -> Result<Kernel> {
        let reach = (26.0 * sigma).min(size as f64) as usize + 1;
        // A torus has one step to each unit.
        let [back, on] = if self.toroidal { [(size - 1) / 2, size / 2] } else { [size - 1; 2] };
        let (back, on) = (back.min(reach), on.min(reach));
        let pull =
            |at: usize| Neighbourhood::Gaussian.pull(squared(at as f64 - back as f64), sigma);
        Ok(Kernel { back, pulls: collected((0..back + on + 1).map(pull))? })
    }

    /// Smooths each line of `size` units, with `stride` values each. Lines take `kernels` in turn.
    /// All the values of a line are one run here, so a narrow table fills the vectors too.
    fn convolve(
        &self,
        runtime: &Runtime,
        values: &[f64],
        size: usize,
        stride: usize,
        kernels: &[Kernel],
        has_threads: bool,
    ) -> Result<Vec<f64>> {
        let (len, steps) = (size * stride, kernels[0].pulls.len());
        // Each line lies between zeros or, on a torus, between its own two ends.
        let wrapped = if self.toroidal { steps / 2 * stride } else { 0 };
        let margin = wrapped + BLOCK;
        let mut padded = filled(&[values.len() / len, len + 2 * margin], 0.0)?;
        for (padded, line) in
            padded.chunks_exact_mut(len + 2 * margin).zip(values.chunks_exact(len))
        {
            padded[BLOCK..margin].copy_from_slice(&line[len - wrapped..]);
            padded[margin..][..len].copy_from_slice(line);
            padded[margin + len..][..wrapped].copy_from_slice(&line[..wrapped]);
        }
        let (mut out, mut pieces) = (filled(&[values.len()], 0.0)?, Vec::new());
        reserve(&mut pieces, values.len() / len * len.div_ceil(PIECE))?;
        for (line, out) in out.chunks_exact_mut(len).enumerate() {
            pieces
                .extend(out.chunks_mut(PIECE).zip((0..).step_by(PIECE)).map(|piece| (line, piece)));
        }
        runtime.map(
            if has_threads { values.len().saturating_mul(2 * steps) } else { 0 },
            pieces.into_iter(),
            |(line, (out, start))| {
                let (kernel, line) = (
                    &kernels[line % kernels.len()],
                    padded.chunks_exact(len + 2 * margin).nth(line),
                );
                let line = line.expect("a padded copy of each line");
                if !has_threads {
                    runtime.check()?;
                }
                dispatch!(runtime.level, _simd => kernel.apply(line, margin + start, stride, out));
                Ok(())
            },
        )?;
        Ok(out)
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
