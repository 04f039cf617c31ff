//! The fuzz target for the review of git's config. It shares only gix's parser with the review.

use std::collections::{BTreeMap, BTreeSet};

use gix::bstr::{BString, ByteSlice};

use super::{ConfigFacts, review};
use crate::core::repo::parse_config;

/// A config, a NUL, and the config after an allowed change.
pub const FUZZ_SAMPLE: &[u8] = b"[core]\nbare = false\n[alias]\nst = status\n\
    [remote \"origin\"]\nurl = /a\n[branch \"main\"]\nremote = origin\n\
    \0[core]\nbare = false\nrepositoryformatversion = 1\n[alias]\nst = status\n\
    [remote \"origin\"]\nurl = /a\n[branch \"main\"]\nremote = origin\n\
    [remote \"mine\"]\nurl = https://b.test/c\nfetch = +refs/heads/*:refs/remotes/mine/*\n\
    [branch \"mine\"]\nremote = mine\n[submodule \"s\"]\nupdate = merge\n";

/// A jail that owns the branch and the remote that are named `mine`.
pub(super) struct OwnsMine;

impl ConfigFacts for OwnsMine {
    fn owns_branch(&self, name: &[u8]) -> bool {
        name == b"mine"
    }

    fn added_remote(&self, name: &[u8], _: &[u8]) -> bool {
        name == b"mine"
    }

    fn is_bare(&self) -> bool {
        false
    }
}

/// A section, a subsection and a name.
type FullKey = (String, Option<BString>, String);

/// Reviews the change from the config before the first NUL to the one after it. If the change is
/// admitted, asserts that only harmless keys differ.
pub fn fuzz_review(data: &[u8]) {
    let (before, after) = data.split_once_str("\0").unwrap_or((b"", data));
    if review(before, after, &OwnsMine).is_err() {
        return;
    }

    let (Some(before), Some(after)) = (values_by_key(before), values_by_key(after)) else {
        unreachable!("an invalid config was admitted");
    };

    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    for key in keys {
        if before.get(key) != after.get(key) {
            let values = after.get(key).map_or(&[][..], Vec::as_slice);
            assert!(is_harmless(key, values, &before), "{key:?} = {values:?}");
        }
    }
}

/// Every section that is not named here, such as `include`, `includeIf`, `alias`, `hook`, `filter`
/// or `credential`, must stay as it is.
fn is_harmless(
    key: &FullKey,
    values: &[BString],
    before: &BTreeMap<FullKey, Vec<BString>>,
) -> bool {
    let (section, subsection, name) = key;
    let is_mine = subsection.as_ref().is_some_and(|name| name == "mine");
    let is_new = !before
        .keys()
        .any(|old| old.0 == *section && old.1 == *subsection);
    let none_starts_with = |start: &[u8]| !values.iter().any(|value| value.starts_with(start));
    let are_plain_urls = none_starts_with(b"ext::") && none_starts_with(b"-");

    match (section.as_str(), name.as_str()) {
        ("branch", "remote" | "pushremote") => is_mine && are_plain_urls,
        ("branch", _) => is_mine,
        ("remote", "followremotehead") => true,
        ("remote", "url" | "pushurl") => (is_mine || is_new) && are_plain_urls,
        ("remote", "fetch" | "tagopt") => is_mine || is_new,
        ("submodule", "url") => are_plain_urls,
        ("submodule", "update") => none_starts_with(b"!"),
        ("submodule", "active") => true,
        ("lfs", "repositoryformatversion" | "access" | "locksverify") => true,
        ("extensions", "worktreeconfig" | "relativeworktrees") => true,
        ("core", "repositoryformatversion") => true,
        _ => false,
    }
}

fn values_by_key(content: &[u8]) -> Option<BTreeMap<FullKey, Vec<BString>>> {
    let mut values = BTreeMap::<FullKey, Vec<BString>>::new();
    for section in parse_config(content).ok()?.sections() {
        let header = section.header();
        for (name, value) in section.body() {
            let key = (
                header.name().to_string().to_ascii_lowercase(),
                header.subsection_name().map(BString::from),
                name.to_ascii_lowercase(),
            );
            values.entry(key).or_default().push(value);
        }
    }
    Some(values)
}
