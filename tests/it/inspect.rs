//! `deconf inspect`: roles, validation and the summary.

use deconf::{OutcomeTiming, Output, Panel, PanelMetadata, Roles};
use serde_json::json;

use crate::support::{Scratch, WARD_ROLES, assert_mentions, outside_data, ward_csv};

const ROLES: &str = "--id id --time t --treatments a --outcomes y --outcome-timing after";

fn with_panel(text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.csv", text);
    scratch
}

#[test]
fn the_summary_has_the_figures_of_a_small_panel() {
    let scratch = with_panel("id,t,a,y,x,stay_length\nb,6,1,4,,2\na,0,0,1,5,3\na,12,0,,,3\na,6,1,2,,3\nb,0,1,9,,2\n");
    let summary = scratch.json(&format!("inspect p.csv {ROLES} --covariates x"));
    assert_eq!(
        [&summary["patients"], &summary["rows"], &summary["step"]],
        [&json!(2), &json!(5), &json!({"number": 6.0})]
    );
    let treatment = json!({"name": "a", "share_of_rows": 0.6, "share_of_units": 1.0, "starts": 1, "stops": 1});
    assert_eq!(summary["treatments"], json!([treatment]));
    // R: quantile(c(1, 2, 4, 9))
    let spread = json!({"min": 1.0, "lower_quartile": 1.75, "median": 3.0, "upper_quartile": 5.25, "max": 9.0});
    assert_eq!(summary["columns"][0]["spread"], spread);
    assert_eq!([&summary["columns"][1]["missing"], &summary["columns"][1]["never_measured"]], [0.8, 0.5]);
    assert_eq!(summary["unused_columns"], json!(["stay_length"]));
    assert_eq!(summary["steps"], json!([]), "two units' treatments are not shown by step");
    assert_mentions(&scratch.ok(&format!("inspect p.csv {ROLES}")).stdout, &["2 units, 5 rows", "x, stay_length"]);
}

#[test]
fn bad_rows_are_refused_with_their_unit_and_time() {
    let cases: [(&str, &str, &[&str]); 15] = [
        ("7,1,0,1,0\n7,1,1,2,0", "", &["unit 7", "duplicate", "time 1", "rows 1 and 2"]),
        ("7,0,0,1,0\n7,1,0,1,0\n7,3,1,2,0", "", &["unit 7", "gap between time 1 and time 3", "add a row"]),
        ("7,0,0,1,0\n7,2,0,1,0\n7,5,1,2,0", "", &["unit 7", "uneven"]),
        ("7,0,0.4,1,0", "", &["`a`, unit 7, time 0", "`0.4` is not binary", "dose"]),
        ("7,0,1,1,0\n7,1,,1,0", "", &["`a`, unit 7, time 1", "missing"]),
        ("7,0,1,-inf,0", "", &["`y`, unit 7, time 0", "infinite"]),
        ("7,0,1,9.97e36,0", "", &["`y`, unit 7, time 0", "past the limit"]),
        ("7,0,1,1,0\n,1,1,1,0", "", &["`id`, data row 2", "missing"]),
        ("1.10,0,1,1,0\n1.1,1,1,1,0", "", &["`id`", "rounded"]),
        ("7,0,1,1,0\n7,,1,1,0", "", &["`t`, data row 2", "missing"]),
        ("7,0,1,1,0\n7,1,1,1,1", "--statics x", &["`x`, unit 7, time 1", "changes"]),
        ("7,0,1,1,0\n7,1,1,1,1", "--group x", &["unit 7", "one patient"]),
        ("7,0,1,1,1\n7,1,1,1,1", "--event x", &["`x`, unit 7, time 0", "later rows"]),
        ("7,0,1,1,0", "--covariates xx", &["no column `xx`", "did you mean `x`"]),
        ("7,0,1,1,0", "--covariates lab*", &["`lab*`", "matches no column"]),
    ];
    for (rows, flags, phrases) in cases {
        let scratch = with_panel(&format!("id,t,a,y,x\n{rows}\n"));
        scratch.fails(&format!("inspect p.csv {ROLES} {flags}"), 1, &[&["p.csv"], phrases].concat());
    }
}

#[test]
fn what_is_never_guessed_must_be_given() {
    let scratch = with_panel("id,t,a,y\n1,0,0,1\n1,1,1,2\n");
    scratch.fails("inspect p.csv", 2, &["--id", "--treatments", "the columns are `id`, `t`"]);
    scratch.fails("inspect p.csv --id id --time t --treatments a --outcomes y", 2, &["--outcome-timing"]);
    scratch.fails(&format!("inspect p.csv {}", ROLES.replace("--time t", "")), 2, &["unit 1", "--time"]);
    scratch.fails(&format!("inspect p.csv {ROLES} --covariates y"), 2, &["`y` is in both --outcomes and --covariates"]);
}

#[test]
fn a_pattern_takes_the_columns_that_have_no_other_role() {
    let scratch = with_panel(",id,t,a,y,Lab Na,lab_k,label\n0,1,0,0,1,2,3,4\n1,1,1,1,2,2,3,4\n");
    let covariates =
        |list| scratch.json(&format!("inspect p.csv {ROLES} --covariates {list}"))["roles"]["covariates"].take();
    assert_eq!(covariates("lab_*"), json!(["Lab Na", "lab_k"]));
    assert_eq!(covariates("t,*"), json!(["t", "Lab Na", "lab_k", "label"]));
}

#[test]
fn a_word_among_numbers_is_an_error_unless_the_column_is_called_categorical() {
    for (cells, stray) in [(["1.5", "clotted", "2"], "clotted"), (["?", "?", "2"], "?"), (["3", "no", "1"], "no")] {
        let [first, second, third] = cells;
        let scratch = with_panel(&format!("id,t,a,y,x\n1,0,0,1,{first}\n1,1,1,2,{second}\n1,2,1,2,{third}\n"));
        let command = format!("inspect p.csv {ROLES} --covariates x");
        scratch.fails(&command, 1, &["`x`, unit 1", &format!("`{stray}` is not a number"), "--categorical"]);
        assert_eq!(scratch.json(&format!("{command} --categorical x"))["roles"]["categorical"], json!(["x"]));
    }
}

#[test]
fn a_missing_event_on_a_last_row_is_not_event_free() {
    let scratch = with_panel("id,t,a,dead,home\n1,0,0,NA,0\n1,1,1,1,0\n2,0,1,NA,1\n3,0,0,0,NA\n4,0,1,NA,0\n");
    let summary = scratch.json("inspect p.csv --id id --time t --treatments a --event dead --competing home");
    assert_eq!(summary["endings"], json!({"event": 1, "competing": 1, "censored": 1, "unknown": 1}));
}

#[test]
fn what_stops_a_fit_is_a_warning_to_inspect() {
    let scratch = with_panel("id,t,a,y\n1,0,0,\n1,1,0,\n");
    let phrases = ["treatment `a` never varies", "outcome `y` is never measured"];
    assert_mentions(&scratch.ok(&format!("inspect p.csv {ROLES}")).stderr, &phrases);
    scratch.fails(&format!("fit p.csv -o model {ROLES}"), 1, &phrases[..1]);
}

#[test]
fn flags_override_the_config_which_overrides_the_stored_roles() {
    let scratch = with_panel(&ward_csv());
    let names = |list: &str| list.split(',').map(str::to_owned).collect();
    let roles = Roles {
        id: Some("stay".into()),
        group: Some("patient".into()),
        time: Some("time".into()),
        treatments: names("drug,fluid"),
        outcomes: names("pressure,lactate"),
        covariates: names("heart_rate"),
        outcome_timing: Some(OutcomeTiming::Before),
        ..Roles::default()
    };
    let store = |name, metadata| {
        let panel = Panel::from_batch(scratch.read_table("p.csv").batch, metadata).unwrap();
        panel.write(Output::file(&scratch.path(name), false).unwrap()).unwrap();
    };
    store("p.parquet", PanelMetadata { roles, ..PanelMetadata::default() });
    assert_eq!(scratch.json("inspect p.parquet")["patients"], 40);
    assert_eq!(scratch.json("inspect p.parquet --group ''")["patients"], 80);

    scratch.write("c.toml", "seed = 3\n[roles]\ntreatments = ['fluid']\noutcomes = ['lactate']\n");
    let roles = scratch.json("inspect p.parquet --config c.toml --outcomes heart_rate")["roles"].take();
    assert_eq!([&roles["treatments"], &roles["outcomes"]], [&json!(["fluid"]), &json!(["heart_rate"])]);
    assert_eq!(roles["covariates"], json!(["pressure", "lactate"]), "the former outcomes are still adjusted for");
}

#[test]
fn a_bad_key_in_the_config_is_named() {
    let scratch = with_panel(&ward_csv());
    for (config, phrase) in [
        ("[roles]\ntreatmnets = ['drug']", "unknown key `roles.treatmnets`; did you mean `treatments`?"),
        ("validation = 0.2", "unknown key `validation`; did you mean `split.validation`?"),
        ("[split]\ntest = 'half'", "`split.test`: invalid type"),
        ("[split", "line 1"),
    ] {
        scratch.write("c.toml", config);
        scratch.fails(&format!("fit p.csv -o model --config c.toml {WARD_ROLES}"), 2, &["c.toml", phrase]);
    }
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let rows: String = (0..10_001).map(|time| format!("1,{time},0,1\n")).collect();
    with_panel(&format!("id,t,a,y\n{rows}")).fails(&format!("inspect p.csv {ROLES}"), 1, &["unit 1", "limit of 10000"]);
    let rows: String = (0..101).map(|time| format!("1,{time},0,1,note {time}\n")).collect();
    let scratch = with_panel(&format!("id,t,a,y,x\n{rows}"));
    scratch.fails(&format!("inspect p.csv {ROLES} --covariates x"), 1, &["`x` has 101 categories"]);
    with_panel(&"x,".repeat(5_001)).fails(&format!("inspect p.csv {ROLES}"), 1, &["5000 columns"]);
}

#[test]
fn every_command_has_an_example_and_completions() {
    let scratch = Scratch::new();
    let (help, script) = (scratch.ok("--help").stdout, scratch.ok("completions bash").stdout);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line[2..].split(' ').next()).collect();
    assert!(commands.contains(&"inspect"));
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert_mentions(&scratch.ok(&format!("{command} --help")).stdout, &["Example"]);
        assert_mentions(&script, &[&format!("deconf,{command})")]);
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn outside_panels_have_their_documented_sizes() {
    let inspect = |file, roles| Scratch::new().json(&format!("inspect '{}' {roles}", outside_data(file)));
    let icu = inspect(
        "icu-extract/mimic-iv-6h.csv",
        "--id stay_id --group subject_id --time time --treatments vasopressor --outcomes mbp --outcome-timing before",
    );
    assert_eq!([&icu["rows"], &icu["units"], &icu["patients"]], [1980, 136, 99]);
    let haart = inspect("haartdat/haartdat.csv.gz", "--id patient --time fuptime --treatments haartind --event event");
    assert_eq!([&haart["rows"], &haart["patients"], &haart["endings"]["event"]], [19_175, 1200, 31]);
    let nhefs = inspect("nhefs/nhefs.csv", "--id seqn --treatments qsmk --outcomes wt82_71 --outcome-timing after");
    assert_eq!(((1.0 - nhefs["columns"][0]["missing"].as_f64().unwrap()) * 1629.0).round(), 1566.0);
}
