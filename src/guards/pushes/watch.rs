//! The gits of a run whose traces are watched, and where each of them pushes to.
//!
//! An update does not name its remote. That is learnt from an earlier packet, from git's arguments,
//! or from the child that is its connection.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use nix::unistd::Pid;

use super::packet::{self, Packet, RefUpdate};
use crate::core::base::lock;
use crate::core::call::{Caller, Memory};
use crate::processes;

/// Enough for two ids and any name that a file system can hold.
const MAX_LINE: u64 = 64 << 10;
/// With this many gits on the list, those that have ended are taken off.
const TIDY_FROM: usize = 256;

#[derive(Default)]
pub struct PushWatch {
    /// Each watched process, with its remote once that is known.
    remotes: Mutex<HashMap<u32, Option<Remote>>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Remote {
    /// A path, whose files the plan and the git rules protect.
    Local,
    Network(String),
}

/// What one write to a trace says.
pub enum Traced {
    /// The process is not watched, or the line is of no interest.
    Nothing,
    Unreadable,
    /// Git has connected to this `git://` address.
    Connected(String),
    /// Git is about to update a ref in a repository that it reaches by a path.
    LocalUpdate,
    Update {
        remote: String,
        update: RefUpdate,
    },
}

impl PushWatch {
    pub(super) fn start(&self, git: &Caller<'_>) {
        let mut remotes = lock(&self.remotes);
        if remotes.len() >= TIDY_FROM {
            remotes.retain(|pid, _| Path::new("/proc").join(pid.to_string()).exists());
        }
        remotes.insert(processes::process_id(git), None);
    }

    /// Reads the line that `git` is writing from this part of its memory.
    pub(super) fn read(&self, git: &Caller<'_>, memory: &Range<u64>) -> Traced {
        let Some(known) = lock(&self.remotes)
            .get(&processes::process_id(git))
            .cloned()
        else {
            return Traced::Nothing;
        };
        let mut line = vec![0; (memory.end - memory.start).min(MAX_LINE) as usize];
        if git.read(memory.start, &mut line).is_err() {
            return Traced::Unreadable;
        }

        match packet::parse(&line) {
            None => Traced::Nothing,
            Some(Packet::Request(url)) => Traced::Connected(url),
            Some(Packet::Update(update)) => match known.unwrap_or_else(|| remote_of(git)) {
                Remote::Local => Traced::LocalUpdate,
                Remote::Network(remote) => Traced::Update { remote, update },
            },
        }
    }

    /// Keeps the remote that a line has shown, for the later lines of the same git.
    pub(super) fn remember(&self, git: &Caller<'_>, traced: &Traced) {
        let remote = match traced {
            Traced::Nothing | Traced::Unreadable => return,
            Traced::LocalUpdate => Remote::Local,
            Traced::Connected(remote) | Traced::Update { remote, .. } => {
                Remote::Network(remote.clone())
            }
        };
        lock(&self.remotes).insert(processes::process_id(git), Some(remote));
    }
}

/// A remote that cannot be told counts as one on the network, so that the push is judged.
fn remote_of(git: &Caller<'_>) -> Remote {
    let arguments = processes::arguments(git);
    if arguments.iter().any(|word| word == "--stateless-rpc") {
        return http_remote(&arguments);
    }

    let mut family = processes::family();
    let children = family.remove(&processes::process_id(git).cast_signed());
    for child in children.into_iter().flatten() {
        let child = Caller::new(git.proc, Pid::from_raw(child));
        if let Some(remote) = remote_of_connection(&processes::arguments(&child)) {
            return remote;
        }
    }
    Remote::Network("a remote".into())
}

/// Over HTTP, the address is an argument of `git send-pack`. Its user and password are left out.
fn http_remote(arguments: &[String]) -> Remote {
    let mut words = arguments.iter().filter(|word| !word.starts_with('-'));
    let (scheme, rest) = words
        .find_map(|word| word.split_once("://"))
        .unwrap_or(("", ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority
        .rsplit_once('@')
        .map_or(authority, |(_, host)| host);

    Remote::Network(format!("{scheme}://{host}/{path}"))
}

/// The remote that a child of git with this command line is the connection to, if it is one.
fn remote_of_connection(words: &[String]) -> Option<Remote> {
    match words {
        [program, ..] if program.ends_with("git-receive-pack") => Some(Remote::Local),
        [_shell, option, script, ..]
            if option == "-c" && script.starts_with("git-receive-pack '") =>
        {
            Some(Remote::Local)
        }
        // ssh's last argument is `git-receive-pack 'PATH'`.
        [.., host, command] => {
            let (_, quoted) = command.split_once(" '")?;
            Some(Remote::Network(format!(
                "{host}:{}",
                quoted.trim_end_matches('\'')
            )))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split('|').map(str::to_owned).collect()
    }

    #[test]
    fn a_remotes_name_holds_no_password() {
        let remote = http_remote(&words(
            "git|send-pack|--stateless-rpc|https://me:fake@host.test/a.git/",
        ));
        assert_eq!(remote, Remote::Network("https://host.test/a.git/".into()));
    }

    #[test]
    fn a_child_shows_whether_the_remote_is_local() {
        let remote = |line| remote_of_connection(&words(line));

        assert_eq!(
            remote("/usr/bin/git-receive-pack|/a.git"),
            Some(Remote::Local)
        );
        assert_eq!(
            remote("sh|-c|git-receive-pack '/a.git'"),
            Some(Remote::Local)
        );
        assert_eq!(
            remote("ssh|-p|22|me@host.test|git-receive-pack 'a.git'"),
            Some(Remote::Network("me@host.test:a.git".into()))
        );
        assert_eq!(remote("git|pack-objects"), None);
    }
}
