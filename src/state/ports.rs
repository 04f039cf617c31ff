//! Each worktree's block of ports, kept apart from those of all the user's other worktrees.

use std::collections::BTreeMap;
use std::fs::{self};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::core::base::Ignore;
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::{digest, is_absent, read_if_present, write_atomically};
use crate::core::store::lines::json_line;
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;
use crate::core::store::{StateDir, open_directory};
use crate::env;

/// Below Kubernetes' node ports, and below those that the kernel hands to clients.
const FIRST: u16 = 20_000;
const BLOCKS: u16 = 1000;
const BLOCK_SIZE: u16 = 10;
const VERSION: u32 = 1;
const FILE: &str = "ports.json";

#[derive(Deserialize, Serialize)]
struct Register {
    version: u32,
    /// The worktree's root, by the first port of its block.
    #[serde(default)]
    blocks: BTreeMap<u16, Bytes>,
}

/// The user's own directory; or, where that cannot be written, as in many containers, the repository's.
fn places(common: &Path) -> impl Iterator<Item = PathBuf> {
    env::state_dir()
        .into_iter()
        .chain([StateDir::of(common).path("")])
}

/// The blocks that have been given out.
pub struct KnownPorts(Vec<Register>);

impl KnownPorts {
    pub fn read(common: &Path) -> Self {
        Self(
            places(common)
                .filter_map(|dir| Register::read(&dir).ignore("reading the ports"))
                .collect(),
        )
    }

    pub fn of(&self, root: &Path) -> Option<u16> {
        self.0.iter().find_map(|register| register.port_of(root))
    }
}

/// The first port of the worktree at `root`, which is given a block if it has none.
pub fn assign(common: &Path, root: &Path) -> u16 {
    let stored = || places(common).find_map(|dir| assign_in(&dir, root).ignore("assigning ports"));
    KnownPorts::read(common)
        .of(root)
        .or_else(stored)
        .unwrap_or_else(|| by_path(root))
}

/// The block that the path chooses, for when nothing can be stored. It may be taken.
pub fn by_path(root: &Path) -> u16 {
    candidates(root).next().unwrap_or(FIRST)
}

fn assign_in(dir: &Path, root: &Path) -> io::Result<u16> {
    let home = env::directory("HOME").filter(|home| dir.starts_with(home));
    if home.is_some_and(|home| !home.is_dir()) {
        return Err(io::Error::other("there is no home directory"));
    }
    fs::create_dir_all(dir)?;
    let exclusive = open_directory(dir)?;
    lock_soon(&exclusive, LockMode::Exclusive)?;
    let mut register = Register::read(dir)?;
    if let Some(port) = register.port_of(root) {
        return Ok(port);
    }
    register.blocks.retain(|_, root| {
        !root
            .as_path()
            .symlink_metadata()
            .is_err_and(|error| is_absent(&error))
    });
    let is_usable = |first: &u16| {
        !register.blocks.contains_key(first) && (*first..first + BLOCK_SIZE).all(is_free)
    };
    let port = candidates(root)
        .find(is_usable)
        .ok_or_else(|| io::Error::other("every block is taken"))?;
    register.blocks.insert(port, root.into());
    write_atomically(&dir.join(FILE), 0o644, &json_line(&register)).map(|()| port)
}

/// Every block, from one that the path chooses. So a workspace that is made again tends to get its old ports.
fn candidates(root: &Path) -> impl Iterator<Item = u16> {
    let start = u64::from_str_radix(&digest(of_path(root)), 16).unwrap_or(0) % u64::from(BLOCKS);
    (0..BLOCKS).map(move |step| FIRST + (start as u16 + step) % BLOCKS * BLOCK_SIZE)
}

fn is_free(port: u16) -> bool {
    let is_taken = |any: IpAddr| {
        TcpListener::bind((any, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    !is_taken(Ipv4Addr::UNSPECIFIED.into()) && !is_taken(Ipv6Addr::UNSPECIFIED.into())
}

impl Register {
    /// A damaged file counts as empty: nothing in it is worth more than working ports.
    fn read(dir: &Path) -> io::Result<Self> {
        let content = read_if_present(&dir.join(FILE), 16 << 20)?;
        match content
            .and_then(|content| serde_json::from_slice(&content).ignore("reading the ports"))
        {
            Some(
                register @ Self {
                    version: VERSION, ..
                },
            ) => Ok(register),
            Some(_) => Err(io::Error::other("a newer wtjail wrote them")),
            None => Ok(Self {
                version: VERSION,
                blocks: BTreeMap::new(),
            }),
        }
    }

    fn port_of(&self, root: &Path) -> Option<u16> {
        self.blocks
            .iter()
            .find(|(_, owner)| owner.as_path() == root)
            .map(|(port, _)| *port)
    }
}
