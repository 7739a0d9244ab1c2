//! Keeps `docs/reference.md` in step with the commands' help and the settings' schemas.
//! `DECONF_WRITE_SCHEMAS=1 cargo test --release reference` rewrites it.

use std::fmt::Write;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use crate::schemas::formats;
use crate::support::Scratch;

const INTRODUCTION: &str = "# Command and settings reference

Results go to standard output, and progress and warnings to standard error. The exit status is 0 when done, 1 for bad
data or a failed run, and 2 for bad usage. An output appears whole or not at all, and replaces an earlier one only with
`--force`. `--config FILE.toml` takes the [settings](#settings) of its command, and flags override it. Each JSON and
table format has a schema in [`schemas/`](../schemas).
";

/// Adds a command's help, and that of its subcommands. The global options are shown once.
fn add_command(page: &mut String, scratch: &Scratch, command: &str) {
    let help = scratch.ok(&format!("{command} -h")).stdout;
    assert!(help.contains("Example"), "`deconf {command} --help` has no example");
    let mut parts = help.trim().split("\n\n").filter(|part| command.is_empty() || !part.starts_with("Global options:"));
    writeln!(page, "\n### `{}`\n\n```text\n{}\n```", format!("deconf {command}").trim(), parts.join("\n\n")).unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()) {
        if name != "help" {
            add_command(page, scratch, format!("{command} {name}").trim());
        }
    }
}

/// Adds a row for each key of a table. A kind of table that is in `seen` is referred to instead of repeated.
fn add_keys(page: &mut String, root: &Value, table: &Value, prefix: &str, seen: &mut Vec<(Value, String)>) {
    for (key, property) in table["properties"].as_object().into_iter().flatten() {
        let (path, mut meaning) =
            (format!("{prefix}{key}"), property["description"].as_str().unwrap_or("").replace('\n', " "));
        let reference =
            [property, &property["anyOf"][0], &property["items"]].into_iter().find_map(|part| part["$ref"].as_str());
        let kind = reference.and_then(|reference| root.pointer(&reference[1..])).unwrap_or(&Value::Null);
        let mut choices =
            kind["oneOf"].as_array().into_iter().flatten().filter_map(|choice| choice["const"].as_str()).peekable();
        if choices.peek().is_some() {
            write!(meaning, " Values: {}.", choices.map(|choice| format!("`{choice}`")).join(", ")).unwrap();
        }
        let earlier = seen.iter().find(|(other, _)| other == kind).map(|(_, path)| path.clone());
        meaning.extend(earlier.iter().map(|earlier| format!(" Its keys are those of `{earlier}`.")));
        let default = Some(&property["default"]).filter(|default| !default.is_null() && !default.is_object());
        let shown = |default: &Value| {
            default
                .as_f64()
                .filter(|_| default.is_f64())
                .map_or(default.to_string(), |number| (number as f32).to_string())
        };
        let default = default.map_or(String::new(), |default| format!("`{}`", shown(default)));
        writeln!(page, "| `{path}` | {default} | {} |", meaning.replace('|', "\\|")).unwrap();
        if earlier.is_none() && kind["properties"].is_object() {
            seen.push((kind.clone(), path.clone()));
            add_keys(page, root, kind, &format!("{path}."), seen);
        }
    }
}

#[test]
fn the_reference_matches_the_program() {
    let mut page = format!("{INTRODUCTION}\n## Commands\n");
    add_command(&mut page, &Scratch::new(), "");
    page.push_str("\n## Settings\n");
    for (name, schema) in formats() {
        if let Some(command) = name.strip_suffix("-config") {
            writeln!(
                page,
                "\n### Settings of `{}`\n\n| key | default | meaning |\n|---|---|---|",
                command.replace('-', " ")
            )
            .unwrap();
            let mut seen = Vec::new();
            if command != "fit" {
                seen.extend(schema.pointer("/$defs/FitSettings").map(|fit| (fit.clone(), "deconf fit".into())));
            }
            add_keys(&mut page, schema.as_value(), schema.as_value(), "", &mut seen);
        }
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    if std::env::var_os("DECONF_WRITE_SCHEMAS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(stored == page, "docs/reference.md is out of date; rerun with DECONF_WRITE_SCHEMAS=1");
}
