//! A spec's `read` and `sockets` lists, as paths for Landlock. What may be written comes from the
//! plan alone.
//!
//! A path that cannot be listed or resolved is left out, which only narrows the jail.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::stat::fstat;

use crate::assembly::Assembly;
use crate::core::base::bytes::as_path;
use crate::core::broker::Inherited;
use crate::core::confine::descriptors;
use crate::core::confine::ruleset::Boundary;
use crate::core::repo::Repo;
use crate::core::terms::{Grant, Shape};
use crate::policy::config::git_settings;
use crate::report::Mode;

/// The boundary of the jail. It also tells the jail which files its command is given open.
pub fn boundary(assembly: &mut Assembly) -> Boundary {
    let inherited = descriptors::writable_files();
    for stat in inherited.iter().flat_map(fstat) {
        assembly.jail.inherited.push(Inherited {
            device: stat.st_dev,
            inode: stat.st_ino,
        });
    }

    let spec = assembly.spec();
    let plan = assembly.plan();
    let bindable = &assembly.jail.bindable;
    let mut boundary = match spec.mode {
        Mode::Broker => Boundary::of(&plan, bindable),
        Mode::LandlockOnly => Boundary::without_broker(&plan, bindable),
    };
    boundary.inherited = inherited;
    boundary.network = spec.network.clone();
    boundary.scopes_signals = !spec.may_signal_outside;

    if let Some(grants) = &spec.policy.read {
        let mut paths = paths_of(grants);
        paths.extend(plan.served().map(Path::to_owned));
        paths.extend(plan.checkouts().flat_map(|own| always_readable(&own.repo)));
        boundary.read = Some(paths);
    }
    if let Some(grants) = &spec.policy.sockets {
        let mut paths = paths_of(grants);
        paths.extend_from_slice(bindable);
        boundary.sockets = Some(paths);
    }
    boundary
}

/// The repository with the objects that it borrows, git's settings, and wtjail itself.
fn always_readable(repo: &Repo) -> Vec<PathBuf> {
    let objects = repo.common.join("objects");
    let mut paths = vec![
        repo.main_checkout().to_owned(),
        repo.common.clone(),
        objects.clone(),
    ];

    if let Ok(alternates) = fs::read(objects.join("info/alternates")) {
        for line in alternates.split(|&byte| byte == b'\n') {
            paths.push(objects.join(as_path(line)));
        }
    }
    paths.extend(git_settings());
    paths.extend(std::env::current_exe());

    paths.iter().flat_map(|path| path.canonicalize()).collect()
}

/// Landlock has no patterns, so one stands for the files that match it now.
fn paths_of(grants: &[Grant]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for grant in grants {
        let (Shape::Pattern, Some(dir)) = (grant.shape, grant.path().parent()) else {
            paths.push(grant.path().to_owned());
            continue;
        };
        let Ok(entries) = fs::read_dir(dir) else {
            continue;
        };
        for path in entries.flatten().map(|entry| entry.path()) {
            if grant.holds(&path) {
                paths.extend(path.canonicalize());
            }
        }
    }
    paths
}
