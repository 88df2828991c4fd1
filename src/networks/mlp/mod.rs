//! The multilayer perceptron. A network of one layer is Rosenblatt's perceptron.
//!
//! Outside this module, weights are one flat vector: layer after layer, each a row-major
//! `(inputs + 1) × outputs` matrix whose last row is the bias.

mod across;
mod activation;
mod backward;
mod batch;
mod examples;
mod forward;
mod gauss_newton;
mod network;
mod objective;
mod online;
mod optimizer;
mod score;
mod train;

pub use activation::{Activation, Head};
pub use examples::{Examples, Targets};
pub use network::{Design, Network};
pub use objective::Evaluation;
pub use optimizer::Rule;
pub use score::Output;
pub use train::{Ending, Epoch, Progress, Schedule, Settings, Trainer};

#[cfg(test)]
mod tests;
