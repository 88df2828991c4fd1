//! A wide layer's forward and backward products, whose operands are too large for the first cache.
//! They have the bits of the narrow ones, so the choice may depend on the number of rows.

use std::ops::Range;

use super::forward::Activations;
use super::network::Packed;
use super::score::BLOCK;
use crate::kernels::blocked::{BAND, Blocked};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::runtime::ranges;

/// The rows that share each copy of the weights into L1. A band of their sums fits L2.
pub(super) const MOST_ROWS: usize = 44 * ROWS;
/// Fewer rows do not repay that copy.
pub(super) const FEWEST_ROWS: usize = 6 * ROWS;

/// Whether the forward product should be blocked. Without zeros to skip, that repays its copies
/// only where many rows meet panels too deep for L1. A few rows stand for all.
#[inline(always)]
pub(super) fn is_faster<T: Real>(layer: &Packed, inputs: &Activations<T>, rows: usize) -> bool {
    let depth = layer.rows - 1;
    let zeros = |row: usize| inputs.row(row)[..depth].iter().filter(|&&x| x == T::ZERO).count();
    rows >= FEWEST_ROWS
        && layer.is_wide()
        && (depth >= 1024 && rows >= MOST_ROWS / 2
            || zeros(0) + zeros(rows / 2) + zeros(rows - 1) >= depth)
}

/// Rows in runs whose values on both sides of a layer stay in L2, for a product that is not blocked.
#[inline(always)]
pub(super) fn runs<T>(
    rows: usize,
    sides: [&Activations<T>; 2],
) -> impl Iterator<Item = Range<usize>> + use<T> {
    let tile_bytes = ROWS * (sides[0].stride + sides[1].stride) * size_of::<T>();
    ranges(rows, if rows <= BLOCK { BLOCK } else { BLOCK.max((256 << 10) / tile_bytes * ROWS) })
}

/// Finds `inputs · matrix`, where the matrix's last row is a bias if it `has_bias`. Calls `finish`
/// with a row, a first column, and whole vectors of the sums from there on.
#[inline(always)]
pub(super) fn product<T: Real, S: Simd>(
    simd: S,
    blocked: &mut Blocked<T>,
    (inputs, rows): (&Activations<T>, usize),
    (matrix, weights): (&Packed, &[T]),
    has_bias: bool,
    mut finish: impl FnMut(usize, usize, &[T]),
) {
    let (band, depth) = (BAND * lanes::<T, S>(), matrix.rows - usize::from(has_bias));
    let height = rows.div_ceil(rows.div_ceil(MOST_ROWS)).next_multiple_of(ROWS);
    for rows in ranges(rows, height) {
        let left = (&inputs.values[rows.start * inputs.stride..], inputs.stride);
        blocked.take_rows(simd, left, rows.len(), depth);
        for columns in ranges(matrix.padded, band) {
            let mut start = [T::ZERO; BAND * MAX_LANES];
            if has_bias {
                copy_band(simd, (matrix, weights), depth..depth + 1, columns.start, &mut start);
            }
            for sums in blocked.sums(simd).chunks_exact_mut(band) {
                sums.copy_from_slice(&start[..band]);
            }
            blocked.add_band(
                simd,
                columns.len(),
                #[inline(always)]
                |steps, out| copy_band(simd, (matrix, weights), steps, columns.start, out),
            );
            for (row, sums) in rows.clone().zip(blocked.sums(simd).chunks_exact(band)) {
                finish(row, columns.start, &sums[..columns.len()]);
            }
        }
    }
}

/// Copies some rows of the band that starts at column `first`, from its panels to whole rows.
#[inline(always)]
fn copy_band<T: Real, S: Simd>(
    simd: S,
    (matrix, weights): (&Packed, &[T]),
    rows: Range<usize>,
    first: usize,
    out: &mut [T],
) {
    let (lanes, band) = (lanes::<T, S>(), BAND * lanes::<T, S>());
    for column in (first..matrix.padded.min(first + band)).step_by(VECTORS * lanes) {
        let (panel, width) = matrix.panel_at(column);
        let panel = &weights[panel][rows.start * width..rows.end * width];
        let out = &mut out[column - first..];
        // A constant width unrolls the copy.
        if width == lanes {
            copy_rows(simd, (panel, lanes), (out, band), lanes);
        } else {
            copy_rows(simd, (panel, VECTORS * lanes), (out, band), VECTORS * lanes);
        }
    }
}

/// Copies the first `width` values of each row, which is whole vectors. Each side has its stride.
#[inline(always)]
pub(super) fn copy_rows<T: Real, S: Simd>(
    simd: S,
    from: (&[T], usize),
    to: (&mut [T], usize),
    width: usize,
) {
    for (from, to) in from.0.chunks(from.1).zip(to.0.chunks_mut(to.1)) {
        let (from, to) = (&from[..width], &mut to[..width]);
        for n in 0..width / lanes::<T, S>() {
            let at = n * lanes::<T, S>();
            store::<T, S>(load(simd, from, at), to, at);
        }
    }
}
