//! The perceptrons.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Rows, Table, into_matrix, matrix, new_unwritten_matrix, slice};
use super::call::{Call, unknown};
use crate::error::copied;
use crate::kernels::simd::Level;
use crate::matrix::Data;
use crate::matrix::Unwritten;
use crate::networks::mlp::{self, Activation, Gate, Head, Output};

enum Precision<A, B> {
    Single(A),
    Double(B),
}

/// Evaluates `$body` with `$inner` bound to the value of either precision.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Precision::Single($inner) => $body,
            Precision::Double($inner) => $body,
        }
    };
}

// After the macro, which it uses.
mod ensemble;
mod trainer;

type Scaling<'py> = Option<(PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>)>;

fn owned(scaling: Scaling) -> PyResult<Option<(Vec<f64>, Vec<f64>)>> {
    let Some((offset, factor)) = scaling else { return Ok(None) };
    Ok(Some((copied(slice(&offset)?)?, copied(slice(&factor)?)?)))
}

#[derive(FromPyObject)]
struct Design<'py> {
    sizes: Vec<usize>,
    activation: String,
    out_activation: String,
    loss: String,
    steepness: f64,
    negative_slope: f64,
    input_scaling: Scaling<'py>,
    target_scaling: Scaling<'py>,
}

impl Design<'_> {
    fn function(&self, name: &str) -> PyResult<Activation> {
        Ok(match name {
            "identity" => Activation::Identity,
            "relu" => Activation::Relu,
            "logistic" => Activation::Logistic(self.steepness),
            "tanh" => Activation::Tanh(self.steepness),
            "leaky_relu" => Activation::Gated(Gate::LeakyRelu(self.negative_slope)),
            "gelu" => Activation::Gated(Gate::Gelu),
            "gelu_tanh" => Activation::Gated(Gate::GeluTanh),
            "silu" => Activation::Gated(Gate::Silu),
            "sign" => Activation::Sign,
            _ => return unknown("activation", name),
        })
    }

    fn checked(self) -> PyResult<mlp::Design> {
        let head = match (self.loss.as_str(), self.out_activation.as_str()) {
            ("log_loss", "softmax") => Head::Softmax,
            ("log_loss", "logistic") => Head::Binary,
            ("poisson", "exp") => Head::Poisson,
            ("squared_error", name) => Head::Squared(self.function(name)?),
            (_, name) => return unknown("output activation for this loss", name),
        };
        let hidden = self.function(&self.activation)?;
        let (input_scaling, target_scaling) =
            (owned(self.input_scaling)?, owned(self.target_scaling)?);
        Ok(mlp::Design { sizes: self.sizes, hidden, head, input_scaling, target_scaling })
    }
}

#[derive(FromPyObject)]
enum Targets<'py> {
    Classes(PyReadonlyArray1<'py, u32>),
    Values(PyReadonlyArray2<'py, f64>),
}

impl Targets<'_> {
    fn view(&self) -> PyResult<mlp::Targets<'_>> {
        Ok(match self {
            Self::Classes(classes) => mlp::Targets::Classes(slice(classes)?),
            Self::Values(values) => mlp::Targets::Values(matrix(values)?),
        })
    }
}

#[derive(FromPyObject)]
struct Examples<'py>(Rows<'py>, Targets<'py>, PyReadonlyArray1<'py, f64>);

impl Examples<'_> {
    fn view(&self) -> PyResult<mlp::Examples<'_>> {
        let targets = self.1.view()?;
        Ok(mlp::Examples { source: self.0.source()?, targets, weights: slice(&self.2)? })
    }
}

#[pyclass(frozen, module = "classicnets._core")]
struct Mlp(Precision<mlp::Network<f32>, mlp::Network<f64>>);

impl Mlp {
    fn scored<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        output: Output,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        let source = rows.source()?;
        either!(&self.0, network => {
            let fill = |out: Unwritten<_>| call.run(py, |runtime| network.score(runtime, &source, output, out));
            Ok(new_unwritten_matrix(py, [source.rows(), network.width(output)?], fill)?.into_any())
        })
    }
}

#[pymethods]
impl Mlp {
    /// `weights` is the flat vector, as one row. Kernels run in its precision.
    #[new]
    fn new(design: Design, weights: Table) -> PyResult<Self> {
        let (level, design) = (Level::chosen()?, design.checked()?);
        Ok(Self(match weights.data()? {
            Data::Single(flat) => {
                Precision::Single(mlp::Network::new(level, design, flat.values())?)
            }
            Data::Double(flat) => {
                Precision::Double(mlp::Network::new(level, design, flat.values())?)
            }
        }))
    }

    fn sums<'py>(&self, py: Python<'py>, rows: Rows, call: Call) -> PyResult<Bound<'py, PyAny>> {
        self.scored(py, rows, Output::Sums, call)
    }

    fn values<'py>(&self, py: Python<'py>, rows: Rows, call: Call) -> PyResult<Bound<'py, PyAny>> {
        self.scored(py, rows, Output::Values, call)
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.scored(py, rows, Output::Probabilities, call)
    }

    fn log_probabilities<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.scored(py, rows, Output::LogProbabilities, call)
    }

    fn hidden<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        layer: usize,
        call: Call,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.scored(py, rows, Output::Hidden(layer), call)
    }

    fn targets<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let source = rows.source()?;
        either!(&self.0, network => new_unwritten_matrix(py, [source.rows(), network.design().outputs()], |out| {
            call.run(py, |runtime| network.targets(runtime, &source, out))
        }))
    }

    fn decisions<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        width: usize,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let source = rows.source()?;
        new_unwritten_matrix(py, [source.rows(), width], |out| {
            call.run(
                py,
                |runtime| either!(&self.0, network => network.decide(runtime, &source, width, out)),
            )
        })
    }

    /// The weighted mean loss, summed over the outputs and without the L2 term.
    fn loss(&self, py: Python<'_>, examples: Examples, call: Call) -> PyResult<f64> {
        let examples = examples.view()?;
        either!(&self.0, network => {
            let found = call.run(py, |runtime| network.evaluate(runtime, &examples))?;
            Ok(found.loss / network.design().reported_share())
        })
    }

    /// That loss, and its gradient in the flat weights.
    fn gradient<'py>(
        &self,
        py: Python<'py>,
        examples: Examples,
        call: Call,
    ) -> PyResult<(f64, Bound<'py, PyAny>)> {
        let examples = examples.view()?;
        either!(&self.0, network => {
            let (loss, gradient) = call.run(py, |runtime| network.gradient(runtime, &examples))?;
            Ok((loss, PyArray1::from_vec(py, gradient).into_any()))
        })
    }

    fn normal_equations<'py>(
        &self,
        py: Python<'py>,
        examples: Examples,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let Precision::Double(network) = &self.0 else {
            return Err(PyValueError::new_err("the normal equations need float64 weights"));
        };
        let examples = examples.view()?;
        let gram = call.run(py, |runtime| network.normal_equations(runtime, &examples))?;
        into_matrix(py, gram, network.design().weight_count() + 1)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Mlp>()?;
    module.add_class::<ensemble::MlpEnsemble>()?;
    module.add_function(wrap_pyfunction!(ensemble::fit_mlp_ensemble, module)?)?;
    module.add_class::<trainer::MlpTrainer>()
}
