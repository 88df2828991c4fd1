//! A share of every answer that goes to the classes by their priors, whatever the patterns say.
//!
//! A Gaussian kernel falls so fast that a PNN's few mistakes can be all but certain. The floor
//! bounds their log loss. It mixes sums with weights that are not negative and add up to 1, so
//! their relative and absolute errors hold as they are.

use super::pnn::log_total;
use crate::error::{Result, collected, require};
use crate::pairwise::log_sums::Scaled;

/// The floors that a search tries: the first, then each half the last.
pub const FLOORS: [f64; 12] = {
    let (mut floors, mut at) = ([0.2; 12], 1);
    while at < floors.len() {
        floors[at] = floors[at - 1] / 2.0;
        at += 1;
    }
    floors
};

#[derive(Debug, Clone, Default)]
pub struct Floor {
    share: f64,
    /// Each class's part of `share`. Empty where that is zero.
    parts: Vec<f64>,
}

impl Floor {
    /// `priors` need not add up to 1.
    pub fn new(share: f64, priors: impl Iterator<Item = f64> + Clone) -> Result<Self> {
        require!((0.0..1.0).contains(&share), "the floor must be from 0 to under 1, not {share}");
        let total: f64 = priors.clone().sum();
        let parts = priors.filter(|_| share > 0.0).map(|prior| share * (prior / total));
        Ok(Self { share, parts: collected(parts)? })
    }

    /// Keeps the total of the class sums.
    #[inline]
    pub fn lift(&self, sums: &mut [f64]) {
        if self.share > 0.0 {
            let total: f64 = sums.iter().sum();
            for (sum, part) in sums.iter_mut().zip(&self.parts) {
                *sum = (1.0 - self.share) * *sum + part * total;
            }
        }
    }

    /// The same for the logarithms of probabilities.
    pub fn lift_logarithms(&self, logarithms: &mut [f64]) {
        for (logarithm, &part) in logarithms.iter_mut().zip(&self.parts) {
            if part > 0.0 {
                *logarithm = ((1.0 - self.share) * logarithm.exp() + part).ln();
            }
        }
    }

    /// The same for each class's pair of a separation and a sum in units of the term there.
    pub(super) fn lift_scaled(&self, pairs: &mut [f64], gamma: f64) {
        let scaled = |pair: &[f64]| Scaled { nearest: pair[0], sum: pair[1] };
        if self.share > 0.0 {
            let (nearest, log_total) = log_total(pairs.chunks_exact(2).map(scaled), gamma);
            for (pair, part) in pairs.chunks_exact_mut(2).zip(&self.parts) {
                let mut class = Scaled { nearest, sum: part * log_total.exp() };
                class.add(Scaled { nearest: pair[0], sum: (1.0 - self.share) * pair[1] }, gamma);
                pair.copy_from_slice(&[class.nearest, class.sum]);
            }
        }
    }
}
