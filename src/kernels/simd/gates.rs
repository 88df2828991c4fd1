//! The functions that multiply `x` by a smooth step, each with its slope: SiLU (Elfwing, Uchibe and
//! Doya 2018) and the two forms of GELU (Hendrycks and Gimpel 2016). Far below zero they are nothing,
//! but never denormal.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use fearless_simd::prelude::*;

use super::math::{exp2_above, logistic};
use super::real::{Real, Vector, splat};

/// `1 / √(2π)`.
const DENSITY: f64 = FRAC_2_SQRT_PI / SQRT_2 / 2.0;

/// `(x + 4) · e^(x²/2) · Φ(-x)` in `(x - 4) / (x + 4)`: Chebyshev fits, highest power first, for `x`
/// from 0 to 10 within 3e-8, and from 0 to 29 within 2e-16.
const SINGLE_TAIL: &[f64] = &[
    5.205000158738134e-4,
    1.810200433249234e-3,
    -3.5553969724618803e-3,
    -7.617843631491029e-3,
    0.060393545462429296,
    -0.1865135079804904,
    0.3871381942667435,
    -0.6078968787220149,
    0.755285119842911,
];
const DOUBLE_TAIL: &[f64] = &[
    6.4546347779116124e-09,
    1.0092058716073162e-08,
    -6.039809122998699e-08,
    -1.41238896847129e-07,
    2.471965191628767e-07,
    1.004072923608917e-06,
    -6.154496086745247e-07,
    -5.908479235041088e-06,
    7.115522012060322e-07,
    3.5140063399011036e-05,
    -1.9071039160820599e-06,
    -0.0002310938279697779,
    0.00013334415051329134,
    0.0016308183010606708,
    -0.0034796923538608564,
    -0.007540188954680834,
    0.060396574890322186,
    -0.1865218579600802,
    0.3871374007422265,
    -0.6078966419718878,
    0.7552851304157514,
];

/// An exponent of `e` far enough down to be nothing, near enough that products are not denormal.
#[inline(always)]
pub fn faintest<T: Real>() -> T {
    T::of(-0.4 * T::EXPONENT_RANGE)
}

/// `x · logistic(x)`.
#[inline(always)]
pub fn silu<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> [Vector<T, S>; 2] {
    let x = x.max(faintest::<T>());
    let gate = logistic::<T, S>(simd, x);
    [x * gate, (x * gate).mul_add(-gate + T::ONE, gate)]
}

/// `x · Φ(x)`, for the normal distribution `Φ`.
#[inline(always)]
pub fn gelu<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> [Vector<T, S>; 2] {
    let series = if size_of::<T>() == 4 { SINGLE_TAIL } else { DOUBLE_TAIL };
    let share = splat(simd, T::ONE) / (x.abs() + T::of(4.0));
    let (along, mut sum) = ((x.abs() - T::of(4.0)) * share, splat(simd, T::of(series[0])));
    for &coefficient in &series[1..] {
        sum = sum.mul_add(along, T::of(coefficient));
    }
    let floor = splat(simd, faintest::<T>() * T::of(LOG2_E));
    let bell = exp2_above::<T, S>(simd, x * x * T::of(-0.5 * LOG2_E), floor);
    let tail = sum * share * bell;
    let gate = x.simd_gt(T::ZERO).select(-tail + T::ONE, tail);
    [x * gate, (x * bell).mul_add(T::of(DENSITY), gate)]
}

/// `x · (1 + tanh(√(2/π) · (x + 0.044715x³))) / 2`.
#[inline(always)]
pub fn gelu_tanh<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> [Vector<T, S>; 2] {
    let (linear, cubic) = (4.0 * DENSITY, 4.0 * DENSITY * 0.044715);
    // The step is complete by here, and the cube must not overflow.
    let x = x.max(T::of(-30.0));
    let near = x.min(T::of(30.0));
    let inner = (near * near).mul_add(T::of(cubic), T::of(linear)) * near;
    let rate = (near * near).mul_add(T::of(3.0 * cubic), T::of(linear));
    let gate = logistic::<T, S>(simd, inner.max(faintest::<T>()));
    [x * gate, (near * rate * gate).mul_add(-gate + T::ONE, gate)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::{Level, dispatch};
    use crate::testing::normal_distribution;

    fn hold_to_bounds<T: Real>() {
        let plainly = |x: f64| {
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
            [x / (1.0 + (-x).exp()), x * normal_distribution(x), x * (1.0 + inner.tanh()) / 2.0]
        };
        for level in Level::available() {
            let at = |x: T| {
                dispatch!(level, simd => {
                    let x = splat(simd, x);
                    [silu::<T, _>(simd, x), gelu::<T, _>(simd, x), gelu_tanh::<T, _>(simd, x)]
                        .map(|pair| pair.map(|vector| vector[0].wide()))
                })
            };
            for x in (-4000..4000).map(|n| T::of(f64::from(n * i32::abs(n)) / 4.1e5).wide()) {
                for (n, [value, slope]) in at(T::of(x)).into_iter().enumerate() {
                    assert!(
                        (value - plainly(x)[n]).abs() <= 24.0 * T::ROUNDOFF * x.abs(),
                        "{n} {x}"
                    );
                    let expected = (plainly(x + 1e-5)[n] - plainly(x - 1e-5)[n]) / 2e-5;
                    assert!((slope - expected).abs() < 1e-8 + 64.0 * T::ROUNDOFF, "{n} {x}");
                }
            }
            let far = T::MAX / T::of(16.0);
            assert_eq!(at(far), [[far.wide(), 1.0]; 3]);
            assert!(at(-far).as_flattened().iter().all(|faint| faint.abs() < 1e-17));
        }
    }

    #[test]
    fn values_and_slopes_match_their_definitions_near_and_far() {
        hold_to_bounds::<f32>();
        hold_to_bounds::<f64>();
    }
}
