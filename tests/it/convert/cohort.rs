//! Filters, and what the panel remembers of them.

use serde_json::json;

use super::hospital::{Converted, Hospital};
use crate::support::assert_mentions;

fn hospital() -> Hospital {
    let stays = ["1,10,99,@100,@200", "2,20,200,@0,@80", "3,30,300,@0,@3", "3,30,301,@10,@30", "3,30,302,@50,"];
    (Hospital::iv().with("patients", &["2,M,16,2150,", "3,M,70,2150,"]).with("icustays", &stays))
        .with(
            "inputevents",
            &["99,225798,@150,@151,1,dose,,,", "100,225798,@1,@2,1,dose,,,", "200,225798,@1,@2,1,dose,,,"],
        )
        .with("microbiologyevents", &["1,BLOOD CULTURE,@0,@2", "1,URINE,@96,@110", "2,URINE,@0,@2"])
}

#[test]
fn filters_on_what_is_known_at_time_zero_are_not_recorded_as_later() {
    let all = hospital().convert("");
    assert_eq!(all.stays(), [99, 100, 200, 301]);
    assert_eq!([all.removed("time zero"), all.removed("of discharge")], [1, 1]);
    for (flags, stays) in [
        ("--first-stay", vec![100, 200]),
        ("--min-age 18 --max-age 65", vec![99, 100]),
        ("--min-length 6h --min-steps 1", all.stays()),
        ("--preset suspected-infection", vec![100]),
    ] {
        let done = hospital().convert(flags);
        assert_eq!((done.stays(), &done.summary["metadata"]["later_filters"]), (stays, &json!([])), "{flags}");
    }
}

#[test]
fn filters_on_later_facts_are_recorded_in_the_panel() {
    for (flags, stays, filter) in [
        ("--min-length 3d", vec![99, 200], "lasts 3 d or more"),
        ("--max-length 1d", vec![301], "lasts 1 d or less"),
        ("--min-steps 4", vec![99, 100, 200], "has 4 steps or more"),
        ("--ever antibiotic", vec![99, 100, 200], "has `antibiotic` at some time"),
        ("--preset sepsis", vec![99], "has `cultures` at some time"),
    ] {
        let done = hospital().convert(flags);
        assert_eq!(done.stays(), stays, "{flags}");
        let stored: serde_json::Value = serde_json::from_str(done.panel.metadata.as_ref().unwrap()).unwrap();
        assert_mentions(&stored["later_filters"].to_string(), &[filter]);
    }
}

#[test]
fn each_filter_has_a_code() {
    let summary = hospital().convert("--min-age 18 --ever antibiotic").summary;
    let codes: Vec<_> = summary["cohort"].as_array().unwrap().iter().map(|own| [&own["code"], &own["value"]]).collect();
    let expected = [("min_age", json!(18.0)), ("time_zero", json!("6h")), ("ever", json!("antibiotic"))];
    assert_eq!(json!(codes[2..]), json!(expected));
}

#[test]
fn long_stays_are_censored_and_not_removed() {
    let done = hospital().convert("--max-steps 3");
    done.has(100, "discharge", [0, 0, 0]);
    done.has(301, "discharge", [0, 0, 1]);
    assert_eq!(done.summary["metadata"]["later_filters"], json!([]));
}

#[test]
fn a_list_names_stays_or_patients() {
    let scratch = hospital().write();
    for (list, stays) in
        [("Stay_ID\n200\n7\n", vec![200]), ("subject_id\n1\n", vec![99, 100]), ("99\n301\n", vec![99, 301])]
    {
        scratch.write("ids.csv", list);
        let done = Converted::run(&scratch, "mimic raw --ids ids.csv");
        assert_eq!(done.stays(), stays);
        assert_eq!(done.stderr.contains("1 of the ids are not in the data"), list.contains('7'));
    }
}

#[test]
fn the_terminal_shows_what_each_filter_and_range_removed() {
    let scratch = hospital().with("chartevents", &["100,220045,@1,,900"]).write();
    let text = scratch.ok("convert mimic raw --min-length 1d -o p.parquet").stdout;
    assert_mentions(&text, &["1 out of range", "lasts 1 d or more (uses later facts)", "starts lost", "3 stays"]);
}
