//! A run that has a broker of its own, as its launcher sees it: starting it, widening it, and
//! ending it.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use nix::unistd::Pid;

use super::control::Control;
use super::equipment::RunWide;
use super::jail::{Assembly, rules_for};
use super::plan::plan_for;
use super::proxy_gate::ProxyGate;
use super::registry::{Registry, RunningJail};
use crate::budgets::{self, Warden};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::broker::Broker;
use crate::core::call::{Coverage, Proc};
use crate::core::confine::ruleset::TRUNCATE_ABI;
use crate::core::repo::Checkout;
use crate::net::Proxy;
use crate::observers::log::Recorder;
use crate::spec::Widening;

#[derive(Clone)]
pub struct BrokeredRun(Arc<Registry>);

impl BrokeredRun {
    /// Starts the threads that answer the calls on `listener`, and the proxy's clients, and the
    /// watch over budgets. `command` is the process that is about to run the command.
    pub fn start(
        listener: OwnedFd,
        command: Pid,
        assembly: Assembly,
        recorder: Arc<Recorder>,
        proxy: Option<Proxy>,
        landlock_abi: u32,
    ) -> Result<Self> {
        let coverage = Coverage {
            sight: assembly.spec().policy.sight(),
            kernel_sees_truncation: landlock_abi >= TRUNCATE_ABI,
        };
        let proc = Arc::new(Proc::open().context(|| "cannot open /proc")?);
        let policy = &assembly.spec().policy;
        let max_memory = policy.limits.total_memory;
        let run = RunWide::new(recorder, proxy, &assembly.plan().checkout, policy);
        let registry = Arc::new(Registry::new(assembly, run));

        let warden = Warden {
            proc: Arc::clone(&proc),
            jails: Arc::clone(&registry.jails),
            command,
        };
        budgets::watch(warden, max_memory, registry.run.disks.clone())
            .context(|| "cannot watch the budgets")?;

        if let Some(proxy) = &registry.run.proxy {
            let gate = ProxyGate {
                registry: Arc::clone(&registry),
                proc: Arc::clone(&proc),
                port: proxy.port,
            };
            proxy
                .start(Arc::new(gate))
                .context(|| "cannot start the proxy")?;
        }

        let control = Arc::new(Control::new(Arc::clone(&registry)));
        let channel = Box::new(move |jail: &_, socket| control.accept(jail, socket));
        Broker::start(
            listener,
            Arc::clone(&registry.jails),
            channel,
            coverage,
            proc,
        )?;
        Ok(Self(registry))
    }

    /// Grants more to the jails in `checkout`, which is one of this run's worktrees. A subagent's
    /// jails get it with their next command.
    pub fn widen(&self, widening: &Widening, checkout: &Checkout) -> Result<()> {
        self.widen_jail(&self.0.outermost, widening, checkout)?;
        for inner in self.0.inner() {
            if inner
                .jail
                .git
                .checkouts()
                .any(|own| own.root == checkout.root)
            {
                self.widen_jail(&inner, widening, checkout)?;
            }
        }
        Ok(())
    }

    /// It makes the checks of a launch first, so an error changes nothing.
    fn widen_jail(
        &self,
        running: &RunningJail,
        widening: &Widening,
        checkout: &Checkout,
    ) -> Result<()> {
        let RunningJail { jail, equipment } = running;
        let spec = widening.applied_to(&equipment.in_force.get().spec);

        let plan = plan_for(&jail.git, &spec, jail.tmpdir.as_deref())?;
        let rules = rules_for(spec, &jail.git)?;

        self.0
            .jails
            .widen(jail, plan, &checkout.repo.common, &widening.refs);
        equipment.in_force.replace(rules);
        Ok(())
    }

    /// Ends the checkpoints and records the last violations. Returns what the report should say.
    pub fn review(&self) -> Vec<String> {
        let mut notes = self.0.outermost.close_checkpoints();
        notes.extend(self.0.outermost.review());
        notes
    }

    /// Clears up after the inner jails that are still registered, and after the outermost.
    pub fn close(&self) {
        for inner in self.0.inner() {
            if let Some(tag) = inner.jail.tag() {
                self.0.remove(tag);
            }
            inner
                .close_inner()
                .ignore("closing an inner jail, whose journal stays for the next run");
        }

        self.0.outermost.close();
    }

    /// What the jail has made in shared directories and left there. Call it when the command has
    /// ended.
    pub fn left_in_shared_directories(&self) -> Vec<String> {
        let jail = &self.0.outermost.jail;
        let left = jail.shared.close(&jail.plan().checkout.repo.common);
        left.iter().map(show).collect()
    }
}
