//! From a refusal to a violation that tells its reader what to do instead.

use std::path::{Path, PathBuf};

use crate::agents;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::call::Program;
use crate::core::plan::{Access, Denial, Plan, file_of_companion};
use crate::core::terms::{Code, Zone};
use crate::env;
use crate::report::Violation;
use crate::spec::Wanted;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: Code,
    pub path: PathBuf,
    pub hint: String,
    pub reference: Option<Bytes>,
    pub key: Option<String>,
    pub host: Option<String>,
    /// The hint goes on to offer this.
    pub wanted: Option<Wanted>,
}

impl Refusal {
    pub fn new(path: &Path, hint: impl Into<String>) -> Self {
        Self {
            code: Code::Path,
            path: path.to_owned(),
            hint: hint.into(),
            reference: None,
            key: None,
            host: None,
            wanted: None,
        }
    }
}

/// Whether a program would use the same name again.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Fixed,
    Random,
}

/// Directories in the home directory that hold keys, or the files of many programs. No hint suggests opening one.
const TOO_WIDE: [&str; 10] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".config",
    ".cache",
    ".local",
    ".local/bin",
    ".local/share",
    ".local/state",
    "bin",
];

impl Plan {
    pub fn refusal(
        &self,
        path: &Path,
        denial: Denial,
        program: &Program,
        naming: Naming,
    ) -> Refusal {
        if let Some(hint) = agents::sandbox_hint(&program.name) {
            return Refusal::new(path, hint);
        }
        let worktree = &self.checkout.root;
        let or_allow = |hint| Refusal {
            wanted: self.narrowest_grant(path, naming).map(Wanted::Path),
            ..Refusal::new(path, hint)
        };
        let maps_users = path.starts_with("/proc")
            && ["uid_map", "gid_map", "setgroups"]
                .iter()
                .any(|name| path.ends_with(name));
        let hint = match denial {
            _ if program.name.starts_with("gpg-agent") => {
                "gpg's agent cannot start in the jail; before the run, outside it:  gpgconf --launch gpg-agent"
                    .to_owned()
            }
            _ if maps_users && ["chrom", "headless_shell", "electron", "msedge"].iter().any(|name| program.name.contains(name)) => {
                "Chromium's own sandbox cannot start inside the jail, so it says \"No usable sandbox\"; give it --no-sandbox, \
                 and wtjail still confines its writes".to_owned()
            }
            _ if maps_users => "a user namespace cannot be set up inside the jail; turn this program's own sandbox off, or run it outside".to_owned(),
            Denial::Outside if path.starts_with("/proc") || path.starts_with("/sys") => {
                "a jail cannot change the kernel's settings, or another process's; do that outside".to_owned()
            }
            Denial::Link => "this file ties the worktree to its repository, and stays as it is; to use another \
                             repository, clone it into $TMPDIR"
                .to_owned(),
            Denial::Protected => return or_allow("a policy protects this path, as it takes effect outside the jail; change it from outside".to_owned()),
            Denial::MainCheckout if self.zone(path) == Zone::GitDir => {
                "this belongs to the whole Jujutsu repository; run the command outside the jail".to_owned()
            }
            Denial::MainCheckout | Denial::Sibling => {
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
            Denial::Outside if let Some(agent) = agents::profile_for(path) => {
                format!("this is one of {agent}'s own files; for a command that starts it, run with --policy {agent}")
            }
            Denial::Outside => return or_allow(format!("write in {} or $TMPDIR", show(worktree))),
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
            hint: refusal.hint
                + &refusal
                    .wanted
                    .map(|wanted| wanted.offer(self.steered_as.as_deref()))
                    .unwrap_or_default(),
            reference: refusal.reference.map(|name| name.to_string()),
            key: refusal.key,
            host: refusal.host,
        }
    }

    /// The narrowest `--allow` with which the same attempt would work, unless that opens too much.
    fn narrowest_grant(&self, path: &Path, naming: Naming) -> Option<PathBuf> {
        let home = env::directory("HOME").map(|home| home.canonicalize().unwrap_or(home));
        let is_too_wide = |dir: &Path| {
            self.holds_a_checkout(dir)
                || ["/tmp", "/var/tmp", "/etc", "/dev"]
                    .iter()
                    .any(|shared| dir == Path::new(shared))
                || home.as_ref().is_some_and(|home| {
                    home.starts_with(dir) || TOO_WIDE.iter().any(|name| dir == home.join(name))
                })
        };
        let grant = match file_of_companion(path) {
            Some(file) => file,
            // `--allow` follows a symlink, so only its directory can open the link itself.
            None if naming == Naming::Random || path.is_symlink() => path
                .parent()
                .filter(|_| {
                    self.classify(path) != Access::Denied(Denial::Protected)
                        || self.region_of(path) != Some(path)
                })?
                .to_owned(),
            None => path
                .ancestors()
                .find(|path| path.parent().is_none_or(Path::exists))?
                .to_owned(),
        };
        (!is_too_wide(&grant)).then_some(grant)
    }

    /// The symlink in the worktree through which its own `relative` path is really `target`.
    fn shared_by_link(&self, relative: &Path, target: &Path) -> Option<PathBuf> {
        let mut pairs = relative
            .ancestors()
            .zip(target.ancestors())
            .filter(|(part, _)| !part.as_os_str().is_empty());
        pairs.find_map(|(part, target)| {
            let link = self.checkout.root.join(part);
            (link.is_symlink() && link.canonicalize().is_ok_and(|resolved| resolved == target))
                .then_some(link)
        })
    }
}
