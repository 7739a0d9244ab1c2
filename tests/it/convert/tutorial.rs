//! The tutorial's own commands, on the MIMIC-IV demo.

use crate::support::{Scratch, outside_data};

#[test]
#[ignore = "needs DECONF_DATA"]
fn every_command_of_the_tutorial_runs() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let page = page.replace("\r\n", "\n").replace("\\\n", " ");
    let page = page.replace(" mimiciv ", &format!(" '{}' ", outside_data("mimic-iv-demo")));
    let scratch = Scratch::new();
    for command in page.lines().filter_map(|line| line.strip_prefix("deconf ")) {
        scratch.ok(command);
    }
    let effects = scratch.read_json("effects/effects.json");
    assert!(effects["estimates"].as_array().unwrap().iter().any(|estimate| estimate["outcome"] == "death_anywhere"));
    assert!(scratch.path("model/report.html").exists() && scratch.path("forecasts.csv").exists());
}
