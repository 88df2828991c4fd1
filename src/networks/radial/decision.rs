//! The competitive layer: Bayes' rule on the class sums, and whether their errors could change it.
//!
//! Each answer has a *merit*: its class's sum or, with costs, minus its expected cost. The answer
//! is the first whose merit is within [`TIE`] of the best. On grids and categories many merits are
//! equal but for the order of their additions, which depends on a row's neighbours in its batch.

use crate::error::{Result, copied, require};
use crate::pairwise::sums::SumError;

/// Merits this close, relatively, are equal. It is a few times the error of a float64 sum.
pub const TIE: f64 = 1e-12;

/// `[truth][answer]`, less the least cost for each truth. That changes no answer, and expected
/// costs become sums of positive terms, which keep the relative error of the class sums.
pub struct Regrets {
    table: Vec<f64>,
    largest: f64,
}

impl Regrets {
    pub fn new(costs: &[f64], classes: usize) -> Result<Self> {
        require!(
            Some(costs.len()) == classes.checked_mul(classes)
                && costs.iter().all(|cost| cost.is_finite()),
            "costs must be finite, classes by classes"
        );
        let mut table = copied(costs)?;
        for row in table.chunks_exact_mut(classes.max(1)) {
            let least = row.iter().copied().fold(f64::INFINITY, f64::min);
            row.iter_mut().for_each(|cost| *cost -= least);
        }
        Ok(Self { largest: table.iter().copied().fold(0.0, f64::max), table })
    }

    /// `log₂` of the largest regret over the smallest: how much a faint class can matter.
    pub fn leverage(&self) -> f64 {
        let positive = self.table.iter().copied().filter(|&regret| regret > 0.0);
        (self.largest / positive.fold(f64::INFINITY, f64::min)).log2().max(0.0)
    }
}

pub struct Decision {
    pub class: usize,
    /// Whether all sums within the error give this class.
    pub is_certain: bool,
}

#[inline]
pub fn decide(regrets: Option<&Regrets>, sums: &[f64], error: SumError) -> Decision {
    let Some(regrets) = regrets else { return first_of_the_best(sums, error) };
    let mut merits = vec![0.0; sums.len()];
    for (row, &sum) in regrets.table.chunks_exact(sums.len()).zip(sums) {
        if sum > 0.0 {
            merits.iter_mut().zip(row).for_each(|(merit, regret)| *merit -= regret * sum);
        }
    }
    let relative = error.relative + sums.len() as f64 * f64::EPSILON;
    first_of_the_best(&merits, SumError { relative, absolute: error.absolute * regrets.largest })
}

#[inline]
fn first_of_the_best(merits: &[f64], error: SumError) -> Decision {
    let tied = |merit: f64| merit - TIE * merit.abs();
    let doubt = |merit: f64| error.relative * merit.abs() + error.absolute;
    let highest = |merits: &[f64]| merits.iter().fold(-f64::MAX, |a, &b| if b > a { b } else { a });
    let best = highest(merits);
    let class = merits.iter().position(|&merit| merit >= tied(best)).unwrap_or(0);
    let (before, after) = (highest(&merits[..class]), highest(&merits[class + 1..]));
    let (own, rival) = (merits[class], before.max(after));
    // No earlier class can rise to a tie with the best, and no other can leave this one behind.
    // With a relative error under 1 both sides rise with the merits, so the highest decide.
    let is_certain = error.relative < 1.0
        && before + doubt(before) < tied(best - doubt(best))
        && own - doubt(own) >= tied(rival + doubt(rival));
    Decision { class, is_certain }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certain_decision_holds_at_every_corner_of_the_error() {
        let (mut random, mut certain) = (fastrand::Rng::with_seed(0), 0);
        let regrets = Regrets::new(&[5.0, 6.0, 7.0, 1.0, 0.0, 2.0, 1.0, 1.0, 0.0], 3).unwrap();
        for case in 0..20_000 {
            let (regrets, size) = ((case % 2 == 0).then_some(&regrets), [1e-12, 0.1][case / 2 % 2]);
            let sums = [(); 3].map(|()| 1.0 + 4.0 * size * random.f64());
            let [relative, absolute] = [(); 2].map(|()| 0.3 * size * random.f64());
            let decision = decide(regrets, &sums, SumError { relative, absolute });
            for corner in (0..24).filter(|_| decision.is_certain) {
                let mut moved = sums;
                (0..3).for_each(|c| moved[c] *= 1.0 + [-0.99, 0.99][corner >> c & 1] * relative);
                moved[corner / 8] += 0.99 * absolute;
                assert_eq!(decide(regrets, &moved, SumError::default()).class, decision.class);
                certain += 1;
            }
        }
        assert!(certain > 24 * 2000);
    }
}
