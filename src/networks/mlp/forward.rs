//! The forward pass of a block of rows, which stays in cache through every layer.
//!
//! A layer computes `f(inputs · weights + bias)`. For each panel of neurons and each tile of rows,
//! the sums start at the bias, take a multiply-add for each input, and stay in registers until a
//! ReLU has been applied. An input that is zero in all of a tile's rows is left out.

use std::ops::Range;

use super::activation::Activation;
use super::network::{Layout, Packed};
use super::wide;
use crate::error::{Result, filled};
use crate::input::source::Source;
use crate::kernels::blocked::Blocked;
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, Scalars, Steps, Tile, Vectors};
use crate::matrix::{Aligned, Data};

/// One layer's activations, or its deltas, for a block of rows: row-major, `stride` apart.
pub(super) struct Activations<T> {
    pub values: Aligned<T>,
    pub stride: usize,
    /// For each tile of rows, the columns that the next layer must read.
    steps: Vec<Steps>,
}

impl<T: Real> Activations<T> {
    /// `is_scanned` says whether the next layer searches them for zeros.
    fn new(rows: usize, columns: usize, lanes: usize, is_scanned: bool) -> Result<Self> {
        let mut stride = columns.next_multiple_of(lanes);
        // Rows a large power of two apart would all compete for the same few cache sets.
        if (stride * size_of::<T>()).is_multiple_of(512) {
            stride += 64 / size_of::<T>();
        }
        // Tiles run past the last row and the last column, and their results there are unused.
        let rows = if rows == 1 { 1 } else { rows.next_multiple_of(ROWS) };
        let len = rows.saturating_mul(stride).saturating_add(MAX_LANES);
        let steps = (0..rows.div_ceil(ROWS))
            .map(|_| if is_scanned { Steps::with_room(columns) } else { Ok(Steps::default()) })
            .collect::<Result<_>>()?;
        Ok(Self { values: Aligned::filled(&[len], T::ZERO)?, stride, steps })
    }

    #[inline(always)]
    fn find_steps<S: Simd, const R: usize>(&mut self, simd: S, rows: usize, layer: &Packed) {
        let (depth, stride) = (layer.rows - 1, self.stride);
        let tiles = self.values.chunks_exact(R * stride).zip(&mut self.steps);
        for (values, steps) in tiles.take(rows.div_ceil(R)) {
            if !layer.is_worth_scanning() {
                steps.take_all(depth);
                continue;
            }
            steps.take(
                depth,
                lanes::<T, S>(),
                #[inline(always)]
                |column| {
                    let mut any = load(simd, values, column).simd_ne(T::ZERO);
                    for r in 1..R {
                        any |= load(simd, values, r * stride + column).simd_ne(T::ZERO);
                    }
                    any.to_bitmask()
                },
            );
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn first(&mut self, rows: usize) -> &mut [T] {
        &mut self.values[..rows * self.stride]
    }
}

/// One thread's memory for one block.
pub(super) struct Workspace<T> {
    pub rows: usize,
    /// The inputs, then each layer's outputs. The last holds sums before the head's function.
    pub activations: Vec<Activations<T>>,
    /// For each layer, the loss's derivative in its sums. Empty unless training.
    pub deltas: Vec<Activations<T>>,
    /// The same in the inputs, if the layout learns them.
    pub input_deltas: Option<Activations<T>>,
    /// For wide layers, if there is room for enough rows.
    pub blocked: Option<Blocked<T>>,
    wide_row: Vec<f64>,
}

impl<T: Real> Workspace<T> {
    pub fn new(layout: &Layout, rows: usize, training: bool) -> Result<Self> {
        let (lanes, sizes) = (layout.level.lanes::<T>(), &layout.design.sizes);
        // In training, each layer's inputs are followed by a 1, whose weight is the bias.
        let ones = |index: usize| usize::from(training && index + 1 < sizes.len());
        let is_scanned = |index| layout.layers.get(index).is_some_and(Packed::is_worth_scanning);
        let activations = (0..sizes.len())
            .map(|n| Activations::new(rows, sizes[n] + ones(n), lanes, is_scanned(n)));
        let deltas = sizes[1..]
            .iter()
            .filter(|_| training)
            .map(|&size| Activations::new(rows, size, lanes, false));
        let deepest = sizes.iter().copied().max().unwrap_or(0);
        Ok(Self {
            rows: 0,
            blocked: (rows >= wide::FEWEST_ROWS && layout.is_wide())
                .then(|| Blocked::new(layout.level, rows.min(wide::MOST_ROWS), deepest))
                .transpose()?,
            activations: activations.collect::<Result<_>>()?,
            deltas: deltas.collect::<Result<_>>()?,
            input_deltas: (training && layout.learns_inputs)
                .then(|| Activations::new(rows, sizes[0], lanes, false))
                .transpose()?,
            wide_row: filled(&[sizes[0]], 0.0)?,
        })
    }

    #[inline(always)]
    pub fn outputs(&mut self) -> &mut Activations<T> {
        self.activations.last_mut().expect("a network has layers")
    }

    /// Scales rows of `source` into the first activations.
    #[inline(always)]
    pub fn load(
        &mut self,
        layout: &Layout,
        source: &Source,
        rows: impl ExactSizeIterator<Item = usize>,
    ) {
        self.rows = rows.len();
        let (inputs, stride) = (layout.design.inputs(), self.activations[0].stride);
        let input_rows =
            self.activations[0].values.chunks_exact_mut(stride).map(|row| &mut row[..inputs]);
        let wide = &mut self.wide_row[..inputs];
        match (source, &layout.design.input_scaling) {
            (Source::Dense(Data::Single(matrix)), None) => {
                for (input, row) in input_rows.zip(rows) {
                    input
                        .iter_mut()
                        .zip(matrix.row(row))
                        .for_each(|(to, &x)| *to = T::of(x.into()));
                }
            }
            (_, scaling) => {
                for (input, row) in input_rows.zip(rows) {
                    source.read(row, wide);
                    if let Some((offset, gain)) = scaling {
                        wide.iter_mut()
                            .zip(offset)
                            .zip(gain)
                            .for_each(|((x, offset), gain)| *x = (*x - offset) * gain);
                    }
                    input.iter_mut().zip(&*wide).for_each(|(to, &x)| *to = T::of(x));
                }
            }
        }
    }

    /// The row and column of the first input to layer `index` that is NaN or beyond `largest`.
    #[inline(always)]
    pub fn first_beyond<S: Simd>(
        &mut self,
        simd: S,
        index: usize,
        largest: f64,
    ) -> Option<(usize, usize)> {
        let (largest, stride) = (T::of(largest), self.activations[index].stride);
        let values = self.activations[index].first(self.rows);
        let mut are_fine = splat(simd, T::ZERO).simd_eq(T::ZERO);
        for chunk in values.chunks_exact(lanes::<T, S>()) {
            are_fine &= load(simd, chunk, 0).abs().simd_le(largest);
        }
        if are_fine.all_true() {
            return None;
        }
        let at = values.iter().take_while(|x| (-largest..=largest).contains(x)).count();
        Some((at / stride, at % stride))
    }

    /// Computes layer `index`, with its activation if it is hidden.
    #[inline(always)]
    pub fn layer<S: Simd>(&mut self, simd: S, layout: &Layout, weights: &[T], index: usize) {
        let is_hidden = index + 1 < layout.layers.len();
        let activation = if is_hidden { layout.design.hidden } else { Activation::Identity };
        let [inputs, outputs] = &mut self.activations[index..index + 2] else { unreachable!() };
        let is_relu = activation == Activation::Relu;
        let floor = if is_relu { T::ZERO } else { T::NEG_INFINITY };
        let (layer, rows) = (&layout.layers[index], self.rows);
        if rows == 1 {
            sums::<T, S, 1>(simd, layer, weights, inputs, outputs, 1, floor);
        } else if let Some(blocked) = &mut self.blocked
            && wide::is_faster(layer, inputs, rows)
        {
            wide_sums(simd, blocked, (layer, weights), (inputs, rows), outputs, floor);
        } else {
            block_sums(simd, layer, weights, inputs, outputs, rows, floor);
        }
        if let (Activation::Gated(gate), Some(slopes)) = (activation, self.deltas.get_mut(index)) {
            for row in 0..rows {
                gate.apply(simd, &mut outputs.row_mut(row)[..layer.padded], slopes.row_mut(row));
            }
        } else if !is_relu {
            activation.apply(simd, outputs.first(self.rows));
        }
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&mut self, simd: S, layout: &Layout, weights: &[T]) {
        for index in 0..layout.layers.len() {
            self.layer(simd, layout, weights, index);
        }
    }
}

#[inline(never)]
fn wide_sums<T: Real, S: Simd>(
    simd: S,
    blocked: &mut Blocked<T>,
    layer: (&Packed, &[T]),
    inputs: (&Activations<T>, usize),
    outputs: &mut Activations<T>,
    floor: T,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            wide::product(
                simd,
                blocked,
                inputs,
                layer,
                true,
                #[inline(always)]
                |row, first, sums| {
                    let out = &mut outputs.row_mut(row)[first..][..sums.len()];
                    for at in (0..sums.len()).step_by(lanes::<T, S>()) {
                        store::<T, S>(splat(simd, floor).max(load(simd, sums, at)), out, at);
                    }
                },
            );
        },
    );
}

#[inline(never)]
fn block_sums<T: Real, S: Simd>(
    simd: S,
    layer: &Packed,
    weights: &[T],
    inputs: &mut Activations<T>,
    outputs: &mut Activations<T>,
    rows: usize,
    floor: T,
) {
    simd.vectorize(
        #[inline(always)]
        || sums::<T, S, ROWS>(simd, layer, weights, inputs, outputs, rows, floor),
    );
}

/// `max(floor, inputs · weights + bias)`: a floor of zero is the ReLU.
#[inline(always)]
fn sums<T: Real, S: Simd, const R: usize>(
    simd: S,
    layer: &Packed,
    weights: &[T],
    inputs: &mut Activations<T>,
    outputs: &mut Activations<T>,
    rows: usize,
    floor: T,
) {
    inputs.find_steps::<S, R>(simd, rows, layer);
    for rows in wide::runs(rows, [inputs, outputs]) {
        for first in (0..layer.padded).step_by(2 * lanes::<T, S>()) {
            let (range, width) = layer.panel_at(first);
            let out = Out { values: &mut outputs.values[first..], stride: outputs.stride };
            if width == lanes::<T, S>() {
                panel_sums::<T, S, R, 1>(simd, &weights[range], inputs, out, rows.clone(), floor);
            } else {
                panel_sums::<T, S, R, 2>(simd, &weights[range], inputs, out, rows.clone(), floor);
            }
        }
    }
}

/// Where tiles are stored.
pub(super) struct Out<'a, T> {
    pub values: &'a mut [T],
    pub stride: usize,
}

impl<T: Real> Out<'_, T> {
    #[inline(always)]
    pub fn store<S: Simd, const R: usize, const C: usize>(
        &mut self,
        row: usize,
        tile: Tile<T, S, R, C>,
    ) {
        let lanes = lanes::<T, S>();
        // Saturating, so that a sum which wraps cannot pass.
        let last_row = row.saturating_add(R - 1).saturating_mul(self.stride);
        assert!(last_row.saturating_add(C * lanes) <= self.values.len());
        for r in 0..R {
            for c in 0..C {
                let at = (row + r) * self.stride + c * lanes;
                // SAFETY: the assertion covers the largest `r` and `c`.
                store::<T, S>(
                    tile[r][c],
                    unsafe { self.values.get_unchecked_mut(at..at + lanes) },
                    0,
                );
            }
        }
    }
}

#[inline(always)]
fn panel_sums<T: Real, S: Simd, const R: usize, const C: usize>(
    simd: S,
    panel: &[T],
    inputs: &Activations<T>,
    mut out: Out<T>,
    rows: Range<usize>,
    floor: T,
) {
    let (width, stride, steps, inputs) =
        (C * lanes::<T, S>(), inputs.stride, &inputs.steps, &inputs.values[..]);
    let (panel, bias) = panel.split_at(panel.len() - width);
    for (row, steps) in rows.clone().step_by(R).zip(&steps[rows.start / R..]) {
        let mut sums = [[splat(simd, floor); C]; R];
        for c in 0..C {
            let bias = load(simd, bias, c * lanes::<T, S>());
            for r in 0..R {
                sums[r][c] = bias;
            }
        }
        let scalars =
            Scalars { values: &inputs[row * stride..], row_stride: stride, depth_stride: 1 };
        sums = tile::product_over(
            simd,
            sums,
            steps,
            scalars,
            Vectors { values: panel, depth_stride: width },
        );
        for r in 0..R {
            for c in 0..C {
                sums[r][c] = splat(simd, floor).max(sums[r][c]);
            }
        }
        out.store::<S, R, C>(row, sums);
    }
}
