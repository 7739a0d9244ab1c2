//! Run-time choice of vector instructions, and arithmetic on vectors.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use pulp::{Arch, Simd};

/// Rows are padded to a multiple of this many numbers, the widest vector.
pub const LANES: usize = 16;

/// `length` rounded up to whole vectors.
pub const fn padded(length: usize) -> usize {
    length.next_multiple_of(LANES)
}

/// The best instruction set of this processor, or the one that `DECONF_SIMD` names (`avx2` or `scalar`).
pub static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("DECONF_SIMD").as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Calls `kernel(simd, arguments..)`, compiled for [`ARCH`]. The kernel and all that it calls on vectors must be
/// `#[inline(always)]`, or they are compiled without the wide instructions.
macro_rules! dispatch {
    ($kernel:ident($($argument:expr),* $(,)?)) => {
        match *$crate::linalg::simd::ARCH {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => pulp::Simd::vectorize(simd, #[inline(always)] || $kernel(simd, $($argument),*)),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => pulp::Simd::vectorize(simd, #[inline(always)] || $kernel(simd, $($argument),*)),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(simd) => pulp::Simd::vectorize(simd, #[inline(always)] || $kernel(simd, $($argument),*)),
            _ => $kernel(pulp::Scalar::new(), $($argument),*),
        }
    };
}
pub(crate) use dispatch;

/// A slice as whole vectors.
#[inline(always)]
pub fn vectors<S: Simd>(values: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(values).0
}

/// A mutable slice as whole vectors.
#[inline(always)]
pub fn vectors_mut<S: Simd>(values: &mut [f32]) -> &mut [S::f32s] {
    S::as_mut_simd_f32s(values).0
}

/// A vector of numbers with the usual operators.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd>(pub S, pub S::f32s);

macro_rules! operator {
    ($operator:ident, $method:ident, $intrinsic:ident) => {
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$intrinsic(self.1, other.1))
            }
        }
        impl<S: Simd> $operator<f32> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
        impl<S: Simd> $operator<Lanes<S>> for f32 {
            type Output = Lanes<S>;
            #[inline(always)]
            fn $method(self, other: Lanes<S>) -> Lanes<S> {
                Lanes::splat(other.0, self).$method(other)
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// `self * factor + term`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    /// `positive` in the lanes above zero, `otherwise` in the rest, NaN included.
    #[inline(always)]
    pub fn if_positive(self, positive: Self, otherwise: Self) -> Self {
        let simd = self.0;
        Self(simd, simd.select_f32s(simd.greater_than_f32s(self.1, simd.splat_f32s(0.0)), positive.1, otherwise.1))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// Coefficients from the highest power down.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut value = Self::splat(self.0, coefficients[0]);
        for &coefficient in &coefficients[1..] {
            value = value.mul_add(self, Self::splat(self.0, coefficient));
        }
        value
    }

    /// A rational approximation, within 1e-6 everywhere.
    #[inline(always)]
    pub fn tanh(self) -> Self {
        let simd = self.0;
        let x =
            Self(simd, simd.min_f32s(simd.splat_f32s(TANH_LIMIT), simd.max_f32s(simd.splat_f32s(-TANH_LIMIT), self.1)));
        let square = x * x;
        x * square.polynomial(TANH_NUMERATOR) / square.polynomial(TANH_DENOMINATOR)
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let half = Self::splat(self.0, 0.5);
        (self * half).tanh().mul_add(half, half)
    }

    /// ln(1 + eˣ), as max(x, 0) - ln σ(|x|); σ(|x|) lies in [0.5, 1], where the atanh series of ln converges fast.
    #[inline(always)]
    pub fn softplus(self) -> Self {
        let likelier = self.abs().sigmoid();
        let s = (1.0 - likelier) / (1.0 + likelier);
        let series = (s * s).polynomial([2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
        s.mul_add(series, self.if_positive(self, Self::splat(self.0, 0.0)))
    }
}

// A minimax fit of tanh(x) / x in x², on [0, TANH_LIMIT].
const TANH_LIMIT: f32 = 7.8;
const TANH_NUMERATOR: [f32; 5] = [1.560505e-8, 2.2136419e-5, 3.5854336e-3, 1.3455938e-1, 1.0];
const TANH_DENOMINATOR: [f32; 5] = [8.6665193e-7, 3.4344613e-4, 2.6216399e-2, 4.6789268e-1, 1.0];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activations_match_the_standard_library() {
        for step in -3000..=3000 {
            let x = f64::from(step) / 100.0;
            let lanes = Lanes::splat(pulp::Scalar::new(), x as f32);
            assert!((f64::from(lanes.tanh().1) - x.tanh()).abs() < 1e-6, "tanh({x})");
            assert!((f64::from(lanes.sigmoid().1) - 1.0 / (1.0 + (-x).exp())).abs() < 1e-6, "sigmoid({x})");
            assert!((f64::from(lanes.softplus().1) - x.exp().ln_1p()).abs() < 3e-6, "softplus({x})");
        }
    }
}
