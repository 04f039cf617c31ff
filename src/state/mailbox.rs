//! The operator's channel to a running jail.
//!
//! A jailed process has the operator's uid, so no socket could tell the two apart. A request is
//! therefore a file in a directory that no jail can write. The launcher looks there ten times a
//! second, which also works from outside a container, and costs a launch nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::private::PrivateDir;
use crate::core::base::files::{
    IfPresent, entries, read_if_present, remove_tree, unique_name, write_atomically,
};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;

/// How often the launcher checks its mailbox.
pub const LOOK_EVERY: Duration = Duration::from_millis(100);
const MAX_SIZE: u64 = 1 << 20;

/// The file that asks the jail to stop.
const STOP: &str = "stop";
// The extensions of a request's file, and of its answer's.
const REQUEST: &str = "request";
const ANSWER: &str = "answer";

/// One jail's directory of requests. It is there only once something has been sent.
pub struct Mailbox {
    all: PrivateDir,
    path: PathBuf,
}

/// A request that has been sent. Dropping it takes the request back.
pub struct SentRequest(PathBuf);

fn all_mailboxes(common: &Path) -> PrivateDir {
    PrivateDir::of(common, "requests-v1")
}

/// Whether the directory of mailboxes exists and is this user's. If not, nothing in it is touched.
fn is_trusted(all: &PrivateDir) -> bool {
    all.exists().ignore("looking at the mailboxes") == Some(true)
}

impl Mailbox {
    /// Returns `None` if the name is not one that wtjail makes. An inner jail's address comes from
    /// a jailed process, and could otherwise name any path.
    pub fn at(common: &Path, address: &MailboxAddress) -> Option<Self> {
        let name = RunId::parse(address.name.as_str())?;
        let all = all_mailboxes(common);
        let path = all.path.join(name.as_str());
        Some(Self { all, path })
    }

    pub fn ask_to_stop(&self) -> io::Result<()> {
        self.put(&self.path.join(STOP), b"")
    }

    pub fn send(&self, request: &impl Serialize) -> io::Result<SentRequest> {
        let file = self.path.join(unique_name()).with_extension(REQUEST);
        self.put(&file, &json_line(request))?;
        Ok(SentRequest(file))
    }

    fn put(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        self.all.make()?;
        fs::create_dir_all(&self.path)?;
        write_atomically(file, 0o600, content)
    }

    /// Answers each request that is waiting, and returns whether the jail is to stop.
    pub fn attend<T: DeserializeOwned>(&self, mut act: impl FnMut(T) -> Result<()>) -> bool {
        if !self.path.is_dir() || !is_trusted(&self.all) {
            return false;
        }

        // After an error the sender gets no answer, and so does not take the request for done.
        if let Some(listing) = entries(&self.path).ignore("listing the requests") {
            for entry in listing {
                let file = entry.path();
                if file.extension() == Some(REQUEST.as_ref()) {
                    answer_request(&file, &mut act).ignore("answering a request");
                }
            }
        }
        self.path.join(STOP).exists()
    }

    /// Removes the mailboxes of jails that have ended. `running` returns `None` if it cannot tell.
    pub fn remove_ended(common: &Path, running: impl FnOnce() -> Option<Vec<MailboxAddress>>) {
        let all = all_mailboxes(common);
        if !is_trusted(&all) {
            return;
        }
        let Some(mailboxes) = entries(&all.path).ignore("listing the mailboxes") else {
            return;
        };
        // This is asked after the listing, so the mailbox of a new jail is never removed.
        let Some(running) = running() else {
            return;
        };

        for mailbox in mailboxes {
            let name = mailbox.file_name();
            if running.iter().all(|jail| name != jail.name.as_str()) {
                remove_tree(&mailbox.path()).ignore("removing an old mailbox");
            }
        }
    }
}

fn answer_request<T: DeserializeOwned>(
    file: &Path,
    act: impl FnOnce(T) -> Result<()>,
) -> io::Result<()> {
    let Some(content) = read_if_present(file, MAX_SIZE)? else {
        return Ok(());
    };
    // The sender may be taking the request back. Only one of the two can remove its file.
    if fs::remove_file(file).if_present()?.is_none() {
        return Ok(());
    }

    let request = serde_json::from_slice(&content)
        .context(|| "the jail was started by another version of wtjail");
    let answer = request.and_then(act);
    write_atomically(&file.with_extension(ANSWER), 0o600, &json_line(&answer))
}

impl SentRequest {
    /// The jail's answer, or `None` if none can be read yet.
    pub fn answer(&self) -> Option<Result<()>> {
        let read = read_if_present(&self.0.with_extension(ANSWER), MAX_SIZE);
        let Some(Some(content)) = read.ignore("reading an answer") else {
            return None;
        };
        match serde_json::from_slice(&content) {
            Ok(answer) => Some(answer),
            Err(cause) => Some(Err(Error::caused_by("the jail's answer is damaged", cause))),
        }
    }
}

impl Drop for SentRequest {
    fn drop(&mut self) {
        // What stays is removed with the mailbox, once its jail has ended.
        for file in [&self.0, &self.0.with_extension(ANSWER)] {
            let removed = fs::remove_file(file).if_present();
            removed.ignore("clearing a mailbox");
        }
    }
}
