//! A `bind` or a `connect` to an address of the internet, and making it on another port.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::sockopt::SockType as TypeOption;
use nix::sys::socket::{SockType, SockaddrStorage, bind, connect, getsockname, getsockopt};

use super::caller::Caller;
use super::op::Outcome;

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    /// The caller's descriptor.
    pub socket: i32,
    pub address: SocketAddr,
    pub is_bind: bool,
}

impl Endpoint {
    /// It fails with `EPERM` where a container denies borrowing a descriptor.
    pub fn is_stream(&self, caller: &Caller<'_>) -> Result<bool, Errno> {
        let socket = caller.borrow_from_process(self.socket)?;
        Ok(getsockopt(&socket, TypeOption)? == SockType::Stream)
    }

    /// Makes the call on the caller's own socket, with only the port changed. One that is no stream
    /// is left to the kernel.
    pub(in crate::core) fn perform_at(
        &self,
        port: u16,
        caller: &Caller<'_>,
    ) -> Result<Outcome, Errno> {
        let socket = caller.borrow_from_process(self.socket)?;
        if getsockopt(&socket, TypeOption)? != SockType::Stream {
            return Ok(Outcome::Pass);
        }

        // An address of IPv4 was read in its short form, whichever form the caller gave.
        let own: SockaddrStorage = getsockname(socket.as_raw_fd())?;
        let ip = match self.address.ip() {
            IpAddr::V4(ip) if own.as_sockaddr_in6().is_some() => ip.to_ipv6_mapped().into(),
            ip => ip,
        };
        let address = SockaddrStorage::from(SocketAddr::new(ip, port));

        if self.is_bind {
            bind(socket.as_raw_fd(), &address)?;
        } else {
            connect(socket.as_raw_fd(), &address)?;
        }
        Ok(Outcome::Done)
    }
}
