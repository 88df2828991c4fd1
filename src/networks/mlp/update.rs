//! The second phase of a batch: each weight's gradient, and its update while it is in cache.
//!
//! A layer's gradient is `inputsᵀ · deltas`, summed over the batch's rows. The weights are cut
//! into strips of `ROWS` inputs by a few panels of neurons. For each tile of a strip:
//!
//! 1. sum the product over every member's rows, in order, leaving out rows whose inputs are zero;
//! 2. let the optimizer move the weights;
//! 3. copy them into the transposed matrix, which the next backward pass reads.
//!
//! Members write to the same buffers at once. That is sound because every buffer is indexed by
//! weight, each weight is in one strip, and each strip goes to one member. [`Update`] cuts the
//! strips and deals them out itself, so no caller can break this.

use std::ops::Range;
use std::sync::{RwLock, RwLockReadGuard};

use super::backward::Transposed;
use super::forward::Workspace;
use super::network::{Layout, Packed};
use crate::error::{Result, collected, filled};
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, Scalars, Steps, Tile, Vectors};
use crate::matrix::Aligned;
use crate::runtime::{Disjoint, Leader, ranges};
use crate::training::Step;

/// Enough to share one search for zeros, and few enough to share a wide layer between members.
const STRIP_PANELS: usize = 16;

/// What becomes of a gradient.
pub(super) enum Use<'a, T> {
    /// It stays in [`Update::gradient`].
    Keep,
    /// It moves the weights and these running averages.
    Update(Step<T>, &'a mut [Aligned<T>]),
}

/// `ROWS` rows of one layer's weights, across whole panels.
struct Strip {
    layer: usize,
    first_row: usize,
    columns: Range<usize>,
}

impl Strip {
    fn covering(layout: &Layout) -> Result<Vec<Self>> {
        collected(layout.layers.iter().enumerate().flat_map(|(layer, packed)| {
            (0..packed.rows).step_by(ROWS).flat_map(move |first_row| {
                let columns = ranges(packed.padded, STRIP_PANELS * packed.panel);
                columns.map(move |columns| Self { layer, first_row, columns })
            })
        }))
    }

    /// The packed range and the width of its tile in the panel whose first column is `first`.
    #[inline(always)]
    fn tile_at(&self, layer: &Packed, first: usize) -> (Range<usize>, usize) {
        let (panel, width) = layer.panel_at(first);
        let start = panel.start + self.first_row * width;
        (start..panel.end.min(start + ROWS * width), width)
    }
}

pub(super) struct Update<'a, T> {
    layout: &'a Layout,
    strips: Vec<Strip>,
    /// Each member's first strip, then their count. It never falls.
    shares: Vec<usize>,
    transposed: Transposed<T>,
    gradient: Aligned<T>,
    /// For each strip, its weights' sum of squares before the last update.
    squares: Vec<f64>,
}

impl<'a, T: Real> Update<'a, T> {
    /// `keeps` says whether any run will be for [`Use::Keep`].
    pub fn new(layout: &'a Layout, weights: &[T], members: usize, keeps: bool) -> Result<Self> {
        let strips = Strip::covering(layout)?;
        let ends = collected(strips.iter().scan(0, |sum, strip| {
            *sum += strip.columns.len();
            Some(*sum)
        }))?;
        let share =
            |member| ends.partition_point(|&end| end * members <= ends[ends.len() - 1] * member);
        let shares: Vec<usize> = (0..=members).map(share).collect();
        assert!(shares.is_sorted());
        Ok(Self {
            layout,
            shares,
            transposed: Transposed::of(layout, weights)?,
            gradient: Aligned::filled(&[if keeps { layout.len() } else { 0 }], T::ZERO)?,
            squares: filled(&[strips.len()], 0.0)?,
            strips,
        })
    }

    pub fn transposed(&self) -> &Transposed<T> {
        &self.transposed
    }

    /// Packed like the weights.
    pub fn gradient(&self) -> &[T] {
        &self.gradient
    }

    /// The sum of squares of the weights, but not the biases, before the last update.
    pub fn squares(&self) -> f64 {
        self.squares.iter().sum()
    }

    /// Sums the gradient of the rows in `spaces`, on top of the kept one if it `continues`.
    pub fn run(
        &mut self,
        leader: &Leader,
        spaces: &[RwLock<Workspace<T>>],
        weights: &mut [T],
        continues: bool,
        purpose: &mut Use<T>,
    ) {
        let (step, moments) = match purpose {
            Use::Update(step, moments) => (Some(*step), &mut moments[..]),
            Use::Keep => (None, &mut [][..]),
        };
        let mut moments = moments.iter_mut().map(|moment| Disjoint::new(moment));
        let buffers = Buffers {
            layers: &self.layout.layers,
            transposed_layers: &self.transposed.layers,
            weights: Disjoint::new(weights),
            transposed: Disjoint::new(&mut self.transposed.values),
            gradient: Disjoint::new(&mut self.gradient),
            moments: [moments.next(), moments.next()],
            continues,
            step,
        };
        let squares = Disjoint::new(&mut self.squares);
        leader.run(&|member| {
            let spaces = spaces.iter().map(|space| space.read().expect("no member panicked"));
            let mut spaces: Vec<_> = spaces.map(|space| (space, Steps::default())).collect();
            let share = self.shares[member]..self.shares[member + 1];
            // SAFETY: the leader calls each member once, and their shares do not overlap.
            let squares = unsafe { squares.part(share.clone()) };
            dispatch!(self.layout.level, simd => {
                for (strip, squares) in self.strips[share].iter().zip(squares) {
                    // SAFETY: strips do not overlap, and this one is in no other member's share.
                    *squares = unsafe { buffers.descend(simd, strip, &mut spaces) };
                }
            });
        });
    }
}

/// What the members write to together.
struct Buffers<'a, T> {
    layers: &'a [Packed],
    transposed_layers: &'a [Packed],
    weights: Disjoint<'a, T>,
    transposed: Disjoint<'a, T>,
    gradient: Disjoint<'a, T>,
    moments: [Option<Disjoint<'a, T>>; 2],
    continues: bool,
    step: Option<Step<T>>,
}

/// Each member's workspace, with those of its rows that the current strip must read.
type Spaces<'a, T> = [(RwLockReadGuard<'a, Workspace<T>>, Steps)];

impl<T: Real> Buffers<'_, T> {
    /// Returns the strip's sum of squares before its update.
    ///
    /// # Safety
    /// No other thread may be working on a weight of `strip`.
    #[inline(always)]
    unsafe fn descend<S: Simd>(&self, simd: S, strip: &Strip, spaces: &mut Spaces<T>) -> f64 {
        let layer = &self.layers[strip.layer];
        find_steps(simd, layer, strip, spaces);
        let mut squares = splat(simd, T::ZERO);
        for first in strip.columns.clone().step_by(layer.panel) {
            let (range, width) = strip.tile_at(layer, first);
            // These arrive from memory while the product runs.
            self.weights.prefetch(range.clone());
            self.moments.iter().flatten().for_each(|moment| moment.prefetch(range.clone()));
            let mut buffer = [T::ZERO; ROWS * 2 * MAX_LANES];
            let sums = &mut buffer[..ROWS * 2 * lanes::<T, S>()];
            if self.continues {
                // SAFETY: `range` is within the strip, which this thread has to itself.
                sums[..range.len()].copy_from_slice(unsafe { self.gradient.part(range.clone()) });
            }
            if width == lanes::<T, S>() {
                accumulate::<T, S, 1>(simd, strip, first, spaces, sums);
            } else {
                accumulate::<T, S, 2>(simd, strip, first, spaces, sums);
            }
            let Some(step) = &self.step else {
                // SAFETY: as above.
                unsafe { self.gradient.part(range.clone()) }.copy_from_slice(&sums[..range.len()]);
                continue;
            };
            // SAFETY: as above.
            let weights = unsafe { self.weights.part(range.clone()) };
            let moments = self.moments.each_ref().map(|moment| match moment {
                // SAFETY: as above.
                Some(moment) => unsafe { moment.part(range.clone()) },
                None => &mut [],
            });
            let first_bias = (layer.rows - 1 - strip.first_row) * width;
            squares += apply(simd, step, weights, moments, sums, first_bias);

            let transposed = &self.transposed_layers[strip.layer];
            let rows = (strip.first_row..transposed.columns).zip(weights.chunks_exact(width));
            for (row, weights) in rows {
                let stride = transposed.panel_at(row & !(transposed.panel - 1)).1;
                let start = transposed.index(first, row);
                for (column, &weight) in weights.iter().take(transposed.rows - first).enumerate() {
                    let at = start + column * stride;
                    // SAFETY: this is `transposed.index(first + column, row)`, which belongs to
                    // this weight of the strip and to no other.
                    unsafe { self.transposed.part(at..at + 1)[0] = weight };
                }
            }
        }
        squares.reduce_sum().wide()
    }
}

/// Lists, for each member, the rows in which any of the strip's inputs is not zero.
#[inline(always)]
fn find_steps<T: Real, S: Simd>(simd: S, layer: &Packed, strip: &Strip, spaces: &mut Spaces<T>) {
    for (space, steps) in spaces {
        let inputs = &space.activations[strip.layer];
        let (stride, values) = (inputs.stride, &inputs.values[strip.first_row..]);
        if !layer.is_worth_scanning() {
            steps.take_all(space.rows);
            continue;
        }
        steps.take(
            space.rows,
            1,
            #[inline(always)]
            |row| {
                let mut any = 0;
                for at in (0..ROWS).step_by(lanes::<T, S>()) {
                    any |=
                        load(simd, values, row * stride + at).simd_ne(T::ZERO).to_bitmask() << at;
                }
                u64::from(any & ((1 << ROWS) - 1) != 0)
            },
        );
    }
}

/// Updates a tile of weights. Returns their old squares, without the biases from `first_bias` on.
#[inline(always)]
fn apply<T: Real, S: Simd>(
    simd: S,
    step: &Step<T>,
    weights: &mut [T],
    mut moments: [&mut [T]; 2],
    gradient: &[T],
    first_bias: usize,
) -> Vector<T, S> {
    let mut squares = splat(simd, T::ZERO);
    for at in (0..weights.len()).step_by(lanes::<T, S>()) {
        let (weight, decays) = (load(simd, weights, at), at < first_bias);
        if decays {
            squares = weight.mul_add(weight, squares);
        }
        let moved = step.apply(simd, weight, load(simd, gradient, at), decays, &mut moments, at);
        store::<T, S>(moved, weights, at);
    }
    squares
}

/// Adds `inputsᵀ · deltas` over every member's rows to a tile held in `sums`.
#[inline(always)]
fn accumulate<T: Real, S: Simd, const C: usize>(
    simd: S,
    strip: &Strip,
    first: usize,
    spaces: &Spaces<T>,
    sums: &mut [T],
) {
    let lanes = lanes::<T, S>();
    let mut tile: Tile<T, S, ROWS, C> = [[splat(simd, T::ZERO); C]; ROWS];
    for r in 0..ROWS {
        for c in 0..C {
            tile[r][c] = load(simd, sums, (r * C + c) * lanes);
        }
    }
    for (space, steps) in spaces {
        let (inputs, deltas) = (&space.activations[strip.layer], &space.deltas[strip.layer]);
        let scalars = Scalars {
            values: &inputs.values[strip.first_row..],
            row_stride: 1,
            depth_stride: inputs.stride,
        };
        let vectors = Vectors { values: &deltas.values[first..], depth_stride: deltas.stride };
        tile = tile::product_over(simd, tile, steps, scalars, vectors);
    }
    for r in 0..ROWS {
        for c in 0..C {
            store::<T, S>(tile[r][c], sums, (r * C + c) * lanes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::networks::mlp::{Activation, Design, Head};

    /// The unsafe code above rests on this.
    #[test]
    fn strips_hold_each_weight_once_and_so_does_the_transpose() {
        for level in Level::available() {
            for sizes in [vec![1, 1], vec![5, 6, 7], vec![13, 600, 33, 17, 1]] {
                let (hidden, head) = (Activation::Relu, Head::Binary);
                let design =
                    Design { sizes, hidden, head, input_scaling: None, target_scaling: None };
                let layout = Layout::new::<f32>(level, design);
                let mut owners = vec![0; layout.len()];
                for strip in Strip::covering(&layout).unwrap() {
                    let layer = &layout.layers[strip.layer];
                    for first in strip.columns.clone().step_by(layer.panel) {
                        strip.tile_at(layer, first).0.for_each(|at| owners[at] += 1);
                    }
                }
                assert!(owners.iter().all(|&count| count == 1));

                let transposed = Transposed::of(&layout, &vec![1f32; layout.len()]).unwrap();
                let cells: usize = transposed.layers.iter().map(|t| t.rows * t.columns).sum();
                assert_eq!(transposed.values.iter().sum::<f32>(), cells as f32);
            }
        }
    }
}
