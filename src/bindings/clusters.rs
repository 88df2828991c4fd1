//! Clustering the units of a map.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{into_matrix, matrix, slice};
use super::call::Call;
use crate::error::{collected, copied};
use crate::networks::som;

type Labels<'py> = PyReadonlyArray1<'py, i64>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// A negative one becomes too large, and is refused as that.
fn indices(labels: &Labels) -> PyResult<Vec<usize>> {
    Ok(collected(slice(labels)?.iter().map(|&label| label as usize))?)
}

fn as_labels(py: Python<'_>, indices: Vec<usize>) -> Vector<'_, i64> {
    PyArray1::from_iter(py, indices.into_iter().map(|index| index as i64))
}

#[pyclass(frozen, module = "classicnets._core")]
struct Clouds(som::Clouds);

#[pymethods]
impl Clouds {
    #[new]
    fn new(
        counts: PyReadonlyArray1<f64>,
        means: PyReadonlyArray2<f64>,
        variances: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let (counts, variances) = (copied(slice(&counts)?)?, copied(slice(&variances)?)?);
        let means = matrix(&means)?;
        Ok(Self(som::Clouds::new(means.columns(), counts, copied(means.values())?, variances)?))
    }

    #[getter]
    fn counts<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, &self.0.counts)
    }

    #[getter]
    fn means<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        into_matrix(py, copied(&self.0.means)?, self.0.dims)
    }

    #[getter]
    fn variances<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        into_matrix(py, copied(&self.0.variances)?, self.0.dims)
    }

    fn pooled(&self, labels: Labels) -> PyResult<Self> {
        Ok(Self(self.0.pooled(&indices(&labels)?)?))
    }

    fn silhouette(&self, labels: Labels) -> PyResult<f64> {
        Ok(self.0.silhouette(&indices(&labels)?)?)
    }

    fn contrast(&self, labels: Labels) -> PyResult<f64> {
        Ok(self.0.contrast(&indices(&labels)?)?)
    }

    fn separations<'py>(
        &self,
        py: Python<'py>,
        labels: Labels,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let labels = indices(&labels)?;
        let found = call.run(py, |runtime| self.0.separations(runtime, &labels))?;
        let size = found.len().isqrt();
        into_matrix(py, found, size)
    }

    fn refined<'py>(
        &self,
        py: Python<'py>,
        labels: Labels,
        groups: Labels,
        call: Call,
    ) -> PyResult<Vector<'py, i64>> {
        let (labels, groups) = (indices(&labels)?, indices(&groups)?);
        Ok(as_labels(py, call.run(py, |runtime| self.0.refined(runtime, labels, &groups))?))
    }

    fn parted<'py>(
        &self,
        py: Python<'py>,
        labels: Labels,
        apart: f64,
        fewest: f64,
        call: Call,
    ) -> PyResult<Vector<'py, i64>> {
        let labels = indices(&labels)?;
        Ok(as_labels(py, call.run(py, |runtime| self.0.parted(runtime, labels, apart, fewest))?))
    }
}

/// The rows of each small group that shares its units with rows unlike it.
#[pyfunction]
fn hidden_groups(
    py: Python<'_>,
    points: PyReadonlyArray2<f64>,
    units: PyReadonlyArray2<f64>,
    winners: Labels,
    call: Call,
) -> PyResult<Vec<Vec<usize>>> {
    let (points, units, winners) = (matrix(&points)?, matrix(&units)?, indices(&winners)?);
    call.run(py, |runtime| som::hidden_groups(runtime, points, units, winners))
}

/// For each point, one that stands for its cluster once `count` are left, or no edge is.
#[pyfunction]
fn ward<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    weights: PyReadonlyArray1<f64>,
    edges: PyReadonlyArray2<i64>,
    count: usize,
    call: Call,
) -> PyResult<Vector<'py, i64>> {
    let (points, weights, edges) = (matrix(&points)?, slice(&weights)?, slice(&edges)?);
    let roots = call.run(py, |runtime| som::ward(runtime, points, weights, edges, count))?;
    Ok(PyArray1::from_vec(py, roots))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hidden_groups, module)?)?;
    module.add_function(wrap_pyfunction!(ward, module)?)?;
    module.add_class::<Clouds>()
}
