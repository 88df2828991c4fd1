//! How rows differ from their units, feature by feature, in the scaled space.

use super::map::Map;
use crate::error::{Result, filled, require};
use crate::matrix::Data;
use crate::pairwise::Metric;
use crate::runtime::{Runtime, ranges};

impl Map {
    /// For each unit, its rows' weight in each feature, then their weighted residuals, then the
    /// weighted squares of those. The tables of separate sets of rows add up.
    pub fn moments(
        &self,
        runtime: &Runtime,
        data: Data,
        weights: &[f64],
        units: &[i64],
    ) -> Result<Vec<f64>> {
        self.require_units(data, units)?;
        require!(weights.len() == data.rows(), "one weight a row is needed");
        let (dims, count) = (data.columns(), self.grid.units());
        let blocks = ranges(data.rows(), data.rows().div_ceil(16).max(16 * count));
        let tables = runtime.map(16 * data.rows() * dims, blocks, |rows| {
            let mut table = filled(&[count, 3 * dims], 0.0)?;
            self.residuals(runtime, data, units, rows, |row, unit, residuals| {
                let (seen, rest) = table[unit * 3 * dims..][..3 * dims].split_at_mut(dims);
                let (sums, squares) = rest.split_at_mut(dims);
                let totals = seen.iter_mut().zip(sums).zip(squares);
                for (((seen, sum), square), &residual) in totals.zip(residuals) {
                    let (weight, residual) =
                        if residual.is_nan() { (0.0, 0.0) } else { (weights[row], residual) };
                    *seen += weight;
                    *sum += weight * residual;
                    *square += weight * residual * residual;
                }
            })?;
            Ok(table)
        })?;
        let mut tables = tables.into_iter();
        let mut whole = tables.next().map_or_else(|| filled(&[count, 3 * dims], 0.0), Ok)?;
        for table in tables {
            whole.iter_mut().zip(table).for_each(|(total, more)| *total += more);
        }
        Ok(whole)
    }

    /// Fills `out`, rows by columns, with the terms of each row's distance, which for the Euclidean
    /// metric is squared. `sources` has each feature's column. Gaps and rows of unit -1 add nothing.
    pub fn terms(
        &self,
        runtime: &Runtime,
        data: Data,
        units: &[i64],
        sources: &[usize],
        out: &mut [f64],
    ) -> Result<()> {
        self.require_units(data, units)?;
        let width = sources.iter().max().map_or(0, |last| last + 1);
        require!(
            sources.len() == data.columns() && out.len() == data.rows() * width,
            "one column a feature is needed"
        );
        let metric = self.prototypes.space().metric();
        let blocks = ranges(data.rows(), 1024).zip(out.chunks_mut(1024 * width));
        runtime.for_each(
            16 * data.rows() * data.columns(),
            blocks,
            || Ok(()),
            |(), (rows, out)| {
                out.fill(0.0);
                self.residuals(runtime, data, units, rows.clone(), |row, _, residuals| {
                    let out = &mut out[(row - rows.start) * width..][..width];
                    for (&residual, &source) in residuals.iter().zip(sources) {
                        let term = match metric {
                            Metric::Euclidean => residual * residual,
                            Metric::Manhattan => residual.abs(),
                            // One minus a cosine is half the squared step between two directions.
                            Metric::Cosine => residual * residual / 2.0,
                        };
                        out[source] += term.max(0.0);
                    }
                })
            },
        )
    }

    fn require_units(&self, data: Data, units: &[i64]) -> Result<()> {
        let are_known = units.iter().all(|&unit| unit < self.grid.units() as i64);
        require!(units.len() == data.rows() && are_known, "one unit a row is needed");
        data.require_columns(self.prototypes.dims())
    }

    /// Calls `visit` with each row that has a unit, that unit, and the row's scaled differences
    /// from it: NaN at a gap, and under the cosine metric those of their directions.
    fn residuals(
        &self,
        runtime: &Runtime,
        data: Data,
        units: &[i64],
        rows: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) -> Result<()> {
        let (dims, space) = (data.columns(), self.prototypes.space());
        let (mut point, mut own) = (filled(&[dims], 0.0)?, filled(&[dims], 0.0)?);
        for row in rows {
            if row % 4096 == 0 {
                runtime.check()?;
            }
            let Ok(unit) = usize::try_from(units[row]) else { continue };
            data.read(row, &mut point);
            own.copy_from_slice(&self.weights[unit * dims..][..dims]);
            space.subtract(&mut point, &mut own);
            visit(row, unit, &point);
        }
        Ok(())
    }
}
