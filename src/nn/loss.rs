//! Losses that turn a layer's outputs into their gradients, in place.

use std::ops::AddAssign;

use pulp::Simd;

use crate::linalg::simd::{Lanes, dispatch, padded, vectors, vectors_mut};

/// A weighted sum of losses, and the sum of the weights.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loss {
    pub sum: f64,
    pub weight: f64,
}

impl Loss {
    pub fn mean(&self) -> f64 {
        if self.weight > 0.0 { self.sum / self.weight } else { 0.0 }
    }

    /// Adds half a squared error, unless the target is NaN, and returns its gradient.
    #[inline]
    pub fn add_squared(&mut self, output: f32, target: f32, weight: f32) -> f32 {
        let error = output - target;
        self.add(target, weight, 0.5 * error * error, error)
    }

    /// Adds the cross-entropy of a logit, unless the target is NaN, and returns its gradient.
    #[inline]
    pub fn add_logistic(&mut self, logit: f32, target: f32, weight: f32) -> f32 {
        let lane = Lanes::splat(pulp::Scalar::new(), logit);
        self.add(target, weight, lane.softplus().1 - target * logit, lane.sigmoid().1 - target)
    }

    #[inline]
    fn add(&mut self, target: f32, weight: f32, loss: f32, gradient: f32) -> f32 {
        if target.is_nan() {
            return 0.0;
        }
        *self += Self { sum: f64::from(weight * loss), weight: weight.into() };
        weight * gradient
    }
}

impl AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.sum += other.sum;
        self.weight += other.weight;
    }
}

/// The cross-entropy of logits, which become its gradients. NaN targets count for nothing. Both slices are whole vectors.
pub fn cross_entropy(logits: &mut [f32], targets: &[f32]) -> Loss {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, logits: &mut [f32], targets: &[f32]) -> Loss {
        let zero = Lanes::splat(simd, 0.0);
        let (mut sum, mut count) = (zero, zero);
        for (slot, &target) in vectors_mut::<S>(logits).iter_mut().zip(vectors::<S>(targets)) {
            let (logit, target) = (Lanes(simd, *slot), Lanes(simd, target));
            let known = target + 1.0;
            sum = sum + known.if_positive(logit.softplus() - target * logit, zero);
            count = count + known.if_positive(zero + 1.0, zero);
            *slot = known.if_positive(logit.sigmoid() - target, zero).1;
        }
        Loss { sum: sum.sum().into(), weight: count.sum().into() }
    }
    dispatch!(kernel(logits, targets))
}

/// ln(1 + eˣ) of each logit, which is -ln P(0), followed by padding.
pub fn softplus(logits: &[f32], out: &mut Vec<f32>) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, values: &mut [f32]) {
        for slot in vectors_mut::<S>(values) {
            *slot = Lanes(simd, *slot).softplus().1;
        }
    }
    logits.clone_into(out);
    out.resize(padded(logits.len()), 0.0);
    dispatch!(kernel(out));
}
