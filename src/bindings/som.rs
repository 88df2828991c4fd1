//! The Kohonen map.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::prelude::*;

use super::arrays::{Table, into_matrix, matrix, new_matrix, optional_slice, slice};
use super::call::{Call, unknown};
use crate::error::{collected, filled};
use crate::kernels::simd::Real;
use crate::networks::som::{self, Neighbourhood, Schedule};
use crate::pairwise::{Metric, Space};

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Matrix<'py, T = f64> = Bound<'py, PyArray2<T>>;

fn neighbourhood(name: &str) -> PyResult<Neighbourhood> {
    match name {
        "gaussian" => Ok(Neighbourhood::Gaussian),
        "bubble" => Ok(Neighbourhood::Bubble),
        "epanechnikov" => Ok(Neighbourhood::Epanechnikov),
        _ => unknown("neighborhood", name),
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct Grid(som::Grid);

#[pymethods]
impl Grid {
    #[new]
    fn new(rows: usize, columns: usize, hexagonal: bool, toroidal: bool) -> PyResult<Self> {
        Ok(Self(som::Grid::new(rows, columns, hexagonal, toroidal)?))
    }

    fn positions<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py>> {
        into_matrix(py, collected((0..self.0.units()).flat_map(|unit| self.0.position(unit)))?, 2)
    }

    /// Every ordered pair of neighbours.
    fn edges<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py, i64>> {
        let from = |unit: usize| {
            self.0.neighbours(unit).into_iter().flat_map(move |other| [unit as i64, other as i64])
        };
        into_matrix(py, collected((0..self.0.units()).flat_map(from))?, 2)
    }

    #[allow(clippy::too_many_arguments)]
    fn updated<'py>(
        &self,
        py: Python<'py>,
        old: PyReadonlyArray2<f64>,
        table: PyReadonlyArray2<f64>,
        kind: &str,
        sigma: f64,
        mass: Option<PyReadonlyArray2<f64>>,
        call: Call,
    ) -> PyResult<(Matrix<'py>, Matrix<'py>)> {
        let (table, kind, mass) = (slice(&table)?, neighbourhood(kind)?, optional_slice(&mass)?);
        let old = matrix(&old)?;
        let (weights, mass) =
            call.run(py, |runtime| self.0.updated(runtime, old, table, kind, sigma, mass))?;
        let dims = old.columns();
        Ok((into_matrix(py, weights, dims)?, into_matrix(py, mass, dims)?))
    }

    fn smooth<'py>(
        &self,
        py: Python<'py>,
        table: PyReadonlyArray2<f64>,
        kind: &str,
        sigma: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let (table, kind) = (matrix(&table)?, neighbourhood(kind)?);
        into_matrix(
            py,
            call.run(py, |runtime| self.0.smooth(runtime, table, kind, sigma))?,
            table.columns(),
        )
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct Som(som::Map);

impl Som {
    fn all_distances<'py, T: Real + numpy::Element>(
        &self,
        py: Python<'py>,
        rows: Table,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (data, prototypes) = (rows.data()?, self.0.prototypes());
        let fill = |out: &mut [T]| call.run(py, |runtime| prototypes.distances(runtime, data, out));
        Ok(new_matrix(py, [data.rows(), prototypes.count()], fill)?.into_any())
    }
}

#[pymethods]
impl Som {
    /// `space` is the metric's name, then each feature's offset and gain.
    #[new]
    fn new(
        py: Python<'_>,
        grid: &Grid,
        weights: PyReadonlyArray2<f64>,
        space: (String, Vec<f64>, Vec<f64>),
        single: bool,
        call: Call,
    ) -> PyResult<Self> {
        let metric = match space.0.as_str() {
            "euclidean" => Metric::Euclidean,
            "cosine" => Metric::Cosine,
            "manhattan" => Metric::Manhattan,
            name => return unknown("metric", name),
        };
        let (weights, space) = (matrix(&weights)?, Space::new(metric, &space.1, &space.2, true)?);
        call.run(py, |runtime| som::Map::new(runtime, grid.0, weights, space, single).map(Self))
    }

    fn units<'py>(&self, py: Python<'py>, rows: Table, call: Call) -> PyResult<Matrix<'py, i64>> {
        let (data, prototypes) = (rows.data()?, self.0.prototypes());
        new_matrix(py, [data.rows(), 1], |out| {
            call.run(py, |runtime| prototypes.nearest_indices(runtime, data, None, out))
        })
    }

    fn winners<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        call: Call,
    ) -> PyResult<(Vector<'py, i64>, Vector<'py>)> {
        let data = rows.data()?;
        let (units, distances) = call.run(py, |runtime| self.0.winners(runtime, data))?;
        Ok((PyArray1::from_vec(py, units), PyArray1::from_vec(py, distances)))
    }

    fn moments<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        weights: PyReadonlyArray1<f64>,
        units: PyReadonlyArray1<i64>,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let (data, weights, units) = (rows.data()?, slice(&weights)?, slice(&units)?);
        let table = call.run(py, |runtime| self.0.moments(runtime, data, weights, units))?;
        into_matrix(py, table, 3 * data.columns())
    }

    fn terms<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        units: PyReadonlyArray1<i64>,
        sources: Vec<usize>,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let (data, units) = (rows.data()?, slice(&units)?);
        new_matrix(py, [data.rows(), sources.iter().max().map_or(0, |last| last + 1)], |out| {
            call.run(py, |runtime| self.0.terms(runtime, data, units, &sources, out))
        })
    }

    fn distances<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        single: bool,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        if single {
            self.all_distances::<f32>(py, rows, call)
        } else {
            self.all_distances::<f64>(py, rows, call)
        }
    }

    fn topographic_error(
        &self,
        py: Python<'_>,
        rows: Table,
        diagonal: bool,
        call: Call,
    ) -> PyResult<f64> {
        let data = rows.data()?;
        call.run(py, |runtime| self.0.topographic_error(runtime, data, diagonal))
    }

    fn u_matrix<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_vec(py, py.detach(|| self.0.u_matrix())?))
    }

    /// The table of sums, the weighted sum of distances, and the sum of weights. All three add up
    /// over separate sets of rows. `units` holds a guess at each row's winner, or is all -1, and
    /// receives the winners.
    #[pyo3(signature = (rows, weights, call, units=None))]
    fn statistics<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        weights: PyReadonlyArray1<f64>,
        call: Call,
        mut units: Option<PyReadwriteArray1<i64>>,
    ) -> PyResult<(Matrix<'py>, f64, f64)> {
        let (data, weights) = (rows.data()?, slice(&weights)?);
        let mut unknown = filled(&[if units.is_some() { 0 } else { data.rows() }], -1)?;
        let units = units.as_mut().map_or(Ok(&mut unknown[..]), |units| units.as_slice_mut())?;
        let found = call.run(py, |runtime| self.0.statistics(runtime, data, weights, units))?;
        Ok((into_matrix(py, found.table, data.columns())?, found.error.0, found.error.1))
    }

    #[allow(clippy::too_many_arguments)]
    fn online_epoch<'py>(
        &self,
        py: Python<'py>,
        rows: Table,
        weights: PyReadonlyArray1<f64>,
        kind: &str,
        sigma: (f64, f64),
        rate: (f64, f64),
        epoch: (usize, usize),
        seed: Option<u64>,
        call: Call,
    ) -> PyResult<(Matrix<'py>, f64)> {
        let (data, weights) = (rows.data()?, slice(&weights)?);
        let schedule = Schedule { kind: neighbourhood(kind)?, sigma, rate, epoch, seed };
        let (learnt, error) =
            call.run(py, |runtime| self.0.online_epoch(runtime, data, weights, schedule))?;
        Ok((into_matrix(py, learnt, data.columns())?, error))
    }
}

/// Orthonormal rows that nearly span the leading principal components of centred rows.
#[pyfunction]
fn leading_axes<'py>(
    py: Python<'py>,
    rows: PyReadonlyArray2<f64>,
    rounds: usize,
) -> PyResult<Matrix<'py>> {
    let rows = matrix(&rows)?;
    let axes =
        py.detach(|| crate::pairwise::leading_axes(rows.values(), rows.columns(), rounds))?;
    into_matrix(py, axes, rows.columns())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(leading_axes, module)?)?;
    module.add_class::<Grid>()?;
    module.add_class::<Som>()
}
