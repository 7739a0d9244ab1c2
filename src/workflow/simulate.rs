//! `simulate`

use crate::error::Result;
use crate::io::Output;
use crate::simulate::{SimulateSettings, Simulation, Simulator, Truth};

/// Simulates a cohort into a folder: `panel.parquet`, `plans.parquet`, `truth.parquet` and `truth.json`.
pub fn simulate_files(cohort: Simulator, settings: &SimulateSettings, output: Output) -> Result<Truth> {
    let simulation = crate::simulate::simulate(cohort, settings)?;
    write_simulation(&simulation, &output)?;
    output.commit()?;
    Ok(simulation.truth)
}

pub(super) fn write_simulation(simulation: &Simulation, output: &Output) -> Result<()> {
    output.write_table("panel.parquet", simulation.panel.batch())?;
    output.write_table("plans.parquet", &simulation.plans)?;
    output.write_table("truth.parquet", &simulation.counterfactuals)?;
    output.write_json("truth.json", &simulation.truth)
}
