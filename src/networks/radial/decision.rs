//! The competitive layer: Bayes' rule on the class sums, and whether their errors could change it.
//!
//! Each answer has a *merit*: its class's sum or, with costs, minus its expected cost. The answer
//! is the first whose merit is within [`TIE`] of the best. On grids and categories many merits are
//! equal but for the order of their additions, which depends on a row's neighbours in its batch.

use crate::error::{Result, copied, require};
use crate::kernels::simd::{Level, dispatch};
use crate::pairwise::sums::SumError;
use crate::runtime::ranges;

/// Merits this close, relatively, are equal. It is a few times the error of a float64 sum.
pub const TIE: f64 = 1e-12;

/// `[truth][answer]`, less the least cost for each truth. That changes no answer, and expected
/// costs become sums of positive terms, which keep the relative error of the class sums.
pub struct Regrets {
    table: Vec<f64>,
    classes: usize,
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
            row.iter_mut().for_each(|cost| *cost = (*cost - least).min(f64::MAX));
        }
        Ok(Self { largest: table.iter().copied().fold(0.0, f64::max), table, classes })
    }

    /// `log₂` of the largest regret over the smallest: how much a faint class can matter.
    pub fn leverage(&self) -> f64 {
        let positive = self.table.iter().copied().filter(|&regret| regret > 0.0);
        (self.largest / positive.fold(f64::INFINITY, f64::min)).log2().max(0.0)
    }

    /// Turns rows of class sums into their merits. Rows that come together share each reading of
    /// the table. Every merit is summed unfused and in class order, so that changes no bit.
    pub fn weigh(&self, level: Level, rows: &mut [f64]) {
        for rows in rows.chunks_mut(16 * self.classes) {
            let merits = dispatch!(level, _simd => self.merits(rows));
            rows.copy_from_slice(&merits);
        }
    }

    #[inline(always)]
    fn merits(&self, rows: &[f64]) -> Vec<f64> {
        const TRUTHS: usize = 8;
        let (mut merits, grouped) = (vec![0.0; rows.len()], self.classes / TRUTHS * TRUTHS);
        for first in (0..grouped).step_by(TRUTHS) {
            self.subtract::<TRUTHS>(first, rows, &mut merits);
        }
        for truth in grouped..self.classes {
            self.subtract::<1>(truth, rows, &mut merits);
        }
        merits
    }

    /// Takes the regrets of `N` truths from `first` on off every row's merits.
    #[inline(always)]
    fn subtract<const N: usize>(&self, first: usize, rows: &[f64], merits: &mut [f64]) {
        // Eight truths' regrets for this many answers stay in L1.
        for answers in ranges(self.classes, 256) {
            let regrets: [&[f64]; N] = std::array::from_fn(|n| {
                &self.table[(first + n) * self.classes + answers.start..][..answers.len()]
            });
            let pairs = rows.chunks_exact(self.classes).zip(merits.chunks_exact_mut(self.classes));
            for (sums, merits) in pairs {
                let sums: [f64; N] = std::array::from_fn(|n| sums[first + n].max(0.0));
                if sums != [0.0; N] {
                    let merits = &mut merits[answers.start..][..answers.len()];
                    // Each subtraction waits for the last, so several vectors go side by side.
                    let (blocks, rest) = merits.as_chunks_mut::<16>();
                    for (at, block) in blocks.iter_mut().enumerate() {
                        let mut merits = *block;
                        for n in 0..N {
                            let regrets = &regrets[n].as_chunks::<16>().0[at];
                            for k in 0..16 {
                                merits[k] -= regrets[k] * sums[n];
                            }
                        }
                        *block = merits;
                    }
                    for (merit, answer) in rest.iter_mut().zip(16 * blocks.len()..) {
                        for n in 0..N {
                            *merit -= regrets[n][answer] * sums[n];
                        }
                    }
                }
            }
        }
    }
}

pub struct Decision {
    pub class: usize,
    /// Whether all sums within the error give this class.
    pub is_certain: bool,
}

#[inline]
pub fn decide(regrets: Option<&Regrets>, sums: &[f64], error: SumError) -> Decision {
    match regrets {
        Some(table) => decide_by_merits(regrets, &table.merits(sums), error),
        None => first_of_the_best(sums, error),
    }
}

/// [`decide`] on sums that [`Regrets::weigh`] has had, if there are any. `error` is that of the sums.
#[inline]
pub fn decide_by_merits(regrets: Option<&Regrets>, merits: &[f64], error: SumError) -> Decision {
    let Some(regrets) = regrets else { return first_of_the_best(merits, error) };
    let relative = error.relative + merits.len() as f64 * f64::EPSILON;
    first_of_the_best(merits, SumError { relative, absolute: error.absolute * regrets.largest })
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
    use crate::testing::noise;

    #[test]
    fn rows_weighed_together_have_the_bits_of_a_plain_sum() {
        for (classes, rows) in [(1, 1), (7, 3), (8, 16), (9, 17), (256, 2), (263, 33)] {
            let regrets = Regrets::new(&noise(1, classes * classes), classes).unwrap();
            // Half of the sums are zero, and a whole run of them in the first row.
            let mut sums: Vec<f64> = noise(2, rows * classes).iter().map(|v| v.max(0.0)).collect();
            sums[..classes / 2].fill(0.0);
            let merit = |at: usize| {
                let column = regrets.table[at % classes..].iter().step_by(classes);
                column.zip(&sums[at / classes * classes..]).fold(0.0, |sum, (r, s)| sum - r * s)
            };
            for level in Level::available() {
                let mut merits = sums.clone();
                regrets.weigh(level, &mut merits);
                assert_eq!(merits, (0..sums.len()).map(merit).collect::<Vec<_>>());
            }
        }
    }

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
