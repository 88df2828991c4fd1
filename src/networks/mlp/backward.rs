//! Dropout and backpropagation of a block's deltas.

use super::activation::Slope;
use super::forward::{Out, Sheet, Workspace};
use super::network::{Layout, Packed};
use crate::error::Result;
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, Scalars, Vectors};
use crate::matrix::Aligned;

#[derive(Clone, Copy)]
pub(super) struct Dropout {
    /// The share of hidden neurons that stay.
    pub keep: f64,
    pub seed: u64,
}

impl Dropout {
    pub const NONE: Self = Self { keep: 1.0, seed: 0 };

    /// The mask depends on the seed, the layer and the row, not on how rows are shared out.
    fn apply<T: Real>(self, layer: usize, row: usize, values: &mut [T]) {
        let stream = (row as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ (layer as u64) << 56;
        let mut random = fastrand::Rng::with_seed(self.seed ^ stream);
        let (threshold, boost) = ((self.keep * 65536.0).ceil() as u32, T::of(1.0 / self.keep));
        for values in values.chunks_mut(4) {
            let draws = random.u64(..);
            for (n, value) in values.iter_mut().enumerate() {
                let stays = u32::from((draws >> (16 * n)) as u16) < threshold;
                *value *= boost * T::from(stays);
            }
        }
    }
}

/// The weights of every layer but the first, transposed and without their bias.
pub(super) struct Transposed<T> {
    /// Entry 0 is empty.
    pub layers: Vec<Packed>,
    pub values: Aligned<T>,
}

impl<T: Real> Transposed<T> {
    pub fn of(layout: &Layout, weights: &[T]) -> Result<Self> {
        let lanes = layout.level.lanes::<T>();
        let mut layers = vec![Packed::new(0, 0, 0, lanes)];
        for layer in &layout.layers[1..] {
            layers.push(Packed::new(
                layers[layers.len() - 1].end(),
                layer.columns,
                layer.rows - 1,
                lanes,
            ));
        }
        let mut values = Aligned::filled(&[layers[layers.len() - 1].end()], T::ZERO)?;
        for (layer, turned) in layout.layers.iter().zip(&layers) {
            for (row, column) in
                (0..turned.columns).flat_map(|r| (0..turned.rows).map(move |c| (r, c)))
            {
                values[turned.index(column, row)] = weights[layer.index(row, column)];
            }
        }
        Ok(Self { layers, values })
    }
}

impl<T: Real> Workspace<T> {
    /// The forward pass of training: with dropout, and with a 1 after each layer's inputs.
    #[inline(always)]
    pub(super) fn rehearse<S: Simd>(
        &mut self,
        simd: S,
        layout: &Layout,
        weights: &[T],
        rows: &[usize],
        dropout: Dropout,
    ) {
        for index in 0..layout.layers.len() {
            let (sheet, size) = (&mut self.activations[index], layout.design.sizes[index]);
            for (values, &row) in sheet.values.chunks_exact_mut(sheet.stride).zip(rows) {
                if index > 0 && dropout.keep < 1.0 {
                    dropout.apply(index, row, &mut values[..size]);
                }
                values[size] = T::ONE;
            }
            self.layer(simd, layout, weights, index);
        }
    }

    /// Carries the last layer's deltas back to the first.
    #[inline(never)]
    pub(super) fn backward<S: Simd>(
        &mut self,
        simd: S,
        layers: &[Packed],
        transposed: &[T],
        slope: Slope<T>,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                for index in (1..layers.len()).rev() {
                    let [earlier, later] = &mut self.deltas[index - 1..=index] else {
                        unreachable!()
                    };
                    let (turned, inputs) = (&layers[index], &self.activations[index]);
                    for first in (0..turned.padded).step_by(turned.panel) {
                        let (place, width) = turned.panel_at(first);
                        let out =
                            Out { values: &mut earlier.values[first..], stride: earlier.stride };
                        let panel =
                            Panel { weights: &transposed[place], later, inputs, first, slope };
                        if width == lanes::<T, S>() {
                            panel.carry::<S, 1>(simd, self.rows, out);
                        } else {
                            panel.carry::<S, 2>(simd, self.rows, out);
                        }
                    }
                }
            },
        );
    }
}

struct Panel<'a, T> {
    weights: &'a [T],
    later: &'a Sheet<T>,
    inputs: &'a Sheet<T>,
    first: usize,
    slope: Slope<T>,
}

impl<T: Real> Panel<'_, T> {
    #[inline(always)]
    fn carry<S: Simd, const C: usize>(&self, simd: S, rows: usize, mut out: Out<T>) {
        let (lanes, stride, later) = (lanes::<T, S>(), self.later.stride, &self.later.values[..]);
        let vectors = Vectors { values: self.weights, depth_stride: C * lanes };
        let inputs = &self.inputs.values[self.first..];
        for row in (0..rows).step_by(ROWS) {
            let scalars =
                Scalars { values: &later[row * stride..], row_stride: stride, depth_stride: 1 };
            let zeros = [[splat(simd, T::ZERO); C]; ROWS];
            let mut deltas =
                tile::product(simd, zeros, self.weights.len() / (C * lanes), scalars, vectors);
            for r in 0..ROWS {
                let inputs = &inputs[(row + r) * self.inputs.stride..][..C * lanes];
                for c in 0..C {
                    deltas[r][c] =
                        self.slope.times(simd, load(simd, inputs, c * lanes), deltas[r][c]);
                }
            }
            out.store::<S, ROWS, C>(row, deltas);
        }
    }
}
