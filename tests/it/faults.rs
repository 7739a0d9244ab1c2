//! Whatever happens to a run, the old output or the new one is left, whole, and nothing of the user's is lost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;
use walkdir::WalkDir;

use crate::support::{Scratch, WARD_ROLES, assert_mentions, ward_csv};

const QUICK: &str = "horizon = 1\nestimators = ['msm']\n[factor]\nsubstitutes = 0\n";

fn fit(panel: &str, output: &str) -> String {
    format!("fit {panel} -o {output} {WARD_ROLES} --config quick.toml")
}

/// A scratch folder with a panel and a model.
fn fitted() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.csv", ward_csv());
    scratch.write("quick.toml", QUICK);
    scratch.ok(&fit("p.csv", "model"));
    scratch
}

/// Every file and folder, hidden ones too, with the content of each plain file.
fn snapshot(scratch: &Scratch, folder: &str) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = WalkDir::new(scratch.path(folder)).into_iter().map(Result::unwrap);
    entries
        .map(|entry| (entry.path().into(), entry.file_type().is_file().then(|| std::fs::read(entry.path()).unwrap())))
        .collect()
}

#[test]
fn an_output_is_replaced_only_with_force() {
    let scratch = fitted();
    let before = snapshot(&scratch, "");
    scratch.fails(&format!("{} --seed 2", fit("p.csv", "model")), 1, &["model", "--force"]);
    scratch.fails(&format!("{} --force", fit("absent.csv", "model")), 1, &["absent.csv"]);
    assert!(snapshot(&scratch, "") == before);
    scratch.ok(&format!("{} --seed 2 --force", fit("p.csv", "model")));
    assert_eq!(scratch.read_json("model/manifest.json")["settings"]["seed"], 2);
    assert!(snapshot(&scratch, "").keys().eq(before.keys()));

    for name in ["out.csv", "out.tsv.gz", "new folder/out.parquet"] {
        scratch.ok(&format!("predict model p.csv -o '{name}'"));
        let rows = scratch.read_table(name).batch.num_rows();
        scratch.fails(&format!("predict model p.csv -o '{name}' --origin all"), 1, &["--force"]);
        scratch.ok(&format!("predict model p.csv -o '{name}' --origin all --force"));
        assert_eq!(scratch.read_table(name).batch.num_rows(), 6 * rows);
    }
}

#[test]
fn force_deletes_nothing_but_an_earlier_output_of_the_same_kind() {
    let scratch = fitted();
    scratch.ok("augment model p.csv -o panel.parquet");
    scratch.ok(&fit("p.csv", "other"));
    scratch.write("model/notes.txt", "mine");
    scratch.write("thesis/manifest.json", "mine");
    scratch.write("foreign.parquet", "PAR1 from elsewhere");
    let before = snapshot(&scratch, "");
    for (command, phrase) in [
        (fit("p.csv", "model"), "`notes.txt`"),
        (fit("p.csv", "thesis"), "`manifest.json`"),
        (fit("p.csv", "."), "current"),
        (fit("p.csv", "p.csv"), "is a file"),
        ("predict model p.csv -o thesis".into(), "is a folder"),
        ("predict model p.csv -o foreign.parquet".into(), "did not write"),
        ("predict model p.csv -o panel.parquet".into(), "not an earlier output"),
        ("convert mimic absent -o p.csv".into(), "not an earlier output"),
        ("effect absent p.csv -o other".into(), "`deconf fit`"),
        ("augment model p.csv -o p.csv".into(), "not an earlier output"),
    ] {
        scratch.fails(&format!("{command} --force"), 1, &[phrase]);
    }
    assert!(snapshot(&scratch, "") == before);
}

#[test]
fn a_panel_unlike_the_training_one_is_reported_or_refused() {
    let scratch = fitted();
    let header = "patient,stay,time,sex,heart_rate,lactate,pressure,drug,fluid";
    scratch.write("new.csv", format!("{header}\n1,007,0,X,80,,70,0,0\n1,007,1,X,800,,71,,\n"));
    let warnings = scratch.ok("predict model new.csv -o out.csv").stderr;
    assert_mentions(
        &warnings,
        &["`sex` has a category unseen in training, `X`", "`heart_rate` is far outside", "time 1: 800"],
    );
    assert!(scratch.read("out.csv").lines().skip(1).all(|line| line.starts_with("007,")));
    let kept = scratch.json("predict model new.csv -o out.csv --force --quiet")["warnings"].to_string();
    assert_mentions(&kept, &["`heart_rate`, `sex` had values that the model did not see"]);

    scratch.write("new.csv", format!("{header}\n1,7,0,F,80,,70,0,0\n1,7,2,F,80,,71,0,0\n"));
    scratch.fails("predict model new.csv -o other.csv", 1, &["2 apart", "step is 1"]);
    scratch.write("new.csv", format!("{header}\n1,7,0,F,fast,,70,0,0\n"));
    scratch.fails("predict model new.csv -o other.csv", 1, &["`heart_rate`, unit 7, time 0", "`fast`"]);
}

#[cfg(target_os = "linux")]
mod interrupted {
    use std::fs::File;
    use std::io::Write;
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// The command `line`, started by the shell words `launcher`.
    fn launched(scratch: &Scratch, launcher: &str, line: &str) -> Command {
        let (deconf, mut shell) = (scratch.command(line), Command::new("sh"));
        shell.args(["-c", &format!("{launcher} \"$@\""), "sh"]).arg(deconf.get_program()).args(deconf.get_args());
        shell.current_dir(scratch.path("")).stdout(Stdio::null());
        shell
    }

    /// A fit that has claimed `model` and waits for its panel to come through a pipe.
    fn waiting_fit(scratch: &Scratch) -> (Child, File) {
        let _ = std::fs::remove_file(scratch.path("pipe"));
        assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
        let line = format!("{} --force --quiet --seed 5", fit("pipe", "model"));
        let child = launched(scratch, "exec env --default-signal", &line).spawn().unwrap();
        (child, File::create(scratch.path("pipe")).unwrap())
    }

    #[test]
    fn a_signal_leaves_the_old_output_and_the_next_run_works() {
        let scratch = fitted();
        let model = snapshot(&scratch, "model");
        for signal in ["INT", "TERM", "KILL"] {
            let (mut child, _pipe) = waiting_fit(&scratch);
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
            assert_eq!(child.wait().unwrap().code(), (signal != "KILL").then_some(130));
            assert!(snapshot(&scratch, "model") == model);
            assert_eq!(scratch.path(".model.deconf-unfinished").exists(), signal == "KILL");
        }
        scratch.ok(&format!("{} --force", fit("p.csv", "model")));
        assert!(!scratch.path(".model.deconf-unfinished").exists());
    }

    #[test]
    fn a_second_run_on_one_output_is_refused_and_the_first_finishes() {
        let scratch = fitted();
        let (mut first, mut pipe) = waiting_fit(&scratch);
        scratch.fails(&format!("{} --force", fit("p.csv", "model")), 1, &["another run"]);
        pipe.write_all(ward_csv().as_bytes()).unwrap();
        drop(pipe);
        assert!(first.wait().unwrap().success());
        assert_eq!(scratch.read_json("model/manifest.json")["settings"]["seed"], 5);
    }

    #[test]
    fn a_write_that_fails_midway_leaves_the_old_output() {
        let scratch = fitted();
        let commands = ["augment model p.csv -o out.csv", "augment model p.csv -o out.parquet", &fit("p.csv", "model")];
        for command in commands.map(|command| format!("{command} --force")) {
            scratch.ok(&command);
            let before = snapshot(&scratch, "");
            // A limit on file size fails a write as a full disk does.
            let run = launched(&scratch, "trap '' XFSZ; ulimit -f 1; exec", &command).output().unwrap();
            assert_eq!(run.status.code(), Some(1));
            assert_mentions(&String::from_utf8_lossy(&run.stderr), &["File too large"]);
            assert!(snapshot(&scratch, "") == before);
        }
    }
}

/// The ward with one column rewritten; `cell` gets the data row's number, from 0, and the old text.
fn ward_with(column: usize, cell: impl Fn(usize, &str) -> String) -> Scratch {
    let (scratch, clean) = (Scratch::new(), ward_csv());
    let (header, rows) = clean.split_once('\n').unwrap();
    let rows = rows.lines().enumerate().map(|(row, line)| {
        line.split(',').enumerate().map(|(at, old)| if at == column { cell(row, old) } else { old.into() }).join(",")
    });
    scratch.write("ward.csv", [header.into()].into_iter().chain(rows).join("\n"));
    scratch.write("quick.toml", QUICK);
    scratch
}

const HEART_RATE: usize = 4;
const PRESSURE: usize = 6;

#[test]
fn columns_that_would_give_a_wrong_effect_are_refused() {
    let refused = |scratch: Scratch, phrases: &[&str]| scratch.fails(&fit("ward.csv", "model"), 1, phrases);
    let in_one_row = |code: &'static str| move |row, old: &str| if row == 7 { code.into() } else { old.to_owned() };
    refused(ward_with(HEART_RATE, in_one_row("-999")), &["`heart_rate` has -999", "unit 101, time 1", "empty"]);
    let wide = ward_with(HEART_RATE, |row, _| if row == 7 { "-99".into() } else { row.to_string() });
    refused(wide, &["`heart_rate` has -99"]);
    let (clean, coded) = (fitted(), ward_with(PRESSURE, in_one_row("-999")).read("ward.csv"));
    clean.write("coded.csv", coded);
    clean.fails("effect model coded.csv -o effects", 1, &["coded.csv", "`pressure` has -999"]);
    refused(ward_with(PRESSURE, in_one_row("999")), &["`pressure` has 999"]);
    refused(ward_with(PRESSURE, |row, _| (row / 6).to_string()), &["`pressure` never changes within a unit"]);
    refused(ward_with(PRESSURE, |row, _| (1 + row % 2).to_string()), &["always 1 or 2"]);
    refused(ward_with(PRESSURE, |row, _| ["1", ""][row % 5 % 2].into()), &["write 0 there"]);
    let plausible = ward_with(HEART_RATE, in_one_row("99")).json(&format!("inspect ward.csv {WARD_ROLES}"));
    assert!(plausible["obstacles_to_fitting"] == json!([]) && plausible["warnings"] == json!([]), "{plausible}");
}

#[test]
fn doubts_about_a_panel_stay_with_its_model() {
    let scratch = ward_with(HEART_RATE, |row, old| if row % 20 == 0 { format!("{}", 300 + row) } else { old.into() });
    let doubt = ["`heart_rate` lies from 64", "24 of its values that are far above"];
    assert_mentions(&scratch.ok(&fit("ward.csv", "model")).stderr, &doubt);
    scratch.ok("effect model ward.csv -o effects --quiet");
    assert_mentions(&scratch.read("effects/effects.json"), &doubt);
    assert_mentions(&scratch.read("model/report.html"), &doubt[1..]);

    let deaths = ward_with(PRESSURE, |row, _| u8::from(row % 12 == 5).to_string());
    let roles = "--id stay --time time --treatments drug --outcomes pressure --outcome-timing after";
    assert_mentions(&deaths.ok(&format!("inspect ward.csv {roles}")).stderr, &["--event", "no covariates or statics"]);
}

#[test]
fn a_table_is_not_written_under_the_name_of_another_format() {
    let scratch = fitted();
    scratch.fails("predict model p.csv -o out.xlsx", 2, &["out.xlsx", ".parquet, .csv or .tsv"]);
    assert!(!scratch.path("out.xlsx").exists());
}

#[test]
fn months_are_steps() {
    let scratch = ward_with(2, |_, step| format!("2023-0{}", step.parse::<u8>().unwrap() + 1));
    assert_eq!(scratch.json(&format!("inspect ward.csv {WARD_ROLES}"))["steps_per_unit"]["max"], 6.0);
}
