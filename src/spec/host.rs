//! One entry of a list of hosts.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

/// `@agent`, `@packages` and `@remotes` stand for lists that are worked out at each launch.
pub const GROUPS: [&str; 3] = ["@agent", "@packages", "@remotes"];

/// A host as a program names it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Host {
    /// In lower case, without a dot at its end.
    Name(String),
    Address(IpAddr),
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // A resolver takes 127.1 and 0x7f000001 for addresses.
        let is_number = |label: &str| {
            label.starts_with("0x") || label.bytes().all(|byte| byte.is_ascii_digit())
        };
        if name.len() <= 253
            && name.split('.').all(is_label)
            && !name.rsplit('.').next().is_some_and(is_number)
        {
            return Ok(Self::Name(name));
        }
        Err("expected a host such as example.com, *.example.com or example.com:443".into())
    }
}

impl Host {
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }

    /// `HOST`, `HOST:PORT`, or either with an IPv6 address in brackets.
    pub fn with_port(text: &str) -> Result<(Self, Option<u16>), String> {
        let Some((host, port)) = text
            .rsplit_once(':')
            .filter(|(host, _)| host.ends_with(']') || !host.contains(':'))
        else {
            return Ok((text.parse()?, None));
        };
        let number = port
            .parse()
            .ok()
            .filter(|number| *number > 0 && !port.starts_with('+'));
        let number = number.ok_or(
            "expected a host without a scheme or a path, and with a port from 1 to 65535 if any",
        )?;
        Ok((host.parse()?, Some(number)))
    }

    /// With brackets around an IPv6 address.
    pub fn and_port(&self, port: u16) -> String {
        if matches!(self, Self::Address(IpAddr::V6(_))) {
            format!("[{self}]:{port}")
        } else {
            format!("{self}:{port}")
        }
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

/// The parts of a URL that say where it leads: `user:password`, and `host:port`.
pub fn authority_of(url: &str) -> (Option<&str>, &str) {
    let authority = url
        .split_once("://")
        .map_or(url, |(_, rest)| rest)
        .split(['/', '?', '#'])
        .next()
        .unwrap_or_default();
    authority
        .rsplit_once('@')
        .map_or((None, authority), |(user, host)| (Some(user), host))
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    pub host: Host,
    /// `*.example.com`: its subdomains, and not the name itself.
    pub is_wild: bool,
    pub port: Option<u16>,
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let below = text.strip_prefix("*.");
        match Host::with_port(below.unwrap_or(text))? {
            (Host::Address(_), _) if below.is_some() => Err("an address has no subdomains".into()),
            (host, port) => Ok(Self {
                host,
                is_wild: below.is_some(),
                port,
            }),
        }
    }
}

impl HostRule {
    pub fn admits_port(&self, port: u16) -> bool {
        self.port.is_none_or(|only| only == port)
    }

    pub fn admits(&self, host: &Host, port: u16) -> bool {
        let fits = match (&self.host, host) {
            (Host::Name(domain), Host::Name(name)) if self.is_wild => name
                .strip_suffix(domain)
                .is_some_and(|rest| rest.ends_with('.')),
            (own, _) => own == host,
        };
        fits && self.admits_port(port)
    }
}

/// An entry as `--allow-host` takes it.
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
            assert_eq!(
                rule.parse::<HostRule>()
                    .unwrap()
                    .admits(&host, port.unwrap()),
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
