//! Lung tumour growth under chemotherapy and radiotherapy (Geng et al. 2017, as used by Lim et al. 2018).

use std::f64::consts::PI;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::mechanism::ColumnRole::*;
use super::mechanism::{ChartLayout, Hazards, Mechanism, normal};
use super::settings::TumourSettings;
use crate::stats::{normal_cdf, normal_quantile};

const FATAL_DIAMETER: f64 = 13.0;
const CAPACITY_DIAMETER: f64 = 30.0;
const CELLS_PER_CM3: f64 = 5.8e8;
const WINDOW_DAYS: usize = 15;
const MEAN_RADIO_RESPONSE: f64 = 0.0398;
const MEAN_CHEMO_RESPONSE: f64 = 0.028;
/// Stages I, II, IIIA, IIIB and IV: patients observed, mean and deviation of the log diameter, and the largest diameter.
const STAGES: [[f64; 4]; 5] = [
    [1432.0, 1.72, 4.70, 5.0],
    [128.0, 1.96, 1.63, 13.0],
    [1306.0, 1.91, 9.40, 13.0],
    [7248.0, 2.76, 6.87, 13.0],
    [12840.0, 3.86, 8.82, 13.0],
];

#[derive(Clone)]
pub(super) struct TumourState {
    kind: u8,
    growth: f64,
    radio_response: f64,
    chemo_response: f64,
    volume: f64,
    concentration: f64,
    /// The diameters of the last days, as a ring.
    diameters: [f64; WINDOW_DAYS],
    day: usize,
}

fn volume(diameter: f64) -> f64 {
    PI / 6.0 * diameter.powi(3)
}

impl Mechanism for TumourSettings {
    type State = TumourState;

    fn layout(&self) -> ChartLayout {
        let columns = vec![Static.column("patient_type"), Outcome.column("volume").unit("cm³")];
        let layout = ChartLayout::new(columns, vec!["chemo".into(), "radio".into()], 60);
        ChartLayout { step_seconds: Some(86_400.0), ..layout }
    }

    fn admit(&self, steps: usize, rng: &mut ChaCha8Rng) -> (TumourState, usize) {
        let &[_, mean, deviation, largest] =
            STAGES.choose_weighted(rng, |stage| stage[0]).expect("counts are positive");
        let share_below = |diameter: f64| normal_cdf((diameter.ln() - mean) / deviation);
        let share = rng.random_range(share_below(0.3)..share_below(largest));
        let (radio_response, growth) = loop {
            let (first, second) = (normal(rng), normal(rng));
            let correlated = 0.87 * first + (1.0_f64 - 0.87 * 0.87).sqrt() * second;
            let pair = (MEAN_RADIO_RESPONSE + 0.168 * first, 7e-5 + 7.23e-3 * correlated);
            if pair.0 > 0.0 && pair.1 > 0.0 {
                break pair;
            }
        };
        let kind = rng.random_range(1..=3);
        let patient = TumourState {
            kind,
            growth,
            radio_response: radio_response + 0.1 * MEAN_RADIO_RESPONSE * f64::from(kind == 1),
            chemo_response: MEAN_CHEMO_RESPONSE * (1.0 + 0.1 * f64::from(kind == 3)) + 0.0007 * normal(rng),
            volume: volume((mean + deviation * normal_quantile(share)).exp()),
            concentration: 0.0,
            diameters: [0.0; WINDOW_DAYS],
            day: 0,
        };
        (patient, steps)
    }

    fn record(&self, p: &TumourState, row: &mut [f64]) {
        row.copy_from_slice(&[f64::from(p.kind), p.volume]);
    }

    fn log_odds(&self, p: &TumourState, _: usize, _: &[bool]) -> f64 {
        if p.day == 0 {
            return f64::NEG_INFINITY;
        }
        let recent = p.diameters.iter().sum::<f64>() / p.day.min(WINDOW_DAYS) as f64;
        self.gamma * (recent / FATAL_DIAMETER - 0.5)
    }

    fn advance(&self, p: &mut TumourState, given: &[bool], rng: &mut ChaCha8Rng, outcomes: &mut [f64]) -> Hazards {
        let (noise, luck) = (0.01 * normal(rng), rng.random::<f64>());
        // The row that shows death or recovery is the patient's last, and the volume stays there.
        let over = p.volume == 0.0 || p.volume >= volume(FATAL_DIAMETER);
        p.diameters[p.day % WINDOW_DAYS] = (6.0 / PI * p.volume).cbrt();
        p.day += 1;
        if !over {
            p.concentration = p.concentration / 2.0 + 5.0 * f64::from(given[0]);
            let dose = 2.0 * f64::from(given[1]);
            let killed = p.chemo_response * p.concentration + p.radio_response * (dose + dose * dose / 10.0);
            let next = p.volume * (1.0 + p.growth * (volume(CAPACITY_DIAMETER) / p.volume).ln() - killed + noise);
            p.volume = if luck < (-CELLS_PER_CM3 * next).exp() { 0.0 } else { next.min(volume(FATAL_DIAMETER)) };
        }
        outcomes[0] = p.volume;
        Hazards { dropout: f64::from(over), ..Hazards::default() }
    }
}
