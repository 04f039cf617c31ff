//! Reading the keys that `guarded` is made of, and lists of hosts.

use super::builtin;
use super::entry::{Resolver, Source};
use super::file::{PolicyFile, Text, WrittenHide};
use super::toml_file::TomlFile;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::core::terms::Origin;
use crate::env;
use crate::spec::host::{HostRule, authority_of};
use crate::spec::{Hide, Policy, host};

/// Takes those keys out of `written`, and adds them to `policy`.
pub fn merge(
    policy: &mut Policy,
    written: &mut PolicyFile,
    resolver: &mut Resolver,
    source: &Source<'_>,
) -> Result<()> {
    policy.push = policy.push.max(written.push);
    for table in std::mem::take(&mut written.hide) {
        let place = table.span().start;
        let WrittenHide {
            paths,
            ignored,
            except,
            readers,
        } = table.into_inner();
        if paths.is_empty() && ignored.is_empty() {
            return Err(Error::config("this [[hide]] names nothing")
                .remedy("give it `paths` or `ignored`")
                .at(source.file.place(place)));
        }
        let (anywhere, paths): (Vec<_>, Vec<_>) = paths
            .into_iter()
            .partition(|path| path.get_ref().starts_with("**/"));
        let (paths, anywhere) = (
            resolver.grants(&paths, source)?,
            anywhere.into_iter().map(Text::into_inner).collect(),
        );
        policy.hide.push(Hide {
            paths,
            anywhere,
            ignored,
            except,
            readers,
            origin: source.origin.clone(),
        });
    }
    policy
        .allow_read
        .extend(resolver.grants(&written.allow_read, source)?);
    policy.unset.append(&mut written.unset);
    policy.allow_env.append(&mut written.allow_env);
    if let Some(servers) = &written.servers {
        policy
            .servers
            .get_or_insert_default()
            .extend(resolver.grants(servers, source)?);
    }
    if let Some(listed) = &written.hosts {
        policy
            .hosts
            .get_or_insert_default()
            .extend(hosts(listed, source)?);
    }
    policy
        .agent_hosts
        .extend(hosts(&written.agent_hosts, source)?);
    Ok(())
}

/// Of a URL that comes from a variable, only the host is kept.
pub fn hosts(entries: &[Text], source: &Source<'_>) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for entry in entries {
        let Some(text) = source
            .expand(entry, &env::variable)?
            .map(|text| from_bytes(&text))
        else {
            continue;
        };
        let is_variable = entry.get_ref().starts_with('$');
        let text = if is_variable {
            authority_of(text.split(',').next().unwrap_or_default()).1
        } else {
            &text
        };
        match host::checked(text) {
            Ok(host) => hosts.push(host),
            Err(why) => source.excuse(
                Error::config(format!("`{}`: {why}", entry.get_ref())),
                entry,
            )?,
        }
    }
    Ok(hosts)
}

impl Policy {
    /// The rules that `hosts` stands for. `remotes` gives the hosts of the repository's remotes.
    pub(crate) fn host_rules(
        &self,
        remotes: impl Fn() -> Result<Vec<String>>,
    ) -> Result<Option<Vec<HostRule>>> {
        let Some(listed) = &self.hosts else {
            return Ok(None);
        };
        let mut rules = Vec::new();
        for entry in listed {
            let group = match entry.as_str() {
                "@agent" => self.agent_hosts.clone(),
                "@packages" => packages()?,
                "@remotes" => remotes()?,
                _ => {
                    rules.push(
                        entry
                            .parse()
                            .map_err(|why| Error::config(format!("the host `{entry}`: {why}")))?,
                    );
                    continue;
                }
            };
            rules.extend(group.iter().flat_map(|host| host.parse()));
        }
        Ok(Some(rules))
    }
}

fn packages() -> Result<Vec<String>> {
    let file = TomlFile {
        name: "built-in packages".into(),
        text: builtin::PACKAGES.into(),
    };
    let listed = file.parse::<PolicyFile>()?.hosts.unwrap_or_default();
    hosts(
        &listed,
        &Source {
            file: &file,
            origin: Origin::Default("packages".into()),
            base: None,
        },
    )
}
