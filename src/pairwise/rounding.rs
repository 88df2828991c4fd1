//! How much rounding a score can hold.

use crate::kernels::simd::Real;

/// How far one query's Euclidean scores may be from those of the exact tier.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rounding {
    /// The query's squared distance from the centre.
    pub(super) square: f64,
    /// Features off the centre: the others add an exact zero.
    pub(super) steps: f64,
    /// The largest squared distance of a prototype from the centre.
    pub(super) largest: f64,
    /// The relative error of one step; zero on the exact tier.
    pub(super) unit: f64,
    /// What underflow can lose.
    pub(super) tiny: f64,
}

impl Rounding {
    /// The error of a score at this separation. It is a true bound in float64, and up to nine
    /// steps. Beyond, it grows as 3√steps, at least five standard deviations of that many
    /// independent roundings: the worst case would send most rows of wide data to the exact tier.
    pub fn error(&self, separation: f64) -> f64 {
        let likely = if self.unit < 1e-10 { self.steps } else { 3.0 * self.steps.sqrt() };
        let steps = 6.0 + self.steps.min(likely);
        let squared = 2.0 * separation.max(0.0);
        // Twice the most that a partial sum reaches, by either of two arguments.
        let size = (self.square.sqrt() + squared.sqrt())
            .powi(2)
            .min(self.square.max(self.largest + squared));
        steps * self.unit * 0.5 * size + self.tiny
    }
}

/// Float64 kernels also feel the roundings of the norms and of the exact tier itself.
pub(super) fn unit<T: Real>() -> f64 {
    T::ROUNDOFF + 2.0 * f64::ROUNDOFF
}

/// The worst relative error of a dot product of this length, with the rounding of its inputs.
pub(super) fn worst_error<T: Real>(dims: usize) -> f64 {
    (dims + 6) as f64 * unit::<T>()
}
