//! A methods text with the run's real settings.

use itertools::Itertools;

use crate::factor::Memory;
use crate::model::{FitSettings, Manifest, Model};
use crate::nn::NetworkSettings;
use crate::outcome::Estimator;
use crate::panel::{OutcomeTiming, Summary, describe_seconds};
use crate::report::toolkit::Page;
use crate::report::toolkit::format::{and_list, count, plural};

pub(super) fn add_section(page: &mut Page, model: &Model, cohort: &Summary) {
    let Manifest { program_version, input_checksum, settings, .. } = &model.manifest;
    let section = page.section("Methods").paragraph(data(model, cohort));
    for paragraph in [screen(model), factor_model(model), outcome_models(settings)].into_iter().flatten() {
        section.paragraph(paragraph);
    }
    section.paragraph(format!(
        "The analysis used deconf {program_version} with seed {}. A causal reading assumes consistency, positivity, \
         and no confounding beyond what was adjusted for; the last cannot be verified from the data.",
        settings.seed
    ));
    if !cohort.provenance.is_empty() {
        section.heading("Where the data came from").list(&cohort.provenance);
    }
    section.heading("To repeat this fit");
    section.paragraph(format!("`manifest.json` has every setting. The panel's checksum is `{input_checksum}`."));
}

fn data(model: &Model, cohort: &Summary) -> String {
    let roles = &cohort.roles;
    let step = cohort.step_seconds.map_or(String::new(), |seconds| format!(" of {}", describe_seconds(seconds)));
    let [units, rows, patients] = [cohort.units, cohort.rows, cohort.patients].map(count);
    let units = if units == patients { String::new() } else { format!(" in {units} units") };
    let mut text = format!("We analysed {rows} time steps{step}{units} of {patients} patients.");
    let mut name = |one: &str, many: &str, names: Vec<&String>| match names.len() {
        0 => {}
        1 => text += &format!(" The {one} was {}.", and_list(names)),
        _ => text += &format!(" The {many} were {}.", and_list(names)),
    };
    name("treatment", "treatments", roles.treatments.iter().collect());
    name("outcome", "outcomes", roles.outcomes.iter().chain(&roles.event).collect());
    name("competing event", "", roles.competing.iter().collect());
    name("time-varying covariate", "time-varying covariates", roles.covariates.iter().collect());
    name("baseline covariate", "baseline covariates", roles.statics.iter().collect());
    if !roles.outcomes.is_empty() {
        let timing = if roles.outcome_timing == Some(OutcomeTiming::After) { "after" } else { "before" };
        let used = if roles.no_outcome_history { "were not" } else { "were" };
        text += &format!(
            " Outcomes were measured {timing} each step's treatment, and past outcomes {used} used as covariates."
        );
    }
    if cohort.columns.iter().any(|column| column.missing > 0.0) {
        text += " Missing covariates were carried forward, with an indicator of measurement and the time since the \
                 last one, and set to the training median before the first; missing outcomes were not imputed as \
                 targets.";
    }
    let splits = model.metrics.splits.iter().map(|size| format!("{} ({})", size.split.name(), count(size.patients)));
    text + &format!(" Patients were split at random into {} sets.", and_list(splits).replace("train ", "training "))
}

fn screen(model: &Model) -> Option<String> {
    model.screen.as_ref()?;
    let dropped = match model.metrics.pruned.as_slice() {
        [] => "No covariate was dropped".to_owned(),
        names => format!("We dropped {} as unrelated to the treatments and outcomes", and_list(names)),
    };
    Some(format!(
        "We screened the training patients for delayed links with a method based on TCDF (Nauta, Bucur and Seifert, \
         MAKE 2019), and took the lags of the regressions from it. {dropped}."
    ))
}

/// The settings in a manifest have nothing left open.
fn trained(network: &NetworkSettings) -> String {
    let stopping = if network.patience == Some(0) { "" } else { " at most, keeping the best on the validation set" };
    let [units, batch, epochs] = [network.units, network.batch, network.epochs].map(Option::unwrap_or_default);
    let [dropout, rate] = [network.dropout, network.learning_rate].map(Option::unwrap_or_default);
    format!(
        "{units} hidden units, dropout {dropout}, Adam with a learning rate of {rate}, batches of {batch}, {epochs} \
         epochs{stopping}"
    )
}

fn factor_model(model: &Model) -> Option<String> {
    let FitSettings { factor, checks, .. } = &model.manifest.settings;
    let lagged = &model.lagged_inputs()?;
    let mut read = vec!["the substitute".to_owned(), "the current covariates".to_owned()];
    if factor.heads_see_last_treatments {
        read.push("the previous treatments".into());
    }
    if !lagged.is_empty() {
        read.push(format!(
            "the last {} values of those that a first fit overlooked ({})",
            factor.lags,
            and_list(lagged)
        ));
    }
    let network = match factor.memory {
        Memory::Lstm => "An LSTM read the earlier covariates and treatments",
        Memory::Mlp => "A feed-forward network read the previous step",
    };
    let heads = if factor.shared_head { "one shared head" } else { "separate heads" };
    let (size, draws, training, read) = (factor.substitutes, factor.draws, trained(&factor.network), and_list(read));
    let (patients, replicas) = (count(model.checks.patients), checks.replicas);
    let (verdict, headline) = (model.checks.verdict, model.checks.headline.to_lowercase());
    Some(format!(
        "We inferred a {size}-dimensional substitute confounder at each step with the Time Series Deconfounder (Bica, \
         Alaa and van der Schaar, ICML 2020). {network} ({training}), and {heads} predicted the treatments from {read}. \
         The substitute was the mean of {draws} dropout draws. On {patients} held-out patients we ran predictive checks \
         ({replicas} replicas) and tested calibration and whether the history predicted the residuals; we also tested for \
         correlation between the treatments' residuals, clustered by patient. The verdict was “{verdict}” ({headline})."
    ))
}

fn outcome_models(settings: &FitSettings) -> Option<String> {
    let FitSettings { estimators, horizon, weights, rmsn, factor, .. } = settings;
    let ensemble = rmsn.members.filter(|&count| count > 1).map(|count| format!("; the mean of {count} such networks"));
    let describe = |estimator: &Estimator| match estimator {
        Estimator::Msm => "a marginal structural model with logistic propensities (Robins, Hernán and Brumback, \
                           Epidemiology 2000)"
            .to_owned(),
        Estimator::Rmsn => format!(
            "a recurrent marginal structural network (Lim, Alaa and van der Schaar, NeurIPS 2018; {}{})",
            trained(&rmsn.network),
            ensemble.as_deref().unwrap_or_default(),
        ),
    };
    estimators.first()?;
    let truncation = match 100.0 * (1.0 - weights.truncate.unwrap_or(1.0)) {
        0.0 => "were not truncated".to_owned(),
        share => format!("were truncated by {share:.2}% at each end"),
    };
    let (steps, models) = (plural(*horizon, "step"), and_list(estimators.iter().sorted().dedup().map(describe)));
    let both = if factor.substitutes > 0 { ", with and without the substitute" } else { "" };
    let treatments = if weights.joint { "the joint treatments" } else { "the treatments, taken as independent" };
    let sees_origin = weights.stabilise_on_origin && estimators.contains(&Estimator::Rmsn);
    let origin = if sees_origin { " and, for the network, the history at the origin" } else { "" };
    Some(format!(
        "We forecast outcomes up to {steps} ahead with {models}{both}. Stabilised inverse-probability weights covered \
         {treatments}, and, where these varied, staying under observation and having the outcome measured; they \
         {truncation}. Their numerators conditioned on earlier treatments{origin}. Prediction intervals were \
         calibrated on the validation set by conformal prediction, under the treatments really given."
    ))
}
