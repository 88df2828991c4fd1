//! PNN and GRNN.

mod search;
mod segments;
mod shards;

use std::sync::Arc;

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Table, into_matrix, matrix, new_matrix, optional_slice, slice};
use super::call::Call;
use crate::error::collected;
use crate::networks::radial;
use crate::networks::radial::segments::Segment;
use crate::networks::radial::shards::Scope;
pub use search::Lookup;
use segments::{GrnnSegment, PnnSegment};
use shards::kind_named;

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(frozen, module = "classicnets._core")]
struct Pnn(Arc<radial::Pnn>);

#[pymethods]
impl Pnn {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        patterns: Table,
        gain: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        labels: PyReadonlyArray1<u32>,
        classes: usize,
        priors: Option<PyReadonlyArray1<f64>>,
        costs: Option<PyReadonlyArray2<f64>>,
        floor: f64,
        call: Call,
    ) -> PyResult<Self> {
        let (patterns, weights, labels) = (patterns.data()?, slice(&weights)?, slice(&labels)?);
        let (gain, priors, costs) =
            (slice(&gain)?, optional_slice(&priors)?, optional_slice(&costs)?);
        call.run(py, |runtime| {
            radial::Pnn::new(runtime, patterns, gain, weights, labels, classes, priors, costs)?
                .with_floor(floor)
                .map(|network| Self(network.into()))
        })
    }

    fn without(&self, removed: PyReadonlyArray1<i64>) -> PyResult<PnnSegment> {
        Ok(PnnSegment(Segment::new(self.0.clone(), slice(&removed)?)?.into()))
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        new_matrix(py, [data.rows(), self.0.classes()], |out| {
            call.run(py, |runtime| self.0.probabilities(runtime, data, spread, out))
        })
    }

    fn log_probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        new_matrix(py, [data.rows(), self.0.classes()], |out| {
            call.run(py, |runtime| self.0.log_probabilities(runtime, data, spread, out))
        })
    }

    fn decisions<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Vector<'py, i64>> {
        let data = rows.data()?;
        Ok(PyArray1::from_vec(py, call.run(py, |runtime| self.0.decisions(runtime, data, spread))?))
    }

    fn log_densities<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Vector<'py>> {
        let data = rows.data()?;
        Ok(PyArray1::from_vec(
            py,
            call.run(py, |runtime| self.0.log_densities(runtime, data, spread))?,
        ))
    }

    fn partial<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        kind: &str,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let (data, kind) = (rows.data()?, kind_named(kind)?);
        let partial =
            call.run(py, |runtime| self.0.partial(runtime, data, spread, kind, Scope::default()))?;
        into_matrix(py, partial, kind.width(self.0.classes()))
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct Grnn(Arc<radial::Grnn>);

#[pymethods]
impl Grnn {
    #[new]
    fn new(
        py: Python<'_>,
        patterns: Table,
        gain: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        targets: PyReadonlyArray2<f64>,
        call: Call,
    ) -> PyResult<Self> {
        let (patterns, weights, targets) = (patterns.data()?, slice(&weights)?, matrix(&targets)?);
        let gain = slice(&gain)?;
        call.run(py, |runtime| {
            radial::Grnn::new(runtime, patterns, gain, weights, targets)
                .map(|network| Self(network.into()))
        })
    }

    fn without(&self, removed: PyReadonlyArray1<i64>) -> PyResult<GrnnSegment> {
        Ok(GrnnSegment(Segment::new(self.0.clone(), slice(&removed)?)?.into()))
    }

    fn means<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        new_matrix(py, [data.rows(), self.0.outputs()], |out| {
            call.run(py, |runtime| self.0.means(runtime, data, spread, out))
        })
    }

    fn partial<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        kind: &str,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let (data, kind) = (rows.data()?, kind_named(kind)?);
        let partial =
            call.run(py, |runtime| self.0.partial(runtime, data, spread, kind, Scope::default()))?;
        into_matrix(py, partial, kind.width(self.0.outputs()))
    }
}

/// The patterns with the largest shares of each answer, and those shares.
#[pyfunction]
fn precedents<'py>(
    py: Python<'py>,
    rows: Table,
    spread: f64,
    call: Call,
    network: search::Network,
    floor: f64,
    count: usize,
) -> PyResult<(Bound<'py, PyArray2<i64>>, Matrix<'py>)> {
    let (data, layer) = (rows.data()?, network.validated().layer());
    let found = call.run(py, |runtime| layer.precedents(runtime, data, (spread, floor), count))?;
    let indices = into_matrix(py, collected(found.iter().map(|pair| pair.0))?, count)?;
    Ok((indices, into_matrix(py, collected(found.iter().map(|pair| pair.1))?, count)?))
}

/// Each pattern's weight under the priors. A shard passes the `class_weights` of all the patterns.
#[pyfunction]
#[pyo3(signature = (weights, labels, priors, class_weights=None))]
fn weights_under_priors<'py>(
    py: Python<'py>,
    weights: PyReadonlyArray1<f64>,
    labels: PyReadonlyArray1<u32>,
    priors: PyReadonlyArray1<f64>,
    class_weights: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Vector<'py>> {
    let (weights, labels, priors) = (slice(&weights)?, slice(&labels)?, slice(&priors)?);
    let own = radial::class_weights(weights, labels, priors.len())?;
    let totals = optional_slice(&class_weights)?.unwrap_or(&own);
    Ok(PyArray1::from_vec(py, radial::weights_under_priors(weights, labels, totals, priors)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    search::register(module)?;
    segments::register(module)?;
    shards::register(module)?;
    module.add_function(wrap_pyfunction!(weights_under_priors, module)?)?;
    module.add_function(wrap_pyfunction!(precedents, module)?)?;
    module.add_class::<Pnn>()?;
    module.add_class::<Grnn>()
}
