//! `wtjail doctor`: what this machine can enforce.
//!
//! Each layer is tried on a real child, with the launcher's own code, so a check that passes here
//! passes in a launch.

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
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::confine::filter::{self, Role};
use crate::core::confine::landlock_abi;
use crate::core::confine::ruleset::{Boundary, SCOPE_ABI, SOCKETS_ABI, TCP_ABI, TRUNCATE_ABI};
use crate::core::confine::signals::Signals;
use crate::core::confine::spawn::{Child, Confinement, Invocation, spawn};
use crate::core::repo::Checkout;
use crate::core::store::new_tmpdir_name;
use crate::core::sys::fs::FileId;
use crate::core::terms::{Network, Sight};
use crate::report::Exit;
use crate::run::tmpdir;
use crate::{shims, workspace};

/// The hidden option that makes wtjail the child which tries the boundary.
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

impl Check {
    /// A check without which no jail starts.
    fn required(name: &'static str, outcome: Result<String>) -> Self {
        Self::new(name, outcome, Status::Failed)
    }

    /// A check of something that a jail can do without.
    fn optional(name: &'static str, outcome: Result<String>) -> Self {
        Self::new(name, outcome, Status::Limited)
    }

    fn new(name: &'static str, outcome: Result<String>, on_error: Status) -> Self {
        match outcome {
            Ok(detail) => Self {
                name,
                status: Status::Ok,
                detail,
                remedies: Vec::new(),
            },
            Err(error) => Self {
                name,
                status: on_error,
                detail: error.message,
                remedies: error.remedies,
            },
        }
    }
}

/// Something that Landlock gained after the oldest version that wtjail runs on.
struct Feature {
    name: &'static str,
    abi: u32,
    linux: &'static str,
    with_it: &'static str,
    without_it: &'static str,
}

const LATER_FEATURES: [Feature; 4] = [
    Feature {
        name: "truncation",
        abi: TRUNCATE_ABI,
        linux: "6.2",
        with_it: "Landlock covers it",
        without_it: "only the broker covers it, so --landlock-only does not",
    },
    Feature {
        name: "ports",
        abi: TCP_ABI,
        linux: "6.7",
        with_it: "--allow-port can be enforced",
        without_it: "--allow-port is refused; --net none works",
    },
    Feature {
        name: "signals",
        abi: SCOPE_ABI,
        linux: "6.12",
        with_it: "a jail can signal only its own processes",
        without_it: "a jail can signal processes outside it",
    },
    Feature {
        name: "sockets",
        abi: SOCKETS_ABI,
        linux: "7.1",
        with_it: "a policy's `sockets` can be enforced",
        without_it: "a container engine's socket cannot be blocked",
    },
];

pub fn examine(checkout: Option<&Checkout>) -> Diagnosis {
    let abi = landlock_abi();
    let base = tmpdir::base(checkout.as_slice());
    let mut checks = vec![
        Check::required(
            "tmpdir",
            base.clone().map(|base| format!("made in {}", show(base))),
        ),
        Check::required(
            "landlock",
            abi.clone()
                .and_then(|abi| try_landlock(abi, base.as_deref().ok())),
        ),
    ];

    if let Ok(abi) = abi {
        checks.extend(try_broker(abi));
        checks.extend(
            LATER_FEATURES
                .iter()
                .map(|feature| check_feature(feature, abi)),
        );
        if let Some(checkout) = checkout {
            checks.push(try_file_system(&checkout.root, abi));
        }
    }
    checks.push(Check::required("yama", check_yama(&checks)));
    checks.push(Check::optional("git", workspace::git::version()));
    checks.push(Check::optional("shims", shims::survey()));

    Diagnosis {
        ok: checks.iter().all(|check| check.status != Status::Failed),
        landlock_abi: abi.ok(),
        checks,
    }
}

/// Runs in the confined child. It succeeds if it can work in `granted`, and cannot in `other`.
pub fn probe(granted: &Path, other: &Path) -> Exit {
    let works = fs::create_dir_all(granted.join("a/b")).is_ok()
        && fs::rename(granted.join("a/b"), granted.join("c")).is_ok();
    let stray = fs::create_dir(other.join("stray"));
    let is_refused = stray.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);

    Exit::code(if works && is_refused { 0 } else { 1 })
}

fn confined_child(
    boundary: &Boundary,
    abi: u32,
    role: Role,
    command: &Invocation,
) -> Result<Child> {
    let confinement = Confinement {
        ruleset: boundary.build(abi)?,
        filter: filter::build(role, &Network::Open, Sight::default())?,
        role,
        limits: Vec::new(),
    };

    let signals = Signals::hold()?;
    let child = spawn(confinement, command, &signals);
    signals.release();
    child
}

/// Runs `trial` in a new directory under `base`. A trial makes only directories, which git and the
/// drift report pass over.
fn in_scratch<T>(base: &Path, trial: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let dir = base.join(new_tmpdir_name());
    fs::create_dir(&dir).context(|| format!("cannot write in {}", show(base)))?;

    let outcome = trial(&dir);
    remove_tree(&dir).ignore("removing a trial's directory");
    outcome
}

fn try_landlock(abi: u32, base: Option<&Path>) -> Result<String> {
    let Some(base) = base else {
        return Ok(format!(
            "ABI {abi}; not tried, for lack of a temporary directory"
        ));
    };
    in_scratch(base, |dir| try_boundary(dir, abi))?;
    Ok(format!("ABI {abi}; a write outside the grant was refused"))
}

/// Has a child, which is granted one directory in `dir`, write in both.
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
    let boundary = Boundary {
        write: vec![granted],
        ..Boundary::default()
    };
    let child = confined_child(&boundary, abi, Role::Unbrokered, &command)?;

    let pid = child.pid;
    child
        .release()
        .context(|| "cannot run wtjail again through /proc")
        .map_err(|error| error.remedy("mount /proc"))?;
    if let Ok(WaitStatus::Exited(_, 0)) = waitpid(pid, None) {
        return Ok(());
    }

    let message = format!(
        "Landlock does not tell a granted directory from its parent in {}",
        show(dir)
    );
    Err(Error::unsupported(message)
        .remedy("use a local file system, such as ext4, xfs, btrfs or tmpfs"))
}

fn try_broker(abi: u32) -> Vec<Check> {
    if client::is_in_jail() {
        let answered = client::describe().map(|_| "the enclosing jail's broker answered".into());
        return vec![Check::required("listener", answered)];
    }

    let child = match confined_child(
        &Boundary::default(),
        abi,
        Role::Outermost,
        &Invocation::default(),
    ) {
        Ok(child) => child,
        Err(error) => return vec![Check::required("listener", Err(error))],
    };
    let memory = child
        .prove_readable()
        .map(|()| "the broker read a child's memory".into());
    child.abandon();

    vec![
        Check::required(
            "listener",
            Ok("a child handed over its seccomp listener".into()),
        ),
        Check::required("memory", memory),
    ]
}

fn check_feature(feature: &Feature, abi: u32) -> Check {
    if abi >= feature.abi {
        return Check::optional(feature.name, Ok(feature.with_it.into()));
    }
    let remedy = format!(
        "use Linux {} or later, for Landlock ABI {}",
        feature.linux, feature.abi
    );
    Check::optional(
        feature.name,
        Err(Error::unsupported(feature.without_it).remedy(remedy)),
    )
}

fn try_file_system(root: &Path, abi: u32) -> Check {
    const NAME: &str = "file_system";
    let tried = in_scratch(root, |dir| {
        try_boundary(dir, abi)?;
        Ok(lacking_in(dir))
    });

    match tried {
        Err(error) => Check::required(NAME, Err(error)),
        Ok(lacking) if lacking.is_empty() => Check::required(
            NAME,
            Ok(format!(
                "Landlock, locks and renames work in {}",
                show(root)
            )),
        ),
        Ok(lacking) => {
            let message = format!(
                "{} has no {}, so ownership is tracked less exactly",
                show(root),
                lacking.join(" or ")
            );
            let error =
                Error::unsupported(message).remedy("keep the repository on a local file system");
            Check::optional(NAME, Err(error))
        }
    }
}

/// What the file system lacks of the things that ownership rests on. `try_boundary` has run in
/// `dir`.
fn lacking_in(dir: &Path) -> Vec<&'static str> {
    let mut lacking = Vec::new();
    if !File::open(dir).is_ok_and(|dir| dir.try_lock().is_ok()) {
        lacking.push("file locks");
    }
    if !FileId::of(dir).is_ok_and(|id| id.born.is_some()) {
        lacking.push("birth times");
    }

    let renamed = renameat2(
        AT_FDCWD,
        &dir.join("granted"),
        AT_FDCWD,
        &dir.join("renamed"),
        RenameFlags::RENAME_NOREPLACE,
    );
    if renamed.is_err() {
        lacking.push("exclusive renames");
    }
    lacking
}

/// Explains a failure to read a child's memory, if Yama is the cause.
fn check_yama(earlier: &[Check]) -> Result<String> {
    let setting = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let Some(scope) = setting.ok().and_then(|text| text.trim().parse::<u8>().ok()) else {
        return Ok("not in this kernel".into());
    };

    let can_read = earlier
        .iter()
        .any(|check| check.name == "memory" && check.status == Status::Ok);
    if scope < 2 || can_read {
        return Ok(format!("ptrace_scope is {scope}"));
    }

    let remedy = if scope == 2 {
        "sysctl kernel.yama.ptrace_scope=1"
    } else {
        "set kernel.yama.ptrace_scope=1, and reboot"
    };
    let message = format!("ptrace_scope {scope} keeps the broker from reading a child");
    Err(Error::unsupported(message).remedy(remedy))
}
