//! The fit report and the plot of forecasts.

use std::process::Command;

use deconf::{Edge, Node, Screen, SeriesRole, Silent};
use itertools::Itertools;
use rand::RngExt;

use crate::support::{Scratch, assert_mentions, outside_data};

/// Fits a small cohort whose names and ids would show if they were taken for markup or leaked.
fn fitted(treatments: &str) -> Scratch {
    let scratch = Scratch::new();
    let row = |(id, time): (usize, usize)| {
        let mixed = (id * 7919 + time * 104_729 + id * time * 31) % 101;
        let lab = if mixed % 3 == 0 { String::new() } else { mixed.to_string() };
        format!("stay-{id},{time},{},{},{lab},{}\n", mixed % 2, usize::from(mixed % 5 == 0), 60 + mixed % 17)
    };
    let rows: String = itertools::iproduct!(0..80, 0..8).map(row).collect();
    scratch.write("panel.csv", format!("id,time,<i>drug,fluid,<img/src=x>,pressure&co\n{rows}"));
    scratch.write(
        "fit.toml",
        "horizon = 2\n[factor.network]\nepochs = 7\n[rmsn]\nmembers = 1\n[rmsn.network]\nepochs = 5",
    );
    scratch.ok(&format!(
        "fit panel.csv -o model --config fit.toml --id id --time time --treatments {treatments} \
         --covariates <img/src=x> --outcomes pressure&co --outcome-timing before"
    ));
    scratch
}

#[test]
fn the_report_has_every_part_and_no_patient() {
    let page = fitted("<i>drug,fluid").read("model/report.html");
    let in_order = [
        "Too few patients to tell",
        "What to try next",
        "Missing values",
        "Treatments over time",
        "Dependence left between treatments",
        "Predictive p-values over time",
        "<b>Calibration",
        "<b>Overlap",
        "Balance before and after weighting",
        "Weights by step",
        "Error on test patients",
        "coefficients for the next step",
        "Learning curves",
        "7 epochs at most",
    ];
    assert_mentions(&page, &in_order);
    assert!(in_order.map(|part| page.find(part)).is_sorted());
    let coefficients = &page[page.find("Error on test patients").unwrap()..page.find("Learning curves").unwrap()];
    assert_mentions(coefficients, &["too small to trust"]);
    for unwanted in ["stay-", "<i>", "<img", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn with_one_treatment_the_report_says_what_is_missing() {
    let page = fitted("fluid").read("model/report.html");
    assert_mentions(&page, &["No substitute confounder was inferred", "<b>Overlap", "without substitutes"]);
    assert!(!page.contains("Predictive p-values") && !page.contains("We inferred"));
}

#[test]
fn predict_plots_the_chosen_units() {
    let scratch = fitted("<i>drug,fluid");
    let predict = "predict model panel.csv -o out.csv --plan 'dry: fluid=0' --plan 'wet: fluid=1'";
    scratch.fails(&format!("{predict} --plot plot.png"), 2, &[".html or .svg"]);
    scratch.fails(&format!("{predict} --plot plot.svg --plot-ids stay-99"), 1, &["no unit stay-99"]);
    assert!(!scratch.path("out.csv").exists() && !scratch.path("plot.svg").exists());

    scratch.ok(&format!("{predict} --plot plot.svg --plot-ids stay-7,stay-31 --origin all"));
    let picture = scratch.read("plot.svg");
    assert_mentions(&picture, &["Unit stay-7, from row 7", "Unit stay-31, from row 7", "plan dry", "plan wet"]);
    assert!(picture.starts_with("<svg") && picture.matches("Unit stay").count() == 2 && !picture.contains("<i>"));

    scratch.ok(&format!("{predict} --plot plot.html --origin 3 --all --force"));
    let page = scratch.read("plot.html");
    assert_mentions(&page, &["Too few patients to tell", "from row 3", "observed later", "R-MSN with substitutes"]);
    assert_eq!(page.matches("Unit stay").count(), 4);
}

/// A failure to lay out a graph would fail a whole fit.
#[test]
fn any_graph_is_drawn_whole() {
    let mut rng = crate::support::stream(0, 0);
    for _ in 0..300 {
        let names = (0..rng.random_range(2..30)).map(|index| format!("series {index}")).collect_vec();
        let pairs = (0..rng.random_range(1..=30)).map(|_| {
            let cause = rng.random_range(0..names.len());
            (cause, (cause + rng.random_range(1..names.len())) % names.len())
        });
        let edges = pairs.unique().map(|(cause, effect)| Edge {
            cause: names[cause].clone(),
            effect: names[effect].clone(),
            delay: 1,
            delay_time: "6 h".into(),
            delays: vec![1],
            score: 0.5,
            validation: 0.5,
            stability: None,
            directed: cause % 5 > 0,
        });
        let node =
            |name: &String| Node { name: name.clone(), role: SeriesRole::Covariate, skipped: None, skip_reason: None };
        let screen = Screen { nodes: names.iter().map(node).collect(), edges: edges.collect(), ..Screen::default() };
        let drawing = screen.page(&Silent);
        // Two edges with no direction between one pair are one line.
        let lines = screen.edges.iter().unique_by(|Edge { cause, effect, directed, .. }| {
            if *directed || cause < effect { (cause, effect, *directed) } else { (effect, cause, false) }
        });
        assert_eq!(drawing.matches(">6 h</text>").count(), lines.count());
        assert!(!drawing.contains("NaN"));
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn the_report_of_the_icu_extract_says_that_it_is_too_small() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "fit '{}' -o model --id stay_id --group subject_id --time time --outcome-timing before --statics age,sex \
         --treatments antibiotic,vasopressor,ventilation --outcomes mbp,spo2,wbc \
         --covariates heart_rate,sbp,resp_rate,temperature,creatinine,platelets,lactate",
        outside_data("icu-extract/mimic-iv-6h.csv")
    ));
    assert_mentions(&scratch.read("model/report.html"), &["too small to trust", "Predictive p-values over time"]);
    assert!(scratch.read_json("model/checks.json")["steps"].as_array().unwrap().len() > 5);
}

/// Opens the report in frames as wide as a phone and a desk, and writes down what the browser made of each.
const VIEWER: &str = r#"<!doctype html><link rel="icon" href="data:,"><pre></pre><script>
function look(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  const drawn = [...page.querySelectorAll(".plot > svg")]
    .filter(plot => plot.getBBox().width > 0 && plot.clientWidth > 200);
  const facts = {
    drawn: drawn.length > 10 && drawn.length == page.querySelectorAll(".plot").length,
    fits: root.scrollWidth <= root.clientWidth,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    active: page.querySelectorAll("script, object, [src], [href]:not([href^='#'], [href^='data:'])").length,
  };
  document.querySelector("pre").append(`${frame.width}: ${JSON.stringify(facts)}\n`);
}
</script>
<iframe width="360" src="model/report.html" onload="look(this)"></iframe>
<iframe width="1200" src="model/report.html" onload="look(this)"></iframe>"#;

#[test]
#[ignore = "needs Chromium on the PATH, or named by DECONF_CHROMIUM"]
fn the_report_renders_in_a_browser_and_requests_nothing() {
    let scratch = fitted("<i>drug,fluid");
    scratch.write("viewer.html", VIEWER);
    let mut browser = Command::new(std::env::var_os("DECONF_CHROMIUM").unwrap_or("chromium".into()));
    browser
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"])
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(format!("--user-data-dir={}", scratch.path("profile").display()))
        .arg(scratch.path("viewer.html"));
    // Chromium refuses to start as root with its sandbox on.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&scratch.path("viewer.html").metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    let output = browser.output().expect("Chromium starts");
    let facts = r#"{"drawn":true,"fits":true,"requests":0,"active":0}"#;
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &[&format!("360: {facts}"), &format!("1200: {facts}")]);
    // The page's policy blocks any request, and the console then says so; it also reports malformed SVG.
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(!log.contains(":CONSOLE"), "{log}");
}
