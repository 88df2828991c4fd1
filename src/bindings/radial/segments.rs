//! A PNN or GRNN of several segments. It scores by the same methods as one that is packed whole.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::{Matrix, Vector};
use crate::bindings::arrays::{Table, into_matrix, optional_slice, slice};
use crate::bindings::call::Call;
use crate::networks::radial::segments::{self, Segment};
use crate::networks::radial::{Grnn, Pnn};

#[pyclass(frozen, module = "classicnets._core")]
pub struct PnnSegment(pub Arc<Segment<Pnn>>);

#[pyclass(frozen, module = "classicnets._core")]
pub struct GrnnSegment(pub Arc<Segment<Grnn>>);

#[pyclass(frozen, module = "classicnets._core")]
struct SegmentedPnn(segments::SegmentedPnn);

#[pymethods]
impl SegmentedPnn {
    #[new]
    fn new(
        parts: Vec<(Bound<PnnSegment>, PyReadonlyArray1<u32>)>,
        classes: usize,
        gain: PyReadonlyArray1<f64>,
        priors: Option<PyReadonlyArray1<f64>>,
        costs: Option<PyReadonlyArray2<f64>>,
        floor: f64,
    ) -> PyResult<Self> {
        let parts =
            parts.iter().map(|(segment, codes)| Ok((segment.get().0.clone(), slice(codes)?)));
        let parts = parts.collect::<PyResult<Vec<_>>>()?;
        let (priors, costs) = (optional_slice(&priors)?, optional_slice(&costs)?);
        Ok(Self(segments::SegmentedPnn::new(&parts, classes, slice(&gain)?, priors, costs, floor)?))
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        let found = call.run(py, |runtime| self.0.probabilities(runtime, data, spread))?;
        into_matrix(py, found, self.0.classes())
    }

    fn log_probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        let found = call.run(py, |runtime| self.0.log_probabilities(runtime, data, spread))?;
        into_matrix(py, found, self.0.classes())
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
        let found = call.run(py, |runtime| self.0.log_densities(runtime, data, spread))?;
        Ok(PyArray1::from_vec(py, found))
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct SegmentedGrnn(segments::SegmentedGrnn);

#[pymethods]
impl SegmentedGrnn {
    #[new]
    fn new(parts: Vec<Bound<GrnnSegment>>) -> PyResult<Self> {
        let parts = parts.iter().map(|segment| segment.get().0.clone()).collect();
        Ok(Self(segments::SegmentedGrnn::new(parts)?))
    }

    fn means<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = rows.data()?;
        let means = call.run(py, |runtime| self.0.means(runtime, data, spread))?;
        into_matrix(py, means, self.0.outputs())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PnnSegment>()?;
    module.add_class::<GrnnSegment>()?;
    module.add_class::<SegmentedPnn>()?;
    module.add_class::<SegmentedGrnn>()
}
