//! The exponential and the sigmoids, a vector at a time. None returns a denormal.
//!
//! `2^x` follows the plan of Cody and Waite, *Software Manual for the Elementary Functions* (1980):
//!
//! 1. Split `x` into the nearest integer `n` and a fraction `f` in `[-1/2, 1/2]`. In base 2 this
//!    is exact.
//! 2. Take `2^f` as `1 + f·p(f)`, for a polynomial `p`. The leading 1 keeps whole powers exact, and
//!    `f·p(f)` alone gives `tanh` its digits near zero.
//! 3. Multiply by `2^n`, by adding `n` to the exponent's bits.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use super::real::{Real, Vector, splat};

/// Adding this, 1.5 · 2^FRACTION_BITS, leaves a number's nearest integer in the low bits.
#[inline(always)]
fn shifter<T: Real>() -> T {
    T::of((3u64 << (T::FRACTION_BITS - 1)) as f64)
}

/// `(2^f - 1) / f`, for each of `N` vectors.
#[inline(always)]
fn series<T: Real, S: Simd, const N: usize>(
    simd: S,
    fractions: [Vector<T, S>; N],
) -> [Vector<T, S>; N] {
    let mut sums = [splat(simd, T::EXP2_SERIES[0]); N];
    // Hiding the length keeps this a loop, which takes each step for all vectors in turn. Unrolled,
    // it becomes one long chain after another, and those fill the scheduler and idle the units.
    let len = if N > 1 { std::hint::black_box(T::EXP2_SERIES.len()) } else { T::EXP2_SERIES.len() };
    for &coefficient in &T::EXP2_SERIES[1..len] {
        for n in 0..N {
            sums[n] = sums[n].mul_add(fractions[n], coefficient);
        }
    }
    sums
}

/// `value · 2^n`, where `shifted` is `n + shifter()`.
#[inline(always)]
fn times_power<T: Real, S: Simd>(value: Vector<T, S>, shifted: Vector<T, S>) -> Vector<T, S> {
    Vector::<T, S>::from_bits(value.to_bits() + (shifted.to_bits() << T::FRACTION_BITS))
}

/// `2^x` for `|x| <= T::EXPONENT_RANGE`; garbage outside it.
#[inline(always)]
fn exp2_in_range<T: Real, S: Simd, const N: usize>(
    simd: S,
    x: [Vector<T, S>; N],
) -> [Vector<T, S>; N] {
    let (mut shifted, mut fractions) = (x, x);
    for n in 0..N {
        shifted[n] = x[n] + shifter::<T>();
        fractions[n] = x[n] - (shifted[n] - shifter::<T>());
    }
    let mut powers = series::<T, S, N>(simd, fractions);
    for n in 0..N {
        powers[n] = times_power::<T, S>(powers[n].mul_add(fractions[n], T::ONE), shifted[n]);
    }
    powers
}

/// `2^x`, with `x` clamped to `±T::EXPONENT_RANGE`. The relative error is under 4e-7 in float32
/// and 3e-16 in float64, and whole powers are exact.
#[inline(always)]
pub fn exp2<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    exp2_in_range::<T, S, 1>(simd, [x.max(T::of(-T::EXPONENT_RANGE)).min(T::of(T::EXPONENT_RANGE))])
        [0]
}

/// `2^x` where `x > floor`, and exactly zero elsewhere, NaN included. `floor` and `x` must not
/// leave `T::EXPONENT_RANGE` downward and upward respectively.
#[inline(always)]
pub fn exp2_above<T: Real, S: Simd>(simd: S, x: Vector<T, S>, floor: Vector<T, S>) -> Vector<T, S> {
    exp2_above_each::<T, S, 1>(simd, [x], floor)[0]
}

/// [`exp2_above`] of several vectors at once, which is faster than one by one.
#[inline(always)]
pub fn exp2_above_each<T: Real, S: Simd, const N: usize>(
    simd: S,
    x: [Vector<T, S>; N],
    floor: Vector<T, S>,
) -> [Vector<T, S>; N] {
    let mut powers = exp2_in_range::<T, S, N>(simd, x);
    for n in 0..N {
        powers[n] = x[n].simd_gt(floor).select(powers[n], splat(simd, T::ZERO));
    }
    powers
}

/// `1 / (1 + e^-x)`, to a relative error of 4e-7 (float32) or 4e-16 (float64) times `1 + |x|`.
#[inline(always)]
pub fn logistic<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    splat(simd, T::ONE) / (exp2::<T, S>(simd, x * T::of(-LOG2_E)) + T::ONE)
}

/// `tanh x`, to a relative error of 1e-6 (float32) or 1e-15 (float64), near zero too.
#[inline(always)]
pub fn tanh<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // Past 2^±60 the quotient is ±1 in either precision.
    let doubled = (x * T::of(2.0 * LOG2_E)).max(T::of(-60.0)).min(T::of(60.0));
    let shifted = doubled + shifter::<T>();
    let fraction = doubled - (shifted - shifter::<T>());
    let power = times_power::<T, S>(splat(simd, T::ONE), shifted);
    let less_one =
        (series::<T, S, 1>(simd, [fraction])[0] * fraction).mul_add(power, power - T::ONE);
    less_one / (less_one + T::of(2.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::{Level, dispatch};

    macro_rules! at {
        ($level:expr, $function:ident, $x:expr) => {
            dispatch!($level, simd => $function::<T, _>(simd, splat(simd, $x))[0]).wide()
        };
    }

    fn hold_to_bounds<T: Real>(exp_bound: f64, logistic_bound: f64, tanh_bound: f64) {
        let mut random = fastrand::Rng::with_seed(1);
        for level in Level::available() {
            for _ in 0..50_000 {
                let x = T::of((random.f64() - 0.5) * 160.0 * (random.f64() + 1e-3).powi(8));
                let wide = x.wide();
                assert!((at!(level, exp2, x) / wide.exp2() - 1.0).abs() < exp_bound, "{x}");
                assert!((at!(level, tanh, x) / wide.tanh() - 1.0).abs() < tanh_bound, "{x}");
                let ratio = at!(level, logistic, x) * (1.0 + (-wide).exp());
                assert!((ratio - 1.0).abs() < logistic_bound * (1.0 + wide.abs()), "{x}");
            }
            assert_eq!(at!(level, exp2, T::of(-7.0)), 1.0 / 128.0);
            assert_eq!(at!(level, exp2, T::NEG_INFINITY), (-T::EXPONENT_RANGE).exp2());
            assert_eq!((at!(level, tanh, T::MAX), at!(level, tanh, -T::MAX)), (1.0, -1.0));
            assert_eq!(at!(level, logistic, T::MAX), 1.0);
            assert!((T::TINY..1e-30).contains(&at!(level, logistic, -T::MAX)));
        }
    }

    #[test]
    fn errors_stay_within_their_stated_bounds() {
        hold_to_bounds::<f32>(4e-7, 4e-7, 1e-6);
        hold_to_bounds::<f64>(3e-16, 4e-16, 1e-15);
    }

    #[test]
    fn terms_under_the_floor_are_exactly_zero() {
        for level in Level::available() {
            for (x, expected) in [(-3.0, 0.125), (-31.0, 0.0), (f32::MIN, 0.0), (f32::NAN, 0.0)] {
                let got = dispatch!(level, simd => {
                    exp2_above::<f32, _>(simd, splat(simd, x), splat(simd, -30f32))[0]
                });
                assert_eq!(got, expected);
            }
        }
    }
}
