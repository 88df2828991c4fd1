//! Helpers shared by the unit tests.

use crate::kernels::simd::Level;
use crate::matrix::{Data, Matrix};
use crate::runtime::Runtime;

/// Seeded values in (-1, 1) that float32 holds exactly.
pub fn noise(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f64::from(random.f32() * 2.0 - 1.0)).collect()
}

/// A two-thread runtime for each level this processor has.
pub fn runtimes() -> impl Iterator<Item = Runtime<'static>> {
    Level::available().into_iter().map(|level| Runtime::new(level, Some(2)))
}

pub fn double(values: &[f64], columns: usize) -> Data<'_> {
    Data::Double(Matrix::new(values, columns).unwrap())
}

/// Calls `test` with the values as float32 and as float64, at every level.
pub fn in_every_mode(values: &[f64], columns: usize, test: impl Fn(&Runtime, Data)) {
    let single: Vec<f32> = values.iter().map(|&value| value as f32).collect();
    for runtime in runtimes() {
        test(&runtime, Data::Single(Matrix::new(&single, columns).unwrap()));
        test(&runtime, double(values, columns));
    }
}

pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}
