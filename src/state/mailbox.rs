//! The operator's channel to a running jail.
//!
//! A jailed process has the operator's uid, so no socket could tell the two apart. A request is therefore a file in a
//! directory that no jail can write. The launcher looks there ten times a second, which also works from outside a
//! container, and costs a launch nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::private::PrivateDir;
use crate::core::base::files::{
    IfPresent, read_if_present, remove_tree, unique_name, write_atomically,
};
use crate::core::base::{Context, Ignore, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;

pub const LOOK_EVERY: Duration = Duration::from_millis(100);
const MAX_SIZE: u64 = 1 << 20;
const STOP: &str = "stop";
const REQUEST: &str = "request";
const ANSWER: &str = "answer";

/// One jail's directory of requests. It is there only once something has been sent.
pub struct Mailbox {
    all: PrivateDir,
    path: PathBuf,
}

/// A request that has been sent. Dropping it takes the request back.
pub struct Sent(PathBuf);

fn all_mailboxes(common: &Path) -> PrivateDir {
    PrivateDir::of(common, "requests-v1")
}

impl Mailbox {
    /// `None` if the address is none that wtjail makes. That of an inner jail comes from a jailed process.
    pub fn at(common: &Path, address: &MailboxAddress) -> Option<Self> {
        let (all, name) = (all_mailboxes(common), RunId::parse(address.name.as_str())?);
        Some(Self {
            path: all.path.join(name.as_str()),
            all,
        })
    }

    fn put(&self, name: &Path, content: &[u8]) -> io::Result<()> {
        self.all.make()?;
        fs::create_dir_all(&self.path)?;
        write_atomically(&self.path.join(name), 0o600, content)
    }

    pub fn ask_to_stop(&self) -> io::Result<()> {
        self.put(STOP.as_ref(), b"")
    }

    pub fn send(&self, request: &impl Serialize) -> io::Result<Sent> {
        let name = Path::new(&unique_name()).with_extension(REQUEST);
        self.put(&name, &json_line(request))
            .map(|()| Sent(self.path.join(name)))
    }

    /// Answers each request that is waiting, and returns whether the jail is to stop.
    pub fn attend<T: DeserializeOwned>(&self, mut act: impl FnMut(T) -> Result<()>) -> bool {
        if !self.path.is_dir() || self.all.exists().ignore("looking at the mailboxes") != Some(true)
        {
            return false;
        }
        let files = fs::read_dir(&self.path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for request in files.filter(|file| file.extension() == Some(REQUEST.as_ref())) {
            let content = read_if_present(&request, MAX_SIZE)
                .ignore("reading a request")
                .flatten();
            // Of this and the sender who takes it back, only one can remove it.
            if let Some(content) = content.filter(|_| fs::remove_file(&request).is_ok()) {
                let other_version = || "the jail was started by another version of wtjail";
                let answer = serde_json::from_slice(&content)
                    .context(other_version)
                    .and_then(&mut act);
                write_atomically(&request.with_extension(ANSWER), 0o600, &json_line(&answer))
                    .ignore("answering");
            }
        }
        self.path.join(STOP).exists()
    }

    /// Removes those of jails that have ended. `running` is asked after the listing, so a new jail's is never taken.
    pub fn clear_away(common: &Path, running: impl FnOnce() -> Option<Vec<MailboxAddress>>) {
        let all = all_mailboxes(common);
        let listing = all
            .exists()
            .is_ok_and(|exists| exists)
            .then(|| fs::read_dir(&all.path));
        let found: Vec<_> = listing.into_iter().flatten().flatten().flatten().collect();
        let Some(running) = running() else { return };
        for entry in found.iter().filter(|entry| {
            running
                .iter()
                .all(|jail| entry.file_name() != jail.name.as_str())
        }) {
            remove_tree(&entry.path()).ignore("removing an old mailbox");
        }
    }
}

impl Sent {
    pub fn answer(&self) -> Option<Result<()>> {
        let content = read_if_present(&self.0.with_extension(ANSWER), MAX_SIZE)
            .ignore("reading an answer")??;
        Some(
            serde_json::from_slice(&content)
                .context(|| "the jail's answer is damaged")
                .flatten(),
        )
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        for file in [self.0.clone(), self.0.with_extension(ANSWER)] {
            fs::remove_file(file)
                .if_present()
                .ignore("clearing a mailbox");
        }
    }
}
