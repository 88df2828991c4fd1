//! The perceptrons.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Rows, Table, into_matrix, matrix, new_unwritten_matrix, slice};
use super::call::{Call, unknown};
use crate::kernels::simd::Level;
use crate::matrix::Data;
use crate::matrix::Unwritten;
use crate::networks::mlp::{self, Activation, Ending, Head, Output, Rule, Schedule};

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

type Scaling = Option<(Vec<f64>, Vec<f64>)>;

#[derive(FromPyObject)]
struct Design {
    sizes: Vec<usize>,
    activation: String,
    out_activation: String,
    loss: String,
    steepness: f64,
    input_scaling: Scaling,
    target_scaling: Scaling,
}

impl Design {
    fn function(&self, name: &str) -> PyResult<Activation> {
        Ok(match name {
            "identity" => Activation::Identity,
            "relu" => Activation::Relu,
            "logistic" => Activation::Logistic(self.steepness),
            "tanh" => Activation::Tanh(self.steepness),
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
        let Self { sizes, input_scaling, target_scaling, .. } = self;
        Ok(mlp::Design { sizes, hidden, head, input_scaling, target_scaling })
    }
}

#[derive(FromPyObject)]
enum Targets<'py> {
    Classes(PyReadonlyArray1<'py, u32>),
    Values(PyReadonlyArray2<'py, f64>),
}

#[derive(FromPyObject)]
struct Examples<'py>(Rows<'py>, Targets<'py>, PyReadonlyArray1<'py, f64>);

impl Examples<'_> {
    fn view(&self) -> PyResult<mlp::Examples<'_>> {
        let targets = match &self.1 {
            Targets::Classes(classes) => mlp::Targets::Classes(slice(classes)?),
            Targets::Values(values) => mlp::Targets::Values(matrix(values)?),
        };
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

    /// The loss without its L2 term, and the accuracy or R².
    fn evaluate(&self, py: Python<'_>, examples: Examples, call: Call) -> PyResult<(f64, f64)> {
        let examples = examples.view()?;
        let found = call
            .run(py, |runtime| either!(&self.0, network => network.evaluate(runtime, &examples)))?;
        Ok((found.loss, found.score))
    }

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

#[derive(FromPyObject)]
struct Settings {
    solver: String,
    rate: f64,
    schedule: String,
    power_t: f64,
    momentum: f64,
    nesterov: bool,
    adam: (f64, f64, f64),
    alpha: f64,
    batch: usize,
    epochs: usize,
    shuffle: bool,
    dropout: f64,
    seed: u64,
    tolerance: f64,
    patience: f64,
    early_stopping: bool,
    stop_when_perfect: bool,
}

impl Settings {
    fn checked(self) -> PyResult<mlp::Settings> {
        let (beta_1, beta_2, epsilon) = self.adam;
        let (rule, schedule) = match self.solver.as_str() {
            "adam" => (Rule::Adam { beta_1, beta_2, epsilon }, "constant"),
            "sgd" => (
                Rule::Sgd { momentum: self.momentum, nesterov: self.nesterov },
                self.schedule.as_str(),
            ),
            name => return unknown("solver", name),
        };
        let schedule = match schedule {
            "constant" => Schedule::Constant,
            "invscaling" => Schedule::InverseScaling(self.power_t),
            "adaptive" => Schedule::Adaptive,
            name => return unknown("schedule", name),
        };
        Ok(mlp::Settings {
            rule,
            rate: self.rate,
            schedule,
            alpha: self.alpha,
            batch: self.batch,
            epochs: self.epochs,
            shuffle: self.shuffle,
            dropout: self.dropout,
            seed: self.seed,
            tolerance: self.tolerance,
            patience: self.patience as u64,
            early_stopping: self.early_stopping,
            stop_when_perfect: self.stop_when_perfect,
        })
    }
}

/// Updates, rows seen, the rate's factor, the best loss, and stale epochs.
type Progress = (u64, u64, f64, f64, u64);
type Learnt<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, Progress, Bound<'py, PyArray2<f64>>);

#[pyclass(module = "classicnets._core")]
struct MlpTrainer(Precision<mlp::Trainer<f32>, mlp::Trainer<f64>>);

#[pymethods]
impl MlpTrainer {
    #[new]
    fn new(
        network: &Mlp,
        settings: Settings,
        progress: Progress,
        moments: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (updates, rows_seen, rate_factor, best_loss, stale_epochs) = progress;
        let progress = mlp::Progress { updates, rows_seen, rate_factor, best_loss, stale_epochs };
        let settings = settings.checked()?;
        Ok(Self(match &network.0 {
            Precision::Single(network) => {
                let moments: PyReadonlyArray1<f32> = moments.extract()?;
                Precision::Single(mlp::Trainer::new(network, settings, progress, slice(&moments)?)?)
            }
            Precision::Double(network) => {
                let moments: PyReadonlyArray1<f64> = moments.extract()?;
                Precision::Double(mlp::Trainer::new(network, settings, progress, slice(&moments)?)?)
            }
        }))
    }

    /// Returns whether training converged.
    fn run(
        &mut self,
        py: Python<'_>,
        examples: Examples,
        validation: Option<Examples>,
        call: Call,
    ) -> PyResult<bool> {
        let (examples, validation) =
            (examples.view()?, validation.as_ref().map(Examples::view).transpose()?);
        let ending = call.run(py, |runtime| either!(&mut self.0, trainer => trainer.run(runtime, &examples, validation.as_ref())))?;
        Ok(ending == Ending::Converged)
    }

    /// The weights, the moments, the progress, and for each epoch its loss, validation loss and
    /// validation score. They describe a whole epoch even after an interruption.
    fn learnt<'py>(&self, py: Python<'py>) -> PyResult<Learnt<'py>> {
        either!(&self.0, trainer => {
            let [weights, moments] = [trainer.weights()?, trainer.moments()?].map(|v| PyArray1::from_vec(py, v).into_any());
            let mlp::Progress { updates, rows_seen, rate_factor, best_loss, stale_epochs } = trainer.progress();
            let history = trainer.history().iter().flat_map(|epoch| {
                let (loss, score) = epoch.validation.map_or((f64::NAN, f64::NAN), |v| (v.loss, v.score));
                [epoch.loss, loss, score]
            });
            let progress = (updates, rows_seen, rate_factor, best_loss, stale_epochs);
            Ok((weights, moments, progress, into_matrix(py, history.collect(), 3)?))
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Mlp>()?;
    module.add_class::<MlpTrainer>()
}
