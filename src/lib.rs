//! The numeric core of classicnets. docs/architecture.md draws how its modules depend on each other.

pub mod error;

pub mod frozen;

pub mod matrix;

pub mod kernels;

pub mod runtime;

pub mod input;

pub mod pairwise;

pub mod training;

pub mod trust;

pub mod networks;

#[cfg(feature = "python")]
mod bindings;

#[cfg(test)]
mod testing;
