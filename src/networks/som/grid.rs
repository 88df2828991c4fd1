//! Where the units lie. Unit `row · columns + column`; on a hexagonal grid odd rows shift right
//! by ½ and rows are √3/2 apart, so that all six neighbours are at distance 1.

use crate::error::{Result, require};

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) hexagonal: bool,
    pub(super) toroidal: bool,
}

/// How strongly a winner pulls a unit at grid distance `d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Neighbourhood {
    /// `exp(-d² / 2σ²)`.
    Gaussian,
    /// 1 up to `d = σ`.
    Bubble,
    /// `max(0, 1 - d²/σ²)`.
    Epanechnikov,
}

/// Lets a bubble whose σ is 2 but for rounding reach the units at 2.
pub(super) const RIM: f64 = 1.0 + 1e-12;

impl Neighbourhood {
    pub(super) fn pull(self, squared_distance: f64, sigma: f64) -> f64 {
        let ratio = squared_distance / sigma / sigma;
        match self {
            // The cut keeps the product of two such factors a normal number.
            Self::Gaussian => {
                Some((-0.5 * ratio).exp()).filter(|&pull| pull > 1e-140).unwrap_or(0.0)
            }
            Self::Bubble => f64::from(ratio <= RIM),
            Self::Epanechnikov => (1.0 - ratio).max(0.0),
        }
    }
}

impl Grid {
    pub fn new(rows: usize, columns: usize, hexagonal: bool, toroidal: bool) -> Result<Self> {
        require!(
            (1..1 << 28).contains(&rows.saturating_mul(columns)),
            "shape ({rows}, {columns}) is impossible"
        );
        require!(
            !(hexagonal && toroidal) || rows == 1 || rows.is_multiple_of(2),
            "a hexagonal torus needs an even number of rows, but shape has {rows}"
        );
        Ok(Self { rows, columns, hexagonal, toroidal })
    }

    pub fn units(&self) -> usize {
        self.rows * self.columns
    }

    /// How far right a row is shifted.
    pub(super) fn shift(&self, row: usize) -> f64 {
        if self.hexagonal && row % 2 == 1 { 0.5 } else { 0.0 }
    }

    /// The square of the distance between rows, which is exact where that distance is not.
    pub(super) fn squared_pitch(&self) -> f64 {
        if self.hexagonal { 0.75 } else { 1.0 }
    }

    pub fn position(&self, unit: usize) -> [f64; 2] {
        let (row, column) = (unit / self.columns, unit % self.columns);
        [column as f64 + self.shift(row), row as f64 * self.squared_pitch().sqrt()]
    }

    /// The squared distance of a step along a row, the shorter way round on a torus.
    pub(super) fn squared_across(&self, step: f64) -> f64 {
        self.wrapped(step, self.columns).powi(2)
    }

    pub(super) fn squared_down(&self, rows: f64) -> f64 {
        self.wrapped(rows, self.rows).powi(2) * self.squared_pitch()
    }

    fn wrapped(&self, step: f64, size: usize) -> f64 {
        if self.toroidal { step.abs().min((size as f64 - step.abs()).abs()) } else { step.abs() }
    }

    pub(super) fn squared_distance(&self, a: usize, b: usize) -> f64 {
        let rows = (a / self.columns) as f64 - (b / self.columns) as f64;
        self.squared_across(self.position(a)[0] - self.position(b)[0]) + self.squared_down(rows)
    }

    /// Six on a hexagonal grid; four on a rectangular one, or eight with `diagonal`.
    pub fn are_neighbours(&self, a: usize, b: usize, diagonal: bool) -> bool {
        a != b && self.squared_distance(a, b) <= if diagonal { 2.0 } else { 1.0 }
    }

    /// Each neighbour once, however small a torus is.
    pub fn neighbours(&self, unit: usize) -> Vec<usize> {
        let around = |at: usize, size: usize| [at + size - 1, at, at + 1].map(|near| near % size);
        let columns = around(unit % self.columns, self.columns);
        let block = around(unit / self.columns, self.rows)
            .map(|row| columns.map(|column| row * self.columns + column));
        let mut found = block.concat();
        found.retain(|&other| self.are_neighbours(unit, other, false));
        found.sort_unstable();
        found.dedup();
        found
    }
}
