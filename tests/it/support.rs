//! Running the binary in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use deconf::{Table, read_table};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

/// A folder that is removed when the test ends. Commands run in it, so file names can be relative.
pub struct Scratch(tempfile::TempDir);

/// A finished command.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn read_table(&self, name: &str) -> Table {
        read_table(&self.path(name)).unwrap()
    }

    /// `deconf` with the arguments in `line`, which are split at spaces except between single quotes.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_deconf"));
        for (index, part) in line.split('\'').enumerate() {
            if index % 2 == 0 {
                command.args(part.split_whitespace())
            } else {
                command.arg(part)
            };
        }
        command.current_dir(self.0.path()).env_remove("COLUMNS");
        command
    }

    /// Runs a command, whatever comes of it.
    pub fn run(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        let run = self.run(line);
        assert_eq!(run.status, Some(0), "deconf {line}\n{}", run.stderr);
        run
    }

    /// The `--json` result of a command that must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).stdout).unwrap()
    }

    /// Runs a command that must end with `status` and a message that has all of `phrases`.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, phrases: &[&str]) {
        let run = self.run(line);
        assert_eq!(run.status, Some(status), "deconf {line}\n{}", run.stderr);
        assert_mentions(&run.stderr, phrases);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}

/// The absolute path of a file of outside data, for `#[ignore]`d tests. Put it in single quotes in a command.
pub fn outside_data(name: &str) -> String {
    let folder = std::env::var_os("DECONF_DATA").expect("DECONF_DATA names the folder of outside data");
    std::fs::canonicalize(Path::new(&folder).join(name)).unwrap().display().to_string()
}

/// The `index`th stream of random numbers of a seed.
pub fn stream(seed: u64, index: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(index);
    rng
}

/// The roles of [`ward_csv`].
pub const WARD_ROLES: &str = "--id stay --group patient --time time --treatments drug,fluid --outcomes pressure \
                              --outcome-timing before --covariates heart_rate,lactate --statics sex";

/// A small made-up panel as a clean CSV file: 80 stays of 6 steps, two to a patient, with gaps in `lactate`.
pub fn ward_csv() -> String {
    let mut rng = stream(1, 0);
    let mut text = String::from("patient,stay,time,sex,heart_rate,lactate,pressure,drug,fluid\n");
    for (stay, time) in (100..180).flat_map(|stay| (0..6).map(move |time| (stay, time))) {
        let (patient, sex) = (stay / 2, ["F", "M"][stay / 2 % 2]);
        let [heart_rate, lactate, pressure] = [80.0, 2.0, 70.0].map(|typical| typical * rng.random_range(0.8..1.2));
        let lactate = if rng.random_bool(0.3) { format!("{lactate:.2}") } else { String::new() };
        let [drug, fluid] = [0.3, 0.5].map(|chance| u8::from(rng.random_bool(chance)));
        text += &format!("{patient},{stay},{time},{sex},{heart_rate:.1},{lactate},{pressure:.1},{drug},{fluid}\n");
    }
    text
}
