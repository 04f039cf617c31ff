//! The user's own proxy, as the usual variables name it.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::host::{Host, authority_of};

pub struct Upstream {
    pub host: Host,
    pub port: u16,
    /// A whole header line, or nothing.
    pub authorization: String,
}

#[derive(Default)]
pub struct Upstreams {
    plain: Option<Upstream>,
    tunnels: Option<Upstream>,
    exempt: Vec<String>,
}

/// The first of these variables that is set, in lower case or in upper, with its name.
fn first_of(names: &[&str]) -> Option<(String, String)> {
    let mut spellings = names
        .iter()
        .flat_map(|name| [name.to_string(), name.to_uppercase()]);
    spellings.find_map(|name| Some((from_bytes(&env::variable(&name)?), name)))
}

impl Upstream {
    /// The value may hold a password, so an error only names the variable.
    fn parse((url, name): (String, String)) -> Result<Self> {
        let unusable = |why: &str| {
            Error::config(format!(
                "the proxy in {name} {why}, so a list of hosts cannot be put before it"
            ))
            .remedy("name an http:// proxy there, or unset it")
        };
        if url
            .split_once("://")
            .is_some_and(|(scheme, _)| !scheme.eq_ignore_ascii_case("http"))
        {
            return Err(unusable("is not one for plain HTTP"));
        }
        let (user, authority) = authority_of(&url);
        let (host, port) = Host::with_port(authority).map_err(|_| unusable("has no valid host"))?;
        let line = |user: &str| {
            let decoded: Vec<u8> = percent_encoding::percent_decode_str(user)
                .chain((!user.contains(':')).then_some(b':'))
                .collect();
            format!(
                "Proxy-Authorization: Basic {}\r\n",
                BASE64_STANDARD.encode(decoded)
            )
        };
        Ok(Self {
            host,
            port: port.unwrap_or(80),
            authorization: user.map(line).unwrap_or_default(),
        })
    }
}

impl Upstreams {
    pub fn of_user() -> Result<Self> {
        let exempt = first_of(&["no_proxy"])
            .unwrap_or_default()
            .0
            .to_ascii_lowercase();
        Ok(Self {
            plain: first_of(&["http_proxy", "all_proxy"])
                .map(Upstream::parse)
                .transpose()?,
            tunnels: first_of(&["https_proxy", "all_proxy", "http_proxy"])
                .map(Upstream::parse)
                .transpose()?,
            exempt: exempt
                .split([',', ' '])
                .filter(|entry| !entry.is_empty())
                .map(str::to_owned)
                .collect(),
        })
    }

    pub fn towards(&self, host: &Host, is_tunnel: bool) -> Option<&Upstream> {
        let upstream = if is_tunnel {
            &self.tunnels
        } else {
            &self.plain
        };
        upstream.as_ref().filter(|_| {
            !host.is_loopback() && !self.exempt.iter().any(|entry| exempts(entry, host))
        })
    }

    /// Whether a proxy of the user's listens on this port of loopback. It would reach any host for the jail.
    pub fn listens_on(&self, port: u16) -> bool {
        self.plain
            .iter()
            .chain(&self.tunnels)
            .any(|upstream| upstream.host.is_loopback() && upstream.port == port)
    }
}

fn exempts(entry: &str, host: &Host) -> bool {
    let in_block = |address: &IpAddr| match (
        entry
            .split_once('/')
            .map(|(start, bits)| (start.parse(), bits.parse::<u32>()))?,
        address,
    ) {
        ((Ok(IpAddr::V4(start)), Ok(bits)), IpAddr::V4(address)) => {
            Some((start.to_bits() ^ address.to_bits()).leading_zeros() >= bits)
        }
        _ => None,
    };
    match (Host::with_port(entry.trim_start_matches(['*', '.'])), host) {
        (Ok((Host::Name(domain), _)), Host::Name(name)) => {
            *name == domain || name.ends_with(&format!(".{domain}"))
        }
        (Ok((listed, _)), _) => listed == *host,
        (Err(_), Host::Address(address)) => entry == "*" || in_block(address) == Some(true),
        (Err(_), Host::Name(_)) => entry == "*",
    }
}
