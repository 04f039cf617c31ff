//! The hosts that `@remotes` stands for.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use gix::remote::Direction;
use gix::url::Scheme;

use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, Result, lock};
use crate::core::git::GitRules;
use crate::env;
use crate::spec::host::{Host, authority_of};

/// ssh is asked at the launch, and not again for each inner jail.
static BEHIND_ALIASES: Mutex<BTreeMap<String, Vec<String>>> = Mutex::new(BTreeMap::new());

/// The hosts of every URL of the repository's remotes. A remote that a jail added is left out, or a
/// jail could open any host.
pub fn remote_hosts(git: &GitRules) -> Result<Vec<String>> {
    let owner = git.owner();
    let repo = owner.checkout.repo.open()?;
    let ssh = SshCommand::of(&repo);

    let mut hosts = Vec::new();
    for name in repo.remote_names() {
        if owner.was_added_by_a_jail(&name) {
            continue;
        }
        // A remote that cannot be read opens no host.
        let Some(remote) = repo.find_remote(&name[..]).ignore("reading a remote") else {
            continue;
        };

        let urls = remote.urls(Direction::Fetch);
        for url in urls.chain(remote.urls(Direction::Push)) {
            let Some(host) = url.host() else {
                continue;
            };
            hosts.push(host.to_owned());
            if url.scheme == Scheme::Ssh {
                hosts.extend(ssh.hosts_behind(host));
            }
        }
    }
    Ok(hosts)
}

/// The line of shell by which git starts ssh, if that is a plain `ssh` with options.
struct SshCommand(Option<String>);

impl SshCommand {
    /// It runs outside the jail, so a script, which a jail may have written, is not run.
    fn of(repo: &gix::Repository) -> Self {
        let configured = repo.config_snapshot().string("core.sshCommand");
        let line = env::variable("GIT_SSH_COMMAND").or(configured.map(|line| line.to_vec()));

        let is_ssh = |line: &String| {
            let program = line.split_whitespace().next();
            program.is_some_and(|program| Path::new(program).ends_with("ssh"))
        };
        Self(line.map(|line| from_bytes(&line)).filter(is_ssh))
    }

    /// Where ssh's settings send a connection to `alias`: its real host, and the first jump host.
    fn hosts_behind(&self, alias: &str) -> Vec<String> {
        let mut known = lock(&BEHIND_ALIASES);
        let hosts = known.entry(alias.to_owned()).or_insert_with(|| {
            let configs = [None].into_iter().chain(config_in_home().map(Some));
            let found = configs.flat_map(|config| self.route_to(alias, config.as_deref()));
            found.collect()
        });
        hosts.clone()
    }

    fn route_to(&self, alias: &str, config: Option<&Path>) -> Vec<String> {
        let mut settings = self.settings_for(alias, config);
        let mut hosts = Vec::from_iter(settings.remove("hostname"));

        if let Some(jumps) = settings.get("proxyjump")
            && let Some(first) = jumps.split(',').next()
            && let Ok((jump, _)) = Host::with_port(authority_of(first).1)
        {
            let mut settings = self.settings_for(&jump.to_string(), config);
            hosts.extend(settings.remove("hostname"));
        }
        hosts
    }

    /// What `ssh -G` prints. It makes no connection. Without ssh there is no alias.
    fn settings_for(&self, host: &str, config: Option<&Path>) -> BTreeMap<String, String> {
        let line = self.0.as_deref().unwrap_or("ssh");
        let mut ssh = Command::new("sh");
        ssh.args(["-c", &format!(r#"{line} "$@""#), "ssh", "-G"]);
        if let Some(config) = config {
            ssh.arg("-F").arg(config);
        }
        ssh.args(["--", host]).current_dir("/");

        let printed = output_of(&mut ssh).ignore("asking ssh for its settings");
        let lines = printed.iter().flat_map(|text| text.lines());
        let settings = lines.filter_map(|line| line.split_once(' '));
        settings
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }
}

/// ssh takes the home directory from the list of users, where `$HOME` may name another.
fn config_in_home() -> Option<PathBuf> {
    let config = env::directory("HOME")?.join(".ssh/config");
    config.exists().then_some(config)
}

fn output_of(command: &mut Command) -> std::io::Result<String> {
    command.stdin(Stdio::null()).stderr(Stdio::null());
    let mut child = command.stdout(Stdio::piped()).spawn()?;

    let mut printed = Vec::new();
    if let Some(mut stdout) = child.stdout.take() {
        stdout.read_to_end(&mut printed)?;
    }
    // While a jail runs, the supervisor may reap it first.
    child.wait().ignore("waiting for ssh");
    Ok(from_bytes(&printed))
}
