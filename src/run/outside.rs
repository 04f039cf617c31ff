//! Running a shim's program where no jail can start, since there is no worktree.

use std::ffi::OsString;
use std::path::Path;

use nix::unistd::execve;

use super::environment::{Variables, c_string, invocation, pass_over_shim};
use crate::core::base::bytes::of_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::confine::filter::{self, Role};
use crate::core::confine::ruleset::Boundary;
use crate::core::confine::signals::Signals;
use crate::core::confine::spawn::{Confinement, Invocation, spawn};
use crate::core::confine::{descriptors, landlock_abi};
use crate::core::sys::startup;
use crate::core::terms::{Grant, Network, Sight};
use crate::report::Exit;
use crate::shims::{Behind, DEPTH_VARIABLE};
use crate::spec::Policy;
use crate::supervise::Supervisor;

/// Becomes `program`, with nothing confined. It returns only an error.
pub fn run_unjailed(program: &Path, command: &[OsString], depth: u32) -> Result<Exit> {
    let mut variables: Variables = std::env::vars_os().collect();
    variables.insert(DEPTH_VARIABLE.into(), depth.to_string().into());
    let Invocation {
        arguments,
        environment,
        ..
    } = invocation(command.to_vec(), &variables)?;

    startup::restore();
    execve(&c_string(of_path(program))?, &arguments, &environment)
        .map(|never| match never {})
        .context(|| format!("cannot run {}", show(program)))
}

/// Lets `program` print its version or its help. To some programs `-v` means something else, so
/// Landlock keeps it to devices, and to those of the caches in `policy` that protect nothing.
pub fn answer_question(
    program: &Path,
    command: &[OsString],
    behind: Behind,
    mut policy: Policy,
) -> Result<Exit> {
    let mut variables: Variables = std::env::vars_os().collect();
    pass_over_shim(&mut variables, &behind);
    let mut invocation = invocation(command.to_vec(), &variables)?;
    invocation.program = Some(c_string(of_path(program))?);

    policy.create_directories();
    let here = std::env::current_dir().ok();
    let is_harmless = |grant: &&Grant| {
        let mut kept = policy
            .protect
            .iter()
            .map(Grant::path)
            .chain(here.as_deref());
        !kept.any(|path| grant.holds(path))
    };
    let grants = policy.write.iter().filter(is_harmless);
    let boundary = Boundary {
        write: grants.map(|grant| grant.path().to_owned()).collect(),
        inherited: descriptors::writable_files(),
        ..Boundary::default()
    };
    let confinement = Confinement {
        ruleset: boundary.build(landlock_abi()?)?,
        filter: filter::build(Role::Unbrokered, &Network::Open, Sight::default())?,
        role: Role::Unbrokered,
        limits: Vec::new(),
    };

    let signals = Signals::hold()?;
    let child = spawn(confinement, &invocation, &signals)?;
    let mut supervisor = Supervisor::new(&signals, child.pid, None);
    child
        .release()
        .context(|| format!("cannot run {}", show(program)))?;
    supervisor.wait_for_command(None);
    Ok(supervisor.exit())
}
