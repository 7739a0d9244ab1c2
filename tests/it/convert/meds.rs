//! MEDS folders.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int64Array, LargeStringArray, RecordBatch, TimestampMicrosecondArray};
use deconf::Output;

use super::hospital::{Converted, NONE, seconds};
use crate::support::Scratch;

/// Each row is `subject,hour,code,value,stay,order,unit`, and may end early.
fn shard(scratch: &Scratch, name: &str, rows: &[&str]) {
    let cells = |index| rows.iter().map(move |row| row.split(',').nth(index).filter(|cell: &&str| !cell.is_empty()));
    let integers =
        |index| Arc::new(Int64Array::from_iter(cells(index).map(|cell| cell?.parse::<i64>().ok()))) as ArrayRef;
    let times = cells(1).map(|cell| Some(seconds(cell?.parse().ok()?) * 1_000_000));
    let batch = RecordBatch::try_from_iter([
        ("subject_id", integers(0)),
        ("time", Arc::new(TimestampMicrosecondArray::from_iter(times))),
        ("code", Arc::new(LargeStringArray::from_iter(cells(2)))),
        ("numeric_value", Arc::new(Float32Array::from_iter(cells(3).map(|cell| cell?.parse::<f32>().ok())))),
        ("icustay_id", integers(4)),
        ("order_id", integers(5)),
        ("unit", Arc::new(LargeStringArray::from_iter(cells(6)))),
    ]);
    Output::file(&scratch.path("raw/data").join(name), false).unwrap().save_table(&batch.unwrap()).unwrap();
}

#[test]
fn starts_and_ends_are_paired_and_open_stays_are_censored() {
    let scratch = Scratch::new();
    shard(
        &scratch,
        "train/0.parquet",
        &[
            "1,,GENDER//F",
            "1,-350700,MEDS_BIRTH",
            "1,-2,LAB//50813//mmol/L,2.2",
            "1,0,ICU_ADMISSION//MICU,,100",
            "1,1,LAB//220045//bpm,80,100",
            "1,7,INFUSION_START//222315,2.4,100,1,units/hour",
            "1,8,INFUSION_START//222315,1.2,100,2,units/hour",
            "1,9,INFUSION_END//222315,1.2,100,2,units",
            "1,13,INFUSION_END//222315,14.4,100,1,units",
            "1,19,PROCEDURE//START//225792,,100",
            "1,20,PROCEDURE//END//225792,,100",
            "1,25,MEDS_DEATH",
            "1,33,ICU_DISCHARGE//MICU,,100",
        ],
    );
    shard(
        &scratch,
        "held_out/0.parquet",
        &[
            "2,0,ICU_ADMISSION//MICU,,200",
            "2,13,INFUSION_START//221906,0.1,200,3,mcg/kg/min",
            "2,26,LAB//220045//bpm,80,200",
        ],
    );
    let done = Converted::run(&scratch, "meds raw");
    done.has(100, "age", [40; 4]);
    done.has(100, "lactate", [2.2, NONE, NONE, NONE]);
    done.has(100, "vasopressor", [1, 1, 0, 0]);
    done.has(100, "norepinephrine_equivalent", [0, 33, 39, 39]);
    done.has(100, "ventilation", [0, 0, 1, 0]);
    done.has(100, "death", [0, 0, 0, 1]);
    done.has(200, "vasopressor", [0, 1, 1]);
    done.has(200, "discharge", [0; 3]);
}

#[test]
fn other_data_sets_bring_their_own_codes() {
    let scratch = Scratch::new();
    shard(&scratch, "0.parquet", &["7,0,WARD_IN", "7,1,VITAL//HR,70", "7,13,RX//heparin", "7,20,WARD_OUT//home"]);
    scratch.fails("convert meds raw -o p.parquet", 1, &["no code begins with `ICU_ADMISSION`", "[meds]"]);
    scratch.write(
        "codes.toml",
        "meds = { admission = 'WARD_IN', discharge = 'WARD_OUT' }
         concepts.heart_rate.from = [{ table = 'meds', codes = ['VITAL//HR'] }]
         concepts.heparin = { role = 'treatment', from = [{ table = 'meds', pattern = '^RX//hep', hold = '4h' }] }",
    );
    let done = Converted::run(&scratch, "meds raw --concepts codes.toml");
    done.has(1, "heart_rate", [70.0, NONE, NONE]);
    done.has(1, "heparin", [0, 1, 0]);
    done.has(1, "vasopressor", [NONE; 3]);
    assert_eq!(done.summary["metadata"]["roles"]["treatments"], serde_json::json!(["heparin"]));
}

#[test]
fn a_setting_with_a_number_and_no_text_shows_ventilation() {
    let scratch = Scratch::new();
    let rows = ["1,0,ICU_ADMISSION,,100", "1,13,LAB//220339//cmH2O,5,100", "1,27,ICU_DISCHARGE,,100"];
    shard(&scratch, "0.parquet", &rows);
    Converted::run(&scratch, "meds raw --treatments ventilation_charted").has(100, "ventilation_charted", [0, 1, 1, 0]);
}
