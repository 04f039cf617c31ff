//! Loading a spec without the `launcher` feature. The client cannot read a repository, so it asks
//! the binary.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::PRINT_SPEC_FLAG;
use crate::core::base::{Context, Error, Result};
use crate::spec::Spec;

impl Spec {
    /// What `wtjail --policy POLICY... -- PROGRAM` would allow in the repository that holds `dir`.
    ///
    /// `program` chooses an agent's profile. Variables in policies are read from this process's
    /// environment. The answer comes from the `wtjail` on `PATH`.
    ///
    /// # Errors
    ///
    /// If the binary cannot be run, `dir` is in no repository, or a policy or a config file has a
    /// mistake.
    pub fn for_command(
        dir: impl AsRef<Path>,
        program: impl Into<OsString>,
        policies: &[&str],
    ) -> Result<Self> {
        let mut wtjail = Command::new("wtjail");
        wtjail.arg(PRINT_SPEC_FLAG).arg(dir.as_ref());
        wtjail.arg(program.into()).args(policies);
        wtjail.stderr(Stdio::inherit());
        let output = wtjail.output().context(|| "cannot run wtjail")?;

        if output.status.success() {
            return Self::parse(&output.stdout);
        }
        match serde_json::from_slice::<Error>(&output.stdout) {
            Ok(error) => Err(error),
            Err(_) => {
                let message = format!("wtjail ended with {}, and gave no spec", output.status);
                let remedy = "use the same version of wtjail for the library and the binary";
                Err(Error::program(message).remedy(remedy))
            }
        }
    }
}
