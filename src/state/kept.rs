//! Settings that an agent saved in a jail, and that only its later jailed runs are given.
//!
//! It relies on the agent's module to have reviewed each change before it is stored.

use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::agents::saving::Kept;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::{Record, StateDir, Unreadable};

const DIR: &str = "settings";
const MAX_SIZE: u64 = 4 << 20;

#[derive(Deserialize, Serialize)]
struct KeptRecord {
    version: u32,
    settings: Kept,
}

impl Record for KeptRecord {
    const VERSION: u32 = 1;
}

/// The file of one user's settings, for one agent in one repository.
pub struct KeptSettings {
    state: StateDir,
    name: PathBuf,
}

impl KeptSettings {
    pub fn of(common: &Path, agent: &str) -> Self {
        Self {
            state: StateDir::of(common),
            name: Path::new(DIR).join(format!("{agent}-{}.json", geteuid())),
        }
    }

    /// Reads the settings. A damaged file is an error: it may have held rules that forbid things.
    pub fn read(&self) -> Result<Kept> {
        let path = self.state.path(&self.name);
        let unreadable = match KeptRecord::read_file(&path, MAX_SIZE) {
            Ok(Some(record)) => return Ok(record.settings),
            Ok(None) => return Ok(Kept::new()),
            Err(unreadable) => unreadable,
        };

        let path = show(&path);
        let step = format!("cannot read the settings that were saved in {path}");
        let error = match unreadable {
            Unreadable::OtherVersion(version) => {
                Error::data(format!("{step}: they have version {version}"))
            }
            other => Error::caused_by(step, other),
        };
        Err(error.remedy("correct the file, or remove it to forget them"))
    }

    /// Changes the settings under a lock. Nothing is written if `change` fails.
    pub fn update<T>(&self, change: impl FnOnce(&mut Kept) -> Result<T>) -> Result<T> {
        let failed = || format!("cannot write {}", show(self.state.path(&self.name)));
        let _exclusive = self.state.lock(DIR).context(failed)?;

        let before = self.read()?;
        let mut settings = before.clone();
        let outcome = change(&mut settings)?;
        if settings == before {
            return Ok(outcome);
        }

        let version = KeptRecord::VERSION;
        let record = KeptRecord { version, settings };
        let mut content = serde_json::to_vec_pretty(&record).context(failed)?;
        content.push(b'\n');
        if content.len() as u64 > MAX_SIZE {
            return Err(Error::data(format!("{}: it would be too large", failed())));
        }
        self.state.write(&self.name, &content).context(failed)?;
        Ok(outcome)
    }
}
