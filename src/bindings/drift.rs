//! Histograms of columns, and their comparison.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Table, into_matrix, slice};
use super::call::Call;
use crate::error::collected;
use crate::input::drift::histograms::{BINS, Histograms, scale_of};
use crate::input::drift::repeats;
use crate::input::drift::verdict::{Change, Column, compare};

/// The bins that have rows, their counts, and each column's totals.
#[derive(FromPyObject)]
struct Given<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray2<'py, f64>,
);
type Made<'py> = (Bound<'py, PyArray1<u32>>, Bound<'py, PyArray1<i64>>, Bound<'py, PyArray2<f64>>);

impl Given<'_> {
    fn of_width(&self, width: usize) -> PyResult<Histograms> {
        let totals = slice(&self.2)?.as_chunks().0.to_vec();
        if totals.len() != width {
            return Err(PyValueError::new_err("the histograms are of other columns"));
        }
        let bins = slice(&self.0)?.iter().copied().zip(slice(&self.1)?.iter().copied());
        Ok(Histograms { bins: collected(bins)?, totals })
    }
}

fn made(py: Python<'_>, histograms: Histograms) -> PyResult<Made<'_>> {
    let (bins, counts) = histograms.bins.into_iter().unzip();
    let totals = into_matrix(py, histograms.totals.into_flattened(), 3)?;
    Ok((PyArray1::from_vec(py, bins), PyArray1::from_vec(py, counts), totals))
}

/// Each column's centre and unit, as if all held numbers.
#[pyfunction]
fn histogram_scales<'py>(py: Python<'py>, sample: Table) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let data = sample.data()?;
    let scale = |k| scale_of((0..data.rows()).map(|row| data.get(row, k)));
    into_matrix(py, collected((0..data.columns()).flat_map(scale))?, 2)
}

#[pyfunction]
fn count_into_histograms<'py>(
    py: Python<'py>,
    earlier: Given,
    scales: PyReadonlyArray2<f64>,
    coded: Table,
    call: Call,
) -> PyResult<Made<'py>> {
    let (scales, data) = (slice(&scales)?.as_chunks().0, coded.data()?);
    let mut whole = earlier.of_width(scales.len())?;
    call.run(py, |runtime| whole.count(runtime, scales, data))?;
    made(py, whole)
}

#[pyfunction]
fn merge_histograms<'py>(py: Python<'py>, first: Given, second: Given) -> PyResult<Made<'py>> {
    let width = slice(&first.2)?.len() / 3;
    let mut whole = first.of_width(width)?;
    whole.absorb([(0, &second.of_width(width)?)].into_iter());
    made(py, whole)
}

/// The smallest hashes with these rows' among them, and the estimated number of different rows.
#[pyfunction]
fn distinct_rows<'py>(
    py: Python<'py>,
    smallest: PyReadonlyArray1<u64>,
    coded: Table,
) -> PyResult<(Bound<'py, PyArray1<u64>>, f64)> {
    let (mut smallest, data) = (slice(&smallest)?.to_vec(), coded.data()?);
    let estimate = py.detach(|| repeats::distinct_rows(&mut smallest, data));
    Ok((PyArray1::from_vec(py, smallest), estimate))
}

/// For each column that has moved: its index, how, the effect size, and a category's level.
///
/// A training row counts for `weight`. `levels` has the fields of a `Column::Category`.
#[pyfunction]
fn compare_histograms(
    training: Given,
    weight: f64,
    data: Given,
    scales: PyReadonlyArray2<f64>,
    is_date: Vec<bool>,
    levels: Vec<(usize, f64)>,
) -> PyResult<Vec<(usize, &'static str, f64, usize)>> {
    let scales = slice(&scales)?.as_chunks().0;
    let (training, data) = (training.of_width(scales.len())?, data.of_width(scales.len())?);
    let described = scales.iter().zip(is_date).zip(levels).enumerate();
    let moved = described.filter_map(|(k, ((&scale, is_date), (named, novel)))| {
        let column = match scale {
            [_, 0.0] => Column::Category { named, novel },
            _ if is_date => Column::Date(scale, training.totals[k][2]),
            _ => Column::Number,
        };
        let trained = training.column(k).map(|count| count * weight);
        let (change, size) = compare(column, &trained, &data.column(k), scales.len())?;
        let (name, level) = match change {
            Change::Gaps => ("gaps", 0),
            Change::Higher => ("higher", 0),
            Change::Lower => ("lower", 0),
            Change::Wider => ("wider", 0),
            Change::Narrower => ("narrower", 0),
            Change::Levels(level) => ("levels", level),
        };
        Some((k, name, size, level))
    });
    Ok(moved.collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("HISTOGRAM_BINS", BINS)?;
    module.add_function(wrap_pyfunction!(histogram_scales, module)?)?;
    module.add_function(wrap_pyfunction!(count_into_histograms, module)?)?;
    module.add_function(wrap_pyfunction!(merge_histograms, module)?)?;
    module.add_function(wrap_pyfunction!(distinct_rows, module)?)?;
    module.add_function(wrap_pyfunction!(compare_histograms, module)?)
}
