//! What this machine can enforce. Each layer is tried on a real child, with the launcher's own code.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::sys::wait::{WaitStatus, waitpid};
use serde::Serialize;

use crate::channel::client;
use crate::core::base::bytes::of_path;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::confine::filter::Role;
use crate::core::confine::ruleset::{Boundary, SCOPE_ABI, SOCKETS_ABI, TCP_ABI, TRUNCATE_ABI};
use crate::core::confine::signals::Signals;
use crate::core::confine::spawn::{Child, Confinement, Invocation, spawn};
use crate::core::confine::{filter, landlock_abi};
use crate::core::repo::Checkout;
use crate::core::store::new_tmpdir_name;
use crate::core::sys::fs::FileId;
use crate::core::terms::{Network, Sight};
use crate::report::Exit;
use crate::run::tmpdir;
use crate::workspace;

/// Makes wtjail the child that tries the boundary.
pub const PROBE_FLAG: &str = "--doctor-probe";

#[derive(Serialize)]
pub struct Diagnosis {
    /// Whether a jail can start here, without `--landlock-only`.
    pub ok: bool,
    pub landlock_abi: Option<u32>,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub remedies: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// A jail starts, but lacks something.
    Limited,
    Failed,
}

fn check(name: &'static str, otherwise: Status, outcome: Result<String>) -> Check {
    match outcome {
        Ok(detail) => Check {
            name,
            status: Status::Ok,
            detail,
            remedies: Vec::new(),
        },
        Err(Error {
            message, remedies, ..
        }) => Check {
            name,
            status: otherwise,
            detail: message,
            remedies,
        },
    }
}

pub fn examine(checkout: Option<&Checkout>) -> Diagnosis {
    let (abi, base) = (landlock_abi(), tmpdir::base(checkout));
    let mut checks = vec![check(
        "tmpdir",
        Status::Failed,
        base.as_ref()
            .map(|base| format!("made in {}", show(base)))
            .map_err(Error::clone),
    )];
    let landlock = abi.clone().and_then(|abi| match &base {
        Ok(base) => in_scratch(base, |dir| try_boundary(dir, abi))
            .map(|()| format!("ABI {abi}; a write outside the grant was refused")),
        Err(_) => Ok(format!(
            "ABI {abi}; not tried, for lack of a temporary directory"
        )),
    });
    checks.push(check("landlock", Status::Failed, landlock));
    if let Ok(abi) = abi {
        checks.extend(try_broker(abi));
        checks.extend(later_features(abi));
        checks.extend(checkout.map(|checkout| try_file_system(&checkout.root, abi)));
    }
    checks.push(yama(&checks));
    checks.push(check("git", Status::Limited, workspace::git::version()));
    Diagnosis {
        ok: checks.iter().all(|check| check.status != Status::Failed),
        landlock_abi: abi.ok(),
        checks,
    }
}

fn confined(boundary: &Boundary, abi: u32, role: Role, command: &Invocation) -> Result<Child> {
    let (ruleset, filter) = (
        boundary.build(abi)?,
        filter::build(role, &Network::Open, Sight::default())?,
    );
    let signals = Signals::hold()?;
    let child = spawn(
        Confinement {
            ruleset,
            filter,
            role,
            limits: Default::default(),
        },
        command,
        &signals,
    );
    signals.release();
    child
}

/// Runs `trial` in a new directory under `base`. It makes only directories, which git and the drift report pass over.
fn in_scratch<T>(base: &Path, trial: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let dir = base.join(new_tmpdir_name());
    fs::create_dir(&dir).context(|| format!("cannot write in {}", show(base)))?;
    let outcome = trial(&dir);
    let _ = remove_tree(&dir);
    outcome
}

fn try_boundary(dir: &Path, abi: u32) -> Result<()> {
    let granted = dir.join("granted");
    fs::create_dir(&granted).context(|| format!("cannot write in {}", show(dir)))?;
    let words = [
        b"/proc/self/exe",
        PROBE_FLAG.as_bytes(),
        of_path(&granted),
        of_path(dir),
    ];
    let command = Invocation {
        arguments: words.into_iter().flat_map(CString::new).collect(),
        ..Invocation::default()
    };
    let child = confined(
        &Boundary {
            write: vec![granted],
            ..Boundary::default()
        },
        abi,
        Role::Unbrokered,
        &command,
    )?;
    let pid = child.pid;
    child
        .release()
        .context(|| "cannot run wtjail again through /proc")
        .map_err(|error| error.remedy("mount /proc"))?;
    match waitpid(pid, None) {
        Ok(WaitStatus::Exited(_, 0)) => Ok(()),
        _ => Err(Error::unsupported(format!(
            "Landlock does not tell a granted directory from its parent in {}",
            show(dir)
        ))
        .remedy("use a local file system, such as ext4, xfs, btrfs or tmpfs")),
    }
}

/// In the confined child: succeeds if it can work in `granted`, and cannot in `other`.
pub fn probe(granted: &Path, other: &Path) -> Exit {
    let works = fs::create_dir_all(granted.join("a/b"))
        .and_then(|()| fs::rename(granted.join("a/b"), granted.join("c")))
        .is_ok();
    let is_refused = fs::create_dir(other.join("stray"))
        .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    Exit::code(i32::from(!(works && is_refused)))
}

fn try_broker(abi: u32) -> Vec<Check> {
    if client::is_in_jail() {
        return vec![check(
            "listener",
            Status::Failed,
            client::describe().map(|_| "the enclosing jail's broker answered".into()),
        )];
    }
    let child = match confined(
        &Boundary::default(),
        abi,
        Role::Outermost,
        &Invocation::default(),
    ) {
        Ok(child) => child,
        Err(error) => return vec![check("listener", Status::Failed, Err(error))],
    };
    let memory = child
        .prove_readable()
        .map(|()| "the broker read a child's memory".into());
    child.abandon();
    vec![
        check(
            "listener",
            Status::Failed,
            Ok("a child handed over its seccomp listener".into()),
        ),
        check("memory", Status::Failed, memory),
    ]
}

fn later_features(abi: u32) -> impl Iterator<Item = Check> {
    let features = [
        (
            "truncation",
            TRUNCATE_ABI,
            "6.2",
            "Landlock covers it",
            "only the broker covers it, so --landlock-only does not",
        ),
        (
            "ports",
            TCP_ABI,
            "6.7",
            "--allow-port can be enforced",
            "--allow-port is refused; --net none works",
        ),
        (
            "signals",
            SCOPE_ABI,
            "6.12",
            "a jail can signal only its own processes",
            "a jail can signal processes outside it",
        ),
        (
            "sockets",
            SOCKETS_ABI,
            "7.1",
            "a policy's `sockets` can be enforced",
            "a container engine's socket cannot be blocked",
        ),
    ];
    features
        .into_iter()
        .map(move |(name, needed, linux, with, without)| {
            let lack = || {
                Error::unsupported(without).remedy(format!(
                    "use Linux {linux} or later, for Landlock ABI {needed}"
                ))
            };
            check(
                name,
                Status::Limited,
                (abi >= needed).then(|| with.into()).ok_or_else(lack),
            )
        })
}

fn try_file_system(root: &Path, abi: u32) -> Check {
    let lacks = in_scratch(root, |dir| {
        try_boundary(dir, abi)?;
        let has = [
            (
                "file locks",
                File::open(dir).is_ok_and(|dir| dir.try_lock().is_ok()),
            ),
            (
                "birth times",
                FileId::of(dir).is_ok_and(|id| id.born.is_some()),
            ),
            (
                "exclusive renames",
                renameat2(
                    AT_FDCWD,
                    &dir.join("granted"),
                    AT_FDCWD,
                    &dir.join("renamed"),
                    RenameFlags::RENAME_NOREPLACE,
                )
                .is_ok(),
            ),
        ];
        Ok(has
            .into_iter()
            .filter(|(_, has)| !has)
            .map(|(what, _)| what)
            .collect::<Vec<_>>()
            .join(" or "))
    });
    match lacks {
        Ok(lacks) if !lacks.is_empty() => {
            let error = Error::unsupported(format!(
                "{} has no {lacks}, so ownership is tracked less exactly",
                show(root)
            ));
            check(
                "file_system",
                Status::Limited,
                Err(error.remedy("keep the repository on a local file system")),
            )
        }
        outcome => check(
            "file_system",
            Status::Failed,
            outcome.map(|_| format!("Landlock, locks and renames work in {}", show(root))),
        ),
    }
}

fn yama(earlier: &[Check]) -> Check {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .ok()
        .and_then(|text| text.trim().parse::<u8>().ok());
    let can_read = earlier
        .iter()
        .any(|check| check.name == "memory" && check.status == Status::Ok);
    let outcome = match scope {
        None => Ok("not in this kernel".into()),
        Some(scope) if scope < 2 || can_read => Ok(format!("ptrace_scope is {scope}")),
        Some(2) => Err(
            Error::unsupported("ptrace_scope 2 keeps the broker from reading a child")
                .remedy("sysctl kernel.yama.ptrace_scope=1"),
        ),
        Some(_) => Err(
            Error::unsupported("ptrace_scope 3 keeps the broker from reading a child")
                .remedy("set kernel.yama.ptrace_scope=1, and reboot"),
        ),
    };
    check("yama", Status::Failed, outcome)
}
