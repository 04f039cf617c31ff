//! The library's way to load a spec. It needs the repository, the config files and the policies.

use std::ffi::OsString;
use std::path::Path;

use super::config::Config;
use super::load::Selection;
use crate::core::base::Result;
use crate::discover;
use crate::spec::Spec;

impl Spec {
    /// What `wtjail --policy POLICY... -- PROGRAM` would allow in the repository that holds `dir`.
    ///
    /// `program` chooses an agent's profile. Variables in policies are read from this process's
    /// environment.
    ///
    /// # Errors
    ///
    /// If `dir` is in no repository, or a policy or a config file has a mistake.
    pub fn for_command(
        dir: impl AsRef<Path>,
        program: impl Into<OsString>,
        policies: &[&str],
    ) -> Result<Self> {
        let checkout = discover::find(dir.as_ref())?;
        let config = Config::load(Some(checkout.repo.main_checkout()))?;

        let selection = Selection {
            policies: policies.iter().map(Into::into).collect(),
            program: Some(program.into()),
            ..Selection::default()
        };
        Self::load(&selection, &config)
    }
}
