//! `submodule.<name>.gitdir`, which git puts in the shared config under `extensions.submodulePathConfig`.
//!
//! It names a directory that the jail can write. Shared, it would have the main checkout's git read the jail's config
//! and run its hooks. So it goes to the file that only this worktree includes.

use std::path::Component;

use gix::bstr::{BString, ByteSlice};

use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::{Context, Result, glob};
use crate::core::repo::{Checkout, parse_config, read_config};
use crate::core::store::{StateDir, hiding_files};

const FAILED: &str = "cannot keep a submodule's gitdir to this worktree";

/// The settings that were taken out of a new shared config.
pub struct SubmoduleDirs(Vec<(BString, BString)>);

impl SubmoduleDirs {
    /// Takes those out of `content` that are new since `before`, and lie in the worktree's admin dir.
    pub fn take(checkout: &Checkout, before: &[u8], content: &mut Vec<u8>) -> Result<Self> {
        let Some(modules) = checkout.admin().map(|admin| admin.join("modules")) else {
            return Ok(Self(Vec::new()));
        };
        let (before, mut after) = (parse_config(before)?, parse_config(content)?);
        let is_own = |dir: &[u8]| {
            as_path(dir).starts_with(&modules)
                && as_path(dir)
                    .components()
                    .all(|part| part != Component::ParentDir)
        };
        let dirs: Vec<_> = (after.sections_by_name("submodule").into_iter().flatten())
            .filter_map(|section| {
                Some((
                    section.header().subsection_name()?.to_owned(),
                    section.value("gitdir")?,
                ))
            })
            .filter(|(name, dir)| {
                is_own(dir)
                    && before
                        .string_by("submodule", Some(name.as_bstr()), "gitdir")
                        .is_none()
            })
            .collect();
        for (name, _) in &dirs {
            after
                .section_mut("submodule", Some(name.as_bstr()))
                .context(|| FAILED)?
                .remove("gitdir");
            *content = after.to_bstring().into();
        }
        Ok(Self(dirs))
    }

    /// Stores them for this worktree alone, and has `content` include them there.
    pub fn keep(self, checkout: &Checkout, content: &mut Vec<u8>) -> Result<()> {
        let Some(admin) = checkout.admin().filter(|_| !self.0.is_empty()) else {
            return Ok(());
        };
        let (state, [file, _]) = (StateDir::of(&checkout.repo.common), hiding_files(admin));
        let (mut own, mut shared) = (read_config(&state.path(&file))?, parse_config(content)?);
        for (name, dir) in &self.0 {
            own.set_raw_value_by("submodule", Some(name.as_bstr()), "gitdir", dir.as_bstr())
                .context(|| FAILED)?;
        }
        state.write(&file, &own.to_bstring()).context(|| FAILED)?;
        let condition = glob::gitdir_condition(admin);
        shared
            .set_raw_value_by(
                "includeIf",
                Some(condition.as_bstr()),
                "path",
                of_path(&state.path(&file)).as_bstr(),
            )
            .context(|| FAILED)?;
        *content = shared.to_bstring().into();
        Ok(())
    }
}
