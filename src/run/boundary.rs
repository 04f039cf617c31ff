//! From a jail's plan to what Landlock grants, and what that leaves unprotected.

use std::path::{Path, PathBuf};

use nix::sys::stat::fstat;

use super::settings::Launch;
use crate::assembly::Jail;
use crate::channel::protocol::{Inherited, JailInfo};
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::{Error, Ignore, Result, glob};
use crate::core::confine::descriptors;
use crate::core::confine::ruleset::{Boundary, SOCKETS_ABI, TRUNCATE_ABI};
use crate::core::repo::{CheckoutKind, Repo};
use crate::core::terms::{Grant, Shape};
use crate::policy::config::git_settings;
use crate::report::Mode;
use crate::spec::{Policy, Pushes};

pub const WITHOUT_BROKER: &str = "--landlock-only gives up the broker: any ref can be moved and any object deleted, \
    chmod, chown and touch work everywhere, git's config cannot be changed, an agent's own settings can, subagents \
    are not told apart, there are no checkpoints to undo, and refusals are not reported";

/// What a commit needs whole when nobody judges single files.
const GIT_WITHOUT_BROKER: [&str; 6] = ["objects", "refs", "logs", "reftable", "lfs", "rr-cache"];

/// Landlock cannot take a path out of a granted directory.
pub fn drop_protection(policy: &mut Policy) -> Result<()> {
    if let Some(key) = policy.key_for_broker() {
        return Err(Error::usage(format!(
            "--landlock-only cannot enforce `{key}`, which a policy or an option asks for"
        ))
        .remedy("run with the broker, or without `guarded` and --allow-host"));
    }
    let narrows = policy
        .reserve
        .iter()
        .map(|reserve| &reserve.origin)
        .chain(policy.closed_sockets.iter().map(|entry| &entry.origin));
    if let Some(origin) = { narrows }.find(|origin| origin.is_users()) {
        return Err(Error::usage(format!(
            "--landlock-only cannot enforce `reserve` or `closed_sockets` in {origin}"
        ))
        .remedy("run with the broker, or take that key out"));
    }
    if policy
        .write
        .iter()
        .any(|grant| grant.origin.is_tools() && grant.origin.was_asked_for())
    {
        return Err(Error::usage(
            "--landlock-only cannot enforce what the `tools` policy protects inside its grants",
        )
        .remedy("run with the broker, or name the caches that are needed with --allow"));
    }
    policy.write.retain(|grant| !grant.origin.is_tools());
    policy.shared.clear();
    match std::mem::take(&mut policy.protect)
        .into_iter()
        .find(|entry| entry.origin.is_users())
    {
        Some(entry) => Err(Error::usage(format!(
            "--landlock-only cannot enforce `protect` in {}",
            entry.origin
        ))
        .remedy("run with the broker, or take that key out")),
        None => Ok(()),
    }
}

/// A process has one filter that can trap its calls, and that of the outermost jail is fixed by now.
pub fn check_nesting(policy: &Policy, enclosing: &JailInfo) -> Result<()> {
    let outer = &enclosing.spec.policy;
    let lacking = [
        (
            "push",
            policy.push == Pushes::Own && enclosing.run.is_none(),
        ),
        ("hide", !policy.hide.is_empty() && outer.hide.is_empty()),
        ("servers", policy.servers.is_some() && !outer.sight().sends),
        ("hosts", policy.hosts.is_some() && outer.hosts.is_none()),
    ];
    lacking
        .into_iter()
        .find(|(_, lacks)| *lacks)
        .map_or(Ok(()), |(key, _)| {
            Err(Error::usage(format!(
                "`{key}` cannot be enforced inside a jail that was started without it"
            ))
            .remedy("start the outer jail with it too, or start this one from outside"))
        })
}

pub fn of(jail: &mut Jail) -> Boundary {
    let inherited = descriptors::writable_files();
    jail.inherited = inherited
        .iter()
        .flat_map(fstat)
        .map(|stat| Inherited {
            device: stat.st_dev,
            inode: stat.st_ino,
        })
        .collect();
    let plan = jail.plan();
    let repo = &plan.checkout.repo;
    let served = || plan.served().map(Path::to_owned);
    let mut write: Vec<_> = plan.direct().map(Path::to_owned).collect();
    if jail.spec().mode == Mode::LandlockOnly {
        std::fs::create_dir_all(repo.common.join("logs")).ignore("making the directory of reflogs");
        write.extend(served().chain(GIT_WITHOUT_BROKER.map(|dir| repo.common.join(dir))));
    }
    let read = jail.spec().policy.read.as_deref().map(|grants| {
        paths(grants)
            .chain(served())
            .chain(always_readable(repo))
            .collect()
    });
    let sockets = jail
        .spec()
        .policy
        .sockets
        .as_deref()
        .map(|grants| paths(grants).chain(jail.bindable.clone()).collect());
    Boundary {
        write,
        bind: [&jail.bindable[..], &plan.shared].concat(),
        inherited,
        read,
        sockets,
        network: jail.spec().network.clone(),
        scopes_signals: !jail.spec().may_signal_outside,
    }
}

/// The repository with the objects that it borrows, git's settings, and wtjail itself.
fn always_readable(repo: &Repo) -> impl Iterator<Item = PathBuf> {
    let objects = repo.common.join("objects");
    let alternates = std::fs::read(objects.join("info/alternates")).unwrap_or_default();
    let mut paths: Vec<_> = alternates
        .split(|&byte| byte == b'\n')
        .map(|line| objects.join(as_path(line)))
        .collect();
    paths.extend([repo.main_checkout().to_owned(), repo.common.clone()]);
    paths
        .into_iter()
        .chain(git_settings())
        .chain(std::env::current_exe())
        .flat_map(|path| path.canonicalize())
}

fn paths(grants: &[Grant]) -> impl Iterator<Item = PathBuf> {
    grants.iter().flat_map(|grant| {
        let path = grant.path.as_path();
        match (grant.shape, path.parent()) {
            (Shape::Pattern, Some(dir)) => {
                let pattern = of_path(path.file_name().unwrap_or_default().as_ref());
                let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
                let matching = entries.filter(|entry| {
                    glob::matches_name(pattern, of_path(entry.file_name().as_ref()))
                });
                matching
                    .flat_map(|entry| entry.path().canonicalize())
                    .collect()
            }
            _ => vec![path.to_owned()],
        }
    })
}

/// What the report says that this run does not protect.
pub fn limits(launch: &Launch, abi: u32) -> Vec<String> {
    let (is_unbrokered, checkout) = (launch.spec.mode == Mode::LandlockOnly, &launch.checkout);
    let all = [
        (is_unbrokered, WITHOUT_BROKER),
        (
            is_unbrokered && abi < TRUNCATE_ABI,
            "on this kernel, --landlock-only also lets any file be truncated",
        ),
        (
            checkout.kind == CheckoutKind::Main,
            "--in-place: Landlock grants the whole checkout with its git directory, so the git rules are best effort",
        ),
        (
            checkout.repo.jj.is_some(),
            "Jujutsu's operation log is shared and not protected: jj can move any bookmark and rewrite any workspace's commits",
        ),
        (
            launch.spec.policy.sockets.is_some() && abi < SOCKETS_ABI,
            "this kernel cannot enforce `sockets`, so a container engine's socket can still be reached; that needs Landlock ABI 9",
        ),
    ];
    all.into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| note.to_owned())
        .collect()
}
