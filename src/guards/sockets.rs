//! Which of the jail's processes holds a socket, going by `/proc`. It takes milliseconds, so it is
//! seldom asked.
//!
//! A socket whose holder is not found counts as outside the jail, which is the safe side.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::Path;
use std::{fs, io};

use gix::bstr::ByteSlice;
use nix::unistd::Pid;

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

/// One row of the kernel's tables of TCP sockets.
pub struct TcpSocket {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub inode: String,
}

impl TcpSocket {
    fn parse(row: &str) -> Option<Self> {
        const COLUMNS_BETWEEN: usize = 6;
        let mut columns = row.split_whitespace().skip(1);
        Some(Self {
            local: parse_address(columns.next()?)?,
            peer: parse_address(columns.next()?)?,
            inode: columns.nth(COLUMNS_BETWEEN)?.to_owned(),
        })
    }

    pub fn listens_at(&self, port: u16) -> bool {
        self.peer.port() == 0 && self.local.port() == port
    }
}

/// The address is in hexadecimal words of 32 bits, each in the machine's own byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in words.as_bytes().chunks(8) {
        let word = u32::from_str_radix(word.to_str().ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }

    let ip = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(SocketAddr::new(ip.to_canonical(), port))
}

/// The TCP sockets of the network that `process` is in. That is its name in `/proc`.
pub fn tcp_sockets(process: impl Display) -> Vec<TcpSocket> {
    let mut sockets = Vec::new();
    for name in ["tcp", "tcp6"] {
        // A kernel without IPv6 lacks the second table.
        if let Ok(table) = fs::read_to_string(format!("/proc/{process}/net/{name}")) {
            sockets.extend(table.lines().filter_map(TcpSocket::parse));
        }
    }
    sockets
}

/// Those of them that listen at `port`.
pub fn listeners_in(process: impl Display, port: u16) -> Vec<TcpSocket> {
    let mut listeners = tcp_sockets(process);
    listeners.retain(|socket| socket.listens_at(port));
    listeners
}

/// The inodes of the TCP sockets that go from the port of `client` to `port`.
pub fn tcp_inodes(client: SocketAddr, port: u16) -> Vec<String> {
    let mut sockets = tcp_sockets("self");
    sockets.retain(|socket| socket.local.port() == client.port() && socket.peer.port() == port);
    sockets.into_iter().map(|socket| socket.inode).collect()
}

/// Whether `address` is on this machine, and only the jail listens on its port.
pub fn is_jails_server(client: &Caller<'_>, address: SocketAddr) -> bool {
    // Only an address of this machine can be bound.
    if UdpSocket::bind((address.ip(), 0)).is_err() {
        return false;
    }
    let listeners = listeners_in(client.thread, address.port());

    let is_jails = |socket: TcpSocket| holder(client.proc, &[socket.inode]).is_some();
    !listeners.is_empty() && listeners.into_iter().all(is_jails)
}

/// The sockets that `process` has open, each as its descriptor and its inode.
pub fn held_by(process: &Caller<'_>) -> io::Result<Vec<(i32, String)>> {
    let mut sockets = Vec::new();
    for (fd, name) in process.descriptors()? {
        sockets.extend(inode_in(&name).map(|inode| (fd, inode)));
    }
    Ok(sockets)
}

/// The inode in the kernel's name for a descriptor, if that is a socket.
pub fn inode_in(name: &Path) -> Option<String> {
    let rest = name.to_str()?.strip_prefix("socket:[")?;
    Some(rest.trim_end_matches(']').to_owned())
}

/// A jailed process that has one of these sockets open.
pub fn holder<'a>(proc: &'a Proc, inodes: &[String]) -> Option<Caller<'a>> {
    holders(proc, processes::jailed(), inodes).next()
}

/// Those of `processes` that have one of these sockets open.
pub fn holders<'a>(
    proc: &'a Proc,
    processes: Vec<Pid>,
    inodes: &[String],
) -> impl Iterator<Item = Caller<'a>> {
    let processes = processes.into_iter().map(|pid| Caller::new(proc, pid));
    processes.filter(|process| {
        held_by(process).is_ok_and(|held| held.iter().any(|(_, inode)| inodes.contains(inode)))
    })
}
