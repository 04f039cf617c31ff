//! The addresses that a socket call names, read from the caller's memory.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::errno::Errno;

use super::syscalls::Form;

/// The kernel's limit on the size of one address.
const MAX_SIZE: u32 = 128;
/// The kernel's limit on the messages of one call.
const MAX_MESSAGES: u32 = 1024;

pub trait Memory {
    /// Fills `buffer` from `address`. `EFAULT` is the caller's mistake, and any other error means
    /// that the caller cannot be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno>;
}

#[derive(Debug, PartialEq)]
pub enum Address {
    Path(Vec<u8>),
    /// A Unix socket that has a name and no file.
    Abstract(Vec<u8>),
    Internet(SocketAddr),
}

/// Addresses of other families, and those that the kernel would refuse, are left out.
pub fn addresses(form: Form, args: &[u64; 6], memory: &impl Memory) -> Result<Vec<Address>, Errno> {
    let mut found = Vec::new();
    match form {
        Form::Connect | Form::Bind => found.extend(read_address(form, args[1], args[2], memory)?),
        Form::SendTo => found.extend(read_address(form, args[4], args[5], memory)?),
        Form::SendMessage => found.extend(read_from_message(form, args[1], memory)?),
        Form::SendMessages => {
            for index in 0..u64::from(MAX_MESSAGES.min(args[2] as u32)) {
                let header = args[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
                found.extend(read_from_message(form, header, memory)?);
            }
        }
        _ => {}
    }
    Ok(found)
}

/// A message's header starts with a pointer to its address, and that address's length.
fn read_from_message(
    form: Form,
    header: u64,
    memory: &impl Memory,
) -> Result<Option<Address>, Errno> {
    let mut words = [[0; 8]; 2];
    memory.read(header, words.as_flattened_mut())?;

    let [pointer, length] = words.map(u64::from_ne_bytes);
    read_address(form, pointer, length, memory)
}

fn read_address(
    form: Form,
    pointer: u64,
    length: u64,
    memory: &impl Memory,
) -> Result<Option<Address>, Errno> {
    // The kernel takes only the low half of a length.
    let mut raw = vec![0; MAX_SIZE.min(length as u32) as usize];
    if pointer == 0 || raw.is_empty() {
        return Ok(None);
    }

    memory.read(pointer, &mut raw)?;
    Ok(parse(form, &raw))
}

fn parse(form: Form, raw: &[u8]) -> Option<Address> {
    let (family, rest) = raw.split_first_chunk()?;
    let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));

    match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_UNIX, [0, name @ ..]) => Some(Address::Abstract(name.to_vec())),
        (libc::AF_UNIX, [_, ..]) => {
            let path = rest.split(|&byte| byte == 0).next()?;
            Some(Address::Path(path.to_vec()))
        }
        // To `connect`, no family means to disconnect. UDP sends to such an address as to one of
        // IPv4.
        (libc::AF_UNSPEC, _) if matches!(form, Form::Connect | Form::Bind) => None,
        (libc::AF_INET | libc::AF_UNSPEC, _) => {
            let ip = Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?);
            Some(Address::Internet((ip, port()?).into()))
        }
        (libc::AF_INET6, _) => {
            let ip = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
            Some(Address::Internet((ip.to_canonical(), port()?).into()))
        }
        _ => None,
    }
}
