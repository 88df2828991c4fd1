//! Worst-case bounds on the rounding of scores. None assumes that errors cancel: on data with
//! structure, such as many equal columns, they all lean one way.
//!
//! The tool is the bound for an inner product in Higham, *Accuracy and Stability of Numerical
//! Algorithms*, section 3.1: to first order, a term that passes through `m` roundings of relative
//! size `u` adds at most `m·u` times its own size to the error.

use crate::kernels::simd::Real;

/// What bounds the error of one query's Euclidean separations. All zero on the exact tier.
///
/// `x` is the query and `w` a prototype, both centred and scaled, and `d = ‖x - w‖`. The
/// separation is computed as `‖x‖²/2 - (x·w - ‖w‖²/2)`, and `mₖ` counts the roundings that the
/// product `xₖwₖ` passes through on its way into `x·w`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rounding {
    /// `‖x‖²`, and `‖x‖`.
    pub(super) square: f64,
    pub(super) length: f64,
    /// `Σ mₖxₖ²`.
    pub(super) counted_square: f64,
    /// `√Σ (mₖxₖ)²`.
    pub(super) counted_length: f64,
    /// The largest `‖w‖`.
    pub(super) radius: f64,
    pub(super) features: f64,
    /// The relative error of one rounding.
    pub(super) unit: f64,
    /// What underflow can lose.
    pub(super) tiny: f64,
}

impl Rounding {
    /// How far a separation that was computed as `separation`, or as less, can be from the exact
    /// tier's.
    #[inline]
    pub fn error(&self, separation: f64) -> f64 {
        if self.unit == 0.0 {
            return 0.0;
        }
        // The terms below need the true separation σ. With `mₖ ≤ features + 4` and
        // `2‖x‖d ≤ ‖x‖² + d²` they add up to less than `drift · (‖x‖² + σ)`, and `drift < 1/200`
        // on any tier that is used. Solved for σ:
        let drift = 2.0 * (self.features + 12.0) * self.unit;
        let most = 1.01 * (separation.max(0.0) + drift * self.square + self.tiny);
        let distance = (2.0 * most).sqrt().min(self.length + self.radius);
        let prototype = (self.length + distance).min(self.radius);

        // Rounding the points moves `x` by 3u‖x‖ (a difference, a gain and their product) and `w`
        // by u‖w‖. That moves `d` by their sum, and `d²/2` by `d` times as much.
        let points = (3.0 * self.length + prototype) * distance;
        // `Σ mₖ|xₖwₖ|` by Cauchy-Schwarz, as it stands or after `|wₖ| ≤ |xₖ| + |xₖ - wₖ|`.
        let products = (self.counted_length * prototype)
            .min(self.counted_square + self.counted_length * distance);
        // The bias is rounded once. It is added last, which rounds the score, `(‖x‖² - d²)/2`.
        let bias = 0.5 * (prototype * prototype + self.square.max(distance * distance));
        // `‖x‖²/2` and the exact tier's `d²/2` are float64 sums of positive terms.
        let doubles = (self.features + 8.0) * 0.5 * (self.square + distance * distance);
        // The hundredth covers the second order, as `mₖu < 1/1000`.
        1.01 * (self.unit * (points + products + bias) + f64::ROUNDOFF * doubles) + self.tiny
    }
}

/// The relative error of one rounding in `T`, of a value that took two in float64.
pub(super) fn unit<T: Real>() -> f64 {
    T::ROUNDOFF + 2.0 * f64::ROUNDOFF
}

/// The worst relative error of a dot product of this length, in any order, with the rounding of
/// its inputs.
pub(super) fn worst_error<T: Real>(dims: usize) -> f64 {
    (dims + 6) as f64 * unit::<T>()
}

#[cfg(test)]
mod tests;
