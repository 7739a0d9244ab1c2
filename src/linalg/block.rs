//! Aligned, padded storage for activations.

use std::ops::{Deref, DerefMut, Range};

use super::simd::{LANES, padded};

/// Numbers that start on a cache line, so that no vector load straddles two.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    length: usize,
}

impl Buffer {
    pub fn zeros(length: usize) -> Self {
        let storage = vec![0.0; length + LANES];
        let start = storage.as_ptr().align_offset(LANES * size_of::<f32>()) % LANES;
        Self { storage, start, length }
    }

    pub fn from_slice(values: &[f32]) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from_slice(self)
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.length]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.length]
    }
}

/// The distance between rows. Long rows get an odd number of vectors, so that a column does not fall in one cache set.
pub fn stride_for(columns: usize) -> usize {
    let stride = padded(columns.max(1));
    if stride.is_multiple_of(8 * LANES) { stride + LANES } else { stride }
}

/// A reusable matrix whose rows are whole vectors.
#[derive(Debug, Default)]
pub struct Block {
    values: Buffer,
    columns: usize,
    stride: usize,
}

impl Block {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: Buffer::zeros(rows * stride_for(columns)), columns, stride: stride_for(columns) }
    }

    /// Makes room for `rows` rows. Their contents may be left over from earlier use at the same width.
    pub fn resize(&mut self, rows: usize, columns: usize) {
        let stride = stride_for(columns);
        if self.values.len() < rows * stride {
            self.values = Buffer::zeros((rows + rows / 4) * stride);
        } else if columns != self.columns {
            // Padding is multiplied by zero weights, which would not cancel a NaN left there.
            self.values.fill(0.0);
        }
        (self.columns, self.stride) = (columns, stride);
    }

    pub fn resize_zeroed(&mut self, rows: usize, columns: usize) {
        self.resize(rows, columns);
        self.values[..rows * self.stride].fill(0.0);
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.stride..][..self.columns]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.stride..][..self.columns]
    }

    #[inline]
    pub fn view(&self, rows: Range<usize>) -> View<'_> {
        let values = &self.values[rows.start * self.stride..rows.end * self.stride];
        View { values, rows: rows.len(), columns: self.columns, stride: self.stride }
    }

    #[inline]
    pub fn view_mut(&mut self, rows: Range<usize>) -> ViewMut<'_> {
        let values = &mut self.values[rows.start * self.stride..rows.end * self.stride];
        ViewMut { values, rows: rows.len(), columns: self.columns, stride: self.stride }
    }
}

/// Some rows of a block or a tensor.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl<'a> View<'a> {
    #[inline]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.columns]
    }

    /// Some of its rows.
    pub fn part(self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.stride..rows.end * self.stride], rows: rows.len(), ..self }
    }
}

/// Some rows of a block or a tensor, to write to.
pub struct ViewMut<'a> {
    pub values: &'a mut [f32],
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}
