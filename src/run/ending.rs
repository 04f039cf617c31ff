//! The last steps of a run: finding what changed, writing the report, and choosing the exit status.
//!
//! A slow disk can hold these up, so a signal or the timeout can still end wtjail during them.

use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use super::request::Launch;
use super::resources::Resources;
use super::summary;
use super::watch::{self, Watch};
use crate::core::base::Ignore;
use crate::core::base::text::show;
use crate::core::repo::Checkout;
use crate::core::sys::process::exit_now;
use crate::observers::log::Recorder;
use crate::report::{Ending, EventKind, Exit, OtherRepository};
use crate::supervise::{Supervisor, TIMED_OUT};

/// The exit code of a command that succeeded, when a `--fail-on` option does not hold.
const CHECK_FAILED: i32 = 123;
/// How long writing what is known may take, once the last steps have been given up.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(1);

impl Launch {
    /// Runs `last_steps`. If wtjail is told to end meanwhile, it reports what is known and exits.
    pub(super) fn interruptibly(
        &self,
        supervisor: &mut Supervisor<'_>,
        recorder: &Recorder,
        last_steps: impl FnOnce() -> Exit,
    ) -> Exit {
        // Without the pipe or the thread, the steps only cannot be cut short.
        let Ok((done, working)) = std::io::pipe() else {
            return last_steps();
        };
        let watch = move || {
            if !supervisor.wait_for_last_steps(done.as_fd()) {
                self.give_up(supervisor.exit(), recorder);
            }
        };

        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, watch)
                .ignore("starting a thread");
            let exit = last_steps();
            drop(working);
            exit
        })
    }

    fn give_up(&self, exit: Exit, recorder: &Recorder) -> ! {
        let report = || {
            recorder
                .warn("wtjail had to end before it had finished, so drift and changes are unknown");
            let ending = Ending {
                exit,
                others: self.further.iter().map(unexamined).collect(),
                ..Ending::default()
            };
            exit_now(self.conclude(ending, recorder, None).status())
        };
        let status = if exit.was_cut_short() {
            TIMED_OUT
        } else {
            Exit::signal(libc::SIGTERM).status()
        };

        // Even that report may block, as on a full pipe.
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, report)
                .ignore("starting a thread");
            thread::sleep(LAST_REPORT_TIMEOUT);
            exit_now(status)
        })
    }

    /// `watches` has one for each worktree, in their order.
    pub(super) fn ending(
        &self,
        exit: Exit,
        resources: &Resources,
        recorder: &Recorder,
        watches: Vec<Watch>,
    ) -> Ending {
        let mut ending = Ending {
            exit,
            ..Ending::default()
        };
        if let Some(broker) = &resources.broker {
            ending.left_in_tmp = broker.left_in_shared_directories();
        }

        let each = self.checkouts().zip(watches);
        let mut found = each.map(|(checkout, watch)| self.look_at(checkout, watch, recorder));
        if let Some(first) = found.next() {
            ending.drift = first.drift;
            ending.changes = first.changes;
        }
        ending.others = found.collect();
        ending
    }

    /// Finds what became of one worktree and of its main checkout. What cannot be found is said to
    /// be unknown.
    fn look_at(&self, checkout: &Checkout, watch: Watch, recorder: &Recorder) -> OtherRepository {
        let mut found = unexamined(checkout);
        match watch.drift(self, checkout) {
            Ok(drift) => found.set_drift(drift),
            Err(error) => recorder.warn(format!("drift is unknown: {}", error.message)),
        }
        if !checkout.root.exists() && checkout.moved_to().is_none() {
            recorder.warn(format!("the worktree {} is gone", found.worktree_root));
        }

        if self.outputs.wants_changes() {
            match watch::changes(self, checkout) {
                Ok(changes) => found.changes = Some(changes),
                Err(error) => recorder.emit(EventKind::Note {
                    text: format!("changes are unknown: {}", error.message),
                }),
            }
        }
        found
    }

    /// Records the end, and writes the report and the summary. Returns how wtjail should end.
    ///
    /// `resuming` is the command that goes on with a conversation, if one was held.
    pub(super) fn conclude(
        &self,
        ending: Ending,
        recorder: &Recorder,
        resuming: Option<&str>,
    ) -> Exit {
        let exit = ending.exit;
        recorder.emit(EventKind::Ended(ending));

        let (report, warnings) = recorder.report();
        self.outputs.write(&report);
        if !self.quiet {
            summary::print(&report, &warnings);
            summary::mention_removed(exit, &self.spec.policy.removed_variables());
        }
        if let Some(command) = resuming {
            self.print_closing(command);
        }

        let has_violations = !report.violations.is_empty() || report.violations_dropped > 0;
        let fails_on_drift = report.drifts().any(|(_, drift)| self.drift.fails(drift));
        let fails_a_check = fails_on_drift || (self.fails_on_violation && has_violations);
        if exit.was_cut_short() {
            Exit::code(TIMED_OUT)
        } else if exit.succeeded() && fails_a_check {
            Exit::code(CHECK_FAILED)
        } else {
            exit
        }
    }
}

pub(super) fn unexamined(checkout: &Checkout) -> OtherRepository {
    OtherRepository::at(show(&checkout.root), show(checkout.repo.main_checkout()))
}
