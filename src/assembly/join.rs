//! Getting a jail its git rules, and its place among each repository's running jails.

use std::path::Path;
use std::sync::Arc;

use super::span::further_checkouts;
use crate::core::base::{Error, Ignore, Result};
use crate::core::git::{Announcement, GitRules, JoinedRepos, RefTerms};
use crate::core::ledger::runs::Journals;
use crate::core::repo::Checkout;
use crate::policy::touches;
use crate::spec::Spec;

/// Joins the running jails, unless one of them has declared the same files. `outer` has the rules
/// of the jail around this one.
pub fn join_repositories(
    checkout: &Checkout,
    further: &[Checkout],
    spec: &Spec,
    announced: &Announcement,
    private_tmpdir: Option<&Path>,
    outer: Option<&JoinedRepos>,
) -> Result<JoinedRepos> {
    let join = |checkout: &Checkout, announced: &Announcement| {
        let admit = |others: &Journals| refuse_overlap(&announced.touches, others);
        let outer = outer.map(|outer| outer.at(&checkout.repo.common));
        let terms = ref_terms(spec, checkout);
        GitRules::enter(checkout, &terms, announced, private_tmpdir, outer, &admit).map(Arc::new)
    };

    let mut joined = JoinedRepos {
        first: join(checkout, announced)?,
        further: Vec::new(),
    };
    // The globs of `--touches` start from the first worktree.
    let without_touches = Announcement {
        touches: Vec::new(),
        ..announced.clone()
    };
    for checkout in further {
        match join(checkout, &without_touches) {
            Ok(git) => joined.further.push(git),
            Err(error) => {
                let closed = joined.close(None, || ());
                closed.ignore("closing a jail that never started");
                return Err(error);
            }
        }
    }
    Ok(joined)
}

/// The git rules as they stand, for answering questions. Nothing is written.
pub fn consult_git_rules(checkout: &Checkout, spec: &Spec) -> Result<JoinedRepos> {
    let consult = |checkout| GitRules::consult(checkout, &ref_terms(spec, checkout)).map(Arc::new);
    let further = further_checkouts(checkout, spec)?;
    Ok(JoinedRepos {
        first: consult(checkout)?,
        further: further.iter().map(consult).collect::<Result<_>>()?,
    })
}

fn ref_terms(spec: &Spec, checkout: &Checkout) -> RefTerms {
    let mut allowed = spec.allowed_refs.clone();
    if let Some(spanned) = spec.span.around(&checkout.root) {
        allowed.extend_from_slice(&spanned.allowed_refs);
    }
    RefTerms {
        allowed,
        default_branch: spec.default_branch_at(&checkout.root),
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
