//! One launch, from its settings to its report.

mod boundary;
mod codex;
mod environment;
mod outputs;
mod relay;
mod summary;
pub mod tmpdir;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

pub use outputs::Outputs;
pub use tmpdir::Tmpdir;

use crate::broker::client::{self, Registration};
use crate::broker::protocol::Description;
use crate::broker::{Broker, Jail, Recorder};
use crate::confine::filter::{self, Role};
use crate::confine::spawn::{Child, Confinement, spawn};
use crate::confine::supervise::{Signals, Supervisor};
use crate::confine::{Network, capabilities, landlock_abi};
use crate::gitguard::{GitGuard, Terms};
use crate::model::text::{show, warn};
use crate::model::{Context, Enforcement, Error, Exit, Mode, Report, Result};
use crate::policy::Policy;
use crate::repo::Checkout;
use watch::Watch;

const CHECK_FAILED: i32 = 123;
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Orphans {
    /// End them when the command ends
    #[default]
    Kill,
    /// Wait until they have ended
    Wait,
    /// Leave them running, still jailed and served
    Keep,
}

pub struct Launch {
    pub command: Vec<OsString>,
    pub checkout: Checkout,
    /// Where the command starts; `None` is where wtjail is.
    pub directory: Option<PathBuf>,
    pub policy: Policy,
    pub terms: Terms,
    pub tmpdir: Tmpdir,
    pub outputs: Outputs,
    pub options: Options,
}

#[derive(Default)]
pub struct Options {
    pub network: Network,
    pub orphans: Orphans,
    pub timeout: Option<Duration>,
    pub landlock_only: bool,
    pub no_drift: bool,
    pub fail_on_drift: bool,
    pub fail_on_violation: bool,
    pub quiet: bool,
    /// For one of several jails of one agent, whose commands end each other's background processes.
    pub may_signal_outside: bool,
}

/// Who answers the jail's trapped calls.
enum Service {
    Own(Arc<Broker>),
    Enclosing { unregister: Box<dyn FnOnce()>, follower: JoinHandle<()> },
}

impl Launch {
    /// Returns how wtjail itself should end. After an error, nothing has run.
    pub fn run(mut self) -> Result<Exit> {
        let abi = landlock_abi()?;
        let is_nested = client::is_in_jail();
        // The enclosing broker sees every call anyway, and would judge an unregistered jail by its own wider rules.
        self.options.landlock_only &= !is_nested;
        if self.options.landlock_only {
            boundary::drop_protection(&mut self.policy)?;
        }
        let relay = match (self.options.orphans == Orphans::Keep).then(relay::split).transpose()? {
            Some(relay::Side::Front(exit)) => return Ok(exit),
            Some(relay::Side::Back(relay)) => Some(relay),
            None => None,
        };
        let watch = Watch::start(&self);
        let tmpdir = self.tmpdir.choose(&self.checkout)?;
        let private = Some(tmpdir.as_path()).filter(|_| self.tmpdir == Tmpdir::Private);
        let guard = match is_nested {
            true => GitGuard::consult(&self.checkout, &self.terms)?,
            false => GitGuard::enter(&self.checkout, &self.terms, private, None)?,
        };
        let jail = Jail::new(&self.checkout, self.policy.clone(), self.terms.clone(), Some(tmpdir), guard)?;
        let mut running = self.start(jail, abi, is_nested)?;
        let mut supervisor = Supervisor::new(&running.signals, running.pid, self.options.timeout);
        supervisor.wait_for_command(None);
        match self.options.orphans {
            Orphans::Kill => supervisor.kill_orphans(),
            Orphans::Wait => supervisor.wait_for_orphans(),
            Orphans::Keep => {}
        }
        let relay = relay.filter(|_| supervisor.has_orphans());
        let mut trouble = running.jail.guard.verify();
        if relay.is_none() {
            trouble.extend(self.close(&running.jail, running.service.take()).err().map(|error| error.message));
        }
        trouble.extend(running.recorder.notes());
        let ending = self.conclude(supervisor.exit(), abi, &running.recorder, watch, trouble);
        if let Some(relay) = relay {
            self.outputs.release();
            relay.detach(ending);
            supervisor.wait_for_orphans();
            running.jail.guard.verify();
            let _ = self.close(&running.jail, running.service.take());
        }
        Ok(ending)
    }

    fn start(&mut self, mut jail: Jail, abi: u32, is_nested: bool) -> Result<Running> {
        let (signals, mut child, registration) = match self.confine(&mut jail, abi, is_nested) {
            Ok(confined) => confined,
            Err(error) => return self.close(&jail, None).and(Err(error)),
        };
        let (jail, recorder) = (Arc::new(jail), Arc::new(Recorder::new(self.outputs.take_events())));
        let service = match serve(&mut child, registration, &jail, &recorder, abi) {
            Ok(service) => service,
            Err(error) => {
                child.abandon();
                return self.close(&jail, None).and(Err(error));
            }
        };
        let pid = child.pid;
        if let Err(errno) = child.release() {
            let why = if errno == Errno::ENOENT { "command not found" } else { errno.desc() };
            warn(format!("cannot run {}: {why}", self.command.first().map(show).unwrap_or_default()));
        }
        Ok(Running { signals, pid, jail, recorder, service })
    }

    /// Leaves a confined child that waits for its release.
    fn confine(&self, jail: &mut Jail, abi: u32, is_nested: bool) -> Result<(Signals, Child, Option<Registration>)> {
        let signals = Signals::hold()?;
        jail.tmpdir.iter().try_for_each(|dir| self.tmpdir.make(dir))?;
        let command = environment::command(self, jail, is_nested)?;
        let ruleset = boundary::of(jail, &self.options).build(abi)?;
        let registration = match is_nested {
            true => {
                let (root, tmpdir) = (self.checkout.root.as_path().into(), jail.tmpdir.as_deref().map(Into::into));
                let description = Description { root, policy: jail.policy.clone(), terms: jail.terms.clone(), tmpdir };
                Some(
                    Registration::new(description, jail.inherited.clone())?
                        .ok_or_else(|| Error::usage("the enclosing jail has ended"))?,
                )
            }
            false => None,
        };
        let role = match &registration {
            Some(registration) => Role::Inner(registration.tag),
            None if self.options.landlock_only => Role::Unbrokered,
            None => Role::Outermost,
        };
        if role == Role::Unbrokered {
            jail.guard.assume_switching();
        }
        capabilities::drop_for_broker()?;
        nix::sys::prctl::set_child_subreaper(true).context(|| "cannot become the reaper of the command's orphans")?;
        let filter = filter::build(role, &self.options.network)?;
        let child = spawn(Confinement { ruleset, filter, role, limits: jail.policy.limits }, &command, &signals)?;
        Ok((signals, child, registration))
    }

    fn close(&self, jail: &Jail, service: Option<Service>) -> Result<()> {
        match service {
            None => {}
            Some(Service::Own(broker)) => broker.close_inner_jails(),
            Some(Service::Enclosing { unregister, follower }) => {
                unregister();
                let _ = follower.join();
            }
        }
        let private = jail.tmpdir.as_deref().filter(|_| self.tmpdir == Tmpdir::Private);
        jail.guard.close(private, || private.into_iter().for_each(tmpdir::remove))
    }

    /// Writes the report and the summary. `trouble` are the notes that the user should see without asking.
    fn conclude(&self, exit: Exit, abi: u32, recorder: &Recorder, watch: Watch, mut trouble: Vec<String>) -> Exit {
        let options = &self.options;
        let drift = watch.drift(self).unwrap_or_else(|error| {
            trouble.push(format!("drift is unknown: {}", error.message));
            None
        });
        if !self.checkout.root.exists() {
            trouble.push(format!("the worktree {} is gone", show(&self.checkout.root)));
        }
        let mut notes = boundary::limits(self, abi);
        let changes = self.outputs.wants_report().then(|| watch::changes(self));
        let changes = changes.and_then(|changes| {
            changes.map_err(|error| notes.push(format!("changes are unknown: {}", error.message))).ok()
        });
        let (violations, violations_dropped) = recorder.violations();
        let mode = if options.landlock_only { Mode::LandlockOnly } else { Mode::Broker };
        let report = Report {
            version: Report::VERSION,
            command: self.command.iter().map(show).collect(),
            worktree_root: show(&self.checkout.root),
            meta_root: show(self.checkout.repo.meta_root()),
            enforcement: Enforcement { mode, landlock_abi: abi, notes: [notes, trouble.clone()].concat() },
            exit,
            meta_root_state_drift: drift.as_ref().map(|drift| drift.happened()),
            drift,
            violations,
            violations_dropped,
            changes,
        };
        self.outputs.write(&report);
        if !options.quiet {
            summary::print(&report, &trouble);
        }
        let failed_check = (options.fail_on_drift && report.meta_root_state_drift != Some(false))
            || (options.fail_on_violation && (!report.violations.is_empty() || violations_dropped > 0));
        match exit {
            Exit { timed_out: true, .. } => Exit::code(TIMED_OUT),
            _ if exit.succeeded() && failed_check => Exit::code(CHECK_FAILED),
            _ => exit,
        }
    }
}

struct Running {
    signals: Signals,
    pid: Pid,
    jail: Arc<Jail>,
    recorder: Arc<Recorder>,
    service: Option<Service>,
}

fn serve(
    child: &mut Child,
    registration: Option<Registration>,
    jail: &Arc<Jail>,
    recorder: &Arc<Recorder>,
    abi: u32,
) -> Result<Option<Service>> {
    if let Some(registration) = registration {
        let (unregister, recorder) = (Box::new(registration.closer()?), Arc::clone(recorder));
        let follower = std::thread::Builder::new().spawn(move || registration.follow(&recorder));
        return Ok(Some(Service::Enclosing { unregister, follower: follower.context(|| "cannot start a thread")? }));
    }
    let Some(listener) = child.listener.take() else { return Ok(None) };
    // The child has its own limit by now. The broker needs a few descriptors for each call that it serves.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
    child.prove_readable()?;
    Broker::start(listener, Arc::clone(jail), Arc::clone(recorder), abi).map(|broker| Some(Service::Own(broker)))
}
