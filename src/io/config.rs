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
    let apply = |given: &Value| T::deserialize(overlay(&base, given));
    apply(&given).map_err(|cause| {
        let problem = cause.to_string();
        // serde does not say where a fault is: it is at the first key that causes it alone.
        let causes_it = |alone: &Value| apply(alone).is_err_and(|cause| cause.to_string() == problem);
        let key = leaves(&given).into_iter().find(|(_, alone)| causes_it(alone)).map(|(key, _)| key);
        refuse(explain(key, &problem, &base))
    })
}

fn overlay(base: &Value, given: &Value) -> Value {
    let (Value::Object(base), Value::Object(given)) = (base, given) else { return given.clone() };
    let mut merged = base.clone();
    for (key, value) in given {
        merged.insert(key.clone(), overlay(base.get(key).unwrap_or(&Value::Null), value));
    }
    Value::Object(merged)
}

/// Each dotted key of a document, with a document that has that key alone.
fn leaves(document: &Value) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for (key, value) in document.as_object().into_iter().flatten() {
        let nest = |inner: Value| Value::from_iter([(key.clone(), inner)]);
        let inner = leaves(value);
        if inner.is_empty() {
            found.push((key.clone(), nest(value.clone())));
        }
        found.extend(inner.into_iter().map(|(path, alone)| (format!("{key}.{path}"), nest(alone))));
    }
    found
}

fn explain(key: Option<String>, problem: &str, base: &Value) -> String {
    let Some(key) = key else { return problem.to_owned() };
    let Some((unknown, expected)) = problem.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`'))
    else {
        return format!("`{key}`: {problem}");
    };
    // A right name in the wrong table is as common as a wrong name.
    let elsewhere =
        leaves(base).into_iter().map(|(path, _)| path).find(|path| path.rsplit('.').next() == Some(unknown));
    let hint = (elsewhere.map(|path| format!("; did you mean `{path}`?")))
        .or_else(|| did_you_mean(unknown, expected.split('`').skip(1).step_by(2)));
    format!(
        "unknown key `{key}`{}",
        hint.unwrap_or_else(|| format!("{expected}; each command takes a file of its own"))
    )
}
