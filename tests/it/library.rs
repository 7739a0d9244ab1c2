//! The library without files: screens, pages, and cancelling.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use deconf::{
    Absence, AttentionSettings, Check, EffectSettings, Error, FindingCode, FitSettings, Output, Panel, PaperSettings,
    Progress, Result, Roles, ScreenRun, ScreenSettings, Setting, Silent, SimulateSettings, Simulator, Table,
};

use crate::support::{Scratch, assert_mentions};

fn cohort(patients: usize) -> Panel {
    let settings = SimulateSettings { patients, counterfactual_patients: 0, ..Default::default() };
    deconf::simulate(Simulator::Linear, &settings).unwrap().panel
}

fn table(panel: &Panel) -> Table {
    Table::new("cohort", panel.batch().clone())
}

/// A front end with a spelling of its own.
struct Keywords;

impl Progress for Keywords {
    fn spell(&self, setting: &Setting) -> String {
        format!("{}={}", setting.key, setting.value.as_deref().unwrap_or("…"))
    }
}

#[test]
fn a_screen_in_memory_is_that_of_the_command() {
    let (scratch, panel) = (Scratch::new(), cohort(100));
    panel.write(Output::file(&scratch.path("panel.parquet"), false).unwrap()).unwrap();
    scratch.write("truth.csv", "cause,effect\nx1,y\n");
    scratch.ok("screen panel.parquet --truth truth.csv -o graph");

    let truth = scratch.read_table("truth.csv");
    let screen = deconf::screen(table(&panel), &ScreenRun::default(), Some(&truth), &Silent).unwrap();
    assert_eq!(screen.truth.as_ref().unwrap().all.recall, 1.0);
    assert_eq!(deconf::to_json("screen", &screen).unwrap(), scratch.read("graph/screen.json"));
    assert_eq!(screen.page(&Silent), scratch.read("graph/report.html"));
    assert_eq!(screen.dot(), scratch.read("graph/screen.dot"));
}

#[test]
fn errors_and_pages_of_a_screen_name_settings_as_the_caller_does() {
    let panel = cohort(20);
    let bare = Table { metadata: None, ..table(&panel) };
    let error = deconf::screen(bare.clone(), &ScreenRun::default(), None, &Silent).unwrap_err();
    assert_mentions(&error.spelled(|setting| Keywords.spell(setting)), &["cohort: give id=…", "or series=…"]);

    let roles = Roles { covariates: vec!["x*".into()], ..Default::default() };
    let run = ScreenRun { series: true, roles, screen: ScreenSettings::paper(), ..Default::default() };
    let page = deconf::screen(bare, &run, None, &Silent).unwrap().page(&Keywords);
    assert_mentions(&page, &["<code>resamples=…</code>"]);
}

#[test]
fn a_model_and_its_effects_give_their_pages() {
    let (panel, mut settings) = (cohort(100), FitSettings { estimators: Vec::new(), ..Default::default() });
    settings.factor.substitutes = 0;
    let model = deconf::fit(&panel, &settings, &Keywords).unwrap();
    let finding = model.checks.findings.iter().find(|finding| finding.check == Check::Model).unwrap();
    assert_eq!((finding.code, model.checks.no_model), (Some(FindingCode::NoModel), Some(Absence::NotWanted)));
    let page = model.page(&panel.summary(), &Keywords);
    assert_mentions(&page, &["<!doctype html>", "100 patients", "Temporal structure", "<code>substitutes=1</code>"]);

    let effects = deconf::effect(&model, &panel, &EffectSettings::default(), &Silent).unwrap().effects;
    assert_mentions(&effects.page(), &["<!doctype html>", "Population effects", "100 patients", "<svg"]);
}

#[test]
fn the_demo_gives_the_page_that_it_wrote() {
    let scratch = Scratch::new();
    let demo = deconf::demo(0, Output::folder(&scratch.path("demo"), "demo", false).unwrap(), &Silent).unwrap();
    assert_mentions(&demo.page(), &["beside the truth", "The question"]);
    assert_eq!(demo.page(), scratch.read("demo/report.html"));
}

/// Cancels as soon as a stage has begun.
struct CancelAt {
    stage: &'static str,
    began: OnceLock<Instant>,
}

impl Progress for CancelAt {
    fn start(&self, stage: &str, _: u64) {
        assert!(!self.is_cancelled(), "`{stage}` began after the cancel");
        if stage == self.stage {
            self.began.get_or_init(Instant::now);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.began.get().is_some()
    }
}

/// The call must stop within the stage that is cancelled. The time allows for a busy machine.
#[track_caller]
fn assert_stops<T>(stage: &'static str, call: impl FnOnce(&dyn Progress) -> Result<T>) {
    let progress = CancelAt { stage, began: OnceLock::new() };
    let error = call(&progress).err();
    assert!(matches!(error, Some(Error::Cancelled)), "{stage}: {error:?}");
    assert!(progress.began.get().unwrap().elapsed() < Duration::from_secs(10), "{stage}");
}

#[test]
fn a_cancel_stops_a_screen() {
    let panel = cohort(300);
    // These networks would train for minutes.
    let attention = AttentionSettings { epochs: 100_000, ..Default::default() };
    for screen in [ScreenSettings::default(), ScreenSettings { attention, ..ScreenSettings::paper() }] {
        let run = ScreenRun { screen, ..Default::default() };
        assert_stops("screen", |progress| deconf::screen(table(&panel), &run, None, progress));
    }
}

#[test]
fn a_cancel_stops_a_fit_in_its_screen_and_in_its_checks() {
    let panel = cohort(100);
    for stage in ["screen", "checks"] {
        assert_stops(stage, |progress| deconf::fit(&panel, &FitSettings::default(), progress));
    }
}

#[test]
fn a_cancel_stops_the_experiments_within_a_fit() {
    let (scratch, mut fit) = (Scratch::new(), FitSettings::default());
    (fit.factor.network.epochs, fit.factor.network.patience) = (Some(1000), Some(0));
    let output = || Output::folder(&scratch.path("out"), "experiment", false).unwrap();
    assert_stops("ablation", |progress| deconf::ablation(None, &fit, 1, output(), progress));
    let settings = PaperSettings { fit, ..Default::default() };
    assert_stops("fits", |progress| deconf::paper_experiment(&settings, output(), progress));
    assert!(!scratch.path("out").exists());
}
