//! Hosts, and the rules that a policy's list of hosts is made of.
//!
//! Nothing here looks a name up. Hosts are put into one canonical form, so they can be compared.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

/// These stand for lists of hosts that are worked out at each launch.
const GROUPS: [&str; 3] = ["@agent", "@packages", "@remotes"];

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// A host as a program names it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Host {
    /// A domain name in lower case, without a dot at its end.
    Name(String),
    Address(IpAddr),
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let in_brackets = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = in_brackets.unwrap_or(text).parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }

        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if !is_domain_name(&name) {
            let why = "expected a host such as example.com, *.example.com or example.com:443";
            return Err(why.into());
        }
        Ok(Self::Name(name))
    }
}

fn is_domain_name(name: &str) -> bool {
    // A resolver takes 127.1 and 0x7f000001 for addresses.
    let ends_in_number = name.rsplit('.').next().is_some_and(is_number);
    name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label) && !ends_in_number
}

fn is_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=MAX_LABEL_LENGTH).contains(&label.len()) && label.bytes().all(is_allowed)
}

fn is_number(label: &str) -> bool {
    label.starts_with("0x") || label.bytes().all(|byte| byte.is_ascii_digit())
}

impl Host {
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }

    /// Parses `HOST` or `HOST:PORT`. An IPv6 address needs brackets if a port follows it.
    pub fn with_port(text: &str) -> Result<(Self, Option<u16>), String> {
        match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                let port = parse_port(port)?;
                Ok((host.parse()?, Some(port)))
            }
            _ => Ok((text.parse()?, None)),
        }
    }

    /// Writes `HOST:PORT`, with brackets around an IPv6 address.
    pub fn and_port(&self, port: u16) -> String {
        match self {
            Self::Address(IpAddr::V6(_)) => format!("[{self}]:{port}"),
            _ => format!("{self}:{port}"),
        }
    }
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    match text.parse() {
        Ok(port) if port > 0 && !text.starts_with('+') => Ok(port),
        _ => Err(
            "expected a host without a scheme or a path, and with a port from 1 to 65535 if any",
        ),
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Address(address) => address.fmt(out),
        }
    }
}

/// Returns the `user:password` of a URL, if it has one, and its `host:port`.
pub fn authority_of(url: &str) -> (Option<&str>, &str) {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let end = after_scheme
        .find(['/', '?', '#'])
        .unwrap_or(after_scheme.len());
    let authority = &after_scheme[..end];

    match authority.rsplit_once('@') {
        Some((user, host)) => (Some(user), host),
        None => (None, authority),
    }
}

/// The `host:port` of each URL in `text`.
pub fn hosts_in_urls(text: &str) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || ",|\"'<>".contains(c));
    let urls = words.filter(|word| word.contains("://"));
    let hosts = urls.map(|url| authority_of(url).1.to_owned());
    hosts.filter(|host| !host.is_empty()).collect()
}

/// One entry of a list of hosts.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    pub host: Host,
    /// Whether it was written as `*.example.com`, which admits subdomains but not the name itself.
    pub is_wild: bool,
    /// `None` admits every port.
    pub port: Option<u16>,
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let domain = text.strip_prefix("*.");
        let is_wild = domain.is_some();

        let (host, port) = Host::with_port(domain.unwrap_or(text))?;
        if is_wild && matches!(host, Host::Address(_)) {
            return Err("an address has no subdomains".into());
        }
        Ok(Self {
            host,
            is_wild,
            port,
        })
    }
}

impl HostRule {
    pub fn admits_port(&self, port: u16) -> bool {
        self.port.is_none_or(|only| only == port)
    }

    pub fn admits(&self, host: &Host, port: u16) -> bool {
        let admits_host = match (&self.host, host) {
            (Host::Name(domain), Host::Name(name)) if self.is_wild => is_subdomain(name, domain),
            (own, _) => own == host,
        };
        admits_host && self.admits_port(port)
    }
}

fn is_subdomain(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain)
        .is_some_and(|rest| rest.ends_with('.'))
}

/// Returns `text` if it is a rule or a group, as `--allow-host` takes them.
pub fn checked(text: &str) -> Result<String, String> {
    if !text.starts_with('@') {
        text.parse::<HostRule>()?;
    } else if !GROUPS.contains(&text) {
        return Err(format!("the groups are {}", GROUPS.join(", ")));
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_admits_its_own_hosts_and_ports_alone() {
        for (rule, asked, is_admitted) in [
            ("Example.com", "EXAMPLE.com.:80", true),
            ("example.com", "a.example.com:80", false),
            ("example.com:443", "example.com:80", false),
            ("*.example.com", "a.b.example.com:1", true),
            ("*.example.com", "example.com:1", false),
            ("*.example.com", "notexample.com:1", false),
            ("192.0.2.1", "[::ffff:192.0.2.1]:22", true),
            ("2001:db8::1", "[2001:db8:0::1]:22", true),
        ] {
            let (host, port) = Host::with_port(asked).unwrap();
            let parsed: HostRule = rule.parse().unwrap();
            assert_eq!(
                parsed.admits(&host, port.unwrap()),
                is_admitted,
                "{rule} {asked}"
            );
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a.*.com",
            "https://a.com",
            "a.com/x",
            "a.com:0",
            "a.com:70000",
            "a b",
            "é.com",
            "127.1",
            "@all",
            "u@a.com",
        ] {
            assert!(checked(text).is_err(), "{text}");
        }
    }
}
