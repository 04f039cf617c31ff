//! The operator's channel to a running jail.
//!
//! A jailed process has the operator's uid, so no socket could tell the two apart. A request is
//! therefore a file in a directory that no jail can write. The launcher looks there ten times a
//! second, which also works from outside a container, and costs a launch nothing.
//!
//! A full disk has no room for a file. A request to stop is then a write lock on the jail's
//! journal, which only a process that may write that file can take.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::private::PrivateDir;
use crate::core::base::files::{
    IfPresent, entries, is_full, open_regular, read_if_present, remove_tree, unique_name,
    write_atomically,
};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::ledger::runs::Journals;
use crate::core::store::StateDir;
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
    state: StateDir,
    address: MailboxAddress,
    made: Instant,
    /// The launcher's own view of its journal.
    journal: OnceLock<Option<File>>,
}

/// A request to stop. Keep it until the jail has ended.
pub struct StopRequest {
    _locked_journal: Option<File>,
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
        Some(Self {
            all,
            path,
            state: StateDir::of(common),
            address: address.clone(),
            made: Instant::now(),
            journal: OnceLock::new(),
        })
    }

    pub fn ask_to_stop(&self) -> io::Result<StopRequest> {
        let locked_journal = match self.put(&self.path.join(STOP), b"") {
            Ok(()) => None,
            Err(error) if is_full(&error) => self.lock_journal()?,
            Err(error) => return Err(error),
        };
        Ok(StopRequest {
            _locked_journal: locked_journal,
        })
    }

    /// Returns `None` if the jail has ended.
    fn lock_journal(&self) -> io::Result<Option<File>> {
        let Some(path) = self.find_journal()? else {
            return Ok(None);
        };
        let Some(journal) = File::options().append(true).open(path).if_present()? else {
            return Ok(None);
        };
        match fcntl(&journal, FcntlArg::F_OFD_SETLK(&first_byte(libc::F_WRLCK))) {
            // Another `stop` may have it, and then the jail has been asked.
            Ok(_) | Err(Errno::EAGAIN) => Ok(Some(journal)),
            Err(errno) => Err(errno.into()),
        }
    }

    fn find_journal(&self) -> io::Result<Option<PathBuf>> {
        let jails = Journals::read(&self.state).map_err(io::Error::other)?;
        let mut running = jails.running.iter().zip(jails.files_of_running);
        let own = running.find(|(jail, _)| jail.run.address.as_ref() == Some(&self.address));
        Ok(own.map(|(_, file)| file))
    }

    fn is_journal_locked(&self) -> bool {
        // A short run need not look for its journal.
        if self.made.elapsed() < LOOK_EVERY {
            return false;
        }
        let journal = self.journal.get_or_init(|| {
            let path = self.find_journal().ignore("finding the journal")??;
            open_regular(&path).ignore("opening the journal")
        });

        // Only a write lock stands in the way of a read lock. Over NFS the jail's own `flock` is
        // one too, but of the whole file.
        let mut lock = first_byte(libc::F_RDLCK);
        journal.as_ref().is_some_and(|journal| {
            let asked = fcntl(journal, FcntlArg::F_OFD_GETLK(&mut lock));
            asked.is_ok() && lock.l_type == libc::F_WRLCK as i16 && lock.l_len == 1
        })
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
        if self.is_journal_locked() {
            return true;
        }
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

/// A lock of this kind on the first byte of a file.
fn first_byte(kind: libc::c_int) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: 0,
        l_len: 1,
        l_pid: 0,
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
