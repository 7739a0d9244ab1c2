//! A question, resolved against a panel: origins, plans, outcomes and model terms.

use std::sync::Arc;

use itertools::Itertools;

use super::course::{Course, Intervention};
use super::features::{Features, standardised};
use super::history::{History, earlier_treatments};
use super::population::Population;
use super::settings::{Formula, Formulas, MAX_HORIZON};
use super::subgroups::subgroups;
use super::targets::{LaterEvents, Measured, Series, Target, chosen_outcomes};
use super::terms::Terms;
use super::window::{Fate, Origins, Slot, Window, comes_first};
use super::{AfterEvent, EffectOrigin, EffectSettings, FlowStep, wording};
use crate::error::{Error, Result};
use crate::history::Lag;
use crate::linalg::Matrix;
use crate::panel::{Encoded, Panel};
use crate::plan::{Plan, Reading, Rule};

/// Treatments are held as the bits of one number.
const MOST_TREATMENTS: usize = 64;
const USUAL_HORIZON: usize = 5;
/// The most expected values that the iterated regressions may hold: about 8 GB.
const MOST_CELLS: f64 = 2e9;

/// The terms of each model. Learned models share theirs.
pub struct FeatureSets {
    pub treatment: Arc<Features>,
    pub censoring: Arc<Features>,
    pub measurement: Arc<Features>,
    pub outcome: Arc<Features>,
    pub baseline: Option<Features>,
}

/// Everything that the estimators share, whatever they adjust for.
pub struct Study<'a> {
    pub panel: &'a Panel,
    pub encoded: &'a Encoded,
    pub settings: &'a EffectSettings,
    /// Per unit, the treatments that were on before its first row.
    pub earlier: Vec<u64>,
    pub start: Option<EffectOrigin>,
    pub flow: Vec<FlowStep>,
    pub window: Window,
    /// The plans asked for, and then the natural course if it is not among them.
    pub plans: Vec<Plan>,
    /// For each plan, the one that it is compared with.
    pub references: Vec<Option<usize>>,
    pub courses: Vec<Course>,
    pub interventions: Vec<Intervention>,
    /// All origins first, then the subgroups.
    pub populations: Vec<Population>,
    pub has_events: bool,
    /// Whether an outcome recorded in the step of an event counts like any other, as it does if events are drop-out.
    pub sees_leavers: bool,
    pub outcomes: Vec<Measured>,
    pub later_events: Option<LaterEvents>,
    pub series: Vec<Series>,
    pub targets: Vec<Target>,
    pub features: FeatureSets,
    /// By slot, standardised.
    pub substitutes: Option<Matrix>,
    pub warnings: Vec<String>,
}

impl<'a> Study<'a> {
    pub fn new(
        panel: &'a Panel,
        encoded: &'a Encoded,
        substitutes: Option<&Matrix>,
        lags: &[Lag],
        settings: &'a EffectSettings,
    ) -> Result<Self> {
        let (names, roles) = (&encoded.treatment_names, panel.roles());
        let has_events = roles.event.is_some() || roles.competing.is_some();
        let chosen = chosen_outcomes(panel, encoded, settings)?;
        let (mut plans, mut references) = plans(names, settings)?;
        let asked = plans.len();
        if !plans.iter().any(Plan::is_natural) {
            plans.push(Plan::natural(names));
            references.push(None);
        }
        let eligible = settings.eligible.as_deref().map(Rule::parse).transpose()?;
        let earlier = earlier_treatments(panel);
        let mut history = History::new(panel, &earlier);
        plans.iter().flat_map(Plan::rules).chain(&eligible).try_for_each(|rule| history.admit_rule(rule))?;
        names.iter().try_for_each(|name| history.admit(&Reading::previous(name)))?;
        refuse_unanswerable(panel, settings, has_events && !chosen.is_empty())?;

        let start = settings.origin.or((settings.plans.is_empty() && eligible.is_none()).then_some(EffectOrigin::All));
        let mut origins = Origins::select(&encoded.units, start, eligible.as_ref(), &history)?;
        let mut warnings = vec![];
        let horizon = horizon(encoded, settings, &plans, &chosen, &origins, &mut warnings)?;
        let needed = horizon + usize::from(encoded.outcome_in_next_row && !chosen.is_empty());
        origins.drop_late(&encoded.units, needed)?;
        let window = origins.window(encoded, &earlier, horizon, settings.folds, settings.seed);
        let precedes_events = |&outcome: &usize| comes_first(encoded, &window, outcome, &|slot| slot.fate.is_event());
        let sees_leavers = settings.after_event == Some(AfterEvent::Hypothetical)
            && !chosen.is_empty()
            && chosen.iter().all(precedes_events);
        let steps = if settings.steps.is_empty() {
            (1..=horizon).collect_vec()
        } else {
            settings.steps.iter().copied().sorted().dedup().collect()
        };
        refuse_too_large(encoded, &window, plans.len(), steps.len(), chosen.len())?;

        let mut interventions = vec![Intervention::default()];
        let courses = plans
            .iter()
            .map(|plan| Course::new(plan, names.len(), &window, &history, &mut interventions))
            .try_collect()?;
        let mut populations =
            vec![Population { name: String::new(), origins: window.origins.clone(), plans: (0..asked).collect() }];
        populations.extend(subgroups(&window, &mut history, settings, names, asked)?);
        let planned = interventions.iter().fold(0, |set, own| set | own.set);
        let learned = Features::learned(encoded, lags, &window, planned);
        let features = FeatureSets::new(Terms { panel, window: &window, history }, learned, &settings.models)?;
        let substitutes = substitutes.filter(|matrix| matrix.columns() > 0).map(|matrix| by_slot(matrix, &window));
        let mut study = Self {
            panel,
            encoded,
            settings,
            earlier,
            start,
            flow: origins.flow,
            window,
            plans,
            references,
            courses,
            interventions,
            populations,
            has_events,
            sees_leavers,
            outcomes: vec![],
            later_events: None,
            series: vec![],
            targets: vec![],
            features,
            substitutes,
            warnings,
        };
        chosen.into_iter().try_for_each(|outcome| study.add_outcome(outcome, &steps))?;
        study.add_events(&steps)?;
        if study.targets.is_empty() {
            return Err(Error::data(format!("{}: {}", panel.source, study.warnings.join(" "))));
        }
        Ok(study)
    }

    /// Every treatment, as bits.
    pub fn all_treatments(&self) -> u64 {
        u64::MAX >> (MOST_TREATMENTS - self.encoded.treatment_names.len())
    }

    /// Whether the unit was there to be measured after the slot's treatment.
    #[inline]
    pub fn outcome_exists(&self, slot: &Slot) -> bool {
        match slot.fate {
            Fate::Continues => true,
            Fate::Censored => !self.encoded.outcome_in_next_row,
            Fate::Event | Fate::Competing => self.sees_leavers,
            Fate::Lost => false,
        }
    }
}

/// The slots' rows of a matrix that has the panel's, standardised.
fn by_slot(matrix: &Matrix, window: &Window) -> Matrix {
    let column = |column| window.slots.iter().map(|slot| f64::from(matrix[(slot.row as usize, column)])).collect();
    standardised(window.slots.len(), &(0..matrix.columns()).map(column).collect_vec(), matrix.columns())
}

fn refuse_too_large(encoded: &Encoded, window: &Window, plans: usize, steps: usize, outcomes: usize) -> Result<()> {
    const EVENT_SERIES: usize = 3;
    let rows_on = |&origin: &u32| {
        let slot = &window.slots[origin as usize];
        window.horizon.min(encoded.units.rows(slot.unit as usize).end - slot.row as usize)
    };
    let origins = window.origins.len();
    let per_step = window.origins.iter().map(rows_on).sum::<usize>() + 2 * origins * plans;
    if per_step as f64 * (steps * (outcomes + EVENT_SERIES)) as f64 > MOST_CELLS {
        return Err(Error::usage(format!(
            "{origins} origins by {steps} steps are too many to hold; name the steps that you need with `--steps`"
        )));
    }
    Ok(())
}

fn refuse_unanswerable(panel: &Panel, settings: &EffectSettings, leaves_outcomes: bool) -> Result<()> {
    let filters = &panel.metadata.later_filters;
    if !filters.is_empty() && !settings.allow_later_filters {
        return Err(Error::data(format!(
            "{}: the cohort was cut on facts from after time zero ({}). Patients then had to survive to be in it, \
             which biases effects (immortal time). Convert without those filters and use `--eligible`, or accept \
             the bias with `--allow-later-filters`",
            panel.source,
            filters.join("; ")
        )));
    }
    if leaves_outcomes && settings.after_event.is_none() {
        return Err(Error::usage(format!(
            "a measurement after {} does not exist, so say what you mean with `--after-event`:\n  \
             present       the mean among those still present\n  \
             last          each unit keeps its last value\n  \
             NUMBER        each counts with this value (or two, as in 0,100: after the event, and the competing one)\n  \
             hypothetical  as if nobody had left\n\
             or ask for the risks alone with `--outcomes {}`",
            wording::events(panel.roles()),
            panel.roles().event.iter().chain(&panel.roles().competing).take(1).join("")
        )));
    }
    let has_events = panel.roles().event.is_some() || panel.roles().competing.is_some();
    if has_events && !settings.models.baseline.is_empty() {
        return Err(Error::usage("`models.baseline` is for panels without events; leave it out"));
    }
    Ok(())
}

/// The plans and each one's reference. With none given, each treatment off and then on.
fn plans(treatments: &[String], settings: &EffectSettings) -> Result<(Vec<Plan>, Vec<Option<usize>>)> {
    if !(1..=MOST_TREATMENTS).contains(&treatments.len()) {
        return Err(Error::data(format!("`effect` takes 1 to {MOST_TREATMENTS} treatments, not {}", treatments.len())));
    }
    if settings.plans.is_empty() {
        let plan =
            |index: usize| (Plan::single(treatments, index / 2, index % 2 == 1), (index % 2 == 1).then(|| index - 1));
        return Ok((0..2 * treatments.len()).map(plan).unzip());
    }
    let plans = Plan::parse_all(&settings.plans, treatments)?;
    Ok(plans.into_iter().enumerate().map(|(index, plan)| (plan, (index > 0).then_some(0))).unzip())
}

fn horizon(
    encoded: &Encoded,
    settings: &EffectSettings,
    plans: &[Plan],
    outcomes: &[usize],
    origins: &Origins,
    warnings: &mut Vec<String>,
) -> Result<usize> {
    let (reach, last_step) = (origins.reach(&encoded.units), settings.steps.iter().copied().max());
    if let Some(step) = last_step.filter(|&step| step > reach) {
        return Err(Error::data(format!("no unit has {step} steps from its origin on; the most is {reach}")));
    }
    if let Some(horizon) = settings.horizon.or(last_step) {
        warnings.extend((horizon > reach).then(|| {
            format!("No unit has more than {reach} steps from its origin on, so the horizon is {reach}, not {horizon}.")
        }));
        return Ok(horizon.min(reach));
    }
    if settings.plans.is_empty() {
        return Ok(1);
    }
    let first_seen = outcomes.iter().filter_map(|&outcome| origins.first_measured_step(encoded, outcome));
    Ok(plans.iter().map(Plan::steps).chain(first_seen).fold(USUAL_HORIZON, usize::max).min(reach).min(MAX_HORIZON))
}

impl FeatureSets {
    fn new(mut terms: Terms, learned: Features, models: &Formulas) -> Result<Self> {
        let baseline = Formula { terms: models.baseline.clone(), per_step: false };
        let baseline = (!baseline.terms.is_empty()).then(|| terms.features(&baseline)).transpose()?;
        let learned = Arc::new(learned);
        let mut features = |formula: &Option<Formula>| match formula {
            Some(formula) => terms.features(formula).map(Arc::new),
            None => Ok(learned.clone()),
        };
        Ok(Self {
            treatment: features(&models.treatment)?,
            censoring: features(&models.censoring)?,
            measurement: features(&models.measurement)?,
            outcome: features(&models.outcome)?,
            baseline,
        })
    }
}
