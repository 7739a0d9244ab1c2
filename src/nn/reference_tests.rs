//! The fused layers against candle's composed operations, and the training loop's promises.

use candle_core::{Device, IndexOp, Tensor as Candle, Var};
use rand::RngExt;

use super::dense::Narrow;
use super::mlp::LEAK;
use super::*;
use crate::linalg::{Block, Matrix};
use crate::seed;

const INPUTS: usize = 3;
const EXTRAS: usize = 2;
const OUTPUTS: usize = 3;

fn value(row: usize, column: usize) -> f32 {
    ((row * 7 + column * 13) as f32 * 0.37).sin()
}

fn target(row: usize, output: usize) -> f32 {
    [0.0, 1.0, 1.0, f32::NAN, 0.0][(row + 2 * output) % 5]
}

fn line(values: impl Iterator<Item = f32>) -> candle_core::Result<Candle> {
    Candle::from_iter(values, &Device::Cpu)?.unsqueeze(0)
}

/// The same network, a sequence and a step at a time, with the masks that the fused pass drew.
fn composed_loss(
    network: &Recurrent,
    parameters: &Candle,
    initial: &Candle,
    spans: &[std::ops::Range<usize>],
    masks: &Block,
) -> candle_core::Result<Candle> {
    let tensor = |at: Tensor| {
        parameters
            .narrow(0, at.offset, at.rows * at.stride)?
            .reshape((at.rows, at.stride))?
            .narrow(1, 0, at.columns)?
            .contiguous()
    };
    let dense = |layer: Dense, input: &Candle| input.matmul(&tensor(layer.weights)?)? + tensor(layer.bias)?;
    let narrow = |layer: Narrow, input: &Candle| input.matmul(&tensor(layer.weights)?.t()?)? + tensor(layer.bias)?;
    let sigmoid = |x: Candle| (x.neg()?.exp()? + 1.0)?.recip();
    let width = network.lstm.width();
    let mut loss = Candle::new(0f32, &Device::Cpu)?;
    for (sequence, span) in spans.iter().enumerate() {
        let masks = line(masks.row(sequence).iter().copied())?;
        let mut state = initial.i((sequence..=sequence, ..width))?;
        let mut cell = initial.i((sequence..=sequence, width..))?;
        let mut fed_back =
            network.lstm.readout.map(|layer| line(std::iter::repeat_n(0.0, layer.outputs()))).transpose()?;
        for row in span.clone() {
            let inputs = line((0..INPUTS).map(|column| value(row, column)))?;
            let joined: Vec<Candle> = [Some(state), fed_back.clone(), Some(inputs)].into_iter().flatten().collect();
            let gates = dense(network.lstm.gates, &Candle::cat(&joined, 1)?)?;
            let gate = |index: usize| gates.narrow(1, index * width, width);
            cell = ((sigmoid(gate(1)?)? * cell)? + (sigmoid(gate(0)?)? * gate(2)?.tanh()?)?)?;
            let hidden = (sigmoid(gate(3)?)? * cell.tanh()?)?;
            state = (&hidden * masks.narrow(1, width, width)?)?;
            let mut output = (hidden * masks.narrow(1, 0, width)?)?;
            if let Some(readout) = network.lstm.readout {
                output = narrow(readout, &output)?.tanh()?;
                fed_back = Some(output.clone());
            }
            let seen = Candle::cat(&[output, line((0..EXTRAS).map(|column| value(row, 9 + column)))?], 1)?;
            let hidden = dense(network.heads.hidden, &seen.narrow(1, 0, network.heads.hidden.inputs())?)?;
            let hidden = hidden.maximum(&(&hidden * f64::from(LEAK))?)?;
            let logits =
                (narrow(network.heads.output, &hidden)? + seen.matmul(&tensor(network.heads.direct)?.t()?)?)?;
            for output in (0..OUTPUTS).filter(|&output| !target(row, output).is_nan()) {
                let logit = logits.i((0, output))?;
                loss = ((loss + (logit.exp()? + 1.0)?.log()?)? - (logit * f64::from(target(row, output)))?)?;
            }
        }
    }
    Ok(loss)
}

fn assert_close(fused: f32, composed: f32, what: &str) {
    assert!((fused - composed).abs() < 2e-4 * (1.0 + composed.abs()), "{what}: {fused} against {composed}");
}

#[test]
fn loss_and_gradients_match_composed_operations() -> candle_core::Result<()> {
    for (units, feedback, separate) in [(20, 2, true), (40, 0, false)] {
        let mut layout = TensorLayout::new(1);
        let heads = MlpShape { hidden_inputs: EXTRAS - 1, separate, ..MlpShape::full(EXTRAS, 7, OUTPUTS) };
        let network = Recurrent::new(&mut layout, LstmShape { inputs: INPUTS, units, feedback }, heads, true);
        let rng = &mut seed::stream(2, 0);
        let parameters: Vec<f32> = layout.trainable.iter().map(|on| on * rng.random_range(-0.4..0.4)).collect();
        let lengths = [3, 9, 1, 6, 6, 2, 8, 7, 5, 4];
        let spans: Vec<_> = lengths.iter().enumerate().map(|(at, length)| 10 * at..10 * at + length).collect();
        let state_size = 2 * network.lstm.width();
        let initial = Matrix::from_fn(spans.len(), state_size, |row, column| 0.5 * value(row, column));

        let (mut pass, mut gradient) = (RecurrentPass::default(), vec![0.0; parameters.len()]);
        let fill = |shift: usize| {
            move |slot: PackedStep, out: &mut [f32]| {
                out.iter_mut().enumerate().for_each(|(at, x)| *x = value(slot.row, shift + at))
            }
        };
        network.load(&mut pass, &spans, &mut fill(0), &mut fill(9));
        (0..spans.len()).for_each(|sequence| pass.initial().row_mut(sequence).copy_from_slice(initial.row(sequence)));
        network.forward(&parameters, &mut pass, Dropout::PerSequence { rate: 0.3, rng });
        let mut targets = |slot: PackedStep, out: &mut [f32]| {
            out.iter_mut().enumerate().for_each(|(at, x)| *x = target(slot.row, at))
        };
        let loss = network.classify(&parameters, &mut pass, Some(&mut gradient), &mut targets);

        let variables = Var::new(parameters.as_slice(), &Device::Cpu)?;
        let initial = Var::from_slice(initial.values(), (spans.len(), state_size), &Device::Cpu)?;
        let composed = composed_loss(&network, &variables, &initial, &spans, &pass.tape.masks)?;
        assert_close(loss.sum as f32, composed.to_scalar()?, "loss");
        let gradients = composed.backward()?;
        let expected: Vec<f32> = gradients.get(&variables).unwrap().to_vec1()?;
        assert!(expected.iter().filter(|value| value.abs() > 1e-3).count() > 1000);
        for index in (0..expected.len()).filter(|&index| layout.trainable[index] > 0.0) {
            assert_close(gradient[index], expected[index], &format!("parameter {index}"));
        }
        for (sequence, expected) in gradients.get(&initial).unwrap().to_vec2::<f32>()?.iter().enumerate() {
            for (&fused, &composed) in pass.initial().row(sequence).iter().zip(expected) {
                assert_close(fused, composed, "initial state");
            }
        }
    }
    Ok(())
}

const SCHEDULE: Schedule =
    Schedule { epochs: 20, batch: 256, learning_rate: 0.01, anneal: true, clip: 5.0, weight_decay: 0.01, patience: 3 };

fn fit_product(schedule: Schedule, scale: f32) -> crate::error::Result<(Matrix, Matrix)> {
    let rng = &mut seed::stream(3, 0);
    let inputs = Matrix::from_fn(3000, 2, |_, _| rng.random_range(-1.5..1.5f32));
    let values = Matrix::from_fn(3000, 1, |row, _| scale * inputs[(row, 0)] * inputs[(row, 1)]);
    let fill = |row: usize, out: &mut [f32]| out.copy_from_slice(inputs.row(row));
    let rows: Vec<u32> = (0..3000).collect();
    let targets = PerceptronTargets { values: &values, logistic: false, offsets: &Matrix::filled(3000, 1, 0.0) };
    let (items, validation) = rows.split_at(2500);
    let training = Training { network: "product", items, validation, schedule, seed: 5, progress: &crate::Silent };
    let network = Perceptron::fit(&inputs, targets, 32, training)?;
    Ok((network.predict(3000, &fill), values))
}

#[test]
fn training_learns_a_product_whatever_the_thread_count() {
    let schedule = Schedule { epochs: 100, batch: 800, learning_rate: 0.03, patience: 20, ..SCHEDULE };
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit_product(schedule, 1.0).unwrap())
    };
    let (fitted, truth) = on(1);
    let error = fitted.values().iter().zip(truth.values()).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / 3000.0;
    assert!(error < 0.01, "mean squared error {error}, against a variance of 0.56");
    assert_eq!(fitted, on(3).0);
}

#[test]
fn divergence_is_an_error() {
    let error = fit_product(SCHEDULE, 1e30).unwrap_err().to_string();
    assert!(error.contains("diverged in epoch 1") && error.contains("learning_rate"), "{error}");
}
