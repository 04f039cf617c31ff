//! Which changes to the shared `config` a jail may make: those of everyday commands, which run no program.

use std::collections::BTreeSet;

use gix::bstr::ByteSlice;

use super::owner::Owner;
use super::reason::Reason;
use super::standing::Standing;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::parse_config;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Key {
    section: String,
    subsection: Option<Bytes>,
    name: String,
}

/// Every setting of one file, in order.
pub struct Settings(Vec<(Key, Bytes)>);

impl Settings {
    pub fn parse(content: &[u8]) -> Result<Self> {
        let mut settings = Vec::new();
        for section in parse_config(content)?.sections() {
            let header = section.header();
            for (name, value) in section.body() {
                let key = Key {
                    section: header.name().to_str_lossy().to_ascii_lowercase(),
                    subsection: header.subsection_name().map(|name| name.as_bytes().into()),
                    name: name.to_ascii_lowercase(),
                };
                settings.push((key, Bytes(value.into())));
            }
        }
        Ok(Self(settings))
    }

    fn values<'a>(&'a self, wanted: &'a Key) -> impl Iterator<Item = &'a Bytes> {
        self.0
            .iter()
            .filter(move |(key, _)| key == wanted)
            .map(|(_, value)| value)
    }

    fn last(&self, section: &str, name: &str) -> Option<&[u8]> {
        let is_wanted =
            |key: &Key| key.section == section && key.subsection.is_none() && key.name == name;
        self.0
            .iter()
            .rfind(|(key, _)| is_wanted(key))
            .map(|(_, value)| &**value)
    }

    /// All that is set for a remote; `None` if there is no such remote.
    fn remote(&self, name: &[u8]) -> Result<Option<Proof>> {
        let own = self
            .0
            .iter()
            .filter(|(key, _)| key.section == "remote" && key.subsection.as_deref() == Some(name));
        let text: Vec<u8> = own
            .flat_map(|(key, value)| [key.name.as_bytes(), b"=", value, b"\n"].concat())
            .collect();
        // A URL may hold a password, which has no place in the ledger.
        let digest = gix::objs::compute_hash(gix::hash::Kind::Sha256, gix::objs::Kind::Blob, &text)
            .context(|| "cannot hash a remote's settings")?;
        Ok((!text.is_empty()).then(|| Proof {
            value: Bytes(digest.to_string().into_bytes()),
            stamp: None,
        }))
    }

    /// The keys whose values are not the same in `other`.
    fn changed<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a Key> {
        let (mine, theirs) = (&self.0, &other.0);
        let head = mine
            .iter()
            .zip(theirs)
            .take_while(|(one, two)| one == two)
            .count();
        let tail = mine[head..]
            .iter()
            .rev()
            .zip(theirs[head..].iter().rev())
            .take_while(|(one, two)| one == two)
            .count();
        let middle = mine[head..mine.len() - tail]
            .iter()
            .chain(&theirs[head..theirs.len() - tail]);
        middle
            .map(|(key, _)| key)
            .filter(|key| !self.values(key).eq(other.values(key)))
            .collect()
    }
}

/// Checks the step from `before` to `after`, and claims the remotes that it adds or changes.
pub fn admit(owner: &Owner, before: &[u8], after: &[u8]) -> Result<(), Reason> {
    let (before, after) = (Settings::parse(before)?, Settings::parse(after)?);
    let owns_remote = |name: &[u8]| {
        before.remote(name).is_ok_and(|proof| {
            proof.is_none_or(|proof| owner.proves(ClaimKind::Remote, name, &proof))
        })
    };
    let owns_branch = |name: &[u8]| {
        !matches!(
            owner.standing(&[b"refs/heads/", name].concat()),
            Standing::Foreign(_)
        )
    };
    let changed = before.changed(&after);
    for key in &changed {
        let every = |is_fine: &dyn Fn(&[u8]) -> bool| after.values(key).all(|value| is_fine(value));
        let is_allowed = match (
            key.section.as_str(),
            key.subsection.as_deref(),
            key.name.as_str(),
        ) {
            ("branch", Some(branch), _) if !owns_branch(branch) => false,
            // Git takes a URL wherever it takes the name of a remote.
            ("branch", Some(_), "remote" | "pushremote") => every(&runs_nothing),
            ("branch", Some(_), "mergeoptions") => every(&names_no_strategy),
            // It governs only `refs/remotes/`, and `git remote set-head` changes it.
            ("remote", Some(remote), "followremotehead")
                if matches!(before.remote(remote), Ok(Some(_))) =>
            {
                true
            }
            ("remote", Some(remote), _) if !owns_remote(remote) => false,
            ("remote", Some(_), "url" | "pushurl") | ("submodule", Some(_), "url") => {
                every(&runs_nothing)
            }
            // While a remote is renamed, it fetches into the old name for a moment.
            ("remote", Some(remote), "fetch") => every(&|refspec| {
                fetches_into(refspec, |into| {
                    into == remote
                        || (matches!(before.remote(into), Ok(Some(_))) && owns_remote(into))
                })
            }),
            ("submodule", Some(_), "update") => every(&|command| !command.starts_with(b"!")),
            ("branch", Some(_), _)
            | ("remote", Some(_), "tagopt" | "followremotehead")
            | ("submodule", Some(_), "active")
            | ("lfs", None, "repositoryformatversion")
            | ("lfs", Some(_), "access" | "locksverify") => true,
            ("extensions", None, "worktreeconfig") => {
                let moves_nothing =
                    !owner.checkout.repo.bare && before.last("core", "worktree").is_none();
                moves_nothing && after.last("extensions", "worktreeconfig") == Some(b"true")
            }
            // `git worktree add` sets these two when it makes relative links.
            ("extensions", None, "relativeworktrees") => {
                after.last("extensions", "relativeworktrees") == Some(b"true")
            }
            ("core", None, "repositoryformatversion") => {
                after.last("core", "repositoryformatversion") == Some(b"1")
            }
            _ => false,
        };
        if !is_allowed {
            let subsection = key
                .subsection
                .as_ref()
                .map(|name| format!("{name}."))
                .unwrap_or_default();
            return Err(Reason::ConfigKey(format!(
                "{}.{subsection}{}",
                key.section, key.name
            )));
        }
    }
    let remotes = changed
        .iter()
        .filter(|key| key.section == "remote")
        .filter_map(|key| key.subsection.as_ref());
    for remote in remotes
        .filter(|remote| owns_remote(remote))
        .collect::<BTreeSet<_>>()
    {
        owner.record(ClaimKind::Remote, remote, after.remote(remote)?);
    }
    Ok(())
}

/// Whether git reaches `url` by itself. For `NAME::ADDRESS`, and for an unknown `NAME://`, it runs `git-remote-NAME`.
fn runs_nothing(url: &[u8]) -> bool {
    const SCHEMES: [&[u8]; 9] = [
        b"file", b"ftp", b"ftps", b"git", b"git+ssh", b"http", b"https", b"ssh", b"ssh+git",
    ];
    let length = url
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
        .count();
    let (name, rest) = url.split_at(length);
    !url.starts_with(b"-")
        && !rest.starts_with(b"::")
        && (!rest.starts_with(b"://") || SCHEMES.contains(&name))
}

/// Whether options for `git merge` leave its strategy alone. For `-s NAME`, it runs `git-merge-NAME`.
fn names_no_strategy(options: &[u8]) -> bool {
    let is_harmless = |word: &[u8]| match word {
        [b'-', b'-', long @ ..] => !long.starts_with(b"str") || long.starts_with(b"strategy-"),
        [b'-', b'X', ..] => true,
        [b'-', short @ ..] => !short.contains(&b's'),
        _ => true,
    };
    options.find_byteset(b"\"'\\").is_none() && options.fields().all(is_harmless)
}

/// Whether a refspec stores nothing outside the tracking refs of a remote that `is_own`.
fn fetches_into(refspec: &[u8], is_own: impl Fn(&[u8]) -> bool) -> bool {
    let Some((_, destination)) = refspec.split_once_str(":") else {
        return true;
    };
    destination
        .strip_prefix(b"refs/remotes/")
        .is_some_and(|rest| rest.find_iter("/").any(|slash| is_own(&rest[..slash])))
}
