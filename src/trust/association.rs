//! Whether some values depend on a column: a one-way analysis of variance over its bins.

use crate::error::{Result, filled};
use crate::input::knots::Cell;
use crate::input::ramps::Ramps;

/// A number's bins, of about equal weight. More would hide a weak trend among their own noise.
const BINS: f64 = 5.0;

/// For each slot, a slot of its column that names its bin. A level or a gap is a bin by itself.
pub struct Bins(Vec<usize>);

impl Bins {
    pub fn of(ramps: &Ramps) -> Result<Self> {
        let (knots, mut bins) = (&ramps.knots, filled(&[ramps.knots.slots()], 0)?);
        bins.iter_mut().enumerate().for_each(|(slot, bin)| *bin = slot);
        for column in (0..knots.columns()).filter(|&column| !knots.is_category(column)) {
            let (mut below, mut last) = (0.0, -1.0);
            for slot in knots.slots_of(column) {
                let rank = (BINS * (below + 0.5 * ramps.shares[slot])).floor();
                if rank == last {
                    bins[slot] = bins[slot - 1];
                }
                (below, last) = (below + ramps.shares[slot], rank);
            }
        }
        Ok(Self(bins))
    }

    pub fn of_slot(&self, slot: usize) -> usize {
        self.0[slot]
    }

    /// That of the nearest knot.
    pub fn of_cell(&self, cell: Cell) -> usize {
        self.0[cell.slot as usize + usize::from(cell.fraction > 0.5)]
    }
}

/// In standard deviations, from each row's bin (under `bins`), weight and `width` centred values.
///
/// Without any dependence the bins' statistic is chi-squared, which Fisher's square root makes
/// about normal. Several values count as one, which errs toward finding nothing.
pub fn association<'a>(
    (bins, width): (usize, usize),
    rows: impl Iterator<Item = (usize, f64, &'a [f64])>,
) -> Result<f64> {
    let (mut sums, mut squares) = (filled(&[bins, width], 0.0)?, filled(&[bins], 0.0)?);
    let mut scatter = 0.0;
    for (bin, weight, values) in rows {
        squares[bin] += weight * weight;
        for (sum, value) in sums[bin * width..].iter_mut().zip(values) {
            *sum += weight * value;
            scatter += (weight * value).powi(2);
        }
    }
    let used = || sums.chunks(width).zip(&squares).filter(|(_, square)| **square > 0.0);
    let between = used().map(|(sums, square)| sums.iter().map(|s| s * s).sum::<f64>() / square);
    let statistic = between.sum::<f64>() * squares.iter().sum::<f64>() / scatter;
    let freedom = used().count() as f64 - 1.0;
    let is_defined = freedom > 0.0 && scatter > 0.0;
    Ok(if is_defined { (2.0 * statistic).sqrt() - (2.0 * freedom - 1.0).sqrt() } else { 0.0 })
}
