//! A worktree's work, measured from where it started.

use super::record::WorkspaceRecord;
use crate::drift::{self, Baseline};
use crate::model::{Changes, Result};
use crate::repo::Checkout;

/// A worktree against its base: the one that it was made from, else the default branch.
pub fn changes(checkout: &Checkout, default_branch: Option<String>) -> Result<Changes> {
    let name = checkout.root.file_name().and_then(|name| name.to_str()?.parse().ok());
    let record = name.map(|name| WorkspaceRecord::read(&checkout.repo, &name)).transpose()?.flatten();
    let base = record.filter(|record| record.path.as_path() == checkout.root).and_then(|record| record.base);
    let (reference, commit) =
        base.map_or((None, None), |base| (base.reference.map(|name| name.0), base.commit.parse().ok()));
    drift::changes(checkout, &Baseline { reference, commit, default_branch })
}
