//! Getting a jail its git rules, and its place among the repository's running jails.

use std::path::Path;

use crate::core::base::{Error, Result};
use crate::core::git::{Announcement, GitRules, RefTerms};
use crate::core::ledger::runs::Journals;
use crate::core::repo::Checkout;
use crate::policy::touches;
use crate::spec::Spec;

/// Joins the running jails, unless one of them has declared the same files. `outer` has the rules
/// of the jail around this one.
pub fn join_repository(
    checkout: &Checkout,
    spec: &Spec,
    announced: &Announcement,
    private_tmpdir: Option<&Path>,
    outer: Option<&GitRules>,
) -> Result<GitRules> {
    let admit = |others: &Journals| refuse_overlap(&announced.touches, others);
    GitRules::enter(
        checkout,
        &ref_terms(spec),
        announced,
        private_tmpdir,
        outer,
        &admit,
    )
}

/// The git rules as they stand, for answering questions. Nothing is written.
pub fn consult_git_rules(checkout: &Checkout, spec: &Spec) -> Result<GitRules> {
    GitRules::consult(checkout, &ref_terms(spec))
}

fn ref_terms(spec: &Spec) -> RefTerms<'_> {
    RefTerms {
        allowed: &spec.allowed_refs,
        default_branch: spec.default_branch.as_deref(),
    }
}

fn refuse_overlap(globs: &[String], others: &Journals) -> Result<()> {
    if globs.is_empty() {
        return Ok(());
    }
    if let Some(doubt) = others.doubt() {
        return Err(doubt
            .clone()
            .at("--touches cannot be checked")
            .remedy("wait for that jail to end"));
    }

    for other in others.running.iter().map(|other| &other.run) {
        for mine in globs {
            for theirs in &other.touches {
                let Some(example) = touches::overlap(mine, theirs) else {
                    continue;
                };
                let message = format!(
                    "--touches {mine} overlaps {theirs}, which the jail in {} (process {}) \
                     declared: both match {example}",
                    other.root, other.pid
                );
                return Err(Error::repository(message)
                    .remedy("wait for that jail to end, or give this worker other files"));
            }
        }
    }
    Ok(())
}
