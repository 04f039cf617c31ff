//! From a refusal to a violation that tells its reader what to do instead.

use std::path::{Path, PathBuf};

use super::{Denial, Plan};
use crate::agents;
use crate::model::bytes::Bytes;
use crate::model::text::{shell_word, show};
use crate::model::{Code, Program, Violation, Zone};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: Code,
    pub path: PathBuf,
    pub hint: String,
    pub reference: Option<Bytes>,
    pub key: Option<String>,
}

impl Refusal {
    pub fn new(path: &Path, hint: impl Into<String>) -> Self {
        Self { code: Code::Path, path: path.to_owned(), hint: hint.into(), reference: None, key: None }
    }
}

impl Plan {
    pub fn refusal(&self, path: &Path, denial: Denial, program: &Program) -> Refusal {
        if let Some(hint) = agents::sandbox_hint(&program.name) {
            return Refusal::new(path, hint);
        }
        let worktree = &self.checkout.root;
        let allow = || format!("--allow {}", shell_word(&show(self.grant_for(path))));
        let hint = match denial {
            _ if program.name.starts_with("gpg-agent") => {
                "gpg's agent cannot start in the jail; before the run, outside it:  gpgconf --launch gpg-agent"
                    .to_owned()
            }
            Denial::Link => "this file ties the worktree to its repository, and stays as it is; to use another \
                             repository, clone it into $TMPDIR"
                .to_owned(),
            Denial::Protected => format!(
                "a policy protects this path, as it takes effect outside the jail; change it from outside, or pass {}",
                allow()
            ),
            Denial::MetaRoot if self.zone(path) == Zone::GitDir => {
                "this belongs to the whole Jujutsu repository; run the command outside the jail".to_owned()
            }
            Denial::MetaRoot | Denial::Sibling => {
                let same = self.region_of(path).and_then(|root| path.strip_prefix(root).ok()).unwrap_or(Path::new(""));
                match self.shared_by_link(same, path) {
                    Some(link) => format!(
                        "{} is a symlink to the meta-root's file, so it is read-only here; for a private one, list it \
                         under `copy` instead of `symlinks` in [workspace]",
                        show(link)
                    ),
                    None if same.as_os_str().is_empty() => format!("this worktree is {}", show(worktree)),
                    None => format!("the same file in this worktree is {}", show(worktree.join(same))),
                }
            }
            Denial::Outside if ["/tmp", "/var/tmp"].iter().any(|tmp| path.parent() == Some(Path::new(tmp))) => {
                "use $TMPDIR for temporary files, or run with --policy tmp".to_owned()
            }
            Denial::Outside => format!("write in {} or $TMPDIR, or run with {}", show(worktree), allow()),
        };
        Refusal::new(path, hint)
    }

    pub fn violation(&self, refusal: Refusal, operation: &str, program: &str) -> Violation {
        Violation {
            code: refusal.code.name().to_owned(),
            path: show(&refusal.path),
            worktree_root: show(&self.checkout.root),
            zone: self.zone(&refusal.path),
            operation: operation.to_owned(),
            program: program.to_owned(),
            count: 1,
            hint: refusal.hint,
            reference: refusal.reference.map(|name| name.to_string()),
            key: refusal.key,
        }
    }

    /// The narrowest path that `--allow` could name: the file if it is there, else its directory.
    fn grant_for<'a>(&self, path: &'a Path) -> &'a Path {
        let too_wide = |dir: &Path| {
            self.checkout.repo.common.starts_with(dir)
                || self.checkout.root.starts_with(dir)
                || crate::model::env::directory("HOME").is_some_and(|home| home.starts_with(dir))
        };
        path.parent().filter(|dir| !path.exists() && !too_wide(dir)).unwrap_or(path)
    }

    /// The symlink in the worktree through which its own `relative` path is really `target`.
    fn shared_by_link(&self, relative: &Path, target: &Path) -> Option<PathBuf> {
        let mut pairs = relative.ancestors().zip(target.ancestors()).filter(|(part, _)| !part.as_os_str().is_empty());
        pairs.find_map(|(part, target)| {
            let link = self.checkout.root.join(part);
            (link.is_symlink() && link.canonicalize().is_ok_and(|resolved| resolved == target)).then_some(link)
        })
    }
}
