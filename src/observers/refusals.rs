//! From one jail's refusals and warnings to the run's events.
//!
//! The words come from `explain`. The run has one recorder, and the launchers of inner jails get
//! copies.

use std::sync::{Arc, Mutex};

use super::launchers::{Attempt, LauncherQueue};
use super::log::{Audience, Recorder};
use crate::agents::cause::Cause;
use crate::core::base::lock;
use crate::core::broker::{Jail, Observer, Refusal, Refused, Warning, Why};
use crate::core::call::{Caller, Claim};
use crate::core::git::GitRules;
use crate::explain::{self, Tried};
use crate::processes;
use crate::report::Process;

pub struct Reporter {
    recorder: Arc<Recorder>,
    /// The launchers of this jail and of the inner jails around it.
    pub launchers: Vec<Arc<LauncherQueue>>,
    /// The name by which `wtjail allow` reaches the run.
    running: Option<String>,
    /// What is to be said when the jail ends.
    notes: Mutex<Vec<String>>,
}

impl Reporter {
    pub fn new(
        recorder: Arc<Recorder>,
        launchers: Vec<Arc<LauncherQueue>>,
        running: Option<String>,
    ) -> Self {
        Self {
            recorder,
            launchers,
            running,
            notes: Mutex::default(),
        }
    }

    pub fn record(&self, attempt: Attempt, audience: Audience) {
        for launcher in &self.launchers {
            launcher.offer(&attempt);
        }
        self.recorder
            .refused(&attempt.violation, attempt.caller, audience);
    }

    /// Records the writes of `jail` that its git rules could judge only by their result. Call it
    /// when its command has ended.
    pub fn review(&self, jail: &Jail) {
        for (refusal, culprit) in jail.git.all().flat_map(GitRules::review) {
            let refusal = Refusal::from(refusal);
            let claim = &culprit.claim;
            self.note_missing_hooks(jail, &refusal, claim);

            let tried = Tried {
                operation: culprit.operation,
                call: None,
                program: &claim.name,
                claim,
            };
            let violation = explain::violation(jail, &refusal, &tried, self.running.as_deref());
            self.record(
                Attempt {
                    violation,
                    caller: None,
                },
                Audience::UserAndAgent,
            );
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes))
    }

    fn note_missing_hooks(&self, jail: &Jail, refusal: &Refusal, claim: &Claim) {
        let Why::Git(refused) = &refusal.why else {
            return;
        };
        let repo = &jail.git.at(&refusal.path).checkout().repo;
        let note = explain::missing_hooks_note(refused, claim, repo);

        let mut notes = lock(&self.notes);
        if let Some(note) = note
            && !notes.contains(&note)
        {
            notes.push(note);
        }
    }
}

impl Observer for Reporter {
    fn refused(&self, refused: &Refused<'_>) {
        let unknown = Claim::default();
        let claim = refused
            .caller
            .map_or(&unknown, |caller| &caller.identity().claim);
        self.note_missing_hooks(refused.jail, refused.refusal, claim);
        if refused.is_quiet {
            return;
        }

        let process = refused.caller.map(|caller| Process {
            pid: processes::process_id(caller),
            program: caller.identity().reported_name(),
        });
        let tried = Tried {
            operation: refused.operation,
            call: refused.request.and_then(|request| request.call()),
            program: process.as_ref().map_or("", |process| &process.program),
            claim,
        };
        let violation = explain::violation(
            refused.jail,
            refused.refusal,
            &tried,
            self.running.as_deref(),
        );

        self.record(
            Attempt {
                violation,
                caller: process,
            },
            audience(refused.caller),
        );
    }

    fn warning(&self, warning: &Warning) {
        self.recorder.warn(match warning {
            Warning::Shortage(errno) => format!(
                "the broker ran short ({}), so some calls failed or went unreported",
                errno.desc()
            ),
            Warning::MetadataUnreadable(program) => format!(
                "{program} made itself unreadable, so its changes of modes, owners and times were \
                 refused"
            ),
            Warning::AllUnreadable(program) => {
                format!("{program} made itself unreadable, so its calls on files were refused")
            }
            Warning::Remark(text) => text.clone(),
        });
    }
}

/// Who is to hear that `caller` was refused. No model is told of what the agent's own program
/// tried.
fn audience(caller: Option<&Caller<'_>>) -> Audience {
    match caller.and_then(explain::cause_of) {
        Some(Cause::Program) => Audience::User,
        Some(Cause::Command(agent)) => Audience::UserAnd(agent),
        None => Audience::UserAndAgent,
    }
}
