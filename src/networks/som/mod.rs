//! Kohonen's self-organising map.

mod batch;
mod grid;
mod map;
mod online;
mod residuals;
mod smoothing;
mod ward;

pub use batch::Statistics;
pub use grid::{Grid, Neighbourhood};
pub use map::Map;
pub use online::Schedule;
pub use ward::ward;

#[cfg(test)]
mod tests;
