//! The one value that owns what a run starts, and tears it down once, however the run ends.

use std::path::PathBuf;

use super::request::Launch;
use super::tmpdir::{self, Tmpdir};
use crate::assembly::{BrokeredRun, consult_git_rules, join_repositories};
use crate::channel::client::Registration;
use crate::channel::protocol::JailInfo;
use crate::core::base::{Ignore, Result};
use crate::core::git::{Announcement, GitRules, JoinedRepos};
use crate::net::Proxy;
use crate::observers::log::Recorder;

/// Who judges the jail's calls, beside Landlock.
pub enum Judge {
    OwnBroker,
    /// The broker of the jail that wtjail runs in.
    EnclosingBroker(Box<JailInfo>),
    /// Nobody does, under `--landlock-only`.
    Nobody,
}

impl Judge {
    pub fn is_enclosing(&self) -> bool {
        matches!(self, Self::EnclosingBroker(_))
    }

    pub fn is_a_broker(&self) -> bool {
        !matches!(self, Self::Nobody)
    }
}

pub struct Resources {
    pub git: JoinedRepos,
    pub tmpdir: PathBuf,
    is_tmpdir_private: bool,
    pub broker: Option<BrokeredRun>,
    /// The proxy, from when its port is bound until the broker takes it over.
    pub proxy: Option<Proxy>,
    pub registration: Option<Registration>,
    is_closed: bool,
}

impl Resources {
    /// Joins each repository's running jails, and makes the TMPDIR.
    pub fn new(launch: &Launch, judge: &Judge, announcement: &Announcement) -> Result<Self> {
        let Launch { checkout, spec, .. } = launch;
        let tmpdir = launch
            .tmpdir
            .choose(&launch.checkouts().collect::<Vec<_>>())?;
        let is_tmpdir_private = launch.tmpdir == Tmpdir::Private;

        let proxy = match judge {
            Judge::OwnBroker if spec.policy.hosts.is_some() => Some(Proxy::bind()?),
            _ => None,
        };
        // The journal names the TMPDIR before it exists, so that a kill cannot leave it behind.
        let git = if judge.is_enclosing() {
            consult_git_rules(checkout, spec)?
        } else {
            join_repositories(
                checkout,
                &launch.further,
                spec,
                announcement,
                is_tmpdir_private.then_some(&tmpdir),
                None,
            )?
        };

        let resources = Self {
            git,
            tmpdir,
            is_tmpdir_private,
            broker: None,
            proxy,
            registration: None,
            is_closed: false,
        };
        launch.tmpdir.make(&resources.tmpdir)?;
        Ok(resources)
    }

    /// Records what could be judged only once the command had ended, and what the report should say
    /// about checkpoints and git.
    pub fn review(&self, recorder: &Recorder) {
        let mut notes = match &self.broker {
            Some(broker) => broker.review(),
            None => Vec::new(),
        };
        notes.extend(self.git.all().flat_map(GitRules::verify));

        for note in notes {
            recorder.warn(note);
        }
    }

    /// Call it when the jail's last process has gone. A second call does nothing.
    pub fn close(&mut self) -> Result<()> {
        if self.is_closed {
            return Ok(());
        }
        self.is_closed = true;

        if let Some(broker) = &self.broker {
            broker.close();
        }
        self.registration = None;

        let private = self.is_tmpdir_private.then_some(self.tmpdir.as_path());
        self.git.close(private, || {
            if let Some(dir) = private {
                tmpdir::remove(dir);
            }
        })
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.close()
            .ignore("closing the run, whose journal stays for the next");
    }
}
