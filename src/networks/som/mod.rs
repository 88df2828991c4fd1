//! Kohonen's self-organising map.

mod batch;
mod grid;
mod map;
mod online;
mod smoothing;

pub use batch::Statistics;
pub use grid::{Grid, Neighbourhood};
pub use map::Map;
pub use online::Schedule;

#[cfg(test)]
mod tests;
