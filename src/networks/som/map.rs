//! A map with fixed weights, and what can be asked of it.

use super::grid::Grid;
use crate::error::{Result, collected, copied, filled, require};
use crate::matrix::{Data, Matrix};
use crate::pairwise::nearest::Neighbour;
use crate::pairwise::{Prototypes, Space};
use crate::runtime::Runtime;

pub struct Map {
    pub(super) grid: Grid,
    pub(super) prototypes: Prototypes,
    /// Units by features, in the data's units.
    pub(super) weights: Vec<f64>,
    pub(super) single: bool,
}

impl Map {
    /// `single` picks float32 kernels, whatever the precision of `weights`.
    pub fn new(
        runtime: &Runtime,
        grid: Grid,
        weights: Matrix<f64>,
        space: Space,
        single: bool,
    ) -> Result<Self> {
        require!(
            weights.rows() == grid.units(),
            "the grid has {} units, but weights has {} rows",
            grid.units(),
            weights.rows()
        );
        let prototypes = Prototypes::with_precision(runtime, Data::Double(weights), space, single)?;
        Ok(Self { grid, prototypes, weights: copied(weights.values())?, single })
    }

    pub fn prototypes(&self) -> &Prototypes {
        &self.prototypes
    }

    /// Each row's unit and its distance from it; -1 and NaN where nothing is observed.
    pub fn winners(&self, runtime: &Runtime, data: Data) -> Result<(Vec<i64>, Vec<f64>)> {
        let found = self.prototypes.nearest::<1>(runtime, data)?;
        let describe = |[winner]: &[Neighbour; 1]| match *winner == Neighbour::NONE {
            true => (-1, f64::NAN),
            false => (winner.index as i64, self.prototypes.space().distance(winner.separation)),
        };
        let described = found.iter().map(describe);
        Ok((
            collected(described.clone().map(|pair| pair.0))?,
            collected(described.map(|pair| pair.1))?,
        ))
    }

    /// The share of rows whose two nearest units are not neighbours, of those with any value.
    pub fn topographic_error(&self, runtime: &Runtime, data: Data, diagonal: bool) -> Result<f64> {
        let found = self.prototypes.nearest::<2>(runtime, data)?;
        let matched = found.iter().filter(|[first, _]| *first != Neighbour::NONE);
        let count = matched.clone().count();
        require!(count > 0, "X has no row with an observed value");
        let is_torn = |[first, second]: &&[Neighbour; 2]| {
            *second != Neighbour::NONE
                && !self.grid.are_neighbours(first.index, second.index, diagonal)
        };
        Ok(matched.filter(is_torn).count() as f64 / count as f64)
    }

    /// Each unit's mean distance to its neighbours.
    pub fn u_matrix(&self) -> Result<Vec<f64>> {
        let mut means = filled(&[self.grid.units()], 0.0)?;
        let between = self.prototypes.distance_between()?;
        for (unit, mean) in means.iter_mut().enumerate() {
            let neighbours = self.grid.neighbours(unit);
            *mean = neighbours.iter().fold(0.0, |sum, &other| sum + between(unit, other))
                / neighbours.len().max(1) as f64;
        }
        Ok(means)
    }
}
