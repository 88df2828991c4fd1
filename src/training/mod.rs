//! What iterative training needs, whatever is being trained: weights are just a vector here.
//!
//! An [`Optimizer`] turns gradients into updates. After each epoch, or each iteration of a
//! full-batch solver, a [`Monitor`] is told the losses. It moves the [`Schedule`] on, applies
//! the [`Stopping`] rule, keeps the weights that training should end on, and sees divergence.

mod average;
mod checkpoint;
mod monitor;
mod optimizer;
mod schedule;
mod stopping;

pub use average::Average;
pub use checkpoint::Checkpoint;
pub use monitor::{Epoch, Evaluation, Monitor, Progress};
pub use optimizer::{Optimizer, Step};
pub use schedule::Schedule;
pub use stopping::{Stopping, Tolerance, has_blown_up};
