//! Which changes to the shared `config` a jail may make: those of everyday commands, which run no
//! program. A key that is not listed in `ConfigChange::allows` is refused.
//!
//! `review` is a pure function of the two contents and of what is owned. It relies on gix reading a
//! config as git does.

use std::collections::BTreeSet;
use std::fmt;

use gix::bstr::ByteSlice;

use super::owner::Owner;
use super::reason::Reason;
use super::standing::Standing;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::parse_config;

#[cfg(any(test, fuzzing))]
#[path = "config_fuzz.rs"]
mod fuzz;
#[cfg(test)]
#[path = "config_tests.rs"]
mod tests;

#[cfg(any(test, fuzzing))]
pub use fuzz::{FUZZ_SAMPLE, fuzz_review};

/// What the review needs to know of the jail and its repository.
trait ConfigFacts {
    /// Whether the jail may change the branch with this short name.
    fn owns_branch(&self, name: &[u8]) -> bool;
    /// Whether this worktree's jails added the remote `name`, and left it with these settings.
    fn added_remote(&self, name: &[u8], settings: &[u8]) -> bool;
    fn is_bare(&self) -> bool;
}

impl ConfigFacts for Owner {
    fn owns_branch(&self, name: &[u8]) -> bool {
        let standing = self.standing(&[b"refs/heads/", name].concat());
        !matches!(standing, Standing::Foreign(_))
    }

    fn added_remote(&self, name: &[u8], settings: &[u8]) -> bool {
        proof_of_remote(settings).is_ok_and(|proof| self.proves(ClaimKind::Remote, name, &proof))
    }

    fn is_bare(&self) -> bool {
        self.checkout.repo.bare
    }
}

/// One of the jail's own remotes, which an allowed change adds, alters or removes.
#[derive(Debug, PartialEq)]
struct ChangedRemote {
    name: Bytes,
    /// `None` if it was removed.
    settings: Option<Vec<u8>>,
}

/// Checks the step from `before` to `after`, and claims the remotes that it adds or changes.
pub(super) fn admit(owner: &Owner, before: &[u8], after: &[u8]) -> Result<(), Reason> {
    for remote in review(before, after, owner)? {
        let proof = match remote.settings {
            Some(settings) => Some(proof_of_remote(&settings)?),
            None => None,
        };
        owner.record(ClaimKind::Remote, &remote.name, proof);
    }
    Ok(())
}

/// A URL may hold a password, which has no place in the ledger, so the proof is a hash.
fn proof_of_remote(settings: &[u8]) -> Result<Proof> {
    let digest = gix::objs::compute_hash(gix::hash::Kind::Sha256, gix::objs::Kind::Blob, settings)
        .context(|| "cannot hash a remote's settings")?;
    Ok(Proof {
        value: Bytes(digest.to_string().into_bytes()),
        stamp: None,
    })
}

/// Judges the step from `before` to `after`. If it is allowed, returns the remotes to claim.
fn review(
    before: &[u8],
    after: &[u8],
    facts: &dyn ConfigFacts,
) -> Result<Vec<ChangedRemote>, Reason> {
    let change = ConfigChange {
        before: GitConfig::parse(before)?,
        after: GitConfig::parse(after)?,
        facts,
    };

    let mut remotes = BTreeSet::new();
    for key in change.before.changed_keys(&change.after) {
        if !change.allows(key) {
            return Err(Reason::ConfigKey(key.to_string()));
        }
        if key.section == "remote"
            && let Some(name) = &key.subsection
        {
            remotes.insert(name);
        }
    }

    let mut to_claim = Vec::new();
    for name in remotes {
        if change.owns_remote(name) {
            to_claim.push(ChangedRemote {
                name: name.clone(),
                settings: change.after.remote(name),
            });
        }
    }
    Ok(to_claim)
}

struct ConfigChange<'a> {
    before: GitConfig,
    after: GitConfig,
    facts: &'a dyn ConfigFacts,
}

impl ConfigChange<'_> {
    /// Whether `key` may have its new values. The first arm that matches decides.
    fn allows(&self, key: &ConfigKey) -> bool {
        let section = key.section.as_str();
        let name = key.name.as_str();
        let mut values = self.after.texts(key);

        match (section, key.subsection.as_deref(), name) {
            // The jail's own branches. Git takes a URL wherever it takes the name of a remote.
            ("branch", Some(branch), _) if !self.facts.owns_branch(branch) => false,
            ("branch", Some(_), "remote" | "pushremote") => values.all(runs_no_helper),
            ("branch", Some(_), "mergeoptions") => values.all(names_no_strategy),
            ("branch", Some(_), _) => true,

            // This governs only `refs/remotes/`, and `git remote set-head` changes it.
            ("remote", Some(remote), "followremotehead") if self.had_remote(remote) => true,

            // New remotes, and those that the jail added.
            ("remote", Some(remote), _) if !self.owns_remote(remote) => false,
            ("remote", Some(_), "url" | "pushurl") => values.all(runs_no_helper),
            ("remote", Some(remote), "fetch") => {
                values.all(|refspec| self.may_fetch(remote, refspec))
            }
            ("remote", Some(_), "tagopt" | "followremotehead") => true,

            // What `git submodule init` and git-lfs write.
            ("submodule", Some(_), "url") => values.all(runs_no_helper),
            ("submodule", Some(_), "update") => values.all(|method| !method.starts_with(b"!")),
            ("submodule", Some(_), "active") => true,
            ("lfs", None, "repositoryformatversion") => true,
            ("lfs", Some(_), "access" | "locksverify") => true,

            // This extension changes which checkouts `core.bare` and `core.worktree` apply to.
            ("extensions", None, "worktreeconfig")
                if self.facts.is_bare() || self.before.last("core", "worktree").is_some() =>
            {
                false
            }
            ("extensions", None, "worktreeconfig") => {
                self.after.last(section, name) == Some(b"true")
            }

            // `git worktree add` sets these two when it makes relative links.
            ("extensions", None, "relativeworktrees") => {
                self.after.last(section, name) == Some(b"true")
            }
            ("core", None, "repositoryformatversion") => {
                self.after.last(section, name) == Some(b"1")
            }

            _ => false,
        }
    }

    fn had_remote(&self, name: &[u8]) -> bool {
        self.before.remote(name).is_some()
    }

    /// Whether the remote is new, or is as this worktree's jails left it.
    fn owns_remote(&self, name: &[u8]) -> bool {
        match self.before.remote(name) {
            Some(settings) => self.facts.added_remote(name, &settings),
            None => true,
        }
    }

    /// Whether a refspec of `remote` stores nothing outside the tracking refs of the jail's own
    /// remotes.
    fn may_fetch(&self, remote: &[u8], refspec: &[u8]) -> bool {
        let Some((_, destination)) = refspec.split_once_str(":") else {
            return true;
        };
        let Some(tracking) = destination.strip_prefix(b"refs/remotes/") else {
            return false;
        };

        // A remote's name may have slashes. While a remote is renamed, it fetches into the old name
        // for a moment.
        let mut names = tracking.find_iter("/").map(|slash| &tracking[..slash]);
        names.any(|name| name == remote || (self.had_remote(name) && self.owns_remote(name)))
    }
}

/// Whether git reaches `url` by itself. For `NAME::ADDRESS`, and for an unknown `NAME://`, it runs
/// `git-remote-NAME`.
fn runs_no_helper(url: &[u8]) -> bool {
    const SCHEMES: [&[u8]; 9] = [
        b"file", b"ftp", b"ftps", b"git", b"git+ssh", b"http", b"https", b"ssh", b"ssh+git",
    ];

    let scheme_length = url
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
        .count();
    let (scheme, rest) = url.split_at(scheme_length);

    if url.starts_with(b"-") || rest.starts_with(b"::") {
        return false;
    }
    !rest.starts_with(b"://") || SCHEMES.contains(&scheme)
}

/// Whether options for `git merge` leave its strategy alone. For `-s NAME`, git runs
/// `git-merge-NAME`.
fn names_no_strategy(options: &[u8]) -> bool {
    // Quoting could hide an option.
    if options.find_byteset(b"\"'\\").is_some() {
        return false;
    }

    // A long option may be abbreviated, and short ones may be run together.
    options.fields().all(|word| match word {
        [b'-', b'-', long @ ..] => !long.starts_with(b"str") || long.starts_with(b"strategy-"),
        [b'-', b'X', ..] => true,
        [b'-', short @ ..] => !short.contains(&b's'),
        _ => true,
    })
}

/// The section and the name are in lower case, since git ignores their case.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct ConfigKey {
    section: String,
    subsection: Option<Bytes>,
    name: String,
}

impl fmt::Display for ConfigKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(out, "{}.{subsection}.{}", self.section, self.name),
            None => write!(out, "{}.{}", self.section, self.name),
        }
    }
}

#[derive(PartialEq)]
struct ConfigValue {
    text: Bytes,
    /// As a boolean, `bare` alone is true and `bare =` is false. The text of both is empty.
    lacks_equals_sign: bool,
}

/// Every setting of one file, in order.
pub struct GitConfig(Vec<(ConfigKey, ConfigValue)>);

impl GitConfig {
    pub fn parse(content: &[u8]) -> Result<Self> {
        let mut settings = Vec::new();
        for section in parse_config(content)?.sections() {
            let header = section.header();
            for (name, text) in section.body() {
                let key = ConfigKey {
                    section: header.name().to_str_lossy().to_ascii_lowercase(),
                    subsection: header.subsection_name().map(|name| name.as_bytes().into()),
                    name: name.to_ascii_lowercase(),
                };
                // gix tells this of a name's last setting in a section, which is the one that
                // counts.
                let lacks_equals_sign =
                    text.is_empty() && section.value_implicit(&name) == Some(None);
                let value = ConfigValue {
                    text: Bytes(text.into()),
                    lacks_equals_sign,
                };
                settings.push((key, value));
            }
        }
        Ok(Self(settings))
    }

    fn values<'a>(&'a self, wanted: &'a ConfigKey) -> impl Iterator<Item = &'a ConfigValue> {
        self.0
            .iter()
            .filter(move |(key, _)| key == wanted)
            .map(|(_, value)| value)
    }

    fn texts<'a>(&'a self, wanted: &'a ConfigKey) -> impl Iterator<Item = &'a [u8]> {
        self.values(wanted).map(|value| &*value.text)
    }

    /// The value that counts, of a key without a subsection.
    fn last(&self, section: &str, name: &str) -> Option<&[u8]> {
        for (key, value) in self.0.iter().rev() {
            if key.section == section && key.subsection.is_none() && key.name == name {
                return Some(&value.text);
            }
        }
        None
    }

    /// All that is set for a remote, as lines of text, or `None` if there is no such remote.
    fn remote(&self, name: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        for (key, value) in &self.0 {
            if key.section == "remote" && key.subsection.as_deref() == Some(name) {
                text.extend([key.name.as_bytes(), b"=", &value.text, b"\n"].concat());
            }
        }
        if text.is_empty() { None } else { Some(text) }
    }

    /// The keys whose values are not the same in `other`.
    fn changed_keys<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a ConfigKey> {
        // Comparing a key reads both files, so the settings that they start and end with are
        // skipped.
        let mut mine = self.0.as_slice();
        let mut theirs = other.0.as_slice();
        while !mine.is_empty() && mine.first() == theirs.first() {
            mine = &mine[1..];
            theirs = &theirs[1..];
        }
        while !mine.is_empty() && mine.last() == theirs.last() {
            mine = &mine[..mine.len() - 1];
            theirs = &theirs[..theirs.len() - 1];
        }

        let candidates = mine.iter().chain(theirs).map(|(key, _)| key);
        candidates
            .filter(|key| !self.values(key).eq(other.values(key)))
            .collect()
    }
}
