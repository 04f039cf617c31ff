//! The settings by which `git merge` would act on one branch, and which `git merge-tree` and
//! `git commit-tree` do not read.

use gix::bstr::ByteSlice;

use super::branch::short_name;
use super::git;
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Result};

/// These change only what git prints or asks, or concern what a landing never does.
const WITHOUT_EFFECT: [&str; 18] = [
    "-e",
    "-n",
    "-q",
    "-v",
    "--allow-unrelated-histories",
    "--autostash",
    "--cleanup",
    "--commit",
    "--compact-summary",
    "--edit",
    "--log",
    "--overwrite-ignore",
    "--progress",
    "--quiet",
    "--rerere-autoupdate",
    "--stat",
    "--summary",
    "--verbose",
];
/// From this version on, `git merge` heeds `diff.algorithm`.
const HEEDS_DIFF_ALGORITHM: (u32, u32) = (2, 47);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum FastForward {
    #[default]
    IfPossible,
    Never,
    Only,
}

#[derive(Default)]
pub(super) struct MergeSettings {
    pub fast_forward: FastForward,
    pub squashes: bool,
    pub signs_off: bool,
    pub verifies_signatures: bool,
    /// The option of `git commit-tree` that overrides `commit.gpgSign`.
    pub signing: Option<String>,
    /// The values of `-X`.
    pub strategy_options: Vec<String>,
    /// A setting that a landing cannot follow, as the user would look it up.
    pub unsupported: Option<String>,
}

impl MergeSettings {
    /// `target` is the full name of the branch that is merged into.
    pub fn of(objects: &gix::Repository, target: &[u8]) -> Result<Self> {
        let config = objects.config_snapshot();
        let key = "merge.verifySignatures";
        let verifies = config
            .try_boolean(key)
            .context(|| format!("cannot read {key}"))?;
        let mut settings = Self {
            verifies_signatures: verifies == Some(true),
            ..Self::default()
        };

        if config.boolean("merge.ff") == Some(false) {
            settings.fast_forward = FastForward::Never;
        } else if config
            .string("merge.ff")
            .is_some_and(|value| value == "only")
        {
            settings.fast_forward = FastForward::Only;
        }
        if let Some(strategy) = config.string("pull.twohead")
            && !is_usual_strategy(&from_bytes(&strategy))
        {
            settings.unsupported = Some(format!("`{strategy}` in pull.twohead"));
        }
        if let Some(algorithm) = config.string("diff.algorithm")
            && git::version_number()? >= HEEDS_DIFF_ALGORITHM
        {
            let option = format!("diff-algorithm={algorithm}");
            settings.strategy_options.push(option);
        }

        let branch = target.strip_prefix(b"refs/heads/").unwrap_or(target);
        let plumbing = config.plumbing();
        if let Some(options) = plumbing.string_by("branch", Some(branch.as_bstr()), "mergeOptions")
            && let Err(option) = settings.follow(&from_bytes(&options))
        {
            let branch = short_name(target);
            settings.unsupported = Some(format!("`{option}` in branch.{branch}.mergeOptions"));
        }
        Ok(settings)
    }

    /// Applies options of `git merge`. The error is the first that it cannot follow.
    fn follow(&mut self, options: &str) -> Result<(), String> {
        let options = options.replace(['"', '\''], "");
        let mut words = options.split_whitespace();

        while let Some(word) = words.next() {
            let (name, attached) = split_option(word);
            let mut value = || attached.or_else(|| words.next()).ok_or(word);
            match name {
                "--ff" => self.fast_forward = FastForward::IfPossible,
                "--no-ff" => self.fast_forward = FastForward::Never,
                "--ff-only" => self.fast_forward = FastForward::Only,
                "--squash" | "--no-squash" => self.squashes = name == "--squash",
                "--signoff" | "--no-signoff" => self.signs_off = name == "--signoff",
                "--verify-signatures" => self.verifies_signatures = true,
                "--no-verify-signatures" => self.verifies_signatures = false,
                "-S" | "--gpg-sign" | "--no-gpg-sign" => self.signing = Some(word.to_owned()),
                "-X" | "--strategy-option" => self.strategy_options.push(value()?.to_owned()),
                "-s" | "--strategy" => {
                    let strategy = value()?;
                    if !is_usual_strategy(strategy) {
                        return Err(format!("-s {strategy}"));
                    }
                }
                "--verify" | "--no-verify" => {}
                _ if WITHOUT_EFFECT.contains(&name.replacen("--no-", "--", 1).as_str()) => {}
                _ => return Err(word.to_owned()),
            }
        }
        Ok(())
    }
}

/// An option's name, and the value that is in the same word.
fn split_option(word: &str) -> (&str, Option<&str>) {
    match word.split_at_checked(2) {
        Some((name @ ("-X" | "-s" | "-S"), value)) if !value.is_empty() => (name, Some(value)),
        _ => match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, None),
        },
    }
}

/// `git merge-tree` has only `ort`, which took the place of `recursive`.
fn is_usual_strategy(name: &str) -> bool {
    matches!(name, "ort" | "recursive")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_in_each_of_their_spellings_and_the_last_one_counts() {
        let mut settings = MergeSettings::default();
        let options = "--ff-only --no-ff --no-edit --log=5 -Xours -X 'patience' \
                       --strategy-option=find-renames=80 -s ort -Skey";

        settings.follow(options).unwrap();

        assert!(settings.fast_forward == FastForward::Never);
        let expected = ["ours", "patience", "find-renames=80"];
        assert_eq!(settings.strategy_options, expected);
        assert_eq!(settings.signing.as_deref(), Some("-Skey"));
    }

    #[test]
    fn an_option_that_cannot_be_followed_is_named() {
        for (options, named) in [("-q -s ours", "-s ours"), ("--new", "--new"), ("-X", "-X")] {
            let refused = MergeSettings::default().follow(options);
            assert_eq!(refused.unwrap_err(), named);
        }
    }
}
