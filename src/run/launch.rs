//! The steps of a launch, in order.
//!
//! The command runs only once every layer is in place. After an error here, nothing has run.

use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::operator::Requests;
use super::relay::{self, Relay, RelaySide};
use super::request::{Launch, Orphans};
use super::resources::{Judge, Resources};
use super::watch::Watch;
use super::{enforceable, environment, kernel_limits, signing};
use crate::assembly::{Assembly, BrokeredRun};
use crate::channel::client::{self, Registration};
use crate::channel::protocol::{InnerJail, JailInfo};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, debug};
use crate::core::confine::filter::{self, Role};
use crate::core::confine::signals::Signals;
use crate::core::confine::spawn::{Child, Confinement, spawn};
use crate::core::confine::{capabilities, landlock_abi};
use crate::core::git::{Announcement, GitRules};
use crate::core::ledger::MailboxAddress;
use crate::core::repo::Checkout;
use crate::observers::log::Recorder;
use crate::report::{Exit, Mode};
use crate::state::mailbox::Mailbox;
use crate::supervise::{Deadline, Supervisor};
use crate::wording::warn;

impl Launch {
    /// Returns how wtjail itself should end.
    pub fn run(mut self) -> Result<Exit> {
        let abi = landlock_abi()?;
        let judge = self.choose_judge()?;
        let mut relay = None;
        if self.orphans == Orphans::Keep {
            match relay::split()? {
                RelaySide::Front(exit) => return Ok(exit),
                RelaySide::Back(back) => relay = Some(back),
            }
        }
        self.spec.policy.create_directories();
        debug!(
            "run {} in {}, with {:?}",
            self.run,
            show(&self.checkout.root),
            self.spec
        );

        // Look at the repository, and join the jails that are running in it.
        let deadline = Deadline::for_step("looking at the repository", self.spec.timeout)?;
        let watches = self
            .checkouts()
            .map(|own| Watch::start(&self, own))
            .collect();
        let address = MailboxAddress {
            is_inner: judge.is_enclosing(),
            ..MailboxAddress::new(self.run.clone())
        };
        let mailbox_in =
            |own: &Checkout| Some((Mailbox::at(&own.repo.common, &address)?, own.clone()));
        let mailboxes = self.checkouts().filter_map(mailbox_in).collect();
        let announcement = Announcement {
            pid: std::process::id(),
            touches: self.touches.clone(),
            address: Some(address),
        };
        let mut resources = Resources::new(&self, &judge, &announcement)?;
        if !judge.is_enclosing() {
            signing::start_agent(&self);
        }
        drop(deadline);

        // Fork a confined child, and start whatever answers its calls.
        let signals = Signals::hold()?;
        let (assembly, mut child) =
            self.confine(&mut resources, &judge, announcement, &signals, abi)?;
        let recorder = Arc::new(self.recorder(abi));
        if let Err(error) = serve(&mut resources, &mut child, assembly, &recorder, abi) {
            child.abandon();
            return Err(error);
        }
        self.begin_recording(&recorder, &judge);
        self.mention_surprises(&resources, &recorder);

        // Run the command.
        let requests = Requests {
            mailboxes,
            broker: resources.broker.clone(),
            recorder: Arc::clone(&recorder),
        };
        let mut supervisor =
            Supervisor::new(&signals, child.pid, self.spec.timeout).steered_by(&requests);
        self.run_command(child, &mut supervisor);

        // Report on it.
        let relay = relay.filter(|_| supervisor.has_orphans());
        let exit = match relay {
            Some(relay) => {
                self.end_before_orphans(relay, &mut supervisor, &resources, &recorder, watches)
            }
            None => self.end(&mut supervisor, &mut resources, &recorder, watches),
        };
        recorder.close();
        Ok(exit)
    }

    fn choose_judge(&mut self) -> Result<Judge> {
        self.spec.check()?;
        if let Some(enclosing) = client::describe()? {
            enforceable::check_nesting(&self.spec.policy, &enclosing)?;
            // That broker sees every call anyway, and would judge an unregistered jail by its own
            // wider rules.
            self.spec.mode = Mode::Broker;
            if let Some(run) = &enclosing.run {
                self.run = run.clone();
            }
            return Ok(Judge::EnclosingBroker(Box::new(enclosing)));
        }

        match self.spec.mode {
            Mode::Broker => Ok(Judge::OwnBroker),
            Mode::LandlockOnly => {
                enforceable::fit_to_landlock_alone(&mut self.spec.policy)?;
                Ok(Judge::Nobody)
            }
        }
    }

    /// Leaves a confined child that waits for its release.
    fn confine(
        &self,
        resources: &mut Resources,
        judge: &Judge,
        announcement: Announcement,
        signals: &Signals,
        abi: u32,
    ) -> Result<(Assembly, Child)> {
        let tmpdir = Some(resources.tmpdir.clone());
        let mut assembly = Assembly::new(resources.git.clone(), self.spec.clone(), tmpdir)?;
        let command = environment::command(self, &mut assembly, resources, judge)?;
        let ruleset = kernel_limits::boundary(&mut assembly).build(abi)?;

        let role = match judge {
            Judge::OwnBroker => Role::Outermost,
            Judge::EnclosingBroker(enclosing) => {
                let info = JailInfo {
                    root: self.checkout.root.as_path().into(),
                    spec: self.spec.clone(),
                    tmpdir: Some(resources.tmpdir.as_path().into()),
                    run: enclosing.run.clone(),
                    removed_variables: Vec::new(),
                };
                let inherited = assembly.jail.inherited.clone();
                let registration = Registration::new(InnerJail {
                    info,
                    announcement,
                    inherited,
                })?;
                Role::Inner(resources.registration.insert(registration).tag)
            }
            Judge::Nobody => {
                resources
                    .git
                    .all()
                    .try_for_each(GitRules::assume_switching)?;
                Role::Unbrokered
            }
        };

        capabilities::drop_for_broker()?;
        set_child_subreaper(true)
            .context(|| "cannot become the reaper of the command's orphans")?;
        let filter = filter::build(role, &self.spec.network, self.spec.policy.sight())?;
        let limits = self
            .spec
            .policy
            .limits
            .each()
            .map(|(_, resource, limit)| (resource, limit))
            .collect();

        let child = spawn(
            Confinement {
                ruleset,
                filter,
                role,
                limits,
            },
            &command,
            signals,
        )?;
        Ok((assembly, child))
    }

    fn run_command(&self, child: Child, supervisor: &mut Supervisor<'_>) {
        if let Err(errno) = child.release()
            && let Some(program) = self.command.first()
        {
            let why = if errno == Errno::ENOENT {
                "command not found"
            } else {
                errno.desc()
            };
            warn(format!("cannot run {}: {why}", show(program)));
        }

        supervisor.wait_for_command(None);
        match self.orphans {
            Orphans::Kill => supervisor.kill_orphans(),
            Orphans::Wait => supervisor.wait_for_orphans(),
            Orphans::Keep => {}
        }
    }

    /// Ends a run whose last process has gone.
    fn end(
        &self,
        supervisor: &mut Supervisor<'_>,
        resources: &mut Resources,
        recorder: &Recorder,
        watches: Vec<Watch>,
    ) -> Exit {
        let exit = supervisor.exit();
        let resuming = self.resuming_command(exit, &resources.tmpdir);
        self.interruptibly(supervisor, recorder, || {
            resources.review(recorder);
            if let Err(error) = resources.close() {
                recorder.warn(error.message);
            }
            let ending = self.ending(exit, resources, recorder, watches);
            self.conclude(ending, recorder, resuming.as_deref())
        })
    }

    /// Reports on the command and lets wtjail's front process end. This one stays as the broker of
    /// the orphans.
    fn end_before_orphans(
        &mut self,
        relay: Relay,
        supervisor: &mut Supervisor<'_>,
        resources: &Resources,
        recorder: &Recorder,
        watches: Vec<Watch>,
    ) -> Exit {
        let command_exit = supervisor.exit();
        let exit = self.interruptibly(supervisor, recorder, || {
            resources.review(recorder);
            let resuming = self.resuming_command(command_exit, &resources.tmpdir);
            let ending = self.ending(command_exit, resources, recorder, watches);
            self.conclude(ending, recorder, resuming.as_deref())
        });

        self.outputs.release();
        recorder.release_client();
        relay.detach(exit);

        supervisor.wait_for_orphans();
        resources.review(recorder);
        exit
    }
}

/// Starts whatever answers the child's calls, or hears of the answers.
fn serve(
    resources: &mut Resources,
    child: &mut Child,
    assembly: Assembly,
    recorder: &Arc<Recorder>,
    abi: u32,
) -> Result<()> {
    if let Some(registration) = &mut resources.registration {
        return registration.follow(Arc::clone(recorder));
    }
    let Some(listener) = child.listener.take() else {
        return Ok(());
    };

    // The child has its own limit by now. The broker needs a few descriptors for each call that it
    // serves.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .ignore("raising the limit on open files");
    child.prove_readable()?;

    let proxy = resources.proxy.take();
    resources.broker = Some(BrokeredRun::start(
        listener,
        child.pid,
        assembly,
        Arc::clone(recorder),
        proxy,
        abi,
    )?);
    Ok(())
}
