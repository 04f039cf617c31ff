//! The user's own proxy, from the variables as curl reads them. Admitted requests go on through it.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use super::http::ProxyRequest;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::host::{Host, authority_of};

const DEFAULT_PORT: u16 = 1080;

/// Curl does not read `HTTP_PROXY`, which a web server's client can set.
const FOR_PLAIN: [&str; 3] = ["http_proxy", "all_proxy", "ALL_PROXY"];
const FOR_TUNNELS: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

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
    /// The value of `no_proxy`, in lower case.
    exempt: String,
    /// The ports on loopback that any proxy variable names, whether or not it is used.
    local_ports: Vec<u16>,
}

struct ProxyVariable {
    name: String,
    value: String,
}

fn first_set(names: &[&str], read: ReadVariable<'_>) -> Option<ProxyVariable> {
    names.iter().find_map(|&name| {
        Some(ProxyVariable {
            name: name.to_owned(),
            value: read(name)?,
        })
    })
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
        let no_proxy = first_set(&["no_proxy", "NO_PROXY"], read);

        let mut local_ports = Vec::new();
        for name in FOR_PLAIN
            .into_iter()
            .chain(FOR_TUNNELS)
            .chain(["HTTP_PROXY"])
        {
            if let Ok(Some(named)) = Upstream::named_by(&[name], read)
                && named.host.is_loopback()
            {
                local_ports.push(named.port);
            }
        }

        Ok(Self {
            for_plain: Upstream::named_by(&FOR_PLAIN, read)?,
            for_tunnels: Upstream::named_by(&FOR_TUNNELS, read)?,
            exempt: no_proxy.map_or_else(String::new, |set| set.value.to_ascii_lowercase()),
            local_ports,
        })
    }

    /// The proxy that `request` goes through, or `None` if it goes straight to its host.
    pub fn for_request(&self, request: &ProxyRequest) -> Option<&Upstream> {
        let upstream = match request.plain {
            Some(_) => self.for_plain.as_ref()?,
            None => self.for_tunnels.as_ref()?,
        };

        let host = &request.host;
        let mut entries = self.exempt.split([',', ' ', '\t']);
        if host.is_loopback() || self.exempt == "*" || entries.any(|entry| exempts(entry, host)) {
            return None;
        }
        Some(upstream)
    }

    /// Whether a proxy of the user's listens on this port of loopback.
    pub fn listens_on(&self, port: u16) -> bool {
        self.local_ports.contains(&port)
    }
}

/// Whether an entry of `no_proxy` covers `host`. A name covers its subdomains. One with a `*` or a
/// port covers nothing.
fn exempts(entry: &str, host: &Host) -> bool {
    match host {
        Host::Name(name) => {
            let domain = entry.trim_matches('.');
            name == domain || name.ends_with(&format!(".{domain}"))
        }
        Host::Address(address) => is_in_block(*address, entry),
    }
}

/// Whether `block` is `address`, or a range such as `10.0.0.0/8` that holds it.
fn is_in_block(address: IpAddr, block: &str) -> bool {
    let (start, prefix_length) = match block.split_once('/') {
        Some((start, length)) => (start, Some(length)),
        None => (block, None),
    };
    let (shared_bits, all_bits) = match (start.parse(), address) {
        (Ok(IpAddr::V4(start)), IpAddr::V4(address)) => {
            ((start.to_bits() ^ address.to_bits()).leading_zeros(), 32)
        }
        (Ok(IpAddr::V6(start)), IpAddr::V6(address)) => {
            ((start.to_bits() ^ address.to_bits()).leading_zeros(), 128)
        }
        _ => return false,
    };

    let wanted = prefix_length.map_or(Ok(all_bits), str::parse);
    wanted.is_ok_and(|wanted| shared_bits >= wanted)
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
        assert_eq!(route(&[("http_proxy", "a.test:1")], TUNNEL), None);
        assert_eq!(route(&[("HTTP_PROXY", "a.test:1")], PLAIN), None);
        assert_eq!(
            route(&[("http_proxy", "a.test")], PLAIN).unwrap(),
            "a.test:1080"
        );
    }

    #[test]
    fn loopback_and_the_hosts_in_no_proxy_are_reached_directly() {
        let is_direct = |no_proxy, host| {
            let variables = [("all_proxy", "proxy.test:1"), ("NO_PROXY", no_proxy)];
            route(&variables, &format!("CONNECT {host}:443")).is_none()
        };
        let list = "A.test, .b.test,192.0.2.0/25,2001:db8::/32,*.c.test,*";
        assert!(is_direct(list, "[2001:db8::1]"));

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
