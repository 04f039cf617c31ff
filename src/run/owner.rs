//! The one value that owns what a run starts, and tears it down once, however the run ends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::settings::Launch;
use super::tmpdir::{self, Tmpdir};
use crate::assembly::Broker;
use crate::channel::client::Registration;
use crate::channel::protocol::JailInfo;
use crate::core::base::{Ignore, Result};
use crate::core::git::{Announcement, GitGuard};
use crate::net::Proxy;

/// Who judges the jail's calls, beside Landlock.
pub enum Judge {
    OwnBroker,
    /// The broker of the jail that wtjail runs in.
    EnclosingBroker(Box<JailInfo>),
    /// `--landlock-only`.
    Nobody,
}

pub struct Owner {
    pub guard: Arc<GitGuard>,
    pub tmpdir: PathBuf,
    is_tmpdir_private: bool,
    pub broker: Option<Arc<Broker>>,
    /// Until the broker takes it over.
    pub proxy: Option<Proxy>,
    pub registration: Option<Registration>,
}

impl Owner {
    /// Records what could be judged only now, and returns what the report should say about git.
    pub fn verify(&self) -> Vec<String> {
        self.broker.iter().for_each(|broker| broker.review());
        self.guard.verify()
    }

    /// Joins the repository's running jails, and makes the TMPDIR.
    pub fn new(launch: &Launch, judge: &Judge, announcement: &Announcement) -> Result<Self> {
        let Launch { checkout, spec, .. } = launch;
        let (tmpdir, is_tmpdir_private) = (
            launch.tmpdir.choose(checkout)?,
            launch.tmpdir == Tmpdir::Private,
        );
        let proxy = (spec.policy.hosts.is_some() && matches!(judge, Judge::OwnBroker))
            .then(Proxy::bind)
            .transpose()?;
        // The journal names the TMPDIR before it exists, so that a kill cannot leave it behind.
        let guard = match judge {
            Judge::EnclosingBroker(_) => GitGuard::consult(checkout, spec)?,
            _ => GitGuard::enter(
                checkout,
                spec,
                announcement,
                is_tmpdir_private.then_some(&tmpdir),
                None,
            )?,
        };
        let owner = Self {
            guard: Arc::new(guard),
            tmpdir,
            is_tmpdir_private,
            broker: None,
            proxy,
            registration: None,
        };
        launch.tmpdir.make(&owner.tmpdir)?;
        Ok(owner)
    }

    /// Call it when the jail's last process has gone. A second call does nothing.
    pub fn close(&mut self) -> Result<()> {
        self.broker
            .take()
            .inspect(|broker| broker.close_inner_jails());
        self.registration = None;
        let private: Option<&Path> = self.is_tmpdir_private.then_some(&self.tmpdir);
        self.guard
            .close(private, || private.into_iter().for_each(tmpdir::remove))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close()
            .ignore("closing the run, whose journal stays for the next");
    }
}
