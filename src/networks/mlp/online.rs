//! Backpropagation one row at a time (`backward.rs` has the rule). Each weight is read once, to
//! carry the deltas back, and updated on the spot: no threads, tiles or transposed copy to keep up.

use super::backward::Dropout;
use super::examples::{Examples, Weighing};
use super::forward::Workspace;
use super::network::Layout;
use crate::kernels::simd::*;
use crate::matrix::Aligned;
use crate::training::Step;

impl<T: Real> Workspace<T> {
    /// Learns from one row. Returns its weighted loss and the old weights' sum of squares.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    pub(super) fn learn<S: Simd>(
        &mut self,
        simd: S,
        layout: &Layout,
        weights: &mut [T],
        examples: &Examples,
        row: usize,
        (weighing, dropout): (Weighing, Dropout),
        step: Step<T>,
        moments: &mut [Aligned<T>],
    ) -> (f64, f64) {
        let (lanes, zero, mut loss) = (lanes::<T, S>(), splat(simd, T::ZERO), [0.0]);
        self.load(layout, &examples.source, row..row + 1);
        self.forward_with_dropout(simd, layout, weights, &[row], dropout);
        self.loss_and_deltas(simd, layout, examples, &[row], weighing, &mut loss);

        let mut moments = moments.iter_mut().map(|moment| &mut moment[..]);
        let mut moments = [moments.next().unwrap_or_default(), moments.next().unwrap_or_default()];
        let (derivative, mut squares) = (layout.design.hidden.derivative::<T>(dropout.keep), zero);
        for (index, layer) in layout.layers.iter().enumerate().rev() {
            let (earlier, later) = self.deltas.split_at_mut(index);
            let (deltas, mut earlier) = (&later[0].values[..layer.padded], earlier.last_mut());
            for (k, &input) in self.activations[index].values[..layer.rows].iter().enumerate() {
                let is_bias = k + 1 == layer.rows;
                let mut carried = zero;
                for (vector, deltas) in deltas.chunks_exact(lanes).enumerate() {
                    let at = layer.index(k, vector * lanes);
                    let (weight, delta) = (load(simd, weights, at), load(simd, deltas, 0));
                    if !is_bias {
                        carried = weight.mul_add(delta, carried);
                        squares = weight.mul_add(weight, squares);
                    }
                    let moved = step.apply(simd, weight, delta * input, !is_bias, &mut moments, at);
                    store::<T, S>(moved, weights, at);
                }
                if !is_bias && let Some(earlier) = &mut earlier {
                    derivative.carry(input, &mut earlier.values[k], carried.reduce_sum());
                }
            }
        }
        (loss[0], squares.reduce_sum().wide())
    }
}
