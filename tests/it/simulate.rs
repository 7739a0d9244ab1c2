use serde_json::json;

use crate::support::Scratch;

#[test]
fn every_cohort_is_a_panel_that_needs_no_flags() {
    let scratch = Scratch::new();
    for (cohort, hidden) in
        [("icu", &["severity"][..]), ("linear", &["u"]), ("autoregressive", &["z"]), ("tumour", &[])]
    {
        let truth = scratch.json(&format!("simulate {cohort} -o {cohort} --patients 40 --counterfactual-patients 2"));
        let summary = scratch.json(&format!("inspect {cohort}/panel.parquet"));
        assert_eq!([&summary["patients"], &summary["rows"]], [40, truth["rows"].as_u64().unwrap()]);
        assert_eq!(summary["unused_columns"], json!(hidden));
        let rows = |name| scratch.read_table(&format!("{cohort}/{name}.parquet")).batch.num_rows();
        assert_eq!(rows("truth"), rows("plans") * if cohort == "icu" { 4 } else { 1 });
    }
}

#[test]
fn the_seed_decides_the_output_and_the_thread_count_does_not() {
    let scratch = Scratch::new();
    let run = |folder: &str, flags: &str| {
        scratch.ok(&format!("simulate icu -o {folder} --patients 100 --plan natural --truth-patients 500 {flags}"));
        ["panel.parquet", "truth.parquet", "truth.json"]
            .map(|name| std::fs::read(scratch.path(folder).join(name)).unwrap())
    };
    let first = run("a", "--threads 1");
    assert!(first == run("b", "--threads 3"));
    assert!(first[0] != run("c", "--seed 1")[0]);
}

#[test]
fn bad_settings_are_refused_and_leave_nothing() {
    let scratch = Scratch::new();
    scratch.fails("simulate icu -o out --persistence 1.5", 2, &["persistence", "0 to 1"]);
    scratch.fails("simulate linear -o out --effects 1,0", 2, &["loadings", "one for each"]);
    scratch.fails("simulate icu -o out --plan natural --eligible map<65", 2, &["`map`", "mbp"]);
    scratch.fails("simulate icu -o out --plan natural --eligible mbp<-900 --truth-patients 100", 2, &["origin"]);
    scratch.fails("simulate icu -o out --patients 9000000", 2, &["limit"]);
    assert!(!scratch.path("out").exists());
}
