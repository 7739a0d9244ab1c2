//! Bad input gives a clear error and no output.

use deconf::{ConvertSettings, Error, Format, Silent};

use super::hospital::{Hospital, gzip};
use crate::support::Scratch;

const CHART: &str = "raw/icu/chartevents.csv.gz";
const HEADER: &str = "stay_id,itemid,charttime,value,valuenum";

#[track_caller]
fn refuses(scratch: &Scratch, flags: &str, status: i32, phrases: &[&str]) {
    scratch.fails(&format!("convert mimic raw {flags} -o out/panel.parquet"), status, phrases);
    assert_eq!(std::fs::read_dir(scratch.path("out")).map_or(0, Iterator::count), 0);
}

#[test]
fn a_truncated_or_corrupt_archive() {
    let scratch = Hospital::iv().write();
    let rows: String =
        (0..20_000).map(|row| format!("100,{row},2150-01-10 01:00:00,,{}\n", row * 7919 % 1000)).collect();
    let whole = gzip(format!("{HEADER}\n{rows}"));
    let mut corrupt = whole.clone();
    corrupt[whole.len() - 6] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &whole[..whole.len() - 4], &whole[..5], &corrupt] {
        scratch.write(CHART, bytes);
        for threads in ["--threads 1", "--threads 2"] {
            refuses(&scratch, threads, 1, &["chartevents.csv.gz", "cut short or damaged"]);
        }
    }
    scratch.write(CHART, "");
    refuses(&scratch, "", 1, &["chartevents.csv.gz: the file is empty"]);
}

#[test]
fn a_short_row_or_an_open_quote() {
    let hospital = |row| Hospital::iv().with("chartevents", &["100,9,@1,,1", row]).write();
    refuses(&hospital("100,9,@1"), "", 1, &["chartevents.csv.gz: line 3 has 3 cells"]);
    refuses(&hospital("100,9,@1,,\"1\n100,220045,@1,,80"), "", 1, &["line 3 has a quotation mark"]);
    // Run together, these lines have more cells than the header, which must not be blamed for it.
    let run_together = format!("100,9,@1,5\",1{}", "\n100,9,@1,\"x,y,z\",1".repeat(20));
    refuses(&hospital(&run_together), "", 1, &["line 3 has a quotation mark"]);
}

#[test]
fn two_stray_quotes_swallow_no_rows_even_in_a_column_that_is_not_read() {
    let labs = ["1,50813,@1,5'11\",1", "1,50813,@2,,2", "1,50813,@3,6\"93,3"];
    refuses(
        &Hospital::iv().with("labevents", &labs).write(),
        "",
        1,
        &["labevents.csv.gz: line 2 has a quotation mark"],
    );
}

#[test]
fn an_error_has_its_place_and_its_settings_as_data() {
    let message = |scratch: Scratch| match deconf::convert(
        Format::Mimic,
        &scratch.path("raw"),
        &ConvertSettings::default(),
        &Silent,
    ) {
        Err(Error::Data(message)) => message,
        other => panic!("{other:?}"),
    };
    let late = Hospital::iv().with("chartevents", &["100,9,@1,,1"; 50_000]).with("chartevents", &["100,211,soon,,1"]);
    let place = message(late.write()).place().clone();
    assert!(place.source.unwrap().ends_with("chartevents.csv.gz"));
    assert_eq!((place.column.unwrap().as_str(), place.row), ("charttime", Some(50_001)));

    let mut incomplete = Hospital::iv();
    incomplete.tables.remove("outputevents");
    let missing = message(incomplete.write()).to_string();
    assert!(missing.ends_with("exclude = \"urine_output\""), "{missing}");
}

#[test]
fn a_missing_table() {
    let scratch = Hospital::iv().write();
    std::fs::remove_file(scratch.path("raw/icu/outputevents.csv.gz")).unwrap();
    refuses(&scratch, "", 1, &["no table `outputevents`", "--exclude urine_output"]);
    scratch.ok("convert mimic raw --exclude urine_output -o p.parquet");
    std::fs::remove_file(scratch.path("raw/icu/icustays.csv.gz")).unwrap();
    refuses(&scratch, "", 1, &["no table `icustays`"]);

    let scratch = Hospital::iii().write();
    std::fs::remove_file(scratch.path("raw/PRESCRIPTIONS.csv")).unwrap();
    refuses(&scratch, "", 1, &["no table `prescriptions`", "antibiotic"]);
}

#[test]
fn a_missing_column() {
    let scratch = Hospital::iv().write();
    scratch.write(CHART, gzip("stay_id,itemid,charttime,value\n"));
    refuses(&scratch, "", 1, &["chartevents.csv.gz", "no column `valuenum`"]);
    scratch.write(CHART, gzip(format!("{HEADER},valuenum\n")));
    refuses(&scratch, "", 1, &["columns 5 and 6 are both called `valuenum`"]);
}

#[test]
fn an_unreadable_time_number_or_id() {
    for (row, phrase) in [
        ("100,220045,10/01/50 1pm,,80", "column `charttime`, data row 1: `10/01/50 1pm` is not a time"),
        ("100,220045,2150-02-30 00:00:00,,80", "is not a time"),
        ("100,220045,@1,,\"80,5\"", "column `valuenum`, data row 1: `80,5` is not a number"),
        ("1e,220045,@1,,80", "column `stay_id`, data row 1: `1e`"),
    ] {
        refuses(&Hospital::iv().with("chartevents", &[row]).write(), "", 1, &["chartevents.csv.gz", phrase]);
    }
    refuses(
        &Hospital::iv().with("icustays", &["1,10,101,soon,@9"]).write(),
        "",
        1,
        &["icustays", "`intime`", "`soon`"],
    );
}

#[test]
fn an_empty_cohort_or_one_past_the_limit() {
    refuses(&Hospital::iv().write(), "--min-age 70", 1, &["cohort is empty", "all stays: 1; age is 70 or more: 0"]);
    let endless = Hospital::iv().only("icustays", &["1,10,100,@0,@900000"]).write();
    refuses(&endless, "--step 1min", 1, &["past the limit", "--max-steps"]);
}

#[test]
fn two_downloads_in_one_folder() {
    let scratch = Hospital::iv().write();
    scratch.write("raw/old/chartevents.csv", HEADER);
    refuses(&scratch, "", 1, &["are the same table"]);
}

#[test]
fn bad_settings_and_concepts() {
    let scratch = Hospital::iv().write();
    refuses(&scratch, "--step 6", 2, &["like 90min, 6h or 28d"]);
    refuses(&scratch, "--outcomes lactat", 2, &["did you mean `lactate`"]);
    refuses(&scratch, "--treatments lactate", 2, &["on or off"]);
    for (toml, phrase) in [
        ("concepts.mbp.rang = [1, 2]", "range"),
        ("concepts.x.from = [{ table = 'charts' }]", "no table `charts`"),
        ("concepts.x = { role = 'treatment', from = [{ table = 'chartevents' }] }", "`hold`"),
        ("concepts.age.from = [{ table = 'labevents' }]", "two columns would be called `age`"),
    ] {
        scratch.write("mine.toml", toml);
        refuses(&scratch, "--concepts mine.toml", 2, &[phrase]);
    }
}
