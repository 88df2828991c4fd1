//! What each prototype adds to the kernel sums.

use crate::error::{Result, collected};
use crate::frozen::Frozen;
use crate::kernels::simd::*;
use crate::kernels::tile::ROWS;
use crate::pairwise::Prototypes;

/// By slot. There are several groups or several columns, not both.
pub struct Values {
    /// The sum that each prototype goes to.
    pub group: Frozen<u32>,
    pub groups: usize,
    /// For each tile, the most prototypes that share a group.
    pub(super) repeats: Vec<u8>,
    /// `[tile][column][row]`: the prototype's weight, at most 1, then that times each target.
    pub table: Both,
    pub columns: usize,
    /// The sum of the weights.
    pub total: f64,
    /// `log₂` of that sum over the lightest weight.
    pub depth: f64,
}

impl Values {
    /// From `group(prototype)` and `value(prototype, column)`, each given with its count.
    pub fn new(
        prototypes: &Prototypes,
        (groups, group): (usize, impl Fn(usize) -> u32),
        (columns, value): (usize, impl Fn(usize, usize) -> f64),
    ) -> Result<Self> {
        let group = Frozen::new(prototypes.by_slot(1, |prototype, _| group(prototype))?);
        let repeats = collected(group.chunks_exact(ROWS).map(|tile| {
            let counts = tile.iter().map(|own| tile.iter().filter(|&other| other == own).count());
            counts.max().unwrap_or(0) as u8
        }))?;
        let table = collected((0..group.len() * columns).map(|at| {
            let (slot, column) = (at / (ROWS * columns) * ROWS + at % ROWS, at / ROWS % columns);
            prototypes.order().get(slot).map_or(0.0, |&prototype| value(prototype, column))
        }))?;
        let weights = (0..prototypes.count()).map(|prototype| value(prototype, 0));
        let (total, lightest) = (weights.clone().sum::<f64>(), weights.fold(1.0, f64::min));
        let (table, depth) = (Both::new(table)?, (total / lightest).log2());
        Ok(Self { group, groups, repeats, table, columns, total, depth })
    }

    pub fn sums(&self) -> usize {
        self.groups * self.columns
    }

    /// Each slot's group and weight, padding included.
    pub fn weights(&self) -> impl Iterator<Item = (usize, f64)> {
        let tiles = f64::pick(&self.table).chunks_exact(ROWS * self.columns);
        let weights = tiles.flat_map(|tile| &tile[..ROWS]);
        self.group.iter().zip(weights).map(|(&group, &weight)| (group as usize, weight))
    }

    /// The cutoff at which the dropped terms add up to at most `share` of any query's sum. They
    /// weigh at most `total`, and the nearest prototype's term at least the lightest weight.
    pub fn bits(&self, share: f64) -> f64 {
        self.depth - share.log2()
    }

    /// Whether a term times a weight can fall out of the range of `T`.
    pub(in crate::pairwise) fn outranges<T: Real>(&self) -> bool {
        self.depth > T::EXPONENT_RANGE / 2.5
    }
}
