//! What MIMIC's tables do to a careless reader. With 6-hour steps, row t has the measurements of the hours 6t to
//! 6t + 6, and the treatments of the 6 hours after that.

use serde_json::json;

use super::hospital::{Converted, Hospital, NONE, gzip};
use crate::support::assert_mentions;

#[test]
fn measurements_end_where_the_treatment_window_begins() {
    let chart =
        ["100,220052,@11,,50", "100,220052,@6,,80", "100,220181,@7,,41", "100,220052,@12,,90", "100,220052,@25,,1"];
    let done = (Hospital::iv().with("chartevents", &chart))
        .with("inputevents", &["100,221906,@12,@18,,,0.1,mcg/kg/min,Paused"])
        .convert("");
    done.has(100, "time", [0, 1, 2, 3]);
    done.has(100, "mbp", [NONE, 57.0, 90.0, NONE]);
    done.has(100, "mbp_last", [NONE, 50.0, 90.0, NONE]);
    done.has(100, "mbp_min", [NONE, 41.0, 90.0, NONE]);
    done.has(100, "vasopressor", [0, 1, 0, 0]);
    done.has(100, "norepinephrine_equivalent", [0, 0, 36, 36]);
    done.has(100, "discharge", [0, 0, 0, 1]);
    assert_eq!((&done.concept("mbp")["kept"], &done.concept("mbp")["dropped"]["outside"]), (&json!(4), &json!(1)));
}

#[test]
fn the_first_row_looks_back_and_earlier_treatments_are_baseline_inputs() {
    let hospital = (Hospital::iv().with("labevents", &["1,50813,@-13,,9", "1,50813,@-3,,4", "1,50813,@1,,2"]))
        .with("inputevents", &["100,221906,@-1,@2,,,0.1,mcg/kg/min,Stopped"])
        .with("procedureevents", &["100,225792,@20,@99,FinishedRunning"]);
    let done = hospital.convert("");
    done.has(100, "lactate", [3.0, NONE, NONE, NONE]);
    done.has(100, "vasopressor", [0; 4]);
    done.has(100, "vasopressor_before", [1; 4]);
    done.has(100, "ventilation", [0, 0, 1, 1]);
    done.has(100, "ventilation_before", [0; 4]);
    assert_eq!(done.summary["treatments"][1]["share_of_starts_lost"], 1.0);

    let early = hospital.convert("--baseline 1h --look-back 1d");
    early.has(100, "lactate", [6.5, 2.0, NONE, NONE, NONE]);
    early.has(100, "vasopressor", [1, 0, 0, 0, 0]);
}

#[test]
fn quoted_fields_may_hold_anything() {
    let chart = [
        "100,9,@1,\"a, \"\"b\"\"\n100,220045,2150-01-10 01:00:00,,200\",",
        "100,9,@1,\"c:\\\",",
        "\"100\",\"220045\",@1,x,\"70\"",
    ];
    Hospital::iv().with("chartevents", &chart).convert("").has(100, "heart_rate", [70.0, NONE, NONE, NONE]);
}

#[test]
fn raw_tables_may_be_saved_as_a_panel_may() {
    let text = "Export,,,,\nstay_id,itemid,charttime,value,valuenum\n,,,,\n100,220045,2150/01/10 1:00,é, \"70\"\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, encoding_rs::WINDOWS_1252.encode(text).0.into(), text.replace('\n', "\r").into_bytes()] {
        let scratch = Hospital::iv().write();
        scratch.write("raw/icu/chartevents.csv.gz", gzip(bytes));
        Converted::run(&scratch, "mimic raw").has(100, "heart_rate", [70.0, NONE, NONE, NONE]);
    }
}

#[test]
fn units_are_converted_by_item_and_impossible_values_are_counted() {
    let chart = [
        "100,223761,@1,,98.6",
        "100,223762,@2,,38",
        "100,223762,@3,,98.6",
        "100,677,@1,,30",
        "100,223835,@1,,0.4",
        "100,223835,@2,,60",
        "100,223835,@3,,4",
        "100,220050,@1,,11647",
        "100,220050,@2,,0",
        "100,220050,@3,,-27",
        "100,220050,@4,,350",
        "100,220050,@4,,100",
        "100,220050,@4,,100",
        "100,220050,@4,,100",
        "100,226531,@0,,200",
        "100,226512,@8,,70",
        "100,226512,@13,,75",
        "100,220546,@1,,99",
    ];
    let labs = ["1,51301,@1,___,8", "1,51516,@1,,50", "1,51275,@1,>150,", "1,51301,@2,,999999"];
    let hospital = Hospital::iv().with("chartevents", &chart).with("labevents", &labs);
    let done = hospital.convert("");
    for (column, first) in [("temperature", 37.5), ("fio2", 50.0), ("sbp", 162.5), ("wbc", 8.0), ("ptt", NONE)] {
        done.has(100, column, [first, NONE, NONE, NONE]);
    }
    done.has(100, "body_weight", [NONE, 70.0, 70.0, 70.0]);
    assert_eq!(done.concept("sbp")["dropped"]["out_of_range"], 3);
    assert_eq!(done.concept("ptt")["dropped"]["no_value"], 1);
    assert_eq!(hospital.convert("--tight-ranges").values(100, "sbp")[0], 100.0);
}

#[test]
fn ages_are_top_coded_in_both_editions() {
    let iii = Hospital::iii().convert("");
    assert_eq!([iii.values(100, "age")[0], iii.values(200, "age")[0]], [91.0, 49.0]);
    Hospital::iv().convert("").has(100, "age", [60; 4]);
    Hospital::iv().only("patients", &["1,F,91,2148,"]).convert("").has(100, "age", [91; 4]);
}

#[test]
fn errors_and_rewritten_orders_are_dropped_but_empty_flags_and_warnings_are_not() {
    let chart = ["100,211,@1,,80,,", "200,220045,@1,,90,1,0", "200,220045,@2,,200,0,1", ",211,@1,,10,,"];
    let inputs = [
        "200,221906,@7,@5,,,0.1,mcg/kg/min,Rewritten",
        "200,221906,@7,@9,,,0.1,mcg/kg/min,Rewritten",
        "200,221906,@13,@14,,,0.1,mcg/kg/min,Changed",
        "200,221653,@7,@9,,,5,mcg/kg/min,Stopped",
    ];
    let done = (Hospital::iii().with("chartevents", &chart).with("inputevents_mv", &inputs))
        .with("procedureevents_mv", &["200,225792,@7,@20,Rewritten"])
        .convert("--max-steps 3");
    assert_eq!([done.values(100, "heart_rate")[0], done.values(200, "heart_rate")[0]], [80.0, 90.0]);
    done.has(200, "vasopressor", [0, 1, 0]);
    done.has(200, "inotrope", [0, 1, 0]);
    done.has(200, "ventilation", [0, 0, 0]);
    assert_eq!(done.concept("vasopressor")["dropped"]["skipped"], 2);
}

#[test]
fn carevue_infusions_run_from_a_rate_to_a_stop() {
    let inputs = [
        "100,30120,@7,,,0.1,mcgkgmin,",
        "100,30128,@8,,,0,mcgkgmin,",
        "100,30120,@10,0.4,mg,,,",
        "100,30120,@13,,,0,mcgkgmin,",
        "100,30120,@17,0.1,mg,,,",
        "100,30047,@28,,,5,mcgmin,",
        "100,30047,@29,0,mg,,,D/C'd",
        "100,42273,@41,0.04,,,,",
    ];
    let done = Hospital::iii().with("inputevents_cv", &inputs).with("chartevents", &["100,762,@1,,50,,"]).convert("");
    done.has(100, "vasopressor", [1, 1, 0, 1, 0, 1, 1, 0]);
    done.has(100, "norepinephrine_equivalent_sum", [0, 30, 6, 0, 6, 0, 0, 0]);
}

#[test]
fn doses_and_rates_are_read_in_their_own_units() {
    let inputs = [
        "100,222315,@1,@2,2.4,units,2.4,units/hour,",
        "100,221749,@7,@8,,,1,mcg/kg/min,",
        "100,221662,@7,@8,,,5,furlongs,",
        "100,225158,@5,@8,300,ml,100,mL/hour,",
        "100,225828,@13,@13.1,0.5,L,,,",
    ];
    let done = (Hospital::iv().with("inputevents", &inputs))
        .with("outputevents", &["100,226559,@1,40", "100,226559,@2,60", "100,226559,@7,0"])
        .convert("");
    done.has(100, "norepinephrine_equivalent", [6, 12, 12, 12]);
    assert_eq!(done.concept("norepinephrine_equivalent")["dropped"]["unknown_unit"], 1);
    done.has(100, "fluids", [100, 200, 500, 0]);
    done.has(100, "fluids_total", [100, 300, 800, 800]);
    done.has(100, "urine_output", [100.0, 0.0, NONE, NONE]);
}

#[test]
fn a_dose_lasts_a_day_whatever_follows_and_antifungals_do_not_count() {
    let inputs = ["200,225798,@13,@13.02,1,dose,,,FinishedRunning", "200,225869,@45,@45.02,1,dose,,,FinishedRunning"];
    Hospital::iii().with("inputevents_mv", &inputs).convert("").has(200, "antibiotic", [0, 1, 1, 1, 1, 1, 0, 0]);
}

#[test]
fn carevue_antibiotics_come_from_orders_by_whole_days() {
    let orders = [
        "10,CeftriaXONE ,@24,@24,MAIN,IV",
        "10,Vancomycin,@0,@-24,MAIN,IV",
        "10,Vancomycin,@0,@0,BASE,IV",
        "10,Ciprofloxacin,@0,@0,MAIN,LEFT EAR",
        "10,Erythromycin Ophth Oint,@0,@0,MAIN,",
        "10,Gentamicin,@0,@0,MAIN,OU",
        "20,Meropenem,@24,,MAIN,IV",
    ];
    let hospital = Hospital::iii().with("prescriptions", &orders);
    let done = hospital.convert("");
    done.has(100, "antibiotic", [0, 0, 0, 1, 1, 1, 1, 0]);
    done.has(200, "antibiotic", [0; 8]);
    assert_eq!(done.concept("antibiotic")["dropped"]["reversed"], 1);
    assert_mentions(&done.stderr, &["`prescriptions` has dates but no times"]);
    assert_eq!(done.warning("whole_days")["table"], "prescriptions");

    let ordered = hospital.convert("--treatments antibiotic_ordered");
    ordered.has(200, "antibiotic_ordered", [0, 0, 0, 1, 0, 0, 0, 0]);
    ordered.has(100, "antibiotic_previous", [0, 0, 0, 0, 1, 1, 1, 1]);
    assert_eq!(ordered.concept("antibiotic_ordered")["open_ended"], 1);
}

#[test]
fn nobody_looks_untreated_for_want_of_a_table() {
    let no_orders = Hospital::iii().only("prescriptions", &["20,Aspirin,@0,@0,MAIN,PO"]).convert("");
    assert_eq!((no_orders.stays(), no_orders.removed("`antibiotic`")), (vec![200], 1));
    assert_eq!(Hospital::iii().only("inputevents_cv", &[]).convert("").stays(), [200]);
    assert_eq!(Hospital::iii().only("chartevents", &["100,618,@1,,12,,"]).convert("").stays(), [100]);

    let done = Hospital::iv().only("procedureevents", &[]).convert("");
    done.has(100, "ventilation", [NONE; 4]);
    assert_mentions(&done.stderr, &["get no role", "`ventilation`"]);
    assert!(done.warning("constant_treatments")["columns"].as_array().unwrap().contains(&json!("ventilation")));
}

#[test]
fn carevue_ventilation_follows_the_chart() {
    let chart = [
        "100,720,@7,Assist Control,,,",
        "100,506,@14,5,5,,",
        "100,467,@17,Nasal Cannula ,,,",
        "100,720,@25,Other/Remarks,,,",
        "100,467,@35,Ventilator ,,,",
        "100,640,@36,Fluid Bolus,,,",
    ];
    Hospital::iii().with("chartevents", &chart).convert("").has(100, "ventilation", [1, 1, 0, 0, 1, 1, 1, 0]);
}

#[test]
fn cultures_and_code_status_are_known_before_the_treatment() {
    let cultures = ["1,BLOOD CULTURE,@0,@7", "1,BLOOD CULTURE,@0,@7", "1,URINE,@0,"];
    let status = ["100,223758,@7,Comfort measures only ,", "100,223758,@17,Full code,"];
    let done = Hospital::iv().with("microbiologyevents", &cultures).with("chartevents", &status).convert("");
    done.has(100, "cultures", [0, 1, 0, 1]);
    done.has(100, "comfort_care", [0, 1, 1, 0]);
}

#[test]
fn labs_join_by_patient_and_time_and_nothing_is_filled_in() {
    let done = (Hospital::iv().with("icustays", &["1,10,101,@30,@43"]))
        .with("labevents", &["1,50912,@20,,1.8", "1,50912,@37,,2.2", "2,50912,@1,,9"])
        .convert("");
    done.has(100, "creatinine", [NONE, NONE, NONE, 1.8]);
    done.has(101, "creatinine", [1.8, 2.2]);
    assert_eq!(done.concept("creatinine")["kept"], 2);
    assert_eq!(done.summary["metadata"]["roles"]["group"], "subject_id");
}

#[test]
fn a_stay_ends_at_death_in_the_window_that_holds_it() {
    let hospital = Hospital::iv().with("inputevents", &["100,221906,@7,@18,,,0.1,mcg/kg/min,"]);
    let done = hospital.clone().only("admissions", &["1,10,@14"]).convert("");
    done.has(100, "death", [0, 1]);
    done.has(100, "discharge", [0, 0]);
    // A death at the very start of a window must not leave the patient untreated in it.
    hospital.only("admissions", &["1,10,@18"]).convert("").has(100, "vasopressor", [1, 1, 1]);
}

#[test]
fn follow_up_keeps_deaths_after_discharge() {
    let in_hospital = Hospital::iv().only("admissions", &["1,10,@50"]).convert("--follow-up 28d");
    in_hospital.has(100, "death", [0; 4]);
    in_hospital.has(100, "death_step", [7; 4]);
    assert_eq!(in_hospital.summary["metadata"]["follow_up"], json!({"event_step": "death_step", "steps": 112}));

    let at_home = Hospital::iv().only("patients", &["1,F,58,2148,2150-01-14"]);
    at_home.convert("--follow-up 7d").has(100, "death_step", [18; 4]);
    at_home.convert("--follow-up 4d").has(100, "death_step", [NONE; 4]);
    at_home.write().fails("convert mimic raw --follow-up 400d -o p.parquet", 2, &["at most 365 d"]);
}

#[test]
fn parquet_tables_and_any_row_order_give_the_same_panel() {
    let chart =
        (0..20_000).map(|row| format!("100,220045,@{},,{}.{}", row % 23, 60 + row % 41, row % 7)).collect::<Vec<_>>();
    let mut rows: Vec<&str> = chart.iter().map(String::as_str).collect();
    let from_text = Hospital::iv().with("chartevents", &rows).convert("--threads 1");
    rows.reverse();
    let scratch = Hospital::iv().with("chartevents", &rows).write();
    for (table, parquet) in [("chartevents", "chartevents/part-0.parquet"), ("icustays", "icustays.parquet")] {
        let text = format!("raw/icu/{table}.csv.gz");
        let output = deconf::Output::file(&scratch.path("raw/icu").join(parquet), false).unwrap();
        output.save_table(&scratch.read_table(&text).batch).unwrap();
        std::fs::remove_file(scratch.path(text)).unwrap();
    }
    assert_eq!(Converted::run(&scratch, "mimic raw --threads 3").panel.batch, from_text.panel.batch);
}

#[test]
fn the_dictionary_can_be_printed_extended_and_overridden() {
    let scratch =
        Hospital::iv().with("chartevents", &["100,220045,@1,,250", "100,220074,@1,,9", "100,220074,@2,,12"]).write();
    let usual = Converted::run(&scratch, "mimic raw");
    scratch.write("all.toml", scratch.ok("convert concepts").stdout);
    assert_eq!(Converted::run(&scratch, "mimic raw --concepts all.toml").panel.batch, usual.panel.batch);

    let cvp = "[concepts.cvp]\nsummaries = ['max', 'count']\nfrom = [{ table = 'chartevents', codes = [220074] }]";
    scratch.write("mine.toml", format!("concepts.heart_rate.range = [20, 220]\n{cvp}"));
    let done = Converted::run(&scratch, "mimic raw --concepts mine.toml");
    done.has(100, "heart_rate", [NONE; 4]);
    done.has(100, "cvp", [12.0, NONE, NONE, NONE]);
    done.has(100, "cvp_count", [2, 0, 0, 0]);
}
