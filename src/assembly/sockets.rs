//! Which of the jail's processes holds a socket, going by `/proc`. It takes milliseconds, so it is seldom asked.

use std::net::SocketAddr;
use std::path::Path;

use gix::bstr::ByteSlice;

use crate::core::base::text::from_bytes;
use crate::core::call::{Caller, Proc};
use crate::processes;

/// The inodes of the abstract sockets of this name, as `caller` would find them.
pub fn abstract_inodes(caller: &Caller<'_>, name: &[u8]) -> std::io::Result<Vec<String>> {
    const INODE: usize = 6;
    let (table, listed) = (
        std::fs::read(format!("/proc/{}/net/unix", caller.thread))?,
        [b" @", &*name.replace("\0", "@"), b"\n"].concat(),
    );
    let line_before = |end: usize| table[..end].rsplit_str("\n").next();
    Ok(table
        .find_iter(&listed)
        .filter_map(|end| line_before(end)?.fields().nth(INODE).map(from_bytes))
        .collect())
}

/// The inodes of the TCP sockets that go from the port of `client` to `port`.
pub fn tcp_inodes(client: SocketAddr, port: u16) -> Vec<String> {
    let (from, to) = (format!(":{:04X}", client.port()), format!(":{port:04X}"));
    let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [_, local, remote, _, _, _, _, _, _, inode, ..]
            if local.ends_with(&from) && remote.ends_with(&to) =>
        {
            Some((*inode).to_owned())
        }
        _ => None,
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .flat_map(std::fs::read_to_string);
    tables
        .flat_map(|table| table.lines().filter_map(inode).collect::<Vec<_>>())
        .collect()
}

/// A jailed process that has one of these open.
pub fn holder<'a>(proc: &'a Proc, inodes: &[String]) -> Option<Caller<'a>> {
    let names: Vec<_> = inodes
        .iter()
        .map(|inode| format!("socket:[{inode}]"))
        .collect();
    let has_one = |process: &Caller<'_>| {
        process.descriptors().is_ok_and(|open| {
            open.iter()
                .any(|(_, open)| names.iter().any(|name| open == Path::new(name)))
        })
    };
    processes::jailed()
        .into_iter()
        .map(|process| Caller::new(proc, process))
        .find(has_one)
}
