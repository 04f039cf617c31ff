//! How a spec passes between a program and the `wtjail` binary: as JSON, and whole.

use std::process::Command;

use crate::core::base::files::memory_file_holding;
use crate::core::base::{Context, Result};
use crate::core::store::lines::json_line;
use crate::core::sys::process::pass_descriptor;
use crate::spec::Spec;

/// `wtjail --print-spec DIR PROGRAM [POLICY]...` prints what `Spec::for_command` returns. That is a
/// spec with the exit status 0, or an error with the exit status 1.
pub const PRINT_SPEC_FLAG: &str = "--print-spec";

/// Makes the wtjail that `command` starts take `spec` from a descriptor.
pub fn give_spec(command: &mut Command, spec: &Spec) -> Result<()> {
    let json = json_line(spec);
    let file = memory_file_holding(&json).context(|| "cannot hand over the jail's spec")?;

    let number = pass_descriptor(command, file.into());
    command.arg(format!("--spec-fd={number}"));
    Ok(())
}
