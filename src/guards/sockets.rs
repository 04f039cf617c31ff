//! Which of the jail's processes holds a socket, going by `/proc`. It takes milliseconds, so it is
//! seldom asked.
//!
//! A socket whose holder is not found counts as outside the jail, which is the safe side.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fs, io};

use gix::bstr::ByteSlice;

use crate::core::base::text::from_bytes;
use crate::core::call::{Caller, Proc};
use crate::processes;

/// The inodes of the abstract sockets of this name, as `caller` would find them.
pub fn abstract_inodes(caller: &Caller<'_>, name: &[u8]) -> io::Result<Vec<String>> {
    const INODE_COLUMN: usize = 6;
    let table = fs::read(format!("/proc/{}/net/unix", caller.thread))?;

    // The name ends its row, with `@` for each NUL. It may hold line breaks, so the table is not
    // split into lines first.
    let row_end = [b" @", name.replace("\0", "@").as_slice(), b"\n"].concat();
    let mut inodes = Vec::new();
    for position in table.find_iter(&row_end) {
        let row = table[..position].rsplit_str("\n").next();
        let inode = row.and_then(|row| row.fields().nth(INODE_COLUMN));
        inodes.extend(inode.map(from_bytes));
    }
    Ok(inodes)
}

/// The inodes of the TCP sockets that go from the port of `client` to `port`.
pub fn tcp_inodes(client: SocketAddr, port: u16) -> Vec<String> {
    let from = format!(":{:04X}", client.port());
    let to = format!(":{port:04X}");

    let mut inodes = Vec::new();
    for file in ["/proc/net/tcp", "/proc/net/tcp6"] {
        // A kernel without IPv6 lacks the second table.
        let Ok(table) = fs::read_to_string(file) else {
            continue;
        };
        for row in table.lines() {
            let columns: Vec<_> = row.split_whitespace().collect();
            if let [_, local, remote, _, _, _, _, _, _, inode, ..] = columns[..]
                && local.ends_with(&from)
                && remote.ends_with(&to)
            {
                inodes.push(inode.to_owned());
            }
        }
    }
    inodes
}

/// A jailed process that has one of these sockets open.
pub fn holder<'a>(proc: &'a Proc, inodes: &[String]) -> Option<Caller<'a>> {
    let names: Vec<_> = inodes
        .iter()
        .map(|inode| PathBuf::from(format!("socket:[{inode}]")))
        .collect();

    for process in processes::jailed() {
        let process = Caller::new(proc, process);
        if let Ok(open) = process.descriptors()
            && open.iter().any(|(_, name)| names.contains(name))
        {
            return Some(process);
        }
    }
    None
}
