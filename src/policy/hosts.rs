//! A policy's lists of hosts: reading them from a file, and expanding their groups at launch.

use super::builtin;
use super::entry::PolicySource;
use super::file::{PolicyFile, Text};
use super::follow::Followed;
use super::toml_file::TomlFile;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::Policy;
use crate::spec::host::{self, HostRule, authority_of, hosts_in_urls};

/// Expands the variables in a list of hosts, and checks each entry.
pub fn read_hosts(entries: &[Text], source: &PolicySource<'_>) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for entry in entries {
        let Some(expanded) = source.expand(entry, &env::variable)? else {
            continue;
        };
        let expanded = from_bytes(&expanded);
        let is_variable = entry.get_ref().starts_with('$');
        let texts = if is_variable {
            hosts_in_variable(&expanded)
        } else {
            vec![expanded]
        };

        for text in texts {
            match host::checked(&text) {
                Ok(host) => hosts.push(host),
                Err(why) => {
                    let mistake = Error::config(format!("`{}`: {why}", entry.get_ref()));
                    source.fail_unless_built_in(mistake, entry)?;
                }
            }
        }
    }
    Ok(hosts)
}

/// A variable may hold a host, a URL, or a list of URLs as GOPROXY does.
fn hosts_in_variable(value: &str) -> Vec<String> {
    let hosts = hosts_in_urls(value);
    if !hosts.is_empty() {
        return hosts;
    }
    let first = value.split_once(',').map_or(value, |(first, _)| first);
    vec![authority_of(first).1.to_owned()]
}

impl Policy {
    /// The rules that `hosts` stands for, or `None` if every host may be reached.
    ///
    /// `remotes` gives the hosts of the repository's remotes.
    pub(crate) fn host_rules(
        &self,
        remotes: impl Fn() -> Result<Vec<String>>,
    ) -> Result<Option<Vec<HostRule>>> {
        let Some(listed) = &self.hosts else {
            return Ok(None);
        };

        let mut rules = Vec::new();
        for entry in listed {
            match entry.as_str() {
                "@agent" => rules.extend(rules_of_group(&self.agent_hosts)),
                "@packages" => rules.extend(rules_of_group(&package_hosts()?)),
                "@remotes" => rules.extend(rules_of_group(&remotes()?)),
                host => rules.push(parse_rule(host)?),
            }
        }
        Ok(Some(rules))
    }
}

fn parse_rule(host: &str) -> Result<HostRule> {
    host.parse()
        .map_err(|why| Error::config(format!("the host `{host}`: {why}")))
}

/// A member that is not a valid host is left out, which only narrows the jail.
fn rules_of_group(members: &[String]) -> impl Iterator<Item = HostRule> {
    members.iter().filter_map(|host| host.parse().ok())
}

fn package_hosts() -> Result<Vec<String>> {
    let file = TomlFile::built_in("packages", builtin::PACKAGES);
    let written: PolicyFile = file.parse()?;
    let source = PolicySource::built_in(&file, "packages");

    let mut hosts = read_hosts(&written.hosts.unwrap_or_default(), &source)?;
    for table in &written.follow {
        hosts.extend(Followed::read(table, &source)?.hosts()?);
    }
    Ok(hosts)
}
