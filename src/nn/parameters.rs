//! All the parameters of a network, in one flat buffer.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::linalg::{Buffer, View, ViewMut, stride_for};

/// Where a matrix lies in the parameters, and in their gradient.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Tensor {
    pub offset: usize,
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl Tensor {
    #[inline]
    pub fn view<'a>(&self, parameters: &'a [f32]) -> View<'a> {
        let Self { offset, rows, columns, stride } = *self;
        View { values: &parameters[offset..][..rows * stride], rows, columns, stride }
    }

    #[inline]
    pub fn view_mut<'a>(&self, parameters: &'a mut [f32]) -> ViewMut<'a> {
        let Self { offset, rows, columns, stride } = *self;
        ViewMut { values: &mut parameters[offset..][..rows * stride], rows, columns, stride }
    }

    #[inline]
    pub fn index(&self, row: usize, column: usize) -> usize {
        self.offset + row * self.stride + column
    }
}

/// A network's parameters before training.
pub struct TensorLayout {
    pub(super) values: Vec<f32>,
    /// 1 for a parameter, 0 for padding and for a connection that does not exist.
    pub(super) trainable: Vec<f32>,
    rng: ChaCha8Rng,
}

impl TensorLayout {
    pub fn new(seed: u64) -> Self {
        Self { values: Vec::new(), trainable: Vec::new(), rng: crate::seed::stream(seed, 0) }
    }

    /// Adds a matrix. An entry starts uniform within ± its `spread`; with `None` it is zero for good.
    pub fn tensor(&mut self, rows: usize, columns: usize, spread: &dyn Fn(usize, usize) -> Option<f32>) -> Tensor {
        let tensor = Tensor { offset: self.values.len(), rows, columns, stride: stride_for(columns) };
        for row in 0..rows {
            for column in 0..tensor.stride {
                let spread = if column < columns { spread(row, column) } else { None };
                self.values.push(spread.map_or(0.0, |spread| spread * self.rng.random_range(-1.0..1.0)));
                self.trainable.push(f32::from(spread.is_some()));
            }
        }
        tensor
    }

    /// Sets one entry's starting value.
    pub fn set(&mut self, tensor: Tensor, row: usize, column: usize, value: f32) {
        self.values[tensor.index(row, column)] = value;
    }
}

/// A network's trained parameters.
pub type Parameters = Buffer;
