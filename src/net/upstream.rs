//! The user's own proxy, as the usual variables name it. Admitted requests go on through it.

use std::net::{IpAddr, Ipv4Addr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use super::http::ProxyRequest;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::host::{Host, authority_of};

const DEFAULT_PORT: u16 = 80;

/// Gives the value of a variable that is set and is not empty.
type ReadVariable<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Upstream {
    pub host: Host,
    pub port: u16,
    /// A whole `Proxy-Authorization` line, or an empty string.
    pub authorization: String,
}

#[derive(Default)]
pub struct Upstreams {
    for_plain: Option<Upstream>,
    for_tunnels: Option<Upstream>,
    /// The entries of `no_proxy`, in lower case.
    exempt: Vec<String>,
}

struct ProxyVariable {
    name: String,
    value: String,
}

/// The first of these variables that is set, in lower case or else in upper case.
fn first_set(names: &[&str], read: ReadVariable<'_>) -> Option<ProxyVariable> {
    for name in names {
        for name in [name.to_string(), name.to_uppercase()] {
            if let Some(value) = read(&name) {
                return Some(ProxyVariable { name, value });
            }
        }
    }
    None
}

impl Upstream {
    /// The proxy that the first of these variables names.
    fn named_by(names: &[&str], read: ReadVariable<'_>) -> Result<Option<Self>> {
        let Some(ProxyVariable { name, value: url }) = first_set(names, read) else {
            return Ok(None);
        };

        if let Some((scheme, _)) = url.split_once("://")
            && !scheme.eq_ignore_ascii_case("http")
        {
            return Err(unusable(&name, "is not one for plain HTTP"));
        }
        let (user, authority) = authority_of(&url);
        let Ok((host, port)) = Host::with_port(authority) else {
            return Err(unusable(&name, "has no valid host"));
        };

        Ok(Some(Self {
            host,
            port: port.unwrap_or(DEFAULT_PORT),
            authorization: user.map_or_else(String::new, authorization_line),
        }))
    }
}

/// The variable's value may hold a password, so the error only names the variable.
fn unusable(variable: &str, why: &str) -> Error {
    let message =
        format!("the proxy in {variable} {why}, so a list of hosts cannot be put before it");
    Error::config(message).remedy("name an http:// proxy there, or unset it")
}

/// `user` is `NAME` or `NAME:PASSWORD`, as in a URL.
fn authorization_line(user: &str) -> String {
    let mut credentials: Vec<u8> = percent_decode_str(user).collect();
    if !user.contains(':') {
        credentials.push(b':');
    }

    let encoded = BASE64_STANDARD.encode(credentials);
    format!("Proxy-Authorization: Basic {encoded}\r\n")
}

impl Upstreams {
    pub fn of_user() -> Result<Self> {
        Self::from_variables(&|name| env::variable(name).map(|value| from_bytes(&value)))
    }

    pub fn from_variables(read: ReadVariable<'_>) -> Result<Self> {
        let mut exempt = Vec::new();
        if let Some(no_proxy) = first_set(&["no_proxy"], read) {
            let entries = no_proxy.value.split([',', ' ']);
            let entries = entries.filter(|entry| !entry.is_empty());
            exempt.extend(entries.map(str::to_ascii_lowercase));
        }

        Ok(Self {
            for_plain: Upstream::named_by(&["http_proxy", "all_proxy"], read)?,
            for_tunnels: Upstream::named_by(&["https_proxy", "all_proxy", "http_proxy"], read)?,
            exempt,
        })
    }

    /// The proxy that `request` goes through, or `None` if it goes straight to its host.
    pub fn for_request(&self, request: &ProxyRequest) -> Option<&Upstream> {
        let upstream = match request.plain {
            Some(_) => self.for_plain.as_ref()?,
            None => self.for_tunnels.as_ref()?,
        };

        let host = &request.host;
        if host.is_loopback() || self.exempt.iter().any(|entry| exempts(entry, host)) {
            return None;
        }
        Some(upstream)
    }

    /// Whether a proxy of the user's listens on this port of loopback.
    pub fn listens_on(&self, port: u16) -> bool {
        let mut upstreams = self.for_plain.iter().chain(&self.for_tunnels);
        upstreams.any(|upstream| upstream.host.is_loopback() && upstream.port == port)
    }
}

/// Whether an entry of `no_proxy` covers `host`. A name covers its subdomains, and a port is
/// ignored.
fn exempts(entry: &str, host: &Host) -> bool {
    if entry == "*" {
        return true;
    }

    match (Host::with_port(entry.trim_start_matches(['*', '.'])), host) {
        (Ok((Host::Name(domain), _)), Host::Name(name)) => {
            *name == domain || name.ends_with(&format!(".{domain}"))
        }
        (Ok((listed, _)), _) => listed == *host,
        (Err(_), Host::Address(IpAddr::V4(address))) => is_in_block(*address, entry),
        (Err(_), _) => false,
    }
}

/// Whether `block` is a range such as `10.0.0.0/8` that holds `address`.
fn is_in_block(address: Ipv4Addr, block: &str) -> bool {
    let Some((start, prefix_length)) = block.split_once('/') else {
        return false;
    };
    let (Ok(start), Ok(prefix_length)) = (start.parse::<Ipv4Addr>(), prefix_length.parse()) else {
        return false;
    };

    let shared_bits = (start.to_bits() ^ address.to_bits()).leading_zeros();
    shared_bits >= prefix_length
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "GET http://a.test/";
    const TUNNEL: &str = "CONNECT a.test:443";

    fn upstreams(variables: &[(&str, &str)]) -> Result<Upstreams> {
        Upstreams::from_variables(&|wanted| {
            let (_, value) = variables.iter().find(|(name, _)| *name == wanted)?;
            Some(value.to_string())
        })
    }

    /// The proxy that a request would go through. Nothing is looked up or connected to.
    fn route(variables: &[(&str, &str)], request: &str) -> Option<String> {
        let head = format!("{request} HTTP/1.1\r\n\r\n");
        let request = ProxyRequest::parse(head.as_bytes()).unwrap();

        let upstreams = upstreams(variables).unwrap();
        let upstream = upstreams.for_request(&request)?;
        Some(upstream.host.and_port(upstream.port))
    }

    #[test]
    fn each_kind_of_request_takes_its_own_variable_before_the_general_one() {
        let variables = [
            ("all_proxy", "all.test:1"),
            ("HTTPS_PROXY", "upper.test:2"),
            ("https_proxy", "http://lower.test:3/"),
        ];

        assert_eq!(route(&variables, PLAIN).unwrap(), "all.test:1");
        assert_eq!(route(&variables, TUNNEL).unwrap(), "lower.test:3");
        assert_eq!(route(&variables[..2], TUNNEL).unwrap(), "upper.test:2");
        assert_eq!(route(&variables[1..], PLAIN), None);
    }

    #[test]
    fn loopback_and_the_hosts_in_no_proxy_are_reached_directly() {
        let is_direct = |no_proxy, host| {
            let variables = [("all_proxy", "proxy.test:1"), ("NO_PROXY", no_proxy)];
            route(&variables, &format!("CONNECT {host}:443")).is_none()
        };
        let list = "A.test, .b.test,192.0.2.0/25";

        for host in ["localhost", "a.test", "x.a.test", "b.test", "192.0.2.127"] {
            assert!(is_direct(list, host), "{host}");
        }
        for host in ["xa.test", "a.test.c.test", "192.0.2.128"] {
            assert!(!is_direct(list, host), "{host}");
            assert!(is_direct("*", host), "{host}");
        }
    }

    #[test]
    fn credentials_are_decoded_and_stay_out_of_errors() {
        let line = |encoded| format!("Proxy-Authorization: Basic {encoded}\r\n");
        assert_eq!(authorization_line("a:b%40"), line("YTpiQA=="));
        assert_eq!(authorization_line("a"), line("YTo="));

        let socks = upstreams(&[("ALL_PROXY", "socks5://a:made-up@proxy.test")]);
        assert_eq!(
            socks.err().unwrap().message,
            "the proxy in ALL_PROXY is not one for plain HTTP, so a list of hosts cannot be put \
             before it"
        );
    }
}
