//! JSON text in which every number is finite.

use serde::Serialize;
use serde_value::Value;

use crate::error::{Error, Result};
use crate::message::message;

/// Indented JSON, with a line break at its end. `name` stands for the document in messages.
///
/// serde_json alone would write NaN and infinity as `null`, which reads as "does not apply".
pub fn to_json(name: &str, value: &impl Serialize) -> Result<String> {
    let failed = |cause: &dyn std::fmt::Display| Error::failed(message!("{cause}").in_source(name));
    let tree = serde_value::to_value(value).map_err(|cause| failed(&cause))?;
    if let Some(path) = first_not_finite(&tree) {
        return Err(not_finite(name, path.trim_start_matches('.')));
    }
    Ok(serde_json::to_string_pretty(value).map_err(|cause| failed(&cause))? + "\n")
}

pub(super) fn not_finite(output: &str, field: &str) -> Error {
    let problem = message!("the computation gave no finite number for `{field}`; look for extreme values in the input");
    Error::failed(problem.in_source(output))
}

/// The way to a number that is not finite, such as `.estimates[3].lower`.
fn first_not_finite(value: &Value) -> Option<String> {
    match value {
        Value::F32(number) => (!number.is_finite()).then(String::new),
        Value::F64(number) => (!number.is_finite()).then(String::new),
        Value::Option(Some(inner)) | Value::Newtype(inner) => first_not_finite(inner),
        Value::Seq(items) => {
            items.iter().enumerate().find_map(|(index, item)| Some(format!("[{index}]{}", first_not_finite(item)?)))
        }
        Value::Map(fields) => fields.iter().find_map(|(key, field)| {
            let rest = first_not_finite(field)?;
            Some(if let Value::String(key) = key { format!(".{key}{rest}") } else { format!("[{key:?}]{rest}") })
        }),
        _ => None,
    }
}
