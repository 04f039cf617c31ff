//! What an isolated agent may write beside its worktree.

use std::path::PathBuf;

use crate::broker::protocol::Description;
use crate::gitguard::Terms;
use crate::model::Result;
use crate::model::env::directory;
use crate::policy::config::Config;
use crate::policy::{Grant, Policy, Request, Shape};

pub struct Surroundings {
    pub policy: Policy,
    pub terms: Terms,
    /// The TMPDIR of the jail that Claude runs in.
    pub tmpdir: Option<PathBuf>,
}

impl Surroundings {
    /// Those of the jail that Claude runs in; or else those that `wtjail -- claude` would have given it.
    pub fn of(jail: Option<&Description>, config: &Config, launching: bool) -> Result<Self> {
        if let Some(jail) = jail {
            let tmpdir = jail.tmpdir.as_ref().map(|dir| dir.as_path().to_owned());
            return Ok(Self { policy: jail.policy.clone(), terms: jail.terms.clone(), tmpdir });
        }
        let mut policy =
            Policy::load(&Request { program: Some("claude".into()), launching, ..Request::default() }, config)?;
        // Claude's scratch directory, and the file in which each command leaves its last directory.
        for base in
            directory("CLAUDE_CODE_TMPDIR").into_iter().chain([std::env::temp_dir()]).flat_map(|dir| dir.canonicalize())
        {
            let scratch = base.join(format!("claude-{}", nix::unistd::getuid()));
            let shape = if scratch.is_dir() { Shape::Directory } else { Shape::Missing };
            for (path, shape) in [(scratch, shape), (base.join("claude-*-cwd"), Shape::Pattern)] {
                policy.write.push(Grant {
                    path: path.as_path().into(),
                    shape,
                    source: "the hook".into(),
                    explicit: false,
                });
            }
        }
        Ok(Self {
            policy,
            terms: Terms { default_branch: config.workspace.default_branch.clone(), ..Terms::default() },
            tmpdir: None,
        })
    }
}
