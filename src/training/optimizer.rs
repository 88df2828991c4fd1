//! Update rules, with scikit-learn's formulas. For a weight `w`, its gradient `g` and a rate `η`:
//!
//! ```text
//! plain      w -= η·g
//! momentum   v = μ·v − η·g;  w += v                   Rumelhart, Hinton and Williams 1986
//! Nesterov   v = μ·v − η·g;  w += μ·v − η·g           Sutskever et al. 2013
//! Adam       m = β₁·m + (1 − β₁)·g                    Kingma and Ba 2015
//!            s = β₂·s + (1 − β₂)·g²
//!            w -= η·√(1 − β₂ᵗ)/(1 − β₁ᵗ) · m/(√s + ε)
//! ```
//!
//! Adam's factor in the update number `t` makes up for averages that start at zero.

use crate::kernels::simd::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Optimizer {
    Sgd { momentum: f64, nesterov: bool },
    Adam { beta_1: f64, beta_2: f64, epsilon: f64 },
}

impl Optimizer {
    /// How many running averages it keeps for each weight.
    pub fn moments(self) -> usize {
        match self {
            Self::Sgd { momentum, .. } => usize::from(momentum > 0.0),
            Self::Adam { .. } => 2,
        }
    }

    /// Whether a step is about as long as the rate at most, however large the gradient.
    pub fn is_bounded(self) -> bool {
        matches!(self, Self::Adam { .. })
    }

    /// The constants of update number `count`, from 1. `decay` is the L2 term's factor.
    #[inline(always)]
    pub fn step<T: Real>(self, rate: f64, decay: f64, count: u64) -> Step<T> {
        let (kind, rate, [first, second, epsilon]) = match self {
            Self::Sgd { momentum: 0.0, .. } => (Kind::Plain, rate, [0.0; 3]),
            Self::Sgd { momentum, nesterov: false } => (Kind::Momentum, rate, [momentum, 0.0, 0.0]),
            Self::Sgd { momentum, nesterov: true } => (Kind::Nesterov, rate, [momentum, 0.0, 0.0]),
            Self::Adam { beta_1, beta_2, epsilon } => {
                // Past this many steps the power is under e^-40, and computing it is wasted.
                let grown = |beta: f64| {
                    if count as f64 * (1.0 - beta) > 40.0 {
                        1.0
                    } else {
                        1.0 - beta.powf(count as f64)
                    }
                };
                (
                    Kind::Adam,
                    rate * grown(beta_2).sqrt() / grown(beta_1),
                    [beta_1, beta_2, epsilon.max(T::TINY)],
                )
            }
        };
        let [rate, decay, epsilon] = [rate, decay, epsilon].map(T::of);
        Step {
            kind,
            rate,
            decay,
            retained: T::ONE,
            epsilon,
            keep: [first, second].map(T::of),
            take: [1.0 - first, 1.0 - second].map(T::of),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Momentum,
    Nesterov,
    Adam,
}

#[derive(Clone, Copy)]
pub struct Step<T> {
    kind: Kind,
    rate: T,
    decay: T,
    retained: T,
    epsilon: T,
    keep: [T; 2],
    take: [T; 2],
}

impl<T: Real> Step<T> {
    /// The same step, after which each weight that decays has also lost this share of itself,
    /// whatever its gradient (Loshchilov and Hutter, "Decoupled Weight Decay Regularization", 2019).
    pub fn shrinking(self, share: f64) -> Self {
        Self { retained: T::of(1.0 - share), ..self }
    }

    /// Moves whole vectors of weights, which all decay.
    #[inline(always)]
    pub fn apply_to_all<S: Simd>(
        &self,
        simd: S,
        weights: &mut [T],
        gradient: &[T],
        mut moments: [&mut [T]; 2],
    ) {
        for at in (0..weights.len()).step_by(lanes::<T, S>()) {
            let (weight, gradient) = (load(simd, weights, at), load(simd, gradient, at));
            store::<T, S>(self.apply(simd, weight, gradient, true, &mut moments, at), weights, at);
        }
    }

    /// The new value of one vector of weights, whose averages are at `at` in `moments`.
    /// `gradient` leaves out the L2 term, which is added here if the vector `decays`.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &self,
        simd: S,
        weight: Vector<T, S>,
        gradient: Vector<T, S>,
        decays: bool,
        moments: &mut [&mut [T]; 2],
        at: usize,
    ) -> Vector<T, S> {
        let gradient = if decays { weight.mul_add(self.decay, gradient) } else { gradient };
        let weight = if decays { weight * self.retained } else { weight };
        // A dead neuron's gradient and averages decay for ever. They are cut to zero while even
        // their squares are still normal numbers.
        let faint = T::of(T::TINY.sqrt() * 1e3);
        let zero = splat(simd, T::ZERO);
        let gradient = gradient.abs().simd_lt(faint).select(zero, gradient);
        if self.kind == Kind::Plain {
            return gradient.mul_add(-self.rate, weight);
        }
        // Adam's step does not grow with the gradient, but its square must not overflow. Adding
        // the gradient times zero keeps an infinite one from passing as sound.
        let largest = T::of(T::MAX.wide().sqrt() / 2.0);
        let gradient = if self.kind == Kind::Adam {
            gradient.mul_add(zero, gradient.max(-largest).min(largest))
        } else {
            gradient
        };
        let push = gradient * if self.kind == Kind::Adam { self.take[0] } else { -self.rate };
        let average = load(simd, moments[0], at).mul_add(self.keep[0], push);
        let average = average.abs().simd_lt(faint * T::of(1e-9)).select(zero, average);
        store::<T, S>(average, moments[0], at);
        match self.kind {
            Kind::Adam => {
                let square = load(simd, moments[1], at)
                    .mul_add(self.keep[1], gradient * gradient * self.take[1]);
                store::<T, S>(splat(simd, T::of(T::TINY * 1e3)).max(square), moments[1], at);
                (average / (square.sqrt() + self.epsilon)).mul_add(-self.rate, weight)
            }
            Kind::Nesterov => weight + average.mul_add(self.keep[0], push),
            _ => weight + average,
        }
    }
}
