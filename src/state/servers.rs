//! Where a worktree's servers are under `own-ports`: for each port that one asked for, the port of
//! the worktree's own that it got.
//!
//! A worktree has a directory with a symlink for each, which all its jails and `list` read with one
//! system call and no lock. A server keeps its place from one start to the next.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::ports::{self, BLOCK_SIZE, KnownPorts};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{IfPresent, digest, entries, is_missing, remove_tree};
use crate::core::base::{Ignore, Result};
use crate::core::store::StateDir;

const DIR: &str = "servers-v1";
/// A symlink to the worktree's root.
const ROOT_LINK: &str = "worktree";
/// With these a worktree has room for 99 servers at a time.
const MAX_FURTHER_BLOCKS: usize = 9;

#[derive(Clone, Copy, Serialize)]
pub struct Server {
    /// The port that it asked for.
    pub port: u16,
    pub at: u16,
}

pub struct ServerPlaces<'a> {
    common: &'a Path,
    root: &'a Path,
    /// Its directory, from the state directory.
    name: PathBuf,
    dir: PathBuf,
}

impl<'a> ServerPlaces<'a> {
    /// `state` is the state directory in `common`.
    pub fn of(common: &'a Path, state: &StateDir, root: &'a Path) -> Self {
        let name = Path::new(DIR).join(digest(of_path(root)));
        let dir = state.path(&name);
        Self {
            common,
            root,
            name,
            dir,
        }
    }

    /// Where a server that asked for `port` was last put.
    pub fn place_of(&self, port: u16) -> Option<u16> {
        let place = self.link_for(port).read_link().ok()?;
        place.to_str()?.parse().ok()
    }

    /// Every place that was given out, in the order of the ports that were asked for.
    pub fn all(&self) -> Result<Vec<Server>> {
        let mut servers = Vec::new();
        for entry in entries(&self.dir)? {
            if let Some(port) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
                && let Some(at) = self.place_of(port)
            {
                servers.push(Server { port, at });
            }
        }
        servers.sort_by_key(|server| server.port);
        Ok(servers)
    }

    /// Whether `port` is in one of the worktree's blocks. One that was removed and made again may
    /// have other blocks than it had.
    pub fn owns(&self, port: u16) -> bool {
        let known = KnownPorts::read(self.common);
        let mut firsts = self.block_owners().filter_map(|owner| known.of(&owner));
        firsts.any(|first| block_from(first).contains(&port))
    }

    /// The place for a server that asks for `port`: its last one if `can_stay` there, or else a
    /// free one.
    pub fn assign(&self, port: u16, can_stay: impl Fn(u16) -> bool) -> io::Result<u16> {
        let state = StateDir::of(self.common);
        let _exclusive = state.lock(DIR)?;
        if let Some(at) = self
            .place_of(port)
            .filter(|&at| self.owns(at) && can_stay(at))
        {
            return Ok(at);
        }

        if is_missing(&self.dir.join(ROOT_LINK)) {
            forget_removed_worktrees(&state.path(DIR));
            state.open_dir(&self.name)?;
            symlink(self.root, self.dir.join(ROOT_LINK))?;
        }
        fs::remove_file(self.link_for(port)).if_present()?;
        let at = self.free_place()?;
        symlink(at.to_string(), self.link_for(port))?;
        Ok(at)
    }

    fn free_place(&self) -> io::Result<u16> {
        let given = self
            .all()
            .map_err(|error| io::Error::other(error.message))?;
        for owner in self.block_owners() {
            if owner != self.root {
                File::create(&owner)?;
            }
            // Programs count up from `WTJAIL_PORT`, so this counts down and leaves that one.
            let block = block_from(ports::assign(self.common, &owner));
            let mut places = block.skip(usize::from(owner == self.root)).rev();
            let is_unused = |&at: &u16| given.iter().all(|server| server.at != at);
            if let Some(at) = places.find(|at| is_unused(at) && ports::is_free(*at)) {
                return Ok(at);
            }
        }

        let mut ended = given.iter().filter(|server| self.owns(server.at));
        let Some(server) = ended.find(|server| ports::is_free(server.at)) else {
            return Err(io::Error::other("all of the worktree's ports are in use"));
        };
        fs::remove_file(self.link_for(server.port))?;
        Ok(server.at)
    }

    /// The register of ports keeps a block for as long as its owner's path exists. A further block
    /// is owned by a file in this directory.
    fn block_owners(&self) -> impl Iterator<Item = PathBuf> {
        let further = (1..=MAX_FURTHER_BLOCKS).map(|count| self.dir.join(format!("block-{count}")));
        [self.root.to_owned()].into_iter().chain(further)
    }

    fn link_for(&self, port: u16) -> PathBuf {
        self.dir.join(port.to_string())
    }
}

fn block_from(first: u16) -> Range<u16> {
    first..first.saturating_add(BLOCK_SIZE)
}

fn forget_removed_worktrees(all: &Path) {
    for entry in entries(all)
        .ignore("listing the servers")
        .into_iter()
        .flatten()
    {
        let root = entry.path().join(ROOT_LINK).read_link();
        if root.is_ok_and(|root| is_missing(&root)) {
            remove_tree(&entry.path()).ignore("forgetting a worktree's servers");
        }
    }
}
