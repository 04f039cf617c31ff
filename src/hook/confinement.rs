//! The spec that holds for an isolated agent.

use crate::agents::HOOKED;
use crate::channel::protocol::JailInfo;
use crate::core::base::Result;
use crate::core::base::bytes::of_path;
use crate::core::terms::{Grant, Origin, Shape};
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::spec::Spec;

/// That of the jail that the agent runs in; or else the one that wtjail would have launched it with.
pub fn spec_for(jail: Option<&JailInfo>, config: &Config) -> Result<Spec> {
    if let Some(jail) = jail {
        return Ok(jail.spec.clone());
    }
    let mut spec = Spec::load(
        &Selection {
            program: Some(HOOKED.name().into()),
            ..Selection::default()
        },
        config,
    )?;
    for path in HOOKED.scratch_paths() {
        let is_pattern = path
            .file_name()
            .is_some_and(|name| of_path(name.as_ref()).contains(&b'*'));
        let shape = if is_pattern {
            Shape::Pattern
        } else {
            Shape::of(&path)
        };
        spec.policy
            .write
            .push(Grant::new(&path, shape, Origin::Hook));
    }
    Ok(spec)
}
