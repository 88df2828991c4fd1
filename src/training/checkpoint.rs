//! Weights, with what the optimizer needs to go on from them.

use crate::error::Result;
use crate::kernels::simd::Real;
use crate::matrix::Aligned;

pub struct Checkpoint<T> {
    pub weights: Aligned<T>,
    /// The optimizer's running averages, each laid out like the weights.
    pub moments: Vec<Aligned<T>>,
    pub updates: u64,
}

impl<T: Real> Checkpoint<T> {
    pub fn copy(&self) -> Result<Self> {
        let moments =
            self.moments.iter().map(|moment| Aligned::copy_of(moment)).collect::<Result<_>>()?;
        Ok(Self { weights: Aligned::copy_of(&self.weights)?, moments, updates: self.updates })
    }

    pub(super) fn assign(&mut self, other: &Self) {
        self.weights.copy_from_slice(&other.weights);
        for (own, other) in self.moments.iter_mut().zip(&other.moments) {
            own.copy_from_slice(other);
        }
        self.updates = other.updates;
    }

    /// Whether any value is NaN or +∞. A network may pad its weights with −∞, and a real weight
    /// of −∞ breeds NaN in the next step.
    pub(super) fn has_overflowed(&self) -> bool {
        // A fold without early exit vectorises.
        let is_sound = |values: &[T]| values.iter().fold(true, |all, &v| all & (v <= T::MAX));
        !(is_sound(&self.weights) && self.moments.iter().all(|moment| is_sound(moment)))
    }
}
