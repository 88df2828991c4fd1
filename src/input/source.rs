//! Rows that may be dense, compressed or coded, read one at a time.

use super::features::Features;
use crate::error::{Result, require};
use crate::matrix::Data;

/// Compressed sparse rows.
#[derive(Debug, Clone, Copy)]
pub struct Csr<'a> {
    starts: &'a [i64],
    columns: &'a [i32],
    /// One column, with a row for each stored cell.
    cells: Data<'a>,
    width: usize,
}

impl<'a> Csr<'a> {
    pub fn new(
        starts: &'a [i64],
        columns: &'a [i32],
        cells: Data<'a>,
        width: usize,
    ) -> Result<Self> {
        require!(
            starts.first() == Some(&0)
                && starts.is_sorted()
                && starts[starts.len() - 1] as usize <= columns.len().min(cells.rows())
                && columns.iter().all(|&column| (column as usize) < width),
            "X is a sparse matrix whose indices are out of order or out of range"
        );
        Ok(Self { starts, columns, cells, width })
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    Dense(Data<'a>),
    Sparse(Csr<'a>),
    /// A coded matrix with the columns that its features expect. It reads as those features.
    Coded(Data<'a>, &'a Features),
}

impl<'a> From<Data<'a>> for Source<'a> {
    fn from(data: Data<'a>) -> Self {
        Self::Dense(data)
    }
}

impl Source<'_> {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(data) | Self::Coded(data, _) => data.rows(),
            Self::Sparse(csr) => csr.starts.len() - 1,
        }
    }

    pub fn columns(&self) -> usize {
        match self {
            Self::Dense(data) => data.columns(),
            Self::Sparse(csr) => csr.width,
            Self::Coded(_, features) => features.width(),
        }
    }

    /// Copies one row, dense and in float64.
    #[inline(always)]
    pub fn read(&self, row: usize, into: &mut [f64]) {
        match self {
            Self::Dense(data) => data.read(row, into),
            Self::Coded(data, features) => features.write(*data, row, into),
            Self::Sparse(csr) => {
                into.fill(0.0);
                for cell in csr.starts[row] as usize..csr.starts[row + 1] as usize {
                    into[csr.columns[cell] as usize] += csr.cells.get(cell, 0);
                }
            }
        }
    }
}
