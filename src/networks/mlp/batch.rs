//! One batch's gradient and update, in two phases that a team shares out.
//!
//! First each member takes some rows forward and back. Then each takes some tiles of weights,
//! sums their gradient over all the rows in order, and updates them at once. No sum is split
//! between members, so their number changes nothing.

use std::ops::Range;
use std::sync::{RwLock, RwLockReadGuard};

use super::backward::{Dropout, Transposed};
use super::examples::{Examples, Weighing};
use super::forward::Workspace;
use super::network::{Layout, Packed};
use super::optimizer::Step;
use crate::error::Result;
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, Scalars, Steps, Tile, Vectors};
use crate::matrix::Aligned;
use crate::runtime::{Disjoint, Leader, Runtime, ranges};

/// A larger batch goes through in chunks, so that memory does not grow with it.
const CHUNK: usize = 44 * ROWS;
/// The least multiply-adds in a chunk's forward pass that keep one more member busy.
const MEMBER_WORK: usize = 1 << 18;

/// What becomes of a batch's gradient.
pub(super) enum Use<'a, T> {
    /// It stays in [`Backprop::gradient`].
    Keep,
    Update(Step<T>, &'a mut [Aligned<T>]),
}

/// `ROWS` rows of one layer's weights, across a few panels.
struct Unit {
    layer: usize,
    first_row: usize,
    columns: Range<usize>,
}

pub(super) struct Backprop<'a, T> {
    layout: &'a Layout,
    spaces: Vec<RwLock<Workspace<T>>>,
    transposed: Transposed<T>,
    /// Packed like the weights. Empty where no batch needs it.
    pub gradient: Aligned<T>,
    units: Vec<Unit>,
    /// Each member's first unit, then their count.
    shares: Vec<usize>,
    losses: Vec<f64>,
    squares: Vec<f64>,
}

/// How many members batches of this size can use.
pub(super) fn useful_members(layout: &Layout, batch: usize) -> usize {
    (batch.min(CHUNK) * layout.work() / MEMBER_WORK).max(1)
}

impl<'a, T: Real> Backprop<'a, T> {
    pub fn new(
        layout: &'a Layout,
        weights: &[T],
        members: usize,
        batch: usize,
        keeps: bool,
    ) -> Result<Self> {
        let mut units = Vec::new();
        for (layer, packed) in layout.layers.iter().enumerate() {
            for first_row in (0..packed.rows).step_by(ROWS) {
                units.extend(ranges(packed.padded, 16 * packed.panel).map(|columns| Unit {
                    layer,
                    first_row,
                    columns,
                }));
            }
        }
        let ends = units.iter().scan(0, |sum, unit| {
            *sum += unit.columns.len();
            Some(*sum)
        });
        let ends: Vec<usize> = ends.collect();
        let share =
            |member| ends.partition_point(|&end| end * members <= ends[ends.len() - 1] * member);
        let rows = rows_each(batch.min(CHUNK), members);
        Ok(Self {
            layout,
            spaces: (0..members)
                .map(|_| Workspace::new(layout, rows, true).map(RwLock::new))
                .collect::<Result<_>>()?,
            transposed: Transposed::of(layout, weights)?,
            gradient: Aligned::filled(
                &[if keeps || batch > CHUNK { layout.len() } else { 0 }],
                T::ZERO,
            )?,
            shares: (0..=members).map(share).collect(),
            losses: vec![0.0; CHUNK],
            squares: vec![0.0; units.len()],
            units,
        })
    }

    /// Returns the batch's weighted loss and, after an update, the old weights' sum of squares.
    #[allow(clippy::too_many_arguments)]
    pub fn run(
        &mut self,
        runtime: &Runtime,
        leader: &Leader,
        weights: &mut [T],
        examples: &Examples,
        rows: &[usize],
        (weighing, dropout): (Weighing, Dropout),
        mut purpose: Use<T>,
    ) -> Result<(f64, f64)> {
        let mut loss = 0.0;
        for (index, chunk) in rows.chunks(CHUNK).enumerate() {
            if index > 0 {
                runtime.check()?;
            }
            loss += self.propagate(leader, weights, examples, chunk, weighing, dropout);
            let is_last = (index + 1) * CHUNK >= rows.len();
            let (step, moments) = match &mut purpose {
                Use::Update(step, moments) if is_last => (Some(*step), &mut moments[..]),
                _ => (None, &mut [][..]),
            };
            let mut moments = moments.iter_mut().map(|moment| Disjoint::new(moment));
            let descent = Descent {
                layers: &self.layout.layers,
                turned: &self.transposed.layers,
                weights: Disjoint::new(weights),
                transposed: Disjoint::new(&mut self.transposed.values),
                gradient: Disjoint::new(&mut self.gradient),
                moments: [moments.next(), moments.next()],
                continues: index > 0,
                step,
            };
            let squares = Disjoint::new(&mut self.squares);
            leader.run(&|member| {
                let spaces =
                    self.spaces.iter().map(|space| space.read().expect("no member panicked"));
                let mut spaces: Vec<_> = spaces.map(|space| (space, Steps::default())).collect();
                let share = self.shares[member]..self.shares[member + 1];
                // SAFETY: the members' shares of the units do not overlap.
                let squares = unsafe { squares.part(share.clone()) };
                dispatch!(self.layout.level, simd => {
                    for (unit, squares) in self.units[share].iter().zip(squares) {
                        *squares = descent.unit(simd, unit, &mut spaces);
                    }
                });
            });
        }
        Ok((loss, self.squares.iter().sum()))
    }

    fn propagate(
        &mut self,
        leader: &Leader,
        weights: &[T],
        examples: &Examples,
        chunk: &[usize],
        weighing: Weighing,
        dropout: Dropout,
    ) -> f64 {
        let (layout, each) = (self.layout, rows_each(chunk.len(), leader.members()));
        let slope = layout.design.hidden.slope(dropout.keep);
        let losses = Disjoint::new(&mut self.losses);
        leader.run(&|member| {
            let share = chunk.len().min(member * each)..chunk.len().min((member + 1) * each);
            // SAFETY: the members' shares of the rows do not overlap.
            let (rows, losses) = (&chunk[share.clone()], unsafe { losses.part(share) });
            let space = &mut *self.spaces[member].write().expect("no member panicked");
            dispatch!(layout.level, simd => {
                space.load(layout, &examples.source, rows.iter().copied());
                space.rehearse(simd, layout, weights, rows, dropout);
                space.judge(simd, layout, examples, rows, weighing, losses);
                space.backward(simd, &self.transposed.layers, &self.transposed.values, slope);
            });
        });
        self.losses[..chunk.len()].iter().sum()
    }
}

fn rows_each(rows: usize, members: usize) -> usize {
    rows.div_ceil(members).next_multiple_of(ROWS)
}

/// The second phase. Every buffer is indexed by weight, and each weight is in one unit.
struct Descent<'a, T> {
    layers: &'a [Packed],
    turned: &'a [Packed],
    weights: Disjoint<'a, T>,
    transposed: Disjoint<'a, T>,
    gradient: Disjoint<'a, T>,
    moments: [Option<Disjoint<'a, T>>; 2],
    /// Whether `gradient` holds the batch's earlier chunks.
    continues: bool,
    step: Option<Step<T>>,
}

/// Each member's workspace, with those of its rows that the current unit must read.
type Spaces<'a, T> = [(RwLockReadGuard<'a, Workspace<T>>, Steps)];

impl<T: Real> Descent<'_, T> {
    #[inline(always)]
    fn unit<S: Simd>(&self, simd: S, unit: &Unit, spaces: &mut Spaces<T>) -> f64 {
        let layer = &self.layers[unit.layer];
        for (space, steps) in &mut *spaces {
            let inputs = &space.activations[unit.layer];
            let (stride, values) = (inputs.stride, &inputs.values[unit.first_row..]);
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
                        any |= load(simd, values, row * stride + at).simd_ne(T::ZERO).to_bitmask()
                            << at;
                    }
                    u64::from(any & ((1 << ROWS) - 1) != 0)
                },
            );
        }
        let mut squares = splat(simd, T::ZERO);
        for first in unit.columns.clone().step_by(layer.panel) {
            let (panel, width) = layer.panel_at(first);
            let start = panel.start + unit.first_row * width;
            let place = start..panel.end.min(start + ROWS * width);
            // These arrive from memory while the product runs.
            self.weights.prefetch(place.clone());
            self.moments.iter().flatten().for_each(|moment| moment.prefetch(place.clone()));
            let mut buffer = [T::ZERO; ROWS * 2 * MAX_LANES];
            let sums = &mut buffer[..ROWS * 2 * lanes::<T, S>()];
            if self.continues {
                // SAFETY: `place` is within this unit, which one member has to itself.
                sums[..place.len()].copy_from_slice(unsafe { self.gradient.part(place.clone()) });
            }
            if width == lanes::<T, S>() {
                accumulate::<T, S, 1>(simd, unit, first, spaces, sums);
            } else {
                accumulate::<T, S, 2>(simd, unit, first, spaces, sums);
            }
            if let Some(step) = &self.step {
                let bias = panel.end - width - start;
                squares += self.update(simd, step, place.clone(), sums, bias);
                self.mirror(unit, first, place, width);
            } else {
                // SAFETY: as above.
                unsafe { self.gradient.part(place.clone()) }.copy_from_slice(&sums[..place.len()]);
            }
        }
        squares.reduce_sum().wide()
    }

    /// Weights from `bias` on, within `place`, are biases and do not decay.
    #[inline(always)]
    fn update<S: Simd>(
        &self,
        simd: S,
        step: &Step<T>,
        place: Range<usize>,
        sums: &[T],
        bias: usize,
    ) -> Vector<T, S> {
        // SAFETY: `place` is within one unit, which one member has to itself.
        let weights = unsafe { self.weights.part(place.clone()) };
        let mut moments = self.moments.each_ref().map(|moment| match moment {
            // SAFETY: as above.
            Some(moment) => unsafe { moment.part(place.clone()) },
            None => &mut [],
        });
        let mut squares = splat(simd, T::ZERO);
        for at in (0..weights.len()).step_by(lanes::<T, S>()) {
            let (weight, mut gradient) = (load(simd, weights, at), load(simd, sums, at));
            if at < bias {
                gradient = weight.mul_add(step.decay, gradient);
                squares = weight.mul_add(weight, squares);
            }
            store::<T, S>(step.apply(simd, weight, gradient, &mut moments, at), weights, at);
        }
        squares
    }

    /// Copies new weights into the transposed matrix.
    #[inline(always)]
    fn mirror(&self, unit: &Unit, first: usize, place: Range<usize>, width: usize) {
        let turned = &self.turned[unit.layer];
        // SAFETY: `place` is within this unit, which one member has to itself.
        let weights = unsafe { self.weights.part(place) };
        for (row, weights) in (unit.first_row..turned.columns).zip(weights.chunks_exact(width)) {
            let stride = turned.panel_at(row & !(turned.panel - 1)).1;
            let start = turned.index(first, row);
            for (column, &weight) in weights.iter().take(turned.rows - first).enumerate() {
                let at = start + column * stride;
                // SAFETY: each weight has one place in the transposed matrix.
                unsafe { self.transposed.part(at..at + 1)[0] = weight };
            }
        }
    }
}

/// Adds `inputsᵀ · deltas` over every member's rows to a tile held in `sums`.
#[inline(always)]
fn accumulate<T: Real, S: Simd, const C: usize>(
    simd: S,
    unit: &Unit,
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
        let (inputs, deltas) = (&space.activations[unit.layer], &space.deltas[unit.layer]);
        let scalars = Scalars {
            values: &inputs.values[unit.first_row..],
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
