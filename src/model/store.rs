//! The model folder.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device, Tensor};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{FORMAT_VERSION, Learned, Manifest, Metrics, Model};
use crate::caveat::{Caveat, Concern};
use crate::error::{Error, Result};
use crate::io::{Output, to_json};
use crate::nn::Parameters;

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
        let failed = |cause: &dyn std::fmt::Display| Error::failed(format!("the model could not be stored: {cause}"));
        let mut learned = self.learned.clone();
        let tensor =
            |(name, parameters): (String, &mut Parameters)| Ok((name, Tensor::new(&parameters[..], &Device::Cpu)?));
        let tensors: Vec<_> = learned
            .parameters_mut()
            .into_iter()
            .map(tensor)
            .collect::<candle_core::Result<_>>()
            .map_err(|cause| failed(&cause))?;
        let files = [
            (WEIGHTS, safetensors::serialize(tensors, None).map_err(|cause| failed(&cause))?),
            (LEARNED, to_json(LEARNED, &learned)?.into_bytes()),
        ];
        let mut manifest = self.manifest.clone();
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
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        if !folder.join(MANIFEST).is_file() {
            return Err(Error::data(format!(
                "{}: not a model folder, as it has no {MANIFEST}; give the folder that `deconf fit` wrote",
                folder.display()
            )));
        }
        let manifest = StoredFile::read(folder, MANIFEST)?;
        let Version { format_version } = manifest.parse()?;
        if format_version > FORMAT_VERSION {
            return Err(Error::data(format!(
                "{}: the model is in format {format_version}, which is newer than this deconf's ({FORMAT_VERSION}); upgrade deconf",
                folder.display()
            )));
        }
        let manifest: Manifest = manifest.parse()?;
        let verified = |name| {
            let file = StoredFile::read(folder, name)?;
            match manifest.files.get(name) == Some(&checksum(&file.bytes)) {
                true => Ok(file),
                false => Err(file.damaged(&format!("its checksum is not the one in {MANIFEST}"))),
            }
        };
        let (mut learned, weights): (Learned, _) = (verified(LEARNED)?.parse()?, verified(WEIGHTS)?);
        let tensors: HashMap<_, _> = candle_core::safetensors::load_buffer(&weights.bytes, &Device::Cpu)
            .map_err(|cause| weights.damaged(&cause))?;
        for (name, parameters) in learned.parameters_mut() {
            let tensor = tensors.get(&name).ok_or_else(|| weights.damaged(&format!("it has no `{name}`")))?;
            *parameters = Parameters::from_slice(&tensor.to_vec1().map_err(|cause| weights.damaged(&cause))?);
        }
        let (checks, mut metrics): (_, Metrics) =
            (StoredFile::read(folder, CHECKS)?.parse()?, StoredFile::read(folder, METRICS)?.parse()?);
        if metrics.caveats.is_empty() {
            metrics.caveats = metrics
                .warnings
                .iter()
                .map(|own| Caveat {
                    concern: Concern::Recorded { warning: own.clone() },
                    is_warning: true,
                    text: own.clone(),
                })
                .collect();
        }
        let screen = folder.join(SCREEN).exists().then(|| StoredFile::read(folder, SCREEN)?.parse()).transpose()?;
        Ok(Self { manifest, checks, metrics, screen, learned })
    }
}

struct StoredFile {
    path: std::path::PathBuf,
    bytes: Vec<u8>,
}

impl StoredFile {
    fn read(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        Ok(Self { bytes: std::fs::read(&path).map_err(Error::io(&path))?, path })
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.bytes).map_err(|cause| self.damaged(&cause))
    }

    fn damaged(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::data(format!(
            "{}: the model is damaged ({cause}); restore the folder from a copy, or fit it again",
            self.path.display()
        ))
    }
}
