//! `experiment ablation`: the factor model and two lesser ones, checked on the same patients.

use std::path::Path;

use crate::error::{Error, Result, require, require_within};
use crate::factor::checks::{self, CheckUnits};
use crate::factor::{Ablation, AblationVariant, Absence, FactorModel, VariantResult};
use crate::io::Output;
use crate::model::FitSettings;
use crate::panel::{Cohort, Encoder, Panel};
use crate::progress::{Progress, Quiet};
use crate::report::ablation_page;
use crate::simulate::{SimulateSettings, Simulator, simulate};

/// Runs the ablation for `seeds` seeds from that of the settings on, and writes `ablation.json` and `report.html`.
/// Without a panel file, each seed gets its own draw of the paper's simulation.
pub fn ablation(
    panel: Option<&Path>,
    settings: &FitSettings,
    seeds: usize,
    output: Output,
    progress: &dyn Progress,
) -> Result<Ablation> {
    settings.check()?;
    require_within("seeds", seeds, 1, 1000)?;
    require(settings.factor.substitutes > 0, "factor.substitutes", 0, "1 or more for an ablation")?;
    let given = panel.map(|path| Panel::read(path, &settings.roles)).transpose()?;
    let seeds: Vec<u64> = (0..seeds as u64).map(|index| settings.seed.wrapping_add(index)).collect();
    let mut runs = AblationVariant::ALL.map(|variant| (variant, Vec::new()));
    progress.start("ablation", (seeds.len() * runs.len()) as u64);
    let quiet = &Quiet(progress);
    for &seed in &seeds {
        let simulation = SimulateSettings { seed, counterfactual_patients: 0, ..SimulateSettings::default() };
        let panel = match &given {
            Some(panel) => panel,
            None => &simulate(Simulator::Autoregressive, &simulation)?.panel,
        };
        let data = Encoder::fit(panel, &settings.split, seed)?.encode(panel)?;
        if let Some(reason) = Absence::of(&data, settings.factor.substitutes) {
            return Err(Error::data(format!("{}: there is no factor model to ablate: {reason}", panel.source)));
        }
        let units = CheckUnits::by_split(&data);
        for (variant, runs) in &mut runs {
            let (factor, _) = FactorModel::fit(&Cohort::new(&data, quiet), &variant.of(&settings.factor), seed)?;
            let inference = factor.infer(&data, quiet)?;
            runs.push(checks::run(&data, Some(&inference), &units, &settings.checks, seed, quiet)?);
            progress.step(1)?;
        }
    }
    let variants = runs.iter().map(|(variant, runs)| VariantResult::new(*variant, runs)).collect();
    let ablation = Ablation { seeds, settings: AblationVariant::Lstm.of(&settings.factor), variants };
    output.write_json("ablation.json", &ablation)?;
    output.write("report.html", ablation_page(&ablation))?;
    output.commit()?;
    Ok(ablation)
}
