//! The addresses that a socket call names.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::errno::Errno;

use super::syscalls::Form;

/// The kernel's limits on one address, and on the messages of one call.
const MAX_SIZE: u64 = 128;
const MAX_MESSAGES: u64 = 1024;

pub trait Memory {
    /// Fills `buffer` from `address`. `EFAULT` is the caller's mistake; any other error means that it cannot be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno>;
}

#[derive(Debug, PartialEq)]
pub enum Address {
    Path(Vec<u8>),
    /// A Unix socket that has a name and no file.
    Abstract(Vec<u8>),
    Internet(SocketAddr),
}

/// Those of other families, and those that the kernel would refuse, are left out.
pub fn addresses(form: Form, args: &[u64; 6], memory: &impl Memory) -> Result<Vec<Address>, Errno> {
    let at = |address: u64, length: u64| {
        let mut raw = vec![0; (length & 0xffff_ffff).min(MAX_SIZE) as usize];
        if address == 0 || raw.is_empty() {
            return Ok(None);
        }
        memory
            .read(address, &mut raw)
            .map(|()| parse(&raw, !matches!(form, Form::Connect | Form::Bind)))
    };
    // A message's header starts with its address and that one's length.
    let in_message = |index: u64| {
        let mut words = [[0; 8]; 2];
        memory.read(
            args[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64),
            words.as_flattened_mut(),
        )?;
        at(u64::from_ne_bytes(words[0]), u64::from_ne_bytes(words[1]))
    };
    let found: Result<Vec<_>, Errno> = match form {
        Form::Connect | Form::Bind => at(args[1], args[2]).map(|one| vec![one]),
        Form::SendTo => at(args[4], args[5]).map(|one| vec![one]),
        Form::SendMessage => in_message(0).map(|one| vec![one]),
        Form::SendMessages => (0..(args[2] & 0xffff_ffff).min(MAX_MESSAGES))
            .map(in_message)
            .collect(),
        _ => Ok(Vec::new()),
    };
    Ok(found?.into_iter().flatten().collect())
}

fn parse(raw: &[u8], is_send: bool) -> Option<Address> {
    let (family, rest) = raw.split_first_chunk()?;
    let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
    match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_UNIX, [0, name @ ..]) => Some(Address::Abstract(name.to_vec())),
        (libc::AF_UNIX, [_, ..]) => Some(Address::Path(
            rest.split(|&byte| byte == 0).next()?.to_vec(),
        )),
        // To `connect`, no family means to disconnect. UDP sends to it as to IPv4.
        (libc::AF_UNSPEC, _) if !is_send => None,
        (libc::AF_INET | libc::AF_UNSPEC, _) => Some(Address::Internet(
            (Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?), port()?).into(),
        )),
        (libc::AF_INET6, _) => Some(Address::Internet(
            (
                Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
                port()?,
            )
                .into(),
        )),
        _ => None,
    }
}
