//! The fused network against candle's composed operations, and the attention cut.

use candle_core::{Device, Tensor as Candle, Var};
use rand::RngExt;

use super::*;
use crate::nn::{Backward, Tensor};
use crate::panel::Units;
use crate::screen::ScreenSettings;
use crate::screen::timeline::UnitTimeline;

/// Each unit is padded and convolved by itself, so no window can span two.
fn composed_loss(network: &Convolutions, timeline: &UnitTimeline, parameters: &Candle) -> candle_core::Result<Candle> {
    let (shape, layers) = (network.shape, network.shape.spacings.len());
    let part = |tensor: Tensor, row, column, count| parameters.narrow(0, tensor.index(row, column), count);
    let shares = part(shape.attention, 0, 0, shape.attention.columns)?.exp()?;
    let shares = shares.broadcast_div(&shares.sum_all()?)?;
    let mut loss = Candle::new(0f32, &Device::Cpu)?;
    for span in &timeline.spans {
        let steps = span.positions.len();
        let of = |column: &PaddedColumn| Candle::new(&column.values()[span.positions.clone()], &Device::Cpu);
        let late = |values: &Candle, delay: usize| values.pad_with_zeros(0, delay, 0)?.narrow(0, 0, steps);
        let mut output = part(shape.output, 0, network.channels.len(), 1)?.broadcast_as(steps)?;
        for (index, channel) in network.channels.iter().enumerate() {
            let mut value =
                late(&of(channel.column)?, channel.shift)?.broadcast_mul(&shares.narrow(0, channel.score, 1)?)?;
            for (layer, spacing) in shape.spacings.iter().enumerate() {
                let kernel = |column| part(shape.kernels, index * layers + layer, column, 1);
                let residual = if layer == 0 { value.zeros_like()? } else { value.clone() };
                let mut sum = residual.broadcast_add(&kernel(shape.taps)?)?;
                for tap in 0..shape.taps {
                    sum = (sum + late(&value, tap * spacing)?.broadcast_mul(&kernel(tap)?)?)?;
                }
                value = (sum.relu()? - sum.neg()?.relu()?.broadcast_mul(&kernel(shape.taps + 1)?)?)?;
            }
            output = (output + value.broadcast_mul(&part(shape.output, 0, index, 1)?)?)?;
        }
        let response = of(network.response)?;
        let each = match network.is_binary {
            true => ((output.exp()? + 1.0)?.log()? - (output * response)?)?,
            false => ((output - response)?.sqr()? * 0.5)?,
        };
        loss = (loss + (each * of(network.weights)?)?.sum_all()?)?;
    }
    Ok(loss)
}

#[test]
fn loss_and_gradients_match_candle() -> candle_core::Result<()> {
    let starts = vec![0, 3, 1400, 1401, 1440];
    let units = Units { starts, patient: vec![0, 1, 2, 3], patient_keys: vec![1, 2, 3, 4], endings: Vec::new() };
    for (kernel_size, dilation, hidden_layers, is_binary) in [(4, 4, 0, false), (2, 3, 2, true), (6, 2, 1, false)] {
        let attention = AttentionSettings { kernel_size, dilation, hidden_layers, ..AttentionSettings::default() };
        let timeline =
            UnitTimeline::new(&units, &[0, 1, 2, 3], &ScreenSettings { attention, ..ScreenSettings::paper() }, 3, 0);
        let wave = |speed: f32| timeline.by_step(|step, steps| ((step * step + steps) as f32 * speed).sin());
        let columns = [0.37, 1.1, 2.3, 0.05].map(wave);
        let channels = [(0, 1), (1, 0), (2, 0), (2, 0)].into_iter().zip(&columns);
        let channels = channels.map(|((score, shift), column)| Channel { column, score, shift }).collect();
        let (shape, _) = Architecture::new(&attention, 3, 4, 0);
        let response = &timeline.by_step(|step, _| f32::from(step % 3 == 0));
        let (weights, inside) = (&timeline.by_step(|step, _| (step % 4) as f32), &timeline.by_step(|_, _| 1.0));
        let network =
            Convolutions { shape: &shape, channels, response, weights, inside, is_binary, length: timeline.length };

        let rng = &mut seed::stream(1, 0);
        let parameters = (0..shape.output.index(1, 0)).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
        let mut gradient = vec![0.0; parameters.len()];
        let backward = Some(Backward { gradient: &mut gradient, rng });
        // The short last tile comes between two whole ones, and so finds their leftovers in the scratch memory.
        let scratch = &mut Default::default();
        let earlier = Backward { gradient: &mut parameters.clone(), rng: &mut seed::stream(0, 0) };
        network.loss(&parameters, &[0], Some(earlier), scratch);
        let loss = network.loss(&parameters, &[1, 0], backward, scratch);

        let variable = Var::new(&parameters[..], &Device::Cpu)?;
        let expected = composed_loss(&network, &timeline, &variable)?;
        assert!((loss.sum / f64::from(expected.to_scalar::<f32>()?) - 1.0).abs() < 1e-4);
        let expected: Vec<f32> = expected.backward()?.get(&variable).unwrap().to_vec1()?;
        assert!(expected.iter().filter(|value| value.abs() > 0.1).count() > 20);
        for (index, (found, expected)) in gradient.iter().zip(expected).enumerate() {
            assert!((found - expected).abs() < 2e-3 * (1.0 + expected.abs()), "{index}: {found} against {expected}");
        }
    }
    Ok(())
}

#[test]
fn the_cut_is_the_largest_gap_that_is_allowed() {
    assert_eq!(candidates(&[0.9, 1.2, 1.0, 3.0]), [3, 1], "with few series, all above 1");
    assert_eq!(candidates(&[9.0, 3.0, 2.9, 1.1, 1.0, 0.9, 0.8, 0.7]), [0, 1, 2], "not the first gap");
    assert_eq!(candidates(&[5.0, 4.9, 4.5, 4.4, 4.3, 4.2, 0.1, 0.0]), [0, 1], "not in the second half");
    assert_eq!(candidates(&[0.5, 0.9, 2.0, -3.0, -3.1, -3.2, -4.0, -5.0]), [2], "not below 1");
}
