//! Scoring a small network batch-major: with rows, not neurons, in the vector lanes.
//!
//! The usual layout rounds every layer up to whole vectors and reduces across lanes for a softmax
//! or a winner, which in a small network is a fifth of the work. Here neither happens. The sums
//! are the same to the bit, since each still runs over its inputs in order.

use super::activation::{Activation, exponentiate};
use super::network::Layout;
use crate::error::Result;
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, Scalars, VECTORS, Vectors};
use crate::matrix::Aligned;
use crate::runtime::ranges;

/// Two layers this wide and their weights still fit the first two caches.
const WIDEST: usize = 128;
/// Neurons are taken `ROWS` at a time, or this many where that leaves fewer idle.
const SHORT: usize = 4;

pub(super) struct BatchMajor<T> {
    /// For each layer, its tiles of neurons: each `[input or bias][neuron]`.
    layers: Vec<Vec<(usize, Vec<T>)>>,
}

/// A layer's values for one panel of rows, `[neuron][lane]`, and room for the next layer's.
pub(super) struct PanelActivations<T>([Aligned<T>; 2]);

impl<T: Real> PanelActivations<T> {
    pub fn new(level: Level) -> Result<Self> {
        let buffer =
            || Aligned::filled(&[WIDEST + MAX_LANES, VECTORS * level.lanes::<T>()], T::ZERO);
        Ok(Self([buffer()?, buffer()?]))
    }
}

impl<T: Real> BatchMajor<T> {
    pub fn of(layout: &Layout, weights: &[T]) -> Option<Self> {
        let tiles_of = |layer: &super::network::Packed| {
            let count = layer.columns.div_ceil(ROWS);
            let short = ((count * ROWS - layer.columns) / (ROWS - SHORT)).min(count);
            let long = (count - short) * ROWS;
            let spans = ranges(long, ROWS)
                .chain(ranges(short * SHORT, SHORT).map(|s| long + s.start..long + s.end));
            let weight = |k, neuron| {
                if neuron < layer.columns { weights[layer.index(k, neuron)] } else { T::ZERO }
            };
            let pack = |span: std::ops::Range<usize>| {
                (
                    span.len(),
                    (0..layer.rows).flat_map(|k| span.clone().map(move |n| weight(k, n))).collect(),
                )
            };
            spans.map(pack).collect()
        };
        let is_small = layout.design.sizes.iter().all(|&size| size <= WIDEST);
        is_small.then(|| Self { layers: layout.layers.iter().map(tiles_of).collect() })
    }

    /// The last layer's sums for one panel of rows, which are `stride` apart in `cells`. `None`
    /// if an input is NaN or beyond `largest`.
    #[inline(always)]
    pub fn sums<'a, S: Simd>(
        &self,
        simd: S,
        layout: &Layout,
        (cells, stride): (&[T], usize),
        largest: T,
        PanelActivations([now, next]): &'a mut PanelActivations<T>,
    ) -> Option<&'a mut [T]> {
        let (width, design) = (VECTORS * lanes::<T, S>(), &layout.design);
        let (mut now, mut next) = (&mut now[..], &mut next[..]);
        let mut are_fine = splat(simd, T::ZERO).simd_eq(T::ZERO);
        tile::pack(
            simd,
            cells,
            |lane| lane * stride,
            design.inputs(),
            now,
            #[inline(always)]
            |_, column| {
                are_fine &= column.abs().simd_le(largest);
                column
            },
        );
        if !are_fine.all_true() {
            return None;
        }
        for (index, tiles) in self.layers.iter().enumerate() {
            let activation =
                if index + 1 < self.layers.len() { design.hidden } else { Activation::Identity };
            let floor = if activation == Activation::Relu { T::ZERO } else { T::NEG_INFINITY };
            let mut first = 0;
            for (neurons, weights) in tiles {
                match *neurons {
                    ROWS => {
                        neuron_sums::<T, S, ROWS>(simd, weights, now, floor, &mut next[first..])
                    }
                    _ => neuron_sums::<T, S, SHORT>(simd, weights, now, floor, &mut next[first..]),
                }
                first += neurons * width;
            }
            if activation != Activation::Relu {
                activation.apply(simd, &mut next[..first]);
            }
            std::mem::swap(&mut now, &mut next);
        }
        Some(now)
    }
}

#[inline(always)]
fn neuron_sums<T: Real, S: Simd, const R: usize>(
    simd: S,
    weights: &[T],
    inputs: &[T],
    floor: T,
    out: &mut [T],
) {
    let (lanes, (weights, bias)) = (lanes::<T, S>(), weights.split_at(weights.len() - R));
    let mut sums = [[splat(simd, floor); VECTORS]; R];
    for r in 0..R {
        sums[r] = [splat(simd, bias[r]); VECTORS];
    }
    let scalars = Scalars { values: weights, row_stride: 1, depth_stride: R };
    sums = tile::product(
        simd,
        sums,
        weights.len() / R,
        scalars,
        Vectors { values: inputs, depth_stride: VECTORS * lanes },
    );
    let out = &mut out[..R * VECTORS * lanes];
    for r in 0..R {
        for half in 0..VECTORS {
            store::<T, S>(splat(simd, floor).max(sums[r][half]), out, (r * VECTORS + half) * lanes);
        }
    }
}

/// The softmax of each lane of `[class][lane]`, in place.
#[inline(always)]
pub(super) fn softmax<T: Real, S: Simd>(simd: S, sums: &mut [T], bits: f64) {
    let (lanes, width) = (lanes::<T, S>(), VECTORS * lanes::<T, S>());
    let mut largest = [splat(simd, T::NEG_INFINITY); VECTORS];
    for class in sums.chunks_exact(width) {
        largest = [largest[0].max(load(simd, class, 0)), largest[1].max(load(simd, class, lanes))];
    }
    for class in sums.chunks_exact_mut(width) {
        for half in 0..VECTORS {
            store::<T, S>(load(simd, class, half * lanes) - largest[half], class, half * lanes);
        }
    }
    exponentiate(simd, sums, bits);
    let mut totals = [splat(simd, T::ZERO); VECTORS];
    for class in sums.chunks_exact(width) {
        totals = [totals[0] + load(simd, class, 0), totals[1] + load(simd, class, lanes)];
    }
    let shares = [splat(simd, T::ONE) / totals[0], splat(simd, T::ONE) / totals[1]];
    for class in sums.chunks_exact_mut(width) {
        for half in 0..VECTORS {
            store::<T, S>(load(simd, class, half * lanes) * shares[half], class, half * lanes);
        }
    }
}

/// For each lane of `[class][lane]`, the first class with the largest sum.
#[inline(always)]
pub(super) fn winners<T: Real, S: Simd>(simd: S, sums: &[T], out: &mut [i64]) {
    for (half, out) in out.chunks_exact_mut(lanes::<T, S>()).enumerate() {
        let (mut largest, mut class) = (splat(simd, T::NEG_INFINITY), splat(simd, T::ZERO));
        let mut winner = class;
        for sums in sums.chunks_exact(VECTORS * lanes::<T, S>()) {
            let sum = load(simd, sums, half * lanes::<T, S>());
            (winner, largest, class) =
                (sum.simd_gt(largest).select(class, winner), largest.max(sum), class + T::ONE);
        }
        out.iter_mut().zip(winner.as_slice()).for_each(|(out, winner)| *out = winner.wide() as i64);
    }
}
