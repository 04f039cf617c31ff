//! The steps of a launch, in order.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::operator::Requests;
use super::owner::{Judge, Owner};
use super::settings::{Launch, Orphans};
use super::watch::{self, Watch};
use super::{boundary, environment, relay, signing, summary};
use crate::assembly::{Broker, Jail};
use crate::channel::client;
use crate::channel::client::Registration;
use crate::channel::protocol::{InnerJail, JailInfo};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, debug};
use crate::core::confine::filter::Role;
use crate::core::confine::signals::Signals;
use crate::core::confine::spawn::{Child, Confinement, spawn};
use crate::core::confine::{capabilities, filter, landlock_abi};
use crate::core::git::Announcement;
use crate::core::ledger::MailboxAddress;
use crate::core::sys::process::exit_now;
use crate::observers::log::{LogDir, LogWriter, Recorder, Redactor};
use crate::report::{Ending, Enforcement, EventKind, Exit, Mode, Start};
use crate::state::mailbox::Mailbox;
use crate::supervise::{Deadline, Supervisor, TIMED_OUT};
use crate::wording::warn;

const CHECK_FAILED: i32 = 123;
/// For writing what is known, once the last steps have been given up.
const LAST_WORD: Duration = Duration::from_secs(1);

impl Launch {
    /// Returns how wtjail itself should end. After an error, nothing has run.
    pub fn run(mut self) -> Result<Exit> {
        let abi = landlock_abi()?;
        let judge = self.choose_judge()?;
        let relay = match (self.orphans == Orphans::Keep)
            .then(relay::split)
            .transpose()?
        {
            Some(relay::Side::Front(exit)) => return Ok(exit),
            Some(relay::Side::Back(relay)) => Some(relay),
            None => None,
        };
        self.spec.policy.create_directories();
        debug!(
            "run {} in {}, with {:?}",
            self.run,
            show(&self.checkout.root),
            self.spec
        );
        let deadline = Deadline::for_step("looking at the repository", self.spec.timeout)?;
        let watch = Watch::start(&self);
        let address =
            MailboxAddress::new(self.run.clone(), matches!(judge, Judge::EnclosingBroker(_)));
        let mailbox = Mailbox::at(&self.checkout.repo.common, &address);
        let announcement = Announcement {
            pid: std::process::id(),
            touches: self.touches.clone(),
            address: Some(address),
        };
        let mut owner = Owner::new(&self, &judge, &announcement)?;
        if !matches!(judge, Judge::EnclosingBroker(_)) {
            signing::start_agent(&self.checkout.repo, self.quiet);
        }
        drop(deadline);
        let signals = Signals::hold()?;
        let (jail, mut child) = self.confine(&mut owner, &judge, announcement, &signals, abi)?;
        let (jail, recorder) = (Arc::new(jail), Arc::new(self.recorder(abi)));
        if let Err(error) = serve(&mut owner, &mut child, &jail, &recorder, abi) {
            child.abandon();
            return Err(error);
        }

        self.begin_recording(&recorder, &judge);
        self.mention_occupant(&owner, &recorder);
        let requests = Requests {
            mailbox,
            broker: owner.broker.clone(),
            recorder: Arc::clone(&recorder),
        };
        let mut supervisor =
            Supervisor::new(&signals, child.pid, self.spec.timeout).steered_by(&requests);
        if let Err(errno) = child.release() {
            let why = if errno == Errno::ENOENT {
                "command not found"
            } else {
                errno.desc()
            };
            warn(format!(
                "cannot run {}: {why}",
                self.command.first().map(show).unwrap_or_default()
            ));
        }
        supervisor.wait_for_command(None);
        match self.orphans {
            Orphans::Kill => supervisor.kill_orphans(),
            Orphans::Wait => supervisor.wait_for_orphans(),
            Orphans::Keep => {}
        }

        let relay = relay.filter(|_| supervisor.has_orphans());
        let (exit, keeps_orphans) = (supervisor.exit(), relay.is_some());
        let last_steps = || {
            jail.close_checkpoints()
                .into_iter()
                .chain(owner.verify())
                .for_each(|note| recorder.warn(note));
            if !keeps_orphans && let Err(error) = owner.close() {
                recorder.warn(error.message);
            }
            let ending = Ending {
                left_in_tmp: jail.left_in_shared_directories(),
                ..self.look_back(exit, &recorder, watch)
            };
            self.conclude(ending, &recorder)
        };
        let ending = self.with_patience(&mut supervisor, &recorder, last_steps);
        if let Some(relay) = relay {
            self.outputs.release();
            recorder.release_client();
            relay.detach(ending);
            supervisor.wait_for_orphans();
            jail.close_checkpoints()
                .into_iter()
                .chain(owner.verify())
                .for_each(|note| recorder.warn(note));
        }
        recorder.close();
        Ok(ending)
    }

    fn choose_judge(&mut self) -> Result<Judge> {
        self.spec.check()?;
        if let Some(enclosing) = client::describe()? {
            boundary::check_nesting(&self.spec.policy, &enclosing)?;
            // That broker sees every call anyway, and would judge an unregistered jail by its own wider rules.
            self.spec.mode = Mode::Broker;
            self.run = enclosing.run.clone().unwrap_or(self.run.clone());
            return Ok(Judge::EnclosingBroker(Box::new(enclosing)));
        }
        match self.spec.mode {
            Mode::Broker => Ok(Judge::OwnBroker),
            Mode::LandlockOnly => {
                boundary::drop_protection(&mut self.spec.policy).map(|()| Judge::Nobody)
            }
        }
    }

    /// Leaves a confined child that waits for its release.
    fn confine(
        &self,
        owner: &mut Owner,
        judge: &Judge,
        announcement: Announcement,
        signals: &Signals,
        abi: u32,
    ) -> Result<(Jail, Child)> {
        let mut jail = Jail::new(
            &self.checkout,
            self.spec.clone(),
            Some(owner.tmpdir.clone()),
            Arc::clone(&owner.guard),
        )?;
        let command = environment::command(self, &mut jail, owner, judge)?;
        let ruleset = boundary::of(&mut jail).build(abi)?;
        let role = match judge {
            Judge::OwnBroker => {
                jail.start_checkpoints(&self.run);
                jail.steer_through(&self.checkout.root);
                Role::Outermost
            }
            Judge::EnclosingBroker(enclosing) => {
                let (root, tmpdir) = (
                    self.checkout.root.as_path().into(),
                    Some(owner.tmpdir.as_path().into()),
                );
                let info = JailInfo {
                    root,
                    spec: self.spec.clone(),
                    tmpdir,
                    run: enclosing.run.clone(),
                };
                let inner = InnerJail {
                    info,
                    announcement,
                    inherited: jail.inherited.clone(),
                };
                Role::Inner(owner.registration.insert(Registration::new(inner)?).tag)
            }
            Judge::Nobody => {
                jail.guard.assume_switching()?;
                Role::Unbrokered
            }
        };
        capabilities::drop_for_broker()?;
        nix::sys::prctl::set_child_subreaper(true)
            .context(|| "cannot become the reaper of the command's orphans")?;
        let filter = filter::build(role, &self.spec.network, self.spec.policy.sight())?;
        let child = spawn(
            Confinement {
                ruleset,
                filter,
                role,
                limits: self.spec.policy.limits,
            },
            &command,
            signals,
        )?;
        Ok((jail, child))
    }

    fn recorder(&self, abi: u32) -> Recorder {
        let policy = &self.spec.policy;
        let secrets =
            std::env::vars_os().filter(|(name, _)| policy.looks_secret(name.as_encoded_bytes()));
        let mut secrets: Vec<_> = secrets
            .map(|(name, value)| (show(name), show(value)))
            .collect();
        secrets.sort();
        let removed = secrets
            .iter()
            .filter(|(name, _)| policy.removes(name.as_bytes()));
        let start = Start {
            version: Start::VERSION,
            command: self.command.iter().map(show).collect(),
            worktree_root: show(&self.checkout.root),
            meta_root: show(self.checkout.repo.main_checkout()),
            enforcement: Enforcement {
                mode: self.spec.mode,
                landlock_abi: abi,
                notes: boundary::limits(self, abi),
                removed_variables: removed.map(|(name, _)| name.clone()).collect(),
            },
        };
        Recorder::new(
            self.run.clone(),
            show(self.checkout.root.file_name().unwrap_or_default()),
            start,
            Redactor::new(secrets),
        )
    }

    fn begin_recording(&mut self, recorder: &Recorder, judge: &Judge) {
        let mut sinks = self.outputs.take_sinks();
        // No jail can write the log. The enclosing broker puts this one's violations in its own run.
        let opened = match judge {
            Judge::EnclosingBroker(_) => Ok(()),
            _ => LogWriter::open(
                LogDir::of(&self.checkout.repo.common),
                &self.run,
                &self.checkout.root,
            )
            .map(|log| sinks.log = Some(log)),
        };
        recorder.begin(sinks);
        self.warnings
            .iter()
            .for_each(|warning| recorder.warn(warning));
        if let Err(error) = opened {
            recorder.warn(format!("this run is not in the log: {}", error.message));
        }
    }

    /// It is said at the start, while the second agent can still be stopped. One agent's many jails are no news.
    fn mention_occupant(&self, owner: &Owner, recorder: &Recorder) {
        if let Some(pid) = owner
            .guard
            .occupant
            .filter(|_| !self.spec.may_signal_outside)
        {
            let text = format!(
                "another jail is already running in this worktree, as process {pid}; they share its files"
            );
            if !self.quiet {
                warn(&text);
            }
            recorder.emit(EventKind::Note { text });
        }
    }

    /// Runs `last_steps`, while a signal or the timeout can still end wtjail. What is known by then is reported.
    fn with_patience(
        &self,
        supervisor: &mut Supervisor<'_>,
        recorder: &Recorder,
        last_steps: impl FnOnce() -> Exit,
    ) -> Exit {
        let Ok((done, working)) = std::io::pipe() else {
            return last_steps();
        };
        let watch = move || {
            if supervisor.wait_for_last_steps(done.as_fd()) {
                return;
            }
            let exit = supervisor.exit();
            let give_up = || {
                recorder.warn(
                    "wtjail had to end before it had finished, so drift and changes are unknown",
                );
                exit_now(
                    self.conclude(
                        Ending {
                            exit,
                            ..Ending::default()
                        },
                        recorder,
                    )
                    .status(),
                )
            };
            // Even that may block, as on a full pipe.
            thread::scope(|scope| {
                thread::Builder::new()
                    .spawn_scoped(scope, give_up)
                    .ignore("starting a thread");
                thread::sleep(LAST_WORD);
                exit_now(if exit.was_cut_short() {
                    TIMED_OUT
                } else {
                    Exit::signal(libc::SIGTERM).status()
                })
            })
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, watch)
                .ignore("starting a thread");
            let _until_done = working;
            last_steps()
        })
    }

    /// What became of the meta-root and of the worktree.
    fn look_back(&self, exit: Exit, recorder: &Recorder, watch: Watch) -> Ending {
        let drift = watch.drift(self).unwrap_or_else(|error| {
            recorder.warn(format!("drift is unknown: {}", error.message));
            None
        });
        if !self.checkout.root.exists() && self.checkout.moved_to().is_none() {
            recorder.warn(format!(
                "the worktree {} is gone",
                show(&self.checkout.root)
            ));
        }
        let changes = self
            .outputs
            .wants_changes()
            .then(|| watch::changes(self))
            .transpose()
            .unwrap_or_else(|error| {
                recorder.emit(EventKind::Note {
                    text: format!("changes are unknown: {}", error.message),
                });
                None
            });
        Ending {
            exit,
            drift,
            changes,
            ..Ending::default()
        }
    }

    /// Records the end, and writes the report and the summary. Returns how wtjail should end.
    fn conclude(&self, ending: Ending, recorder: &Recorder) -> Exit {
        let exit = ending.exit;
        recorder.emit(EventKind::Ended(ending));
        let (report, warnings) = recorder.report();
        self.outputs.write(&report);
        if !self.quiet {
            summary::print(&report, &warnings);
        }
        let failed_check = self.drift.fails(report.drift.as_ref())
            || (self.fails_on_violation
                && (!report.violations.is_empty() || report.violations_dropped > 0));
        match exit {
            _ if exit.was_cut_short() => Exit::code(TIMED_OUT),
            _ if exit.succeeded() && failed_check => Exit::code(CHECK_FAILED),
            _ => exit,
        }
    }
}

/// Starts whatever answers the child's calls, or hears of the answers.
fn serve(
    owner: &mut Owner,
    child: &mut Child,
    jail: &Arc<Jail>,
    recorder: &Arc<Recorder>,
    abi: u32,
) -> Result<()> {
    if let Some(registration) = &mut owner.registration {
        return registration.follow(Arc::clone(recorder));
    }
    let Some(listener) = child.listener.take() else {
        return Ok(());
    };
    // The child has its own limit by now. The broker needs a few descriptors for each call that it serves.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .ignore("raising the limit on open files");
    child.prove_readable()?;
    owner.broker = Some(Broker::start(
        listener,
        Arc::clone(jail),
        Arc::clone(recorder),
        owner.proxy.take(),
        abi,
    )?);
    Ok(())
}
