//! The spec that holds for an isolated agent. The gate and the shell both use it, so that an edit
//! and a command meet the same limits.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::agents::HOOKED;
use crate::channel::protocol::JailInfo;
use crate::core::base::Result;
use crate::core::terms::{Grant, Origin, Shape};
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::spec::Spec;

/// The spec of the jail that the agent runs in. Outside a jail, it is the one that wtjail would
/// have launched the agent with, and the agent's scratch files are added to it.
pub fn spec_for(jail: Option<&JailInfo>, config: &Config) -> Result<Spec> {
    if let Some(jail) = jail {
        return Ok(jail.spec.clone());
    }

    let selection = Selection {
        program: Some(HOOKED.name().into()),
        ..Selection::default()
    };
    let mut spec = Spec::load(&selection, config)?;
    for path in HOOKED.scratch_paths() {
        spec.policy.write.push(scratch_grant(&path));
    }
    Ok(spec)
}

fn scratch_grant(path: &Path) -> Grant {
    let shape = match path.file_name() {
        Some(name) if name.as_bytes().contains(&b'*') => Shape::Pattern,
        _ => Shape::of(path),
    };
    Grant::new(path, shape, Origin::Hook)
}
