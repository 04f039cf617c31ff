//! A jail that is put together and not yet running. It can be asked what a write or a read would
//! meet.
//!
//! `wtjail check` and the hook ask it, so they answer by the same plan as the broker.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, RwLockReadGuard};

use super::join::consult_git_rules;
use super::plan::plan_for;
use super::remotes::remote_hosts;
use crate::core::base::Result;
use crate::core::base::text::show;
use crate::core::broker::{Jail, Objection, Refusal, SharedEntries};
use crate::core::call::Claim;
use crate::core::git::JoinedRepos;
use crate::core::plan::{Access, Plan};
use crate::core::repo::{Checkout, name_of};
use crate::core::terms::Code;
use crate::explain::{self, Tried};
use crate::guards::{JailRules, Secrets, secret_objection};
use crate::report::Violation;
use crate::spec::Spec;

pub struct Assembly {
    /// It has no guards or observers until a broker takes it.
    pub jail: Jail,
    pub tmpdir: Option<PathBuf>,
    pub(super) rules: Arc<JailRules>,
    pub(super) secrets: Option<Arc<Secrets>>,
    /// The name by which `wtjail allow` reaches the running jail that this one stands for.
    running: OnceLock<String>,
}

impl Assembly {
    pub fn new(git: JoinedRepos, spec: Spec, tmpdir: Option<PathBuf>) -> Result<Self> {
        let policy = &spec.policy;
        let plan = plan_for(&git, &spec, tmpdir.as_deref())?;
        // What earlier runs left in `/tmp` would be more than a `read` list lets this one read.
        let shared = if policy.read.is_some() {
            SharedEntries::for_one_run()
        } else {
            SharedEntries::lasting(&plan.checkout)
        };

        let mut jail = Jail::new(plan, git, shared);
        jail.tmpdir.clone_from(&tmpdir);
        jail.quiet.clone_from(&policy.quiet);
        jail.limits_reads = policy.read.is_some();
        jail.network = spec.network.clone();

        let secrets = Secrets::of(jail.git.checkouts(), &spec).map(Arc::new);
        let rules = Arc::new(rules_for(spec, &jail.git)?);
        Ok(Self {
            jail,
            tmpdir,
            rules,
            secrets,
            running: OnceLock::new(),
        })
    }

    /// A jail that only answers questions. Nothing is written for it.
    pub fn consult(checkout: &Checkout, spec: Spec, tmpdir: Option<PathBuf>) -> Result<Self> {
        Self::new(consult_git_rules(checkout, &spec)?, spec, tmpdir)
    }

    pub fn spec(&self) -> &Spec {
        &self.rules.spec
    }

    pub fn plan(&self) -> RwLockReadGuard<'_, Plan> {
        self.jail.plan()
    }

    /// Makes hints offer `wtjail allow`, for the running jail in the worktree at `root`.
    pub fn steer_through(&self, root: &Path) {
        self.running.get_or_init(|| show(name_of(root)));
    }

    /// The violation that writing the file at the resolved `path` would be, if it would be one.
    pub fn check(&self, path: &Path, operation: &str, program: &str) -> Option<Violation> {
        let refusal = match self.jail.access(path) {
            Access::Direct | Access::Device | Access::Served => {
                let policy = &self.spec().policy;
                let reserve = policy
                    .reserve
                    .iter()
                    .find(|reserve| policy.reserves(&reserve.writing, path))?;
                Objection::new(Code::Path, path, reserve.hint()).into()
            }
            Access::Git => self.jail.git.at(path).check(path)?.into(),
            Access::Denied(denial) => self.jail.denial(0, path, denial),
        };
        Some(self.violation(&refusal, operation, program))
    }

    /// The violation that it would be for an agent's own tool to read the resolved `path`. The tool
    /// counts as no secret's reader.
    pub fn check_read(&self, path: &Path, program: &str) -> Option<Violation> {
        // What cannot be found cannot be read either.
        let found = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let linked = (found.nlink() > 1).then(|| (found.dev(), found.ino()));

        let tables = self
            .secrets
            .as_ref()?
            .hiding(path, linked, Some(&self.jail.git));
        let objection = secret_objection(path, tables.first()?);
        Some(self.violation(&objection.into(), "read", program))
    }

    fn violation(&self, refusal: &Refusal, operation: &str, program: &str) -> Violation {
        let tried = Tried {
            operation,
            call: None,
            program,
            claim: &Claim::default(),
        };
        explain::violation(
            &self.jail,
            refusal,
            &tried,
            self.running.get().map(String::as_str),
        )
    }
}

/// Expands the spec's groups of hosts, one of which is the repositories' remotes.
pub fn rules_for(spec: Spec, git: &JoinedRepos) -> Result<JailRules> {
    let hosts = spec.policy.host_rules(|| {
        let mut hosts = Vec::new();
        for git in git.all() {
            hosts.extend(remote_hosts(git)?);
        }
        Ok(hosts)
    })?;
    Ok(JailRules { spec, hosts })
}
