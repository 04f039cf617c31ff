//! Where a git's connection leads: to something of the jail's own, or to a remote.
//!
//! It goes by the sockets that git and its descendants hold, and not by the address that was typed.
//! What cannot be told counts as a remote, so that the push is judged.

use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use super::gits;
use crate::core::base::Ignore;
use crate::core::call::Caller;
use crate::guards::sockets;
use crate::processes;
use crate::spec::host::{Host, authority_of};

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// A path, or a server that the jail started. The rules for writes protect what is behind it.
    Own,
    /// Its address, without a password.
    Remote(String),
}

/// `requested` is the address that git has asked for over `git://`, if it has.
pub fn of(git: &Caller<'_>, requested: Option<&str>) -> Destination {
    if let Some(destination) = over_http(git) {
        return destination;
    }

    let descendants = processes::descendants(git);
    let is_receiver =
        |process: &Caller<'_>| gits::subcommand(&process.identity().claim) == Some("receive-pack");
    if descendants.iter().any(is_receiver)
        || reaches_outside(git, &descendants).ignore("looking at git's sockets") == Some(false)
    {
        return Destination::Own;
    }

    let mut command_lines = descendants.iter().map(processes::arguments);
    let address = match requested {
        Some(address) => Some(address.to_owned()),
        None => command_lines.find_map(|words| ssh_address(&words)),
    };
    Destination::Remote(address.unwrap_or_else(|| "a remote".into()))
}

fn reaches_outside(git: &Caller<'_>, descendants: &[Caller<'_>]) -> io::Result<bool> {
    let mut held = HashSet::new();
    for process in descendants.iter().chain([git]) {
        held.extend(
            sockets::held_by(process)?
                .into_iter()
                .map(|(_, inode)| inode),
        );
    }

    for socket in sockets::tcp_sockets(git.thread) {
        if held.remove(&socket.inode) && !sockets::is_jails_server(git, socket.peer) {
            return Ok(true);
        }
    }

    // Some programs give their children sockets in place of pipes. Any other may be an ssh master.
    for (fd, inode) in sockets::held_by(git)? {
        if fd <= libc::STDERR_FILENO {
            held.remove(&inode);
        }
    }
    Ok(!held.is_empty())
}

/// Returns `None` unless this is the git that a helper for HTTP starts, with the URL as an
/// argument.
pub fn over_http(git: &Caller<'_>) -> Option<Destination> {
    let arguments = processes::arguments(git);
    let is_for_helper = |word: &String| word == "--stateless-rpc" || word == "--helper-status";
    if !arguments.iter().any(is_for_helper) {
        return None;
    }

    let mut operands = arguments.iter().filter(|word| !word.starts_with('-'));
    let url = operands.find(|word| word.contains("://"));
    let url = url.map_or("", String::as_str);
    if socket_address(url).is_some_and(|address| sockets::is_jails_server(git, address)) {
        return Some(Destination::Own);
    }
    Some(Destination::Remote(without_password(url)))
}

/// No name is looked up.
fn socket_address(url: &str) -> Option<SocketAddr> {
    let (host, port) = Host::with_port(authority_of(url).1).ok()?;
    let usual_port = if url.starts_with("https:") { 443 } else { 80 };

    let ip = match host {
        Host::Address(ip) => ip,
        name if name.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        Host::Name(_) => return None,
    };
    Some(SocketAddr::new(ip, port.unwrap_or(usual_port)))
}

fn without_password(url: &str) -> String {
    match authority_of(url) {
        (Some(user), _) => url.replacen(&format!("{user}@"), "", 1),
        (None, _) => url.to_owned(),
    }
}

/// ssh's last two arguments are the host and `git-receive-pack 'PATH'`.
fn ssh_address(words: &[String]) -> Option<String> {
    let [.., host, command] = words else {
        return None;
    };
    let (_, quoted) = command.split_once(" '")?;
    Some(format!("{host}:{}", quoted.trim_end_matches('\'')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_from_a_url_or_from_sshs_arguments() {
        let words = ["ssh", "-p", "22", "me@a.test", "git-receive-pack 'a.git'"];

        assert_eq!(
            ssh_address(&words.map(str::to_owned)).unwrap(),
            "me@a.test:a.git"
        );
        assert_eq!(
            without_password("https://me:fake@a.test/a.git/"),
            "https://a.test/a.git/"
        );
        assert_eq!(
            socket_address("https://me@localhost/a"),
            "127.0.0.1:443".parse().ok()
        );
        assert_eq!(socket_address("http://a.test:81/a"), None);
    }
}
