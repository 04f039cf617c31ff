//! `submodule.<name>.gitdir`, which git puts in the shared config under
//! `extensions.submodulePathConfig`.
//!
//! It names a directory that the jail can write. If it were shared, the main checkout's git would
//! read the jail's config and run its hooks. So it goes to a file that only this worktree includes.

use std::path::{Component, Path};

use gix::bstr::{BString, ByteSlice};

use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::{Context, Result, glob};
use crate::core::repo::{Checkout, parse_config, read_config};
use crate::core::store::{StateDir, hiding_files};

const FAILED: &str = "cannot keep a submodule's gitdir to this worktree";

/// The settings that were taken out of a new shared config: each submodule's name and directory.
pub struct SubmoduleDirs(Vec<(BString, BString)>);

impl SubmoduleDirs {
    /// Takes out of `content` the settings that are new since `before`, and that name a directory
    /// in the worktree's admin dir. Any other is left for the config's review to refuse.
    pub fn take(checkout: &Checkout, before: &[u8], content: &mut Vec<u8>) -> Result<Self> {
        let Some(admin) = checkout.admin() else {
            return Ok(Self(Vec::new()));
        };
        let modules = admin.join("modules");
        let before = parse_config(before)?;
        let mut after = parse_config(content)?;

        let mut dirs = Vec::new();
        for section in after.sections_by_name("submodule").into_iter().flatten() {
            if let Some(name) = section.header().subsection_name()
                && let Some(dir) = section.value("gitdir")
                && is_inside(as_path(&dir), &modules)
                && before
                    .string_by("submodule", Some(name), "gitdir")
                    .is_none()
            {
                dirs.push((name.to_owned(), dir));
            }
        }

        for (name, _) in &dirs {
            let section = after.section_mut("submodule", Some(name.as_bstr()));
            section.context(|| FAILED)?.remove("gitdir");
        }
        if !dirs.is_empty() {
            *content = after.to_bstring().into();
        }
        Ok(Self(dirs))
    }

    /// Stores the settings for this worktree alone, and has `content` include them there.
    pub fn keep(self, checkout: &Checkout, content: &mut Vec<u8>) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let Some(admin) = checkout.admin() else {
            return Ok(());
        };

        let state = StateDir::of(&checkout.repo.common);
        let [file, _] = hiding_files(admin);
        let path = state.path(&file);
        let mut own = read_config(&path)?;
        let mut shared = parse_config(content)?;

        for (name, dir) in &self.0 {
            own.set_raw_value_by("submodule", Some(name.as_bstr()), "gitdir", dir.as_bstr())
                .context(|| FAILED)?;
        }
        state.write(&file, &own.to_bstring()).context(|| FAILED)?;

        let condition = glob::gitdir_condition(admin);
        let included = of_path(&path).as_bstr();
        shared
            .set_raw_value_by("includeIf", Some(condition.as_bstr()), "path", included)
            .context(|| FAILED)?;
        *content = shared.to_bstring().into();
        Ok(())
    }
}

fn is_inside(path: &Path, dir: &Path) -> bool {
    path.starts_with(dir) && path.components().all(|part| part != Component::ParentDir)
}
