//! Which socket a TCP connection on this machine would reach.
//!
//! It asks the kernel's `sock_diag`, which takes microseconds. The tables in `/proc` take a
//! thousand times as long, and serve only on a kernel without it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

use super::sockets::listeners_in;

/// These are from `linux/sock_diag.h` and `linux/inet_diag.h`.
const BY_FAMILY: u16 = 20;
const REQUEST_SIZE: u32 = 72;
const INODE_IN_ANSWER: usize = 84;
const LOOPBACK_DEVICE: u32 = 1;

/// The inode of the socket that listens at `address`, which has to be one of this machine's.
pub fn listener_at(address: SocketAddr) -> Option<String> {
    // A kernel that cannot answer says that there is no such socket.
    static CAN_ASK: LazyLock<bool> = LazyLock::new(|| {
        let own = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        own.is_ok_and(|own| own.local_addr().is_ok_and(|address| ask(address).is_ok()))
    });

    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let address = SocketAddr::new(ip, address.port());
    match CAN_ASK.then(|| ask(address)) {
        Some(Ok(inode)) => Some(inode.to_string()),
        Some(Err(Errno::ENOENT)) => None,
        _ => from_tables(address),
    }
}

/// Whether something listens at `port`, on any address of loopback.
pub(super) fn is_listened_on(port: u16) -> bool {
    on_loopback(port).next().is_some()
}

pub(super) fn on_loopback(port: u16) -> impl Iterator<Item = String> {
    let ips: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    ips.into_iter()
        .filter_map(move |ip| listener_at((ip, port).into()))
}

fn ask(address: SocketAddr) -> Result<u32, Errno> {
    thread_local!(static KERNEL: Result<OwnedFd, Errno> = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    ));

    let mut answer = [0; 512];
    KERNEL.with(|kernel| {
        let kernel = kernel.as_ref().map_err(|errno| *errno)?.as_raw_fd();
        send(kernel, &request_for(address), MsgFlags::empty())?;
        recv(kernel, &mut answer, MsgFlags::MSG_DONTWAIT)
    })?;

    let word_at = |at: usize| [answer[at], answer[at + 1], answer[at + 2], answer[at + 3]];
    if answer[4..6] == BY_FAMILY.to_ne_bytes() {
        return Ok(u32::from_ne_bytes(word_at(INODE_IN_ANSWER)));
    }
    // An error follows the header, as a negative number.
    Err(Errno::from_raw(
        i32::from_ne_bytes(word_at(16)).saturating_neg(),
    ))
}

/// A `struct nlmsghdr`, and a `struct inet_diag_req_v2` that names no peer.
fn request_for(address: SocketAddr) -> Vec<u8> {
    let (family, mut ip) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, ip.octets().to_vec()),
        IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().to_vec()),
    };
    ip.resize(16, 0);
    let (sequence_and_sender, all_states, no_cookie) = ([0; 8], [0xff; 4], [0xff; 8]);
    let (peers_port, peers_ip) = ([0; 2], [0; 16]);

    [
        &REQUEST_SIZE.to_ne_bytes()[..],
        &BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &sequence_and_sender,
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &all_states,
        &address.port().to_be_bytes(),
        &peers_port,
        &ip,
        &peers_ip,
        &LOOPBACK_DEVICE.to_ne_bytes(),
        &no_cookie,
    ]
    .concat()
}

/// The tables do not say whether a wildcard of IPv6 takes IPv4 too, so it is taken to.
fn from_tables(address: SocketAddr) -> Option<String> {
    let mut listeners = listeners_in("self", address.port());
    listeners.retain(|socket| match socket.local.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.is_ipv4(),
        ip => ip.is_unspecified() || ip == address.ip(),
    });
    listeners.sort_by_key(|socket| (socket.local.ip().is_unspecified(), socket.local.is_ipv6()));
    listeners.into_iter().next().map(|socket| socket.inode)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn both_ways_find_the_socket_that_a_connection_would_reach() {
        let server = TcpListener::bind("127.0.0.2:0").unwrap();
        let address = server.local_addr().unwrap();
        let inode = nix::sys::stat::fstat(server.as_fd()).unwrap().st_ino;
        let beside = SocketAddr::new([127, 0, 0, 3].into(), address.port());

        for find in [listener_at, from_tables] {
            assert_eq!(find(address), Some(inode.to_string()));
            assert_eq!(find(beside), None);
        }
    }
}
