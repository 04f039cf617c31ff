//! `[[reserve]]`: changes inside a grant that only certain programs may make, such as deleting an
//! agent's records.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::in_force::InForce;
use crate::core::base::lock;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling};
use crate::core::call::{Call, Op};
use crate::core::terms::Code;
use crate::spec::reserve::lies_below;
use crate::spec::{Policy, Reserve};

/// Past this, a new name is not remembered, and so stays reserved.
const MAX_NAMES: usize = 100_000;

/// The names that a run has added among the records. Any program of that run may delete them again.
#[derive(Default)]
pub struct NewRecords(Mutex<HashSet<PathBuf>>);

impl NewRecords {
    fn add(&self, path: &Path) {
        let mut names = lock(&self.0);
        if names.len() < MAX_NAMES {
            names.insert(path.to_owned());
        }
    }

    fn hold(&self, path: &Path) -> bool {
        let names = lock(&self.0);
        path.ancestors().any(|path| names.contains(path))
    }
}

pub struct ReserveGuard {
    pub in_force: Arc<InForce>,
    pub new_records: Arc<NewRecords>,
}

impl Guard for ReserveGuard {
    fn check(&self, _: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let call = case.request.call().filter(|call| !call.op.only_looks())?;
        let rules = self.in_force.get();
        let policy = &rules.spec.policy;

        for reserve in &policy.reserve {
            let Some(path) = self.reserved_path(policy, reserve, call) else {
                continue;
            };
            let identity = case.caller.identity();
            if !reserve.programs.iter().any(|program| identity.is(program)) {
                return Some(Ruling::RefuseIfAllowed(Objection::new(
                    Code::Path,
                    path,
                    reserve.hint(),
                )));
            }
        }
        None
    }

    fn note_allowed(&self, _: &Jail, case: &Case<'_>) {
        let Some(new) = case.request.call().map(Call::subject) else {
            return;
        };
        let rules = self.in_force.get();
        let policy = &rules.spec.policy;

        let is_record = policy
            .reserve
            .iter()
            .any(|reserve| policy.reserves(&reserve.deleting, &new.path));
        if is_record && !new.exists() {
            self.new_records.add(&new.path);
        }
    }
}

impl ReserveGuard {
    /// The path of the call that `reserve` keeps for its own programs, if there is one.
    fn reserved_path<'a>(
        &self,
        policy: &Policy,
        reserve: &Reserve,
        call: &'a Call,
    ) -> Option<&'a Path> {
        let moves_trees = matches!(call.op, Op::Rename { .. } | Op::Symlink { .. });
        let is_among = |entries, path| {
            policy.reserves(entries, path) || (moves_trees && lies_below(entries, path))
        };

        // The source of a link counts too, since the file could be written under its new name.
        for file in call.destination.iter().chain([&call.target]) {
            if is_among(&reserve.writing, &file.path) {
                return Some(&file.path);
            }
        }

        let target = call.target.path.as_path();
        let removes_target = matches!(call.op, Op::Rename { .. } | Op::Unlink | Op::Rmdir);
        let loses_a_record =
            removes_target && is_among(&reserve.deleting, target) && !self.new_records.hold(target);
        loses_a_record.then_some(target)
    }
}
