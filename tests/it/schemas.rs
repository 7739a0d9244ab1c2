//! Keeps `schemas/` in step with the Rust types. `DECONF_WRITE_SCHEMAS=1 cargo test --release schemas` rewrites it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use deconf::Table;
use regex::Regex;
use schemars::consts::meta_schemas::DRAFT2020_12;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Value, json};

use crate::support::Scratch;

/// Every format, by the name of its file. A table's schema is that of one row.
pub fn formats() -> BTreeMap<&'static str, Schema> {
    BTreeMap::from([
        ("ablation", written::<deconf::Ablation>()),
        ("augment", augmented_row()),
        ("augment-summary", written::<deconf::AugmentSummary>()),
        ("checks", written::<deconf::Checks>()),
        ("demo", written::<deconf::Demo>()),
        ("conversion", written::<deconf::Conversion>()),
        ("convert-config", read::<deconf::ConvertSettings>()),
        ("effect-config", read::<deconf::EffectSettings>()),
        ("effects", written::<deconf::Effects>()),
        ("fit", written::<deconf::FitSummary>()),
        ("fit-config", read::<deconf::FitSettings>()),
        ("inspect", written::<deconf::Summary>()),
        ("manifest", written::<deconf::Manifest>()),
        ("metrics", written::<deconf::Metrics>()),
        ("panel-metadata", read::<deconf::PanelMetadata>()),
        ("experiment-paper", written::<deconf::PaperExperiment>()),
        ("experiment-paper-config", read::<deconf::PaperSettings>()),
        ("predict-config", read::<deconf::PredictSettings>()),
        ("plans", plans_row()),
        ("predict-summary", written::<deconf::PredictSummary>()),
        ("predictions", written::<deconf::PredictionRow>()),
        ("screen", written::<deconf::Screen>()),
        ("screen-config", read::<deconf::ScreenRun>()),
        ("simulate-config", read::<deconf::SimulateSettings>()),
        ("truth", written::<deconf::Truth>()),
        ("truth-table", truth_row()),
        ("tuning", written::<deconf::Tuning>()),
        ("weights", weights_row()),
    ])
}

// The columns of the next four tables depend on the panel, so no Rust type has their shape. They are held against
// real output instead.

fn augmented_row() -> Schema {
    let number = |description| json!({"type": ["number", "null"], "description": description});
    json_schema!({
        "$schema": DRAFT2020_12,
        "description": "A row of the panel, followed by what the model says of it. A new column whose name is taken gets the prefix `deconf_`.",
        "type": "object",
        "patternProperties": {
            "^z[0-9]+$": number("A substitute confounder."),
            "^z[0-9]+_sd$": number("Its standard deviation over the dropout draws."),
            "^propensity_": number("The chance of a treatment, given the history and the treatments listed before it."),
        },
        "properties": {
            "weight": number("The stabilised weight of the row's treatments, untruncated."),
            "cumulative_weight": number("The product of the unit's weights so far."),
            "split": {"type": "string", "enum": ["train", "validation", "test"]},
        },
        "additionalProperties": {"description": "The panel's own columns."},
        "required": ["split"],
    })
}

fn weights_row() -> Schema {
    let number = |description| json!({"type": "number", "description": description});
    json_schema!({
        "$schema": DRAFT2020_12,
        "description": "One step from one origin, in the file of `effect --weights`. Weights are products from the origin on.",
        "type": "object",
        "patternProperties": {
            "^propensity_": number("The chance of a planned treatment."),
            "^weight_": number("The inverse of the chance of the treatment that was really given."),
            "^stabilised_weight_": number("That weight times the numerator model's chance."),
        },
        "properties": {
            "id": {"description": "The unit, as in the panel."},
            "time": {"description": "The row's time, as in the panel."},
            "origin": {"type": "integer", "description": "The origin's row within the unit, from 0."},
            "step": {"type": "integer", "description": "1 for the origin's row."},
            "censoring_weight": number("The inverse of the chance of being observed through this step."),
        },
        "additionalProperties": false,
        "required": ["id", "origin", "step", "censoring_weight"],
    })
}

fn plans_row() -> Schema {
    json_schema!({
        "$schema": DRAFT2020_12,
        "description": "One step of a plan for one unit, in a file for `predict --plans`.",
        "type": "object",
        "properties": {
            "id": {"type": ["integer", "number", "string"], "description": "The unit."},
            "origin": {"type": "integer", "minimum": 0, "description": "The unit's row that the plan starts from."},
            "plan": {"type": ["string", "integer"], "description": "The plan's name."},
            "step": {"type": "integer", "minimum": 1, "description": "1 for the treatments of the origin's row."},
        },
        "additionalProperties": {"type": ["integer", "boolean", "string"], "description": "A treatment: on or off."},
        "required": ["id", "origin", "plan", "step"],
    })
}

fn truth_row() -> Schema {
    let mut row = plans_row().to_value();
    row["description"] = "The true outcome of a simulated unit after some steps of a plan.".into();
    row["properties"]["outcome"] = json!({"type": "string", "description": "The outcome or event."});
    row["properties"]["truth"] = json!({"type": "number", "description": "Its value; for an event, its risk by then."});
    row["additionalProperties"] = false.into();
    row["required"] = json!(["id", "origin", "plan", "step", "outcome", "truth"]);
    row.try_into().unwrap()
}

#[test]
fn tables_fit_their_schemas() {
    let scratch = Scratch::new();
    scratch.ok("simulate autoregressive --patients 40 --steps 4 -o cohort");
    scratch.ok("fit cohort/panel.parquet -o model --horizon 1");
    scratch.ok("effect model cohort/panel.parquet -o effects --weights");
    assert_table_fits("weights", &scratch.read_table("effects/weights.parquet"));
    scratch.ok("augment model cohort/panel.parquet -o augment.parquet");
    scratch.ok("predict model cohort/panel.parquet -o predictions.parquet");
    for (format, file) in [
        ("plans", "cohort/plans.parquet"),
        ("truth-table", "cohort/truth.parquet"),
        ("augment", "augment.parquet"),
        ("predictions", "predictions.parquet"),
    ] {
        assert_table_fits(format, &scratch.read_table(file));
    }
    let augmented = scratch.read_table("augment.parquet");
    let own = scratch.read_table("cohort/panel.parquet").batch.num_columns();
    let mut schema = augmented_row().to_value();
    schema["additionalProperties"] = false.into();
    assert!(augmented.names().skip(own).all(|name| describe(&schema, name).is_some()));
}

/// The schema of what the program writes.
fn written<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

/// The schema of what the program accepts, where keys with a default may be left out.
fn read<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>()
}

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("schemas")
}

#[test]
fn files_match_the_types() {
    let expected: BTreeMap<_, _> =
        formats().into_iter().map(|(name, schema)| (format!("{name}.schema.json"), schema.to_value())).collect();
    if std::env::var_os("DECONF_WRITE_SCHEMAS").is_some() {
        for (name, schema) in &expected {
            fs::write(folder().join(name), format!("{schema:#}\n")).unwrap();
        }
    }
    for (name, schema) in &expected {
        let stored = fs::read(folder().join(name)).ok().and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        assert!(stored.as_ref() == Some(schema), "schemas/{name} is out of date; rerun with DECONF_WRITE_SCHEMAS=1");
    }
    for entry in fs::read_dir(folder()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(expected.contains_key(&name), "schemas/{name} belongs to no format; remove it");
    }
}

/// Checks a table that a command wrote against its format: the columns, their types, and where values may be missing.
#[track_caller]
fn assert_table_fits(format: &str, table: &Table) {
    let schema = formats().remove(format).expect("the format is listed").to_value();
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        assert!(table.names().any(|column| column == name), "{format}: the column `{name}` is absent");
    }
    for (name, column) in table.names().zip(table.batch.columns()) {
        let described = describe(&schema, name).unwrap_or_else(|| panic!("{format}: `{name}` is not in the schema"));
        let kind = &described["type"];
        let allows = |wanted: &str| kind == wanted || kind.as_array().is_some_and(|all| all.contains(&wanted.into()));
        let is_whole = |values: Vec<f64>| values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
        let fits = match column.data_type() {
            _ if column.logical_null_count() == column.len() => true,
            own if own.is_numeric() => allows("number") || allows("integer") && table.numbers(name).is_ok_and(is_whole),
            _ => allows("string") || allows("boolean"),
        };
        // A reference to an enumeration, like a column of any type, has no `type` of its own.
        assert!(kind.is_null() || fits, "{format}: `{name}` is {}, not {kind}", column.data_type());
        assert!(kind.is_null() || allows("null") || column.null_count() == 0, "{format}: `{name}` has missing values");
    }
}

/// The part of a table's schema that is about a column.
fn describe<'a>(schema: &'a Value, column: &str) -> Option<&'a Value> {
    let patterns = schema["patternProperties"].as_object().into_iter().flatten();
    let mut matching = patterns.filter(|(pattern, _)| Regex::new(pattern).unwrap().is_match(column));
    (schema["properties"].get(column))
        .or_else(|| Some(matching.next()?.1))
        .or(schema.get("additionalProperties").filter(|rest| **rest != false))
}
