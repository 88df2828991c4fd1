//! A k-d tree over the prototypes' projections: it orders prototypes and queries in space, and
//! bounds each run of prototypes by a box.
//!
//! The tree is Bentley's (1975), built as in Friedman, Bentley and Finkel, "An algorithm for
//! finding best matches in logarithmic expected time" (1977): cut a run near its median, along
//! the coordinate on which it is most spread, until it is a leaf. Here each cut falls between
//! tiles, so a node is a range of tiles that the product kernel reads straight through.

use std::ops::Range;

use super::pca::Axes;
use crate::error::{Result, collected, filled, reserve};
use crate::frozen::Frozen;
use crate::kernels::simd::*;
use crate::kernels::tile::ROWS;
use crate::runtime::Runtime;

pub(super) struct Tree {
    pub axes: Axes,
    /// Node 0 is the root, and a node's children are neighbours.
    pub nodes: Vec<Node>,
    /// For each node and projection coordinate: lowest, highest.
    boxes: Both,
    /// Splits go on below the leaves, to sort queries finely. Entry `m` is the one at slot `m`.
    splits: Frozen<Split>,
    root_split: usize,
    depth: usize,
}

#[derive(Clone)]
pub(super) struct Node {
    pub tiles: Range<usize>,
    /// 0 for a leaf.
    pub first_child: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Split {
    threshold: f32,
    axis: u32,
    /// The splits of the two sides; where a side has none, this split again.
    next: [u32; 2],
}

// SAFETY: four numbers of four bytes leave no padding, and any bits are such numbers.
unsafe impl bytemuck::Zeroable for Split {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Split {}

struct Builder<'a> {
    runtime: &'a Runtime<'a>,
    projections: &'a [f64],
    width: usize,
    leaf: usize,
    splits: Vec<Split>,
    depth: usize,
}

impl Tree {
    /// Returns the tree, and the prototype that each slot holds.
    pub fn build(
        runtime: &Runtime,
        axes: Axes,
        projections: &[f64],
        leaf_tiles: usize,
    ) -> Result<(Self, Vec<usize>)> {
        let width = axes.width();
        let count = projections.len() / width;
        let (leaf, splits) = (leaf_tiles * ROWS, filled(&[count], Split::default())?);
        let mut builder = Builder { runtime, projections, width, leaf, splits, depth: 0 };
        let mut keyed = collected((0..count).map(|index| (0.0, index)))?;
        let root_split = builder.split(&mut keyed, 0, 1)?.unwrap_or(0);
        let order = collected(keyed.into_iter().map(|(_, index)| index))?;
        let nodes = builder.nodes(count)?;
        let boxes = Both::new(builder.boxes(&nodes, &order)?)?;
        let (splits, depth) = (Frozen::new(builder.splits), builder.depth);
        Ok((Self { axes, nodes, boxes, splits, root_split, depth }, order))
    }

    /// For each projection in the lanes, the slot it falls beside.
    #[inline(always)]
    pub fn locate<T: Real>(&self, projections: &[T], stride: usize, slots: &mut [u32]) {
        slots.fill(self.root_split as u32);
        // Level by level, so that the lanes' chains of loads overlap.
        for _ in 1..self.depth {
            for (lane, slot) in slots.iter_mut().enumerate() {
                let split = &self.splits[*slot as usize];
                let coordinate = projections[split.axis as usize * stride + lane];
                *slot = split.next[usize::from(coordinate >= T::of(split.threshold.into()))];
            }
        }
    }

    /// The squared distance from each of two vectors of projections to a node's box.
    #[inline(always)]
    pub fn gaps<T: Real, S: Simd>(
        &self,
        simd: S,
        node: usize,
        projections: &[T],
    ) -> [Vector<T, S>; 2] {
        let (width, lanes) = (self.axes.width(), lanes::<T, S>());
        let sides = T::pick(&self.boxes)[2 * width * node..][..2 * width].chunks_exact(2);
        let mut sums = [splat(simd, T::ZERO); 2];
        for (side, coordinates) in sides.zip(projections.chunks_exact(2 * lanes)) {
            for half in 0..2 {
                let coordinate = load(simd, coordinates, half * lanes);
                let gap = coordinate - coordinate.max(side[0]).min(side[1]);
                sums[half] = gap.mul_add(gap, sums[half]);
            }
        }
        sums
    }
}

impl Builder<'_> {
    /// Where a run of slots is cut: on a leaf boundary if it has one, else on a tile boundary.
    fn cut(&self, len: usize) -> usize {
        let unit = [self.leaf, ROWS].into_iter().find(|&unit| len > unit).unwrap_or(1);
        len.div_ceil(unit) / 2 * unit
    }

    fn split(
        &mut self,
        run: &mut [(f64, usize)],
        start: usize,
        depth: usize,
    ) -> Result<Option<usize>> {
        if run.len() <= 2 {
            return Ok(None);
        }
        if run.len() > 4096 {
            self.runtime.check()?;
        }
        self.depth = self.depth.max(depth);
        let axis = self.widest_axis(run);
        for (key, index) in run.iter_mut() {
            *key = self.projections[*index * self.width + axis];
        }
        let cut = self.cut(run.len());
        let threshold = run.select_nth_unstable_by(cut, |a, b| a.0.total_cmp(&b.0)).1.0 as f32;
        let (low, high) = run.split_at_mut(cut);
        let here = start + cut;
        let next = [self.split(low, start, depth + 1)?, self.split(high, here, depth + 1)?];
        let next = next.map(|side| side.unwrap_or(here) as u32);
        self.splits[here] = Split { threshold, axis: axis as u32, next };
        Ok(Some(here))
    }

    /// The coordinate with the largest mean deviation, estimated on a sample of the run.
    fn widest_axis(&self, run: &[(f64, usize)]) -> usize {
        let sample = run.iter().step_by(run.len().div_ceil(64));
        let share = 1.0 / sample.len() as f64;
        let projections =
            sample.map(|&(_, index)| &self.projections[index * self.width..][..self.width]);
        let [mut mean, mut deviation] = [[0.0; super::pca::MOST + 1]; 2];
        for projection in projections.clone() {
            mean.iter_mut().zip(projection).for_each(|(mean, value)| *mean += value * share);
        }
        for projection in projections {
            (0..self.width).for_each(|k| deviation[k] += (projection[k] - mean[k]).abs());
        }
        (0..self.width).max_by(|&a, &b| deviation[a].total_cmp(&deviation[b])).unwrap_or(0)
    }

    fn nodes(&self, count: usize) -> Result<Vec<Node>> {
        let mut nodes = vec![Node { tiles: 0..count.div_ceil(ROWS), first_child: 0 }];
        let mut next = 0;
        while let Some(Range { start, end }) = nodes.get(next).map(|node| node.tiles.clone()) {
            let len = count.min(end * ROWS) - start * ROWS;
            if len > self.leaf {
                let middle = start + self.cut(len) / ROWS;
                nodes[next].first_child = nodes.len();
                reserve(&mut nodes, 2)?;
                nodes.extend(
                    [start..middle, middle..end].map(|tiles| Node { tiles, first_child: 0 }),
                );
            }
            next += 1;
        }
        Ok(nodes)
    }

    fn boxes(&self, nodes: &[Node], order: &[usize]) -> Result<Vec<f64>> {
        let size = 2 * self.width;
        let mut boxes = filled(&[nodes.len(), self.width], [f64::INFINITY, f64::NEG_INFINITY])?
            .into_flattened();
        for (index, node) in nodes.iter().enumerate().rev() {
            let (own, later) = boxes[index * size..].split_at_mut(size);
            let mut cover = |k: usize, value: f64| {
                own[2 * k] = own[2 * k].min(value);
                own[2 * k + 1] = own[2 * k + 1].max(value);
            };
            if node.first_child == 0 {
                for &member in
                    &order[node.tiles.start * ROWS..order.len().min(node.tiles.end * ROWS)]
                {
                    (0..self.width)
                        .for_each(|k| cover(k, self.projections[member * self.width + k]));
                }
            } else {
                let children = &later[(node.first_child - index - 1) * size..][..2 * size];
                children.iter().enumerate().for_each(|(at, &side)| cover(at % size / 2, side));
            }
        }
        Ok(boxes)
    }
}
