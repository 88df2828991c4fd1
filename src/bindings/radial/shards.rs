//! Merging and finishing the partial rows of a sharded PNN or GRNN.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::{Matrix, Vector};
use crate::bindings::arrays::{into_matrix, matrix, optional_slice, slice};
use crate::bindings::call::unknown;
use crate::networks::radial::Floor;
use crate::networks::radial::shards::{self, Accuracy, Kind};

type Partial<'py> = PyReadonlyArray2<'py, f64>;

pub fn kind_named(name: &str) -> PyResult<Kind> {
    match name {
        "rough_sums" => Ok(Kind::Sums(Accuracy::Rough)),
        "sums" => Ok(Kind::Sums(Accuracy::WithinTolerance)),
        "exact_sums" => Ok(Kind::Sums(Accuracy::Exact)),
        "log_sums" => Ok(Kind::LogSums),
        "means" => Ok(Kind::Means),
        _ => unknown("kind of partial rows", name),
    }
}

#[pyfunction]
fn merge_partials<'py>(
    py: Python<'py>,
    parts: Vec<Partial>,
    spread: f64,
    kind: &str,
) -> PyResult<Matrix<'py>> {
    let (parts, kind) =
        (parts.iter().map(matrix).collect::<PyResult<Vec<_>>>()?, kind_named(kind)?);
    let merged = py.detach(|| shards::merge(kind, &parts, spread))?;
    into_matrix(py, merged, parts[0].columns())
}

/// `priors` has each class's share of the weight.
#[pyfunction]
fn lift_partials<'py>(
    py: Python<'py>,
    merged: Partial,
    spread: f64,
    kind: &str,
    floor: f64,
    priors: Vec<f64>,
) -> PyResult<Matrix<'py>> {
    let (merged, kind) = (matrix(&merged)?, kind_named(kind)?);
    let floor = Floor::new(floor, priors.into_iter())?;
    into_matrix(py, py.detach(|| shards::lifted(kind, merged, spread, &floor))?, merged.columns())
}

#[pyfunction]
fn finish_probabilities<'py>(py: Python<'py>, sums: Partial) -> PyResult<Matrix<'py>> {
    let sums = matrix(&sums)?;
    into_matrix(py, py.detach(|| shards::probabilities(sums))?, sums.columns() - 1)
}

#[pyfunction]
fn finish_log_probabilities<'py>(
    py: Python<'py>,
    sums: Partial,
    spread: f64,
) -> PyResult<Matrix<'py>> {
    let sums = matrix(&sums)?;
    into_matrix(py, py.detach(|| shards::log_probabilities(sums, spread))?, sums.columns() / 2)
}

#[pyfunction]
fn finish_log_densities<'py>(
    py: Python<'py>,
    sums: Partial,
    spread: f64,
    gain: PyReadonlyArray1<f64>,
) -> PyResult<Vector<'py>> {
    let (sums, gain) = (matrix(&sums)?, slice(&gain)?);
    Ok(PyArray1::from_vec(py, py.detach(|| shards::log_densities(sums, spread, gain))?))
}

#[pyfunction]
fn finish_decisions<'py>(
    py: Python<'py>,
    sums: Partial,
    kind: &str,
    costs: Option<PyReadonlyArray2<f64>>,
) -> PyResult<Vector<'py, i64>> {
    let (sums, kind, costs) = (matrix(&sums)?, kind_named(kind)?, optional_slice(&costs)?);
    let level = crate::kernels::simd::Level::chosen()?;
    Ok(PyArray1::from_vec(py, py.detach(|| shards::decisions(level, sums, kind, costs))?))
}

#[pyfunction]
fn finish_means<'py>(
    py: Python<'py>,
    partial: Partial,
    bounds: Vec<(f64, f64)>,
) -> PyResult<Matrix<'py>> {
    let partial = matrix(&partial)?;
    into_matrix(py, py.detach(|| shards::means(partial, &bounds))?, bounds.len())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(merge_partials, module)?)?;
    module.add_function(wrap_pyfunction!(lift_partials, module)?)?;
    module.add_function(wrap_pyfunction!(finish_probabilities, module)?)?;
    module.add_function(wrap_pyfunction!(finish_log_probabilities, module)?)?;
    module.add_function(wrap_pyfunction!(finish_log_densities, module)?)?;
    module.add_function(wrap_pyfunction!(finish_decisions, module)?)?;
    module.add_function(wrap_pyfunction!(finish_means, module)?)
}
