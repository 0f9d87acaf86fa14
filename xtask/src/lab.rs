//! Keeps the `.lab` folder in step with the pins, doing nothing when it already is.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::pins::{CONDA, MAVEN, PYPI, Pin, Task};
use crate::{conda, maven, pip};

/// Installs into `lab` whatever `tasks` need and it lacks.
pub fn install(lab: &Path, tasks: &[Task]) -> Result<()> {
    fs::create_dir_all(lab).with_context(|| format!("cannot create {}", lab.display()))?;
    let lab = lab.canonicalize()?;
    let lock = File::create(lab.join("lock"))?;
    lock.lock().context("cannot wait for another installation")?;
    let cache = lab.join("cache");

    for name in CONDA.iter().map(|pin| pin.prefix).collect::<BTreeSet<_>>() {
        let prefix = lab.join(name);
        let installed = Receipt::read(&prefix).map(|receipt| receipt.specs).unwrap_or_default();
        let is_installed = |spec: &str| installed.iter().any(|other| other == spec);
        // What other tasks installed stays.
        let wanted = |pins: &[Pin]| -> Vec<_> {
            pins.iter()
                .filter(|pin| pin.prefix == name)
                .filter(|pin| is_installed(pin.spec) || pin.tasks.iter().any(|task| tasks.contains(task)))
                .map(|pin| pin.spec)
                .collect()
        };
        let [from_conda, from_maven, from_pypi] = [CONDA, MAVEN, PYPI].map(wanted);
        let specs = [from_conda.as_slice(), &from_maven, &from_pypi].concat();
        let missing: Vec<_> = specs.iter().copied().filter(|spec| !is_installed(spec)).collect();
        if missing.is_empty() {
            continue;
        }

        eprintln!("Installing into {}: {}", prefix.display(), missing.join(", "));
        if !installed.is_empty() {
            fs::remove_file(prefix.join(Receipt::FILE))?;
        } else if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        conda::install(&prefix, &from_conda, &cache)
            .and_then(|()| maven::install(&prefix, &from_maven, &cache))
            .and_then(|()| pip::install(&prefix, &from_pypi, &cache))
            .with_context(|| format!("cannot install into {}", prefix.display()))?;
        Receipt::write(&prefix, &specs)?;
    }
    Ok(())
}

/// What a prefix holds. It is absent while the prefix changes, so a prefix without one is not trusted.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// Conda writes this path into the programs, so a prefix that has moved is not trusted either.
    prefix: PathBuf,
    specs: Vec<String>,
}

impl Receipt {
    const FILE: &str = "receipt.json";

    fn read(prefix: &Path) -> Option<Self> {
        let receipt: Self = serde_json::from_slice(&fs::read(prefix.join(Self::FILE)).ok()?).ok()?;
        (receipt.prefix == prefix).then_some(receipt)
    }

    fn write(prefix: &Path, specs: &[&str]) -> Result<()> {
        let receipt = Self { prefix: prefix.into(), specs: specs.iter().map(|&spec| spec.into()).collect() };
        Ok(fs::write(prefix.join(Self::FILE), serde_json::to_vec_pretty(&receipt)?)?)
    }
}
