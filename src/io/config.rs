//! Settings files.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{did_you_mean, in_file};
use crate::error::{Error, Result};

/// Lays the keys of a TOML file over `base`. Keys that the file leaves out keep their values, at any depth.
pub fn read_config<T: Serialize + DeserializeOwned>(path: &Path, base: T) -> Result<T> {
    let refuse = |problem: String| Error::usage(in_file(path, problem.trim_end()));
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    let given: Value =
        toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|cause| refuse(cause.to_string()))?;
    let base = serde_json::to_value(base).map_err(|cause| refuse(cause.to_string()))?;
    serde_path_to_error::deserialize(overlay(&base, &given))
        .map_err(|cause| refuse(explain(&cause.path().to_string(), &cause.inner().to_string(), &base)))
}

fn overlay(base: &Value, given: &Value) -> Value {
    let (Value::Object(base), Value::Object(given)) = (base, given) else { return given.clone() };
    let mut merged = base.clone();
    for (key, value) in given {
        merged.insert(key.clone(), overlay(base.get(key).unwrap_or(&Value::Null), value));
    }
    Value::Object(merged)
}

/// The dotted key of the first setting that has this name, in whichever table.
fn find_key(settings: &Value, name: &str) -> Option<String> {
    settings.as_object()?.iter().find_map(|(key, value)| match value {
        Value::Object(table) if !table.is_empty() => Some(format!("{key}.{}", find_key(value, name)?)),
        _ => (key == name).then(|| key.clone()),
    })
}

fn explain(key: &str, problem: &str, base: &Value) -> String {
    let Some((unknown, expected)) = problem.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`'))
    else {
        return format!("`{key}`: {problem}");
    };
    // A right name in the wrong table is as common as a wrong name.
    let hint = (find_key(base, unknown).map(|key| format!("; did you mean `{key}`?")))
        .or_else(|| did_you_mean(unknown, expected.split('`').skip(1).step_by(2)))
        .unwrap_or_else(|| format!("{expected}; each command takes a file of its own"));
    format!("unknown key `{key}`{hint}")
}
