//! The processor's multiply-add ceiling, which benchmarks report each kernel against.

use std::hint::black_box;
use std::time::Instant;

use super::{ROWS, VECTORS};
use crate::error::Result;
use crate::kernels::simd::*;
use crate::runtime::Runtime;

/// Floating-point operations a second, on all of the runtime's threads, with no memory traffic.
pub fn flops<T: Real>(runtime: &Runtime) -> Result<f64> {
    const ROUNDS: usize = 20_000_000;
    let start = Instant::now();
    runtime.map(usize::MAX, 0..runtime.threads(), |_| {
        dispatch!(runtime.level, simd => {
            let (factor, addend) = black_box((splat(simd, T::of(0.5)), splat(simd, T::ONE)));
            let mut sums = black_box([addend; ROWS * VECTORS]);
            for _ in 0..ROUNDS {
                for sum in &mut sums {
                    *sum = sum.mul_add(factor, addend);
                }
            }
            black_box(sums);
        });
        Ok(())
    })?;
    let per_thread = 2 * ROUNDS * ROWS * VECTORS * runtime.level.lanes::<T>();
    Ok((per_thread * runtime.threads()) as f64 / start.elapsed().as_secs_f64())
}
