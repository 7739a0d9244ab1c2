//! All the parameters of a network, in one flat buffer.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::linalg::{Buffer, View, ViewMut, stride_for};

/// An entry (row, column) of a matrix starts uniform within ± this. With `None` it is zero for good.
pub type InitialSpread<'a> = &'a dyn Fn(usize, usize) -> Option<f32>;

/// Where a matrix lies in the parameters, and in their gradient.
#[derive(Debug, Clone, Copy)]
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

/// A tensor under the name that it is stored by, with the rows and columns that are not padding.
pub struct NamedTensor {
    pub name: String,
    pub tensor: Tensor,
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

impl NamedTensor {
    /// Its rows and its columns begin with as many `blocks` of a recurrent layer's `units`, each padded to `width`.
    pub fn new(name: String, tensor: Tensor, blocks: [usize; 2], units: usize, width: usize) -> Self {
        let unpadded = |length, blocks| (0..length).filter(|at| *at >= blocks * width || at % width < units).collect();
        Self { name, tensor, rows: unpadded(tensor.rows, blocks[0]), columns: unpadded(tensor.columns, blocks[1]) }
    }

    /// Where its entries lie in the parameters, row by row.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().flat_map(move |&row| self.columns.iter().map(move |&column| self.tensor.index(row, column)))
    }
}

/// A network's parameters before training. The default one only places tensors, for values that come from a file.
#[derive(Default)]
pub struct TensorLayout {
    pub length: usize,
    pub(super) values: Vec<f32>,
    /// 1 for a parameter, 0 for padding and for a connection that does not exist.
    pub(super) trainable: Vec<f32>,
    pub(super) rng: Option<ChaCha8Rng>,
}

impl TensorLayout {
    pub fn new(seed: u64) -> Self {
        Self { rng: Some(crate::seed::stream(seed, 0)), ..Self::default() }
    }

    /// Adds a matrix.
    pub fn tensor(&mut self, rows: usize, columns: usize, spread: InitialSpread) -> Tensor {
        let tensor = Tensor { offset: self.length, rows, columns, stride: stride_for(columns) };
        self.length += rows * tensor.stride;
        let Some(rng) = &mut self.rng else { return tensor };
        for (row, column) in itertools::iproduct!(0..rows, 0..tensor.stride) {
            let spread = if column < columns { spread(row, column) } else { None };
            self.values.push(spread.map_or(0.0, |spread| spread * rng.random_range(-1.0..1.0)));
            self.trainable.push(f32::from(spread.is_some()));
        }
        tensor
    }

    /// Sets one entry's starting value.
    pub fn set(&mut self, tensor: Tensor, row: usize, column: usize, value: f32) {
        if self.rng.is_some() {
            self.values[tensor.index(row, column)] = value;
        }
    }
}

/// A network's trained parameters.
pub type Parameters = Buffer;
