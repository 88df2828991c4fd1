//! A running mean of the weights, which is free of most of the last steps' noise.
//!
//! Sample `t` counts about as `t` to a power, so the mean forgets the start at whatever length
//! training has reached (Shamir and Zhang's polynomial-decay averaging, 2013).

use crate::error::Result;
use crate::kernels::simd::Real;
use crate::matrix::Aligned;

pub struct Average<T> {
    mean: Aligned<T>,
    samples: u64,
    power: f64,
}

impl<T: Real> Average<T> {
    /// `start` is the first sample.
    pub fn new(start: &[T], power: f64) -> Result<Self> {
        Ok(Self { mean: Aligned::copy_of(start)?, samples: 1, power })
    }

    #[inline(always)]
    pub fn add(&mut self, weights: &[T]) {
        self.samples += 1;
        let share = (self.power + 1.0) / (self.samples as f64 + self.power);
        // In this form, padding of −∞ stays what it is.
        let (keep, take) = (T::of(1.0 - share), T::of(share));
        for (mean, &weight) in self.mean.iter_mut().zip(weights) {
            *mean = *mean * keep + weight * take;
        }
    }

    pub fn mean(&self) -> &[T] {
        &self.mean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_samples_count_as_their_number_to_the_power() {
        for (power, expected) in [(0.0, 2.5), (1.0, 3.0)] {
            let mut average = Average::new(&[1.0, f64::NEG_INFINITY], power).unwrap();
            (2..=4).for_each(|sample| average.add(&[sample.into(), f64::NEG_INFINITY]));
            assert!((average.mean()[0] - expected).abs() < 1e-12);
            assert_eq!(average.mean()[1], f64::NEG_INFINITY);
        }
    }
}
