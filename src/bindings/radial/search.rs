//! What fitting a PNN or a GRNN asks for: copies, trials, the learnt metric and clusters.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::{Grnn, Matrix, Pnn, Vector};
use crate::bindings::arrays::{Table, into_matrix, matrix, new_matrix, optional_slice, slice};
use crate::bindings::call::Call;
use crate::error::{collected, copied};
use crate::input::copies::{self, Group};
use crate::input::knots::{self, Knots};
use crate::kernels::simd::Level;
use crate::networks::radial::metric::{self, Targets};
use crate::networks::radial::{self, FLOORS, condense};
use crate::pairwise::{Metric, Space};

#[derive(FromPyObject)]
pub(super) enum Network<'py> {
    Pnn(Bound<'py, Pnn>),
    Grnn(Bound<'py, Grnn>),
}

impl Network<'_> {
    pub(super) fn validated(&self) -> &dyn radial::Validated {
        match self {
            Self::Pnn(network) => &*network.get().0,
            Self::Grnn(network) => &*network.get().0,
        }
    }
}

/// Patterns, and the share of a loss that each stands for.
type Chosen<'py> = (Vector<'py, i64>, Vector<'py>);

fn chosen<'py>(py: Python<'py>, groups: &[Group]) -> PyResult<Chosen<'py>> {
    let patterns = collected(groups.iter().map(|group| group.pattern as i64))?;
    let weights = collected(groups.iter().map(|group| group.weight))?;
    Ok((PyArray1::from_vec(py, patterns), PyArray1::from_vec(py, weights)))
}

#[pyclass(frozen, module = "classicnets._core")]
struct Copies(copies::Copies);

#[pymethods]
impl Copies {
    #[new]
    fn new(
        py: Python<'_>,
        patterns: Table,
        targets: Table,
        weights: PyReadonlyArray1<f64>,
        call: Call,
    ) -> PyResult<Self> {
        let (patterns, targets, weights) = (patterns.data()?, targets.data()?, slice(&weights)?);
        call.run(py, |runtime| copies::Copies::of(runtime, patterns, targets, weights).map(Self))
    }

    fn __len__(&self) -> usize {
        self.0.groups.len()
    }

    #[getter]
    fn observations(&self) -> usize {
        self.0.observations().sum()
    }

    #[getter]
    fn counts_repeats(&self) -> bool {
        self.0.counts_repeats
    }

    fn marks<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u32>> {
        Ok(PyArray1::from_vec(py, copied(&self.0.marks)?))
    }

    fn trials<'py>(&self, py: Python<'py>, targets: Table, most: usize) -> PyResult<Chosen<'py>> {
        let targets = targets.data()?;
        chosen(py, &py.detach(|| self.0.sample(targets, most))?)
    }

    fn clusters<'py>(
        &self,
        py: Python<'py>,
        points: Table,
        classes: PyReadonlyArray1<u32>,
        most: usize,
        call: Call,
    ) -> PyResult<Vector<'py, u32>> {
        let (points, classes) = (points.data()?, slice(&classes)?);
        let found =
            call.run(py, |runtime| condense::clusters(runtime, points, classes, &self.0, most))?;
        Ok(PyArray1::from_vec(py, found))
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct HeldOut(radial::HeldOut);

#[pymethods]
impl HeldOut {
    #[new]
    fn new(
        copies: Option<&Copies>,
        points: Table,
        trials: PyReadonlyArray1<i64>,
        shares: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let pairs = slice(&trials)?.iter().zip(slice(&shares)?);
        let trials = collected(pairs.map(|(&at, &weight)| Group { pattern: at as usize, weight }))?;
        Ok(Self(radial::HeldOut::new(copies.map(|copies| &copies.0), points.data()?, &trials)?))
    }

    fn __len__(&self) -> usize {
        self.0.trials()
    }

    fn nearest<'py>(&self, py: Python<'py>, network: Network, call: Call) -> PyResult<Vector<'py>> {
        let network = network.validated();
        Ok(PyArray1::from_vec(py, call.run(py, |runtime| self.0.nearest(runtime, network))?))
    }

    /// For each spread: the score, the risk, the squared error, and the loss under each floor.
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        network: Network,
        spreads: Vec<f64>,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let network = network.validated();
        let found = call.run(py, |runtime| self.0.evaluate(runtime, network, &spreads))?;
        let rows =
            found.iter().map(|e| [e.score, e.risk, e.squared_error].into_iter().chain(e.losses));
        into_matrix(py, rows.flatten().collect(), 3 + FLOORS.len())
    }

    fn means<'py>(
        &self,
        py: Python<'py>,
        network: &Grnn,
        spread: f64,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let means = call.run(py, |runtime| self.0.means(runtime, &network.0, spread))?;
        into_matrix(py, means, network.0.outputs())
    }

    fn loss_and_gradient<'py>(
        &self,
        py: Python<'py>,
        network: Network,
        patterns: Table,
        gain: PyReadonlyArray1<f64>,
        spread: f64,
        call: Call,
    ) -> PyResult<(f64, Vector<'py>)> {
        let (network, patterns, gain) = (network.validated(), patterns.data()?, slice(&gain)?);
        let (loss, gradient) = call.run(py, |runtime| {
            self.0.loss_and_gradient(runtime, network, patterns, gain, spread)
        })?;
        Ok((loss, PyArray1::from_vec(py, gradient)))
    }
}

#[pyclass(frozen, module = "classicnets._core")]
pub struct Lookup(pub knots::Lookup);

#[pymethods]
impl Lookup {
    #[new]
    fn new(
        starts: PyReadonlyArray1<u32>,
        is_category: PyReadonlyArray1<bool>,
        knots: PyReadonlyArray1<f64>,
        table: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let (starts, kinds) = (copied(slice(&starts)?)?, copied(slice(&is_category)?)?);
        let (knots, table) = (Knots::new(starts, kinds, copied(slice(&knots)?)?)?, matrix(&table)?);
        Ok(Self(knots::Lookup::new(knots, table.values(), table.columns())?))
    }

    /// The arguments that make it.
    fn parts<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, u32>, Vector<'py, bool>, Vector<'py>, Matrix<'py>)> {
        let (starts, is_category, knots) = self.0.knots().parts();
        Ok((
            PyArray1::from_vec(py, copied(starts)?),
            PyArray1::from_vec(py, copied(is_category)?),
            PyArray1::from_vec(py, copied(knots)?),
            into_matrix(py, self.0.table()?, self.0.outputs())?,
        ))
    }

    fn filling(&self, fills: PyReadonlyArray1<f64>) -> PyResult<Self> {
        Ok(Self(self.0.filling(Level::chosen()?, slice(&fills)?)?))
    }

    fn apply<'py>(
        &self,
        py: Python<'py>,
        coded: Table,
        single: bool,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        let data = coded.data()?;
        let shape = [data.rows(), self.0.outputs()];
        Ok(if single {
            new_matrix::<f32>(py, shape, |out| call.run(py, |r| self.0.apply(r, data, out)))?
                .into_any()
        } else {
            new_matrix::<f64>(py, shape, |out| call.run(py, |r| self.0.apply(r, data, out)))?
                .into_any()
        })
    }
}

#[derive(FromPyObject)]
enum GivenTargets<'py> {
    Outputs(PyReadonlyArray2<'py, f64>),
    /// Codes, the number of classes, and any priors.
    Classes(PyReadonlyArray1<'py, u32>, usize, Option<PyReadonlyArray1<'py, f64>>),
}

/// The map; for each fold its own map and the patterns that it set aside; and the importances.
#[pyfunction]
#[allow(clippy::type_complexity)]
fn learn_metric<'py>(
    py: Python<'py>,
    coded: Table,
    levels: Vec<u32>,
    targets: GivenTargets,
    copies: &Copies,
    call: Call,
) -> PyResult<(Lookup, Vec<(Lookup, Chosen<'py>)>, Vec<f64>)> {
    let targets = match &targets {
        GivenTargets::Outputs(values) => Targets::Outputs(matrix(values)?),
        GivenTargets::Classes(codes, classes, priors) => Targets::Classes {
            codes: slice(codes)?,
            classes: *classes,
            priors: optional_slice(priors)?,
        },
    };
    let data = coded.data()?;
    let learnt =
        call.run(py, |runtime| metric::learn(runtime, data, &levels, targets, &copies.0))?;
    let folds = learnt.folds.into_iter().map(|f| Ok((Lookup(f.map), chosen(py, &f.set_aside)?)));
    Ok((Lookup(learnt.map), folds.collect::<PyResult<_>>()?, learnt.importances))
}

/// Each cluster's weighted mean row, and its weight.
#[pyfunction]
fn cluster_means<'py>(
    py: Python<'py>,
    rows: Table,
    weights: PyReadonlyArray1<f64>,
    clusters: PyReadonlyArray1<u32>,
    count: usize,
) -> PyResult<(Matrix<'py>, Vector<'py>)> {
    let (data, weights, clusters) = (rows.data()?, slice(&weights)?, slice(&clusters)?);
    let labels = clusters.iter().map(|&cluster| cluster as usize);
    let (means, totals) = py.detach(|| condense::means(data, weights, labels, count))?;
    Ok((into_matrix(py, means, data.columns())?, PyArray1::from_vec(py, totals)))
}

/// The scaled rows at unit length. A row of zeros stays.
#[pyfunction]
fn directions<'py>(
    py: Python<'py>,
    rows: Table,
    offset: PyReadonlyArray1<f64>,
    gain: PyReadonlyArray1<f64>,
) -> PyResult<Matrix<'py>> {
    let (data, space) =
        (rows.data()?, Space::new(Metric::Cosine, slice(&offset)?, slice(&gain)?, false)?);
    new_matrix(py, [data.rows(), data.columns()], |out| Ok(py.detach(|| space.points(data, out))?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FLOORS", FLOORS)?;
    module.add_function(wrap_pyfunction!(learn_metric, module)?)?;
    module.add_function(wrap_pyfunction!(cluster_means, module)?)?;
    module.add_function(wrap_pyfunction!(directions, module)?)?;
    module.add_class::<Copies>()?;
    module.add_class::<HeldOut>()?;
    module.add_class::<Lookup>()
}
