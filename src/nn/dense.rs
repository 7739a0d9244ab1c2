//! Fully connected layers without an activation.

use super::parameters::{InitialSpread, Tensor, TensorLayout};
use crate::linalg::{Block, Onto, View, ViewMut, add_transposed_product, dots, multiply};

/// `output = input · weights + bias`.
#[derive(Debug, Clone, Copy)]
pub struct Dense {
    pub weights: Tensor,
    pub bias: Tensor,
}

impl Dense {
    /// `spread` is by input, then output. Biases start at zero.
    pub fn new(layout: &mut TensorLayout, inputs: usize, outputs: usize, spread: InitialSpread) -> Self {
        Self { weights: layout.tensor(inputs, outputs, spread), bias: layout.tensor(1, outputs, &|_, _| Some(0.0)) }
    }

    pub fn inputs(&self) -> usize {
        self.weights.rows
    }

    pub fn outputs(&self) -> usize {
        self.weights.columns
    }

    pub fn forward(&self, parameters: &[f32], input: View, output: ViewMut) {
        multiply(output, Onto::Row(self.bias.view(parameters).values), input, self.weights.view(parameters));
    }

    /// Adds these rows' share to the gradient of the layer's parameters.
    pub fn backward(&self, gradient: &mut [f32], input: View, output_gradient: View) {
        add_transposed_product(self.weights.view_mut(gradient), input, output_gradient);
        let ones = View { values: &[1.0], rows: input.rows, columns: 1, stride: 0 };
        add_transposed_product(self.bias.view_mut(gradient), ones, output_gradient);
    }

    /// The first `leading` rows of the weights, transposed: what carries a gradient back to those inputs.
    pub fn transposed<'a>(&self, parameters: &[f32], leading: usize, room: &'a mut Block) -> View<'a> {
        room.resize(self.outputs(), leading);
        let (source, target) = (self.weights.view(parameters), room.view_mut(0..self.outputs()));
        for (column, line) in target.values.chunks_exact_mut(target.stride).enumerate() {
            for (value, row) in line[..leading].iter_mut().zip(source.values.chunks_exact(source.stride)) {
                *value = row[column];
            }
            line[leading..].fill(0.0);
        }
        room.view(0..self.outputs())
    }
}

/// A fully connected layer with few outputs. Its weights have a row per output, so that none of its work is padding.
#[derive(Debug, Clone, Copy)]
pub struct Narrow {
    pub weights: Tensor,
    pub bias: Tensor,
}

impl Narrow {
    /// As [`Dense::new`].
    pub fn new(layout: &mut TensorLayout, inputs: usize, outputs: usize, spread: InitialSpread) -> Self {
        let weights = layout.tensor(outputs, inputs, &|output, input| spread(input, output));
        Self { weights, bias: layout.tensor(1, outputs, &|_, _| Some(0.0)) }
    }

    pub fn outputs(&self) -> usize {
        self.weights.rows
    }

    pub fn forward(&self, parameters: &[f32], input: View, output: ViewMut) {
        let output = ViewMut { columns: self.outputs(), ..output };
        dots(output, Onto::Row(self.bias.view(parameters).values), &[(input, self.weights.view(parameters))]);
    }

    /// As [`Dense::backward`]. The weights carry a gradient back to the inputs as they are.
    pub fn backward(&self, gradient: &mut [f32], input: View, output_gradient: View) {
        add_transposed_product(self.weights.view_mut(gradient), output_gradient, input);
        for (output, bias) in self.bias.view_mut(gradient).values[..self.outputs()].iter_mut().enumerate() {
            *bias +=
                (0..input.rows).map(|row| output_gradient.values[row * output_gradient.stride + output]).sum::<f32>();
        }
    }
}
