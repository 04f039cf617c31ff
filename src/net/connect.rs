//! Connecting to a host that has several addresses, of which some may never answer.
//!
//! As curl does, it takes turns between IPv6 and IPv4, and starts on the next address while the
//! last one is still being tried.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long an attempt has to itself.
const HEAD_START: Duration = Duration::from_millis(200);

/// Returns the first connection that is made. If none is, it returns the last error.
pub fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if let [only] = addresses {
        return TcpStream::connect_timeout(only, TIMEOUT);
    }
    let mut last_error = io::Error::other("it has no address");
    let (sender, results) = mpsc::channel();

    for address in alternating(addresses) {
        let sender = sender.clone();
        // A connection that comes too late is closed, since nobody receives it.
        let attempt = move || drop(sender.send(TcpStream::connect_timeout(&address, TIMEOUT)));
        thread::Builder::new().spawn(attempt)?;

        match results.recv_timeout(HEAD_START) {
            Ok(Ok(server)) => return Ok(server),
            Ok(Err(error)) => last_error = error,
            Err(_) => {}
        }
    }

    drop(sender);
    for result in results {
        match result {
            Ok(server) => return Ok(server),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// The addresses with their families in turn. Each family keeps its order.
fn alternating(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut counts = [0_usize; 2];
    let mut ranked = Vec::new();
    for &address in addresses {
        let count = &mut counts[usize::from(address.is_ipv6())];
        ranked.push((*count, address));
        *count += 1;
    }

    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_attempt_is_of_the_other_family() {
        let [a, b, c] = ["[2001:db8::1]:1", "[2001:db8::2]:1", "192.0.2.1:1"]
            .map(|address| address.parse().unwrap());

        assert_eq!(alternating(&[a, b, c]), [a, c, b]);
    }
}
