//! Each worktree's block of ports, kept apart from those of all the user's other worktrees.
//!
//! The blocks are a convenience, so no failure here stops a launch: without a register, a worktree
//! gets the block that its path chooses.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::{digest, is_missing, write_atomically};
use crate::core::base::{Ignore, debug};
use crate::core::store::lines::json_line;
use crate::core::store::lock::{LockMode, lock_soon};
use crate::core::store::{Record, StateDir, Unreadable, open_directory};
use crate::env;

/// The blocks lie below Kubernetes' node ports, and below those that the kernel hands to clients.
const FIRST_PORT: u16 = 20_000;
const BLOCKS: u16 = 1000;
pub(super) const BLOCK_SIZE: u16 = 10;

const FILE: &str = "ports.json";
const MAX_SIZE: u64 = 16 << 20;

#[derive(Deserialize, Serialize)]
struct PortRegister {
    version: u32,
    /// The worktree's root, by the first port of its block.
    #[serde(default)]
    blocks: BTreeMap<u16, Bytes>,
}

impl Record for PortRegister {
    const VERSION: u32 = 1;
}

impl PortRegister {
    /// A damaged file counts as empty: nothing in it is worth more than working ports.
    fn read(dir: &Path) -> io::Result<Self> {
        match Self::read_file(&dir.join(FILE), MAX_SIZE) {
            Ok(Some(register)) => return Ok(register),
            Ok(None) => {}
            Err(Unreadable::Damaged(error)) => {
                debug!("ignored an error in reading the ports: {error}");
            }
            Err(Unreadable::Io(error)) => return Err(error),
            Err(Unreadable::OtherVersion(_)) => {
                return Err(io::Error::other("a newer wtjail wrote them"));
            }
        }
        Ok(Self {
            version: Self::VERSION,
            blocks: BTreeMap::new(),
        })
    }

    fn port_of(&self, root: &Path) -> Option<u16> {
        let mut blocks = self.blocks.iter();
        let (port, _) = blocks.find(|(_, owner)| owner.as_path() == root)?;
        Some(*port)
    }

    /// Whether no worktree has the block that starts at `first`, and none of its ports is in use.
    fn is_available(&self, first: u16) -> bool {
        !self.blocks.contains_key(&first) && (first..first + BLOCK_SIZE).all(is_free)
    }
}

/// The directories that may have a register, best first: the user's own, and then the
/// repository's, for when the user's cannot be written, as in many containers.
fn register_dirs(common: &Path) -> Vec<PathBuf> {
    let mut dirs = Vec::from_iter(env::state_dir());
    dirs.push(StateDir::of(common).path(""));
    dirs
}

/// The blocks that have been given out.
pub struct KnownPorts(Vec<PortRegister>);

impl KnownPorts {
    pub fn read(common: &Path) -> Self {
        let mut registers = Vec::new();
        for dir in register_dirs(common) {
            if let Some(register) = PortRegister::read(&dir).ignore("reading the ports") {
                registers.push(register);
            }
        }
        Self(registers)
    }

    /// The first port of the worktree at `root`, if it has a block.
    pub fn of(&self, root: &Path) -> Option<u16> {
        self.0.iter().find_map(|register| register.port_of(root))
    }
}

/// The first port of the worktree at `root`, which is given a block if it has none.
pub fn assign(common: &Path, root: &Path) -> u16 {
    if let Some(port) = KnownPorts::read(common).of(root) {
        return port;
    }
    for dir in register_dirs(common) {
        if let Some(port) = assign_in(&dir, root).ignore("assigning ports") {
            return port;
        }
    }
    by_path(root)
}

/// The first port of the block that the path chooses, for when nothing can be stored. The block
/// may be taken.
pub fn by_path(root: &Path) -> u16 {
    first_port(preferred_block(root))
}

fn assign_in(dir: &Path, root: &Path) -> io::Result<u16> {
    // A home directory that is missing is not wtjail's to make.
    if let Some(home) = env::directory("HOME")
        && dir.starts_with(&home)
        && !home.is_dir()
    {
        return Err(io::Error::other("there is no home directory"));
    }

    fs::create_dir_all(dir)?;
    let exclusive = open_directory(dir)?;
    lock_soon(&exclusive, LockMode::Exclusive)?;
    let mut register = PortRegister::read(dir)?;
    if let Some(port) = register.port_of(root) {
        return Ok(port);
    }

    register
        .blocks
        .retain(|_, owner| !is_missing(owner.as_path()));
    let preferred = preferred_block(root);
    let mut candidates = (preferred..BLOCKS).chain(0..preferred).map(first_port);
    let Some(port) = candidates.find(|&first| register.is_available(first)) else {
        return Err(io::Error::other("every block is taken"));
    };

    register.blocks.insert(port, root.into());
    write_atomically(&dir.join(FILE), 0o644, &json_line(&register))?;
    Ok(port)
}

/// The block that is tried first. A workspace that is made again thus tends to get its old ports.
fn preferred_block(root: &Path) -> u16 {
    // A digest always parses, and any block would do.
    let hash = u64::from_str_radix(&digest(of_path(root)), 16).unwrap_or(0);
    (hash % u64::from(BLOCKS)) as u16
}

fn first_port(block: u16) -> u16 {
    FIRST_PORT + block * BLOCK_SIZE
}

pub(super) fn is_free(port: u16) -> bool {
    !is_in_use(Ipv4Addr::UNSPECIFIED.into(), port) && !is_in_use(Ipv6Addr::UNSPECIFIED.into(), port)
}

/// Other errors, such as that the machine has no IPv6, say nothing about the port.
fn is_in_use(address: IpAddr, port: u16) -> bool {
    TcpListener::bind((address, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_register_is_left_alone_whatever_its_shape() {
        let dir = tempfile::tempdir().unwrap();
        let newer = r#"{"version": 2, "blocks": []}"#;
        fs::write(dir.path().join(FILE), newer).unwrap();

        let error = assign_in(dir.path(), Path::new("/worktree")).unwrap_err();

        assert_eq!(error.to_string(), "a newer wtjail wrote them");
        assert_eq!(fs::read_to_string(dir.path().join(FILE)).unwrap(), newer);
    }
}
