//! Matrices, vector instructions, products, and the one Gram kernel.

mod block;
mod gemm;
mod gram;
mod matrix;
pub mod simd;
mod symmetric;

pub use block::{Block, Buffer, View, ViewMut, stride_for};
pub use gemm::{Onto, add_transposed_product, dots, multiply};
pub use gram::Gram;
pub use matrix::{Matrix, copy_short};
pub use symmetric::{Cholesky, dot, symmetric_eigen};
