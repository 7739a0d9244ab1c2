//! A cancel stops a conversion soon, and leaves no output.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deconf::{ConvertSettings, Error, Format, Output, Progress};

use super::hospital::{Hospital, gzip};
use crate::support::Scratch;

/// Cancels when a stage first advances.
#[derive(Default)]
struct Canceller {
    stage: &'static str,
    total: OnceLock<u64>,
    done: AtomicU64,
    cancelled_at: OnceLock<Instant>,
}

impl Progress for Canceller {
    fn start(&self, stage: &str, total: u64) {
        if stage == self.stage {
            self.total.set(total).unwrap();
        }
    }

    fn advance(&self, steps: u64) {
        if self.total.get().is_some() && steps > 0 {
            self.done.fetch_add(steps, Relaxed);
            self.cancelled_at.get_or_init(Instant::now);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled_at.get().is_some()
    }
}

/// Returns the share of the stage that was done.
fn cancel(scratch: &Scratch, format: Format, source: &str, stage: &'static str) -> f64 {
    let (progress, settings) = (Canceller { stage, ..Canceller::default() }, ConvertSettings::default());
    let output = Output::file(&scratch.path("out/panel.parquet"), false).unwrap();
    let result = deconf::convert_files(format, &scratch.path(source), &settings, output, &progress);
    assert!(matches!(result, Err(Error::Cancelled)), "{result:?}");
    assert!(progress.cancelled_at.get().unwrap().elapsed() < Duration::from_secs(1));
    assert_eq!(std::fs::read_dir(scratch.path("out")).unwrap().count(), 0);
    progress.done.into_inner() as f64 / *progress.total.get().unwrap() as f64
}

#[test]
fn a_chart_of_fifty_million_rows_is_left_unread() {
    let scratch = Hospital::iv().write();
    let header = gzip("stay_id,itemid,charttime,value,valuenum\n");
    let rows = gzip("100,220045,2150-01-10 01:00:00,,80\n".repeat(100_000));
    scratch.write("raw/icu/chartevents.csv.gz", [header, rows.repeat(500)].concat());
    assert!(cancel(&scratch, Format::Mimic, "raw", "Reading the tables") < 0.1);
}

#[test]
fn loading_and_writing_stop_too() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/events");
    assert!(cancel(&Scratch::new(), Format::Events, example, "Loading the tables") < 1.0);
    cancel(&Scratch::new(), Format::Events, example, "Writing the panel");
}
