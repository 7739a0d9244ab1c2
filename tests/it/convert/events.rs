//! A hospital's own tables.

use serde_json::json;

use super::hospital::{Converted, NONE};
use crate::support::Scratch;

const MAPPING: &str = "
    stays = { file = 'stays.csv', id = 'Stay', start = 'in', end = 'out', death = 'died' }
    tables.labs = { stay = 'stay', time = 'at', code = 'test', value = 'result', unit = 'unit' }
    tables.drips = { stay = 'stay', time = 'from', end = 'to' }
    concepts.drip = { role = 'treatment', from = [{ table = 'drips' }] }
    [concepts.lactate]
    role = 'outcome'
    units = { 'mmol/L' = 1, 'mg/dL' = 0.111 }
    from = [{ table = 'labs', codes = ['lac'] }]";

fn tables() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("mapping.toml", MAPPING);
    scratch.write("stays.csv", "\u{feff}stay;IN;out;died\r\n007;13.01.2024 00:00;13.01.2024 20:00;\r\n");
    let labs =
        "007;2024-01-13 01:00;LAC;1,5;mmol/l\n007;2024-01-13 07:00;LAC;20,0;mg/dL\n7;2024-01-13 07:00;LAC;9,0;mmol/L";
    scratch.write("labs.csv", format!("stay;at;test;result;unit\n{labs}\n"));
    scratch.write("drips.csv", "stay\tfrom\tto\n007\t2024-01-13T13:00:00\tNA\n");
    scratch
}

#[test]
fn tables_are_read_as_people_save_them() {
    let done = Converted::run(&tables(), "events mapping.toml");
    assert_eq!(done.panel.labels("stay_id").unwrap().value(0), "007");
    done.has(7, "lactate", [1.5, 2.22, NONE]);
    done.has(7, "drip", [0, 1, 1]);
    done.has(7, "discharge", [0, 0, 1]);
}

#[test]
fn what_is_unclear_is_refused() {
    for (file, content, phrases) in [
        ("stays.csv", "stay,in,out,died\n007,2024-01-13,,\n", ["no end", "records_end"]),
        ("stays.csv", "stay,in,out,died\n007,0,20,\n", ["`in`", "time_unit"]),
        ("stays.csv", "stay,in,out,died\n007,2024-01-13,2024-01-12,\n", ["data row 1", "ends before it starts"]),
        ("drips.csv", "stay,from,to\n007,01/02/2024,\n", ["drips.csv", "day or the month first"]),
        ("drips.csv", "stay,from,to\nE7,2024-01-13,\n", ["drips.csv", "no id in the column `stay`"]),
        ("drips.csv", "stay,from\n007,2024-01-13\n", ["drips.csv", "no column `to`"]),
    ] {
        let scratch = tables();
        scratch.write(file, content);
        scratch.fails("convert events mapping.toml -o p.parquet", 1, &phrases);
        assert!(!scratch.path("p.parquet").exists());
    }
}

#[test]
fn the_mimic_extract_recipe_in_the_manual_works() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/convert.md")).unwrap();
    let recipe = page.split("## MIMIC-Extract").nth(1).unwrap().split("```toml").nth(1).unwrap();
    let scratch = Scratch::new();
    scratch.write("mapping.toml", recipe.split("```").next().unwrap());
    scratch.write("stays.csv", "subject_id,icustay_id,age,gender,start,end,death\n1,100,60,F,0,4.5,4.2\n");
    let hours = "100,0,80,70,,0,0\n100,1,90,,9,0,1\n100,2,,60,,1,1\n100,3,,,,0,1\n100,4,,,,0,1";
    scratch.write(
        "hourly.csv",
        format!("icustay_id,hours_in,heart rate,mean blood pressure,lactate,vaso,vent\n{hours}\n"),
    );
    let done = Converted::run(&scratch, "events . --step 1h");
    done.has(100, "mbp", [70.0, NONE, 60.0, NONE]);
    done.has(100, "vasopressor", [0, 1, 0, 0]);
    done.has(100, "death", [0, 0, 0, 1]);
}

#[test]
fn the_worked_example_fits_with_no_role_flags() {
    let scratch = Scratch::new();
    let done = Converted::run(&scratch, &format!("events '{}/examples/events'", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(done.summary["metadata"]["roles"]["treatments"], json!(["antibiotic", "vasopressor"]));
    let summary = scratch.json("inspect panel.parquet");
    assert_eq!(
        (&summary["units"], &summary["patients"], &summary["endings"]["censored"]),
        (&json!(40), &json!(38), &json!(2))
    );
    scratch.ok("fit panel.parquet -o model");
}

/// Stay 7 lasts 40 hours. `mapping` goes on after the keys of a table `d` with the columns `id` and `t`.
fn in_hours(stays: &str, rows: &str, mapping: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("s.csv", format!("id,p,a,b,x\n7,1,0,40,\n{stays}"));
    scratch.write("d.csv", rows);
    let stays =
        "stays = { file = 's.csv', id = 'id', patient = 'p', start = 'a', end = 'b', death = 'x', time_unit = '1h' }";
    scratch.write("mapping.toml", format!("{stays}\n[tables.d]\nstay = 'id'\ntime = 't'\n{mapping}"));
    scratch
}

const DRUG: &str = "[concepts.drug]\nrole = 'treatment'\nfrom = ";

#[test]
fn one_drug_does_not_switch_off_another_of_its_concept() {
    let doses = "[{ table = 'd', codes = ['a'], hold = '24h' }, { table = 'd', codes = ['b'], hold = '6h' }]";
    let rates = "[{ table = 'd', rate = 'a', hold = '4h' }, { table = 'd', rate = 'b', hold = '4h' }]";
    let switches = "[{ table = 'd', codes = ['a', 'b'], on = 'start', off = 'stop', per_code = true, hold = '7d' }]";
    let starts = "id,t,c,w\n7,7,a,start\n7,8,b,start\n7,10,b,stop\n7,20,a,stop";
    for (rows, keys, sources, expected) in [
        ("id,t,c\n7,7,a\n7,8,b", "code = 'c'", doses, [1, 1, 1, 1, 1, 0]),
        ("id,t,a,b\n7,7,0.2,0\n7,13,0.2,0", "", rates, [1, 1, 0, 0, 0, 0]),
        (starts, "code = 'c'\ntext = 'w'", switches, [1, 1, 1, 0, 0, 0]),
        ("id,t,v\n7,7,yes\n7,13,no\n7,19,False", "value = 'v'", "[{ table = 'd', hold = '4h' }]", [1, 0, 0, 0, 0, 0]),
    ] {
        Converted::run(&in_hours("", rows, &format!("{keys}\n{DRUG}{sources}")), "events mapping.toml")
            .has(7, "drug", expected);
    }
    let unclear = format!("code = 'c'\ntext = 'w'\n{DRUG}{}", switches.replace("per_code = true,", ""));
    in_hours("", starts, &unclear).fails("convert events mapping.toml -o p.parquet", 2, &["per_code"]);
}

#[test]
fn a_death_on_another_stays_clock_is_not_this_stays() {
    let scratch = in_hours("8,1,0,14,14\n", "id,t\n7,7", &format!("{DRUG}[{{ table = 'd', hold = '4h' }}]"));
    let done = Converted::run(&scratch, "events mapping.toml");
    done.has(7, "death", [0; 6]);
    done.has(8, "death", [0, 1]);
}

#[test]
fn what_has_only_a_date_is_known_at_the_end_of_that_day() {
    let scratch = tables();
    let timed = "8,2024-01-13 00:00,2024-01-13 14:00,2024-01-13 14:00";
    scratch
        .write("stays.csv", format!("stay,in,out,died\n007,2024-01-13 00:00,2024-01-14 08:00,2024-01-14\n{timed}\n"));
    scratch.write("labs.csv", "stay,at,test,result,unit\n007,2024-01-13,lac,3,mmol/L\n");
    let done = Converted::run(&scratch, "events mapping.toml");
    done.has(7, "death", [0, 0, 0, 0, 1]);
    done.has(7, "lactate", [NONE, NONE, NONE, 3.0, NONE]);
}
