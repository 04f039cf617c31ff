//! Settings that an agent saved in a jail, and that only its later jailed runs are given.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::agents::saving::Kept;
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::StateDir;

const DIR: &str = "settings";
const VERSION: u32 = 1;
const MAX_SIZE: u64 = 4 << 20;

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    settings: Kept,
}

/// One user's, for one agent in one repository.
pub struct KeptSettings {
    state: StateDir,
    name: PathBuf,
}

impl KeptSettings {
    pub fn of(common: &Path, agent: &str) -> Self {
        let name = Path::new(DIR).join(format!("{agent}-{}.json", nix::unistd::geteuid()));
        Self {
            state: StateDir::of(common),
            name,
        }
    }

    /// A damaged file is an error, since it may have held rules that forbid something.
    pub fn read(&self) -> Result<Kept> {
        let path = self.state.path(&self.name);
        let failed = || {
            format!(
                "cannot read the settings that were saved in {}",
                show(&path)
            )
        };
        let read = || {
            let Some(content) = read_if_present(&path, MAX_SIZE).context(failed)? else {
                return Ok(Kept::new());
            };
            match serde_json::from_slice(&content).context(failed)? {
                Stored {
                    version: VERSION,
                    settings,
                } => Ok(settings),
                Stored { version, .. } => Err(Error::data(format!(
                    "{}: they have version {version}",
                    failed()
                ))),
            }
        };
        read().map_err(|error| error.remedy("correct the file, or remove it to forget them"))
    }

    /// Nothing is written if `change` fails.
    pub fn update<T>(&self, change: impl FnOnce(&mut Kept) -> Result<T>) -> Result<T> {
        let failed = || format!("cannot write {}", show(self.state.path(&self.name)));
        let _exclusive = self.state.lock(DIR).context(failed)?;
        let before = self.read()?;
        let mut settings = before.clone();
        let outcome = change(&mut settings)?;
        if settings != before {
            let content = serde_json::to_string_pretty(&Stored {
                version: VERSION,
                settings,
            })
            .context(failed)?
                + "\n";
            if content.len() as u64 > MAX_SIZE {
                return Err(Error::data(format!("{}: it would be too large", failed())));
            }
            self.state
                .write(&self.name, content.as_bytes())
                .context(failed)?;
        }
        Ok(outcome)
    }
}
