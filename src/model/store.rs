//! The model folder.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format::{StoredTensors, restore, store, v1};
use super::{FORMAT_VERSION, Manifest, Model};
use crate::error::{Error, Result};
use crate::io::{Output, in_file, to_json};

const MANIFEST: &str = "manifest.json";
const LEARNED: &str = "model.json";
const WEIGHTS: &str = "weights.safetensors";
const CHECKS: &str = "checks.json";
const METRICS: &str = "metrics.json";
const SCREEN: &str = "screen.json";

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

impl Model {
    /// Writes the model's files into a folder, which the caller commits.
    pub fn write(&self, folder: &Output) -> Result<()> {
        let failed = |cause| Error::failed(format!("the model could not be stored: {cause}"));
        let (stored, tensors) = store(&self.learned);
        let files =
            [(WEIGHTS, tensors.into_bytes().map_err(failed)?), (LEARNED, to_json(LEARNED, &stored)?.into_bytes())];
        let mut manifest = Manifest { format_version: FORMAT_VERSION, ..self.manifest.clone() };
        for (name, bytes) in files {
            manifest.files.insert(name.to_owned(), checksum(&bytes));
            folder.write(name, bytes)?;
        }
        folder.write_json(CHECKS, &self.checks)?;
        folder.write_json(METRICS, &self.metrics)?;
        self.screen.iter().try_for_each(|screen| folder.write_json(SCREEN, screen))?;
        folder.write_json(MANIFEST, &manifest)
    }

    /// Opens a folder that `fit` wrote. Refuses one that is damaged or in a newer format.
    pub fn load(folder: &Path) -> Result<Self> {
        if !folder.join(MANIFEST).is_file() {
            let problem =
                format!("not a model folder, as it has no {MANIFEST}; give the folder that `deconf fit` wrote");
            return Err(Error::data(in_file(folder, problem)));
        }
        let version = read_json::<Value>(folder, MANIFEST)?["format_version"].as_u64().unwrap_or(0);
        if version > FORMAT_VERSION.into() {
            let newer =
                format!("the model is in format {version}, which is newer than this deconf's ({FORMAT_VERSION})");
            return Err(Error::data(in_file(folder, newer + "; upgrade deconf")));
        }
        let manifest: Manifest = read_json(folder, MANIFEST)?;
        let verified = |name| match read(folder, name)? {
            bytes if manifest.files.get(name) == Some(&checksum(&bytes)) => Ok(bytes),
            _ => Err(damaged(&folder.join(name), format!("its checksum is not the one in {MANIFEST}"))),
        };
        let (json, weights) = (verified(LEARNED)?, verified(WEIGHTS)?);
        let tensors = StoredTensors::parse(&weights).map_err(|cause| damaged(&folder.join(WEIGHTS), cause))?;
        let (current, metrics) = match version {
            1 => (
                v1::migrate(&parse(folder, LEARNED, &json)?, &tensors, manifest.settings.weights.joint),
                v1::migrate_metrics(read_json(folder, METRICS)?)
                    .map_err(|cause| damaged(&folder.join(METRICS), cause))?,
            ),
            2 => (Ok((parse(folder, LEARNED, &json)?, tensors)), read_json(folder, METRICS)?),
            _ => return Err(damaged(&folder.join(MANIFEST), format!("there is no format {version}"))),
        };
        let learned =
            current.and_then(|(stored, tensors)| restore(stored, tensors)).map_err(|cause| damaged(folder, cause))?;
        let screen = folder.join(SCREEN).exists().then(|| read_json(folder, SCREEN)).transpose()?;
        Ok(Self { manifest, checks: read_json(folder, CHECKS)?, metrics, screen, learned })
    }
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    std::fs::read(folder.join(name)).map_err(Error::io(&folder.join(name)))
}

fn parse<T: DeserializeOwned>(folder: &Path, name: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| damaged(&folder.join(name), cause))
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    parse(folder, name, &read(folder, name)?)
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let advice = "restore the folder from a copy, or fit it again";
    Error::data(in_file(path, format!("the model is damaged ({cause}); {advice}")))
}
