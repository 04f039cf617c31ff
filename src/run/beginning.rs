//! What is recorded and said at the start of a run, before its command is released.

use super::ending::unexamined;
use super::granted_repos::GrantNote;
use super::request::Launch;
use super::resources::{Judge, Resources};
use super::{enforceable, granted_repos};
use crate::core::base::text::show;
use crate::core::repo::Checkout;
use crate::observers::borrowed_code;
use crate::observers::log::{LogDir, LogWriter, Perspective, Recorder, Redactor, RepositoryLog};
use crate::policy::variables;
use crate::report::{Enforcement, EventKind, Start};
use crate::wording::warn;

impl Launch {
    pub(super) fn recorder(&self, abi: u32) -> Recorder {
        let policy = &self.spec.policy;
        let mut secrets = Vec::new();
        for (name, value) in std::env::vars_os() {
            if policy.looks_secret(name.as_encoded_bytes()) {
                secrets.push((show(name), show(value)));
            }
        }
        secrets.sort();

        let mut enforcement = Enforcement {
            mode: self.spec.mode,
            landlock_abi: abi,
            notes: enforceable::unprotected(self, abi),
            removed_variables: policy.removed_variables(),
        };
        for checkout in self.checkouts() {
            leave_out_what_is_set_again(&mut enforcement, checkout);
        }

        let start = Start {
            version: Start::VERSION,
            kind: self.kind,
            command: self.command.iter().map(show).collect(),
            worktree_root: show(&self.checkout.root),
            meta_root: show(self.checkout.repo.main_checkout()),
            enforcement,
            others: self.further.iter().map(unexamined).collect(),
        };
        Recorder::new(
            self.run.clone(),
            show(self.checkout.name()),
            start,
            Redactor::new(secrets),
        )
    }

    pub(super) fn begin_recording(&mut self, recorder: &Recorder, judge: &Judge) {
        let mut sinks = self.outputs.take_sinks();
        let mut warnings = std::mem::take(&mut self.warnings);
        // No jail can write the log. An enclosing broker puts this jail's violations in its own
        // run.
        if !judge.is_enclosing() {
            sinks.logs = self.open_logs(&mut warnings);
        }

        recorder.begin(sinks);
        for warning in warnings {
            recorder.warn(warning);
        }
    }

    fn open_logs(&self, warnings: &mut Vec<String>) -> Vec<RepositoryLog> {
        let mut logs = Vec::new();
        for (position, checkout) in self.checkouts().enumerate() {
            let perspective = position.checked_sub(1).map(|index| Perspective {
                index,
                name: show(checkout.name()),
            });
            match LogWriter::open(LogDir::of(&checkout.repo.common), &self.run, &checkout.root) {
                Ok(writer) => logs.push(RepositoryLog {
                    writer,
                    perspective,
                }),
                Err(error) => {
                    warnings.push(format!("this run is not in the log: {}", error.message))
                }
            }
        }
        logs
    }

    /// These are said at the start, while the agent can still be stopped.
    pub(super) fn mention_surprises(&self, resources: &Resources, recorder: &Recorder) {
        // The many jails of one agent are meant to share its worktree, and the hook has told it.
        if self.spec.may_signal_outside {
            return;
        }

        let mut notes = Vec::new();
        for git in resources.git.all() {
            let Some(pid) = git.occupant else {
                continue;
            };
            let place = if self.further.is_empty() {
                "this worktree".into()
            } else {
                show(&git.checkout().root)
            };
            notes.push(format!(
                "another jail is already running in {place}, as process {pid}; they share its files"
            ));
        }
        // A landing's check is refused such code where it differs.
        if self.spec.policy.older_copies.is_empty() {
            notes.extend(self.checkouts().filter_map(borrowed_code));
        }
        for GrantNote { text, is_surprise } in granted_repos::notes(self) {
            if is_surprise {
                notes.push(text);
            } else {
                recorder.emit(EventKind::Note { text });
            }
        }

        for text in notes {
            if !self.quiet {
                warn(&text);
            }
            recorder.emit(EventKind::Note { text });
        }
    }
}

/// A variable is called removed only if no file is known to put it back.
fn leave_out_what_is_set_again(enforcement: &mut Enforcement, checkout: &Checkout) {
    let removed = &mut enforcement.removed_variables;
    match variables::set_again(removed, checkout) {
        Ok(set_again) => {
            removed.retain(|name| !set_again.contains_key(name));
            for (name, file) in set_again {
                let file = show(file);
                enforcement.notes.push(format!(
                    "{name} was removed, but {file} sets it again for whatever reads that file"
                ));
            }
        }
        Err(error) => enforcement.notes.push(error.message),
    }
}
