//! `weights.safetensors`: the networks' parameters, by name and without padding.

use std::collections::HashMap;

use candle_core::{Device, Tensor};

use super::v2::Checked;
use crate::history::NetworkFeatures;
use crate::nn::{LstmShape, MlpShape, NamedTensor, Parameters, TensorLayout};

#[derive(Default)]
pub struct StoredTensors(pub(super) HashMap<String, Tensor>);

impl StoredTensors {
    pub fn parse(bytes: &[u8]) -> Checked<Self> {
        Ok(Self(candle_core::safetensors::load_buffer(bytes, &Device::Cpu)?))
    }

    pub fn into_bytes(self) -> Checked<Vec<u8>> {
        Ok(safetensors::serialize(self.0, None)?)
    }

    pub(super) fn add(&mut self, tensors: Vec<NamedTensor>, parameters: &[f32]) {
        for tensor in tensors {
            let values = tensor.places().map(|place| parameters[place]).collect();
            let stored = Tensor::from_vec(values, (tensor.rows.len(), tensor.columns.len()), &Device::Cpu);
            self.0.insert(tensor.name, stored.expect("there is a value for each place"));
        }
    }

    pub(super) fn get(&self, name: &str) -> Checked<&Tensor> {
        let tensor = self.0.get(name).filter(|tensor| tensor.elem_count() > 0);
        Ok(tensor.ok_or_else(|| format!("it has no tensor `{name}`"))?)
    }

    /// The shape of a stored recurrent network. Which connections exist matters only in training.
    pub(super) fn shape(
        &self,
        prefix: &str,
        features: &NetworkFeatures,
        feedback: usize,
        outputs: usize,
    ) -> Checked<(LstmShape, MlpShape<'static>)> {
        let units = self.get(&format!("{prefix}.lstm.gates.bias"))?.elem_count().div_ceil(4);
        let (read, head_units) = self.get(&format!("{prefix}.heads.hidden.weights"))?.dims2()?;
        let hidden_inputs = read.saturating_sub(if feedback > 0 { feedback } else { units }).min(features.heads.len());
        let heads = MlpShape { hidden_inputs, ..MlpShape::full(features.heads.len(), head_units, outputs) };
        Ok((LstmShape { inputs: features.layer.len(), units, feedback }, heads))
    }

    /// Takes out the parameters of a layout.
    pub(super) fn take(&mut self, tensors: Vec<NamedTensor>, layout: &TensorLayout) -> Checked<Parameters> {
        for NamedTensor { name, rows, columns, .. } in &tensors {
            let (found, due) = (self.get(name)?.dims(), [rows.len(), columns.len()]);
            if found != due {
                return Err(format!("tensor `{name}` has the shape {found:?}, not {due:?}").into());
            }
        }
        let mut parameters = Parameters::zeros(layout.length);
        for tensor in &tensors {
            let values: Vec<f32> = self.get(&tensor.name)?.flatten_all()?.to_vec1()?;
            if !values.iter().all(|value| value.is_finite()) {
                return Err(format!("tensor `{}` has values that are not finite", tensor.name).into());
            }
            tensor.places().enumerate().for_each(|(at, place)| parameters[place] = values[at]);
            self.0.remove(&tensor.name);
        }
        Ok(parameters)
    }
}
