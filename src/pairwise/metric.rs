//! The distance formulas, each written once for plain numbers and for vectors of them.
//!
//! | Metric | Summed over the features | Total | Separation | Distance |
//! |---|---|---|---|---|
//! | Euclidean | `(gain · (x - w))²` | the sum | half the total | `√total` |
//! | Manhattan | `gain · abs(x - w)` | the sum | the total | the total |
//! | Cosine | `x·w`, and `gain · w²` | `1 - x·w / (‖x‖‖w‖)` | the total | the total, within 0 to 2 |
//!
//! A missing feature is skipped, or given `x = 0` and no gain. Kernels call these functions with a
//! constant metric, so each `match` is gone once they are inlined.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Sub};

use crate::kernels::simd::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Euclidean,
    Cosine,
    Manhattan,
}

/// One pair's sums over the features so far, or those of a pair in each lane.
#[derive(Clone, Copy)]
pub struct FeatureSums<A: Arithmetic> {
    arithmetic: A,
    sum: A::Number,
    /// The cosine's `‖w‖²`.
    square: A::Number,
}

impl Metric {
    /// Adds one feature of a query `x` and a prototype `w`. A cosine's gain is 1 or 0.
    #[inline(always)]
    pub fn add<A: Arithmetic>(
        self,
        sums: &mut FeatureSums<A>,
        x: A::Number,
        w: A::Number,
        gain: A::Number,
    ) {
        match self {
            Self::Euclidean => {
                let difference = (x - w) * gain;
                sums.sum = A::mul_add(difference, difference, sums.sum);
            }
            Self::Manhattan => sums.sum = A::mul_add(A::abs(x - w), gain, sums.sum),
            Self::Cosine => {
                sums.sum = A::mul_add(x, w, sums.sum);
                sums.square = A::mul_add(gain * w, w, sums.square);
            }
        }
    }

    /// What ranks the pairs. Only the cosine needs the query's `length`. A point at the origin has
    /// no direction, and is 1 from every other.
    #[inline(always)]
    pub fn total<A: Arithmetic>(self, sums: FeatureSums<A>, length: f64) -> A::Number {
        let FeatureSums { arithmetic, sum, square } = sums;
        if self != Self::Cosine {
            return sum;
        }
        let along = sum / A::sqrt(A::max(square, arithmetic.constant(A::TINY)));
        A::mul_add(along, arithmetic.constant(-1.0 / length.max(A::TINY)), arithmetic.constant(1.0))
    }

    /// The total in the engine's units, where the product form gives half a squared distance.
    #[inline(always)]
    pub fn separation<A: Arithmetic>(self, sums: FeatureSums<A>, length: f64) -> A::Number {
        let share = if self == Self::Euclidean { 0.5 } else { 1.0 };
        self.total(sums, length) * sums.arithmetic.constant(share)
    }

    /// The distance that users see.
    #[inline(always)]
    pub fn distance<A: Arithmetic>(self, arithmetic: A, separation: A::Number) -> A::Number {
        match self {
            Self::Euclidean => A::sqrt(separation + separation),
            Self::Manhattan => separation,
            Self::Cosine => {
                A::min(A::max(separation, arithmetic.constant(0.0)), arithmetic.constant(2.0))
            }
        }
    }

    /// The separation of two scaled points, given as pairs. A NaN in the first is left out.
    #[inline]
    pub fn between(self, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
        let (mut sums, mut square) = (Plain.start(), 0.0);
        for (x, w) in pairs.filter(|(x, _)| !x.is_nan()) {
            self.add(&mut sums, x, w, 1.0);
            square += x * x;
        }
        self.separation(sums, square.sqrt())
    }
}

/// What the formulas need of a number.
pub trait Arithmetic: Copy {
    type Number: Copy
        + Add<Output = Self::Number>
        + Sub<Output = Self::Number>
        + Mul<Output = Self::Number>
        + Div<Output = Self::Number>;
    /// The smallest normal number.
    const TINY: f64;

    fn constant(self, value: f64) -> Self::Number;
    fn mul_add(a: Self::Number, b: Self::Number, addend: Self::Number) -> Self::Number;
    fn abs(value: Self::Number) -> Self::Number;
    fn sqrt(value: Self::Number) -> Self::Number;
    fn min(a: Self::Number, b: Self::Number) -> Self::Number;
    fn max(a: Self::Number, b: Self::Number) -> Self::Number;

    /// The sums over no features.
    #[inline(always)]
    fn start(self) -> FeatureSums<Self> {
        FeatureSums { arithmetic: self, sum: self.constant(0.0), square: self.constant(0.0) }
    }
}

/// One float64, never fused. It gives the same bits on every processor, and so defines "nearest".
#[derive(Clone, Copy)]
pub struct Plain;

/// A vector of `T`.
#[derive(Clone, Copy)]
pub struct Lanes<T, S>(S, PhantomData<T>);

impl<T: Real, S: Simd> Lanes<T, S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(simd, PhantomData)
    }
}

impl<S: Simd> FeatureSums<Lanes<f64, S>> {
    /// The sums of one pair whose features were dealt out over the lanes.
    #[inline(always)]
    pub fn across_lanes(self) -> FeatureSums<Plain> {
        FeatureSums {
            arithmetic: Plain,
            sum: self.sum.reduce_sum(),
            square: self.square.reduce_sum(),
        }
    }
}

/// The operations that a float and a vector spell alike.
macro_rules! forward {
    ($($name:ident($first:ident $(, $second:ident)?)),+) => {$(
        #[inline(always)]
        fn $name($first: Self::Number $(, $second: Self::Number)?) -> Self::Number {
            $first.$name($($second)?)
        }
    )+};
}

impl Arithmetic for Plain {
    type Number = f64;
    const TINY: f64 = f64::MIN_POSITIVE;

    #[inline(always)]
    fn constant(self, value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn mul_add(a: f64, b: f64, addend: f64) -> f64 {
        a * b + addend
    }

    forward!(abs(value), sqrt(value), min(a, b), max(a, b));
}

impl<T: Real, S: Simd> Arithmetic for Lanes<T, S> {
    type Number = Vector<T, S>;
    const TINY: f64 = T::TINY;

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Number {
        splat(self.0, T::of(value))
    }

    #[inline(always)]
    fn mul_add(a: Self::Number, b: Self::Number, addend: Self::Number) -> Self::Number {
        a.mul_add(b, addend)
    }

    forward!(abs(value), sqrt(value), min(a, b), max(a, b));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(always)]
    fn distance<A: Arithmetic>(metric: Metric, arithmetic: A, prototype: [f64; 3]) -> A::Number {
        let mut sums = arithmetic.start();
        // The last feature is missing.
        for ((x, w), gain) in [3.0, 4.0, 0.0].into_iter().zip(prototype).zip([1.0, 1.0, 0.0]) {
            let [x, w, gain] = [x, w, gain].map(|value| arithmetic.constant(value));
            metric.add(&mut sums, x, w, gain);
        }
        metric.distance(arithmetic, metric.separation(sums, 5.0))
    }

    #[test]
    fn numbers_and_vectors_give_the_textbook_distances() {
        for (metric, prototype, expected) in [
            (Metric::Euclidean, [-2.0, 16.0, 9.0], 13.0),
            (Metric::Manhattan, [-2.0, 16.0, 9.0], 17.0),
            (Metric::Cosine, [0.0, -2.0, 9.0], 1.8),
            (Metric::Cosine, [0.0, 0.0, 9.0], 1.0),
        ] {
            assert_eq!(distance(metric, Plain, prototype), expected);
            let pairs = [3.0, 4.0, f64::NAN].into_iter().zip(prototype);
            assert_eq!(metric.distance(Plain, metric.between(pairs)), expected);
            for level in Level::available() {
                let got = dispatch!(level, simd => distance(metric, Lanes::<f32, _>::new(simd), prototype)[0]);
                assert!((f64::from(got) - expected).abs() < 1e-6);
            }
        }
    }
}
