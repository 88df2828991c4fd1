//! The weights cut into strips, by shape alone, and the strips dealt out to a team's members.

use std::ops::Range;

use super::network::{Layout, Packed};
use super::wide::FEWEST_ROWS;
use crate::error::{Result, collected};
use crate::kernels::blocked::BAND;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::runtime::ranges;

/// Enough to share one search for zeros, and few enough to share a layer between members.
const PANELS: usize = 16;
/// The rows of a wide layer's strip: whole tiles, and whole panels of the transpose at any level.
pub(super) const TALL: usize = 32 * ROWS;

/// Some rows of one layer's weights, across whole panels: `ROWS` of them, or `TALL` across one band
/// for a blocked product.
pub(super) struct Strip {
    pub layer: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub is_blocked: bool,
}

impl Strip {
    /// For gradients that are summed over `chunk` rows at a time.
    pub fn covering(layout: &Layout, chunk: usize) -> Result<Vec<Self>> {
        collected(layout.layers.iter().enumerate().flat_map(|(layer, packed)| {
            let is_blocked = packed.is_wide() && chunk >= FEWEST_ROWS;
            let (height, panels) = if is_blocked { (TALL, BAND / VECTORS) } else { (ROWS, PANELS) };
            ranges(packed.rows, height).flat_map(move |rows| {
                ranges(packed.padded, panels * packed.panel).map(move |columns| Self {
                    layer,
                    rows: rows.clone(),
                    columns,
                    is_blocked,
                })
            })
        }))
    }

    /// For each member, runs of strips that are in no other's. Each has its part of every blocked
    /// layer, since what one costs depends on its zeros.
    pub fn shares(strips: &[Self], members: usize) -> Result<Vec<Vec<Range<usize>>>> {
        let (mut shares, mut first) = (vec![Vec::new(); members], 0);
        for group in strips.chunk_by(|a, b| a.layer == b.layer || !(a.is_blocked || b.is_blocked)) {
            let ends = collected(group.iter().scan(0, |sum, strip| {
                *sum += strip.rows.len().next_multiple_of(ROWS) * strip.columns.len();
                Some(*sum)
            }))?;
            let total = ends[ends.len() - 1];
            let start =
                |member| first + ends.partition_point(|&end| end * members <= total * member);
            for (member, share) in shares.iter_mut().enumerate() {
                share.push(start(member)..start(member + 1));
            }
            first += group.len();
        }
        Ok(shares)
    }
}

impl Packed {
    /// The packed range and the width of these rows of the panel whose first column is `first`.
    #[inline(always)]
    pub fn tile_at(&self, rows: &Range<usize>, first: usize) -> (Range<usize>, usize) {
        let (panel, width) = self.panel_at(first);
        (panel.start + rows.start * width..panel.start + rows.end * width, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::Level;
    use crate::networks::mlp::backward::Transposed;
    use crate::networks::mlp::{Activation, Design, Head};

    /// The unsafe code of `update.rs` rests on this.
    #[test]
    fn shares_hold_each_weight_once_and_so_does_the_transpose() {
        for level in Level::available() {
            for sizes in [vec![1, 1], vec![5, 6, 7], vec![13, 600, 33, 17, 1], vec![200, 530, 515]]
            {
                let (hidden, head) = (Activation::Relu, Head::Binary);
                let design =
                    Design { sizes, hidden, head, input_scaling: None, target_scaling: None };
                let layout = Layout::new::<f32>(level, design);
                for (chunk, members) in [(2, 1), (2, 3), (200, 1), (200, 2), (200, 70)] {
                    let mut owners = vec![0; layout.len()];
                    let strips = Strip::covering(&layout, chunk).unwrap();
                    let shares = Strip::shares(&strips, members).unwrap();
                    for strip in shares.concat().into_iter().flat_map(|run| &strips[run]) {
                        let layer = &layout.layers[strip.layer];
                        for first in strip.columns.clone().step_by(layer.panel) {
                            layer.tile_at(&strip.rows, first).0.for_each(|at| owners[at] += 1);
                        }
                    }
                    assert!(owners.iter().all(|&count| count == 1));
                }

                let transposed = Transposed::of(&layout, &vec![1f32; layout.len()]).unwrap();
                let cells: usize = transposed.layers.iter().map(|t| t.rows * t.columns).sum();
                assert_eq!(transposed.values.iter().sum::<f32>(), cells as f32);
            }
        }
    }
}
