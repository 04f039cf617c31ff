//! The Landlock ruleset, which is the boundary.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, fstat};

use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::plan::Plan;
use crate::core::terms::Network;

pub const TRUNCATE_ABI: u32 = 3;
pub const TCP_ABI: u32 = 4;
pub const SCOPE_ABI: u32 = 6;
pub const SOCKETS_ABI: u32 = 9;

/// Listed one by one: the crate's own set of write rights also takes in device ioctls and socket
/// lookups.
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    WriteFile | RemoveDir | RemoveFile | MakeChar | MakeDir | MakeReg | MakeSock | MakeFifo | MakeBlock | MakeSym | Refer
});
const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const ON_FILES: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{Execute | ReadFile | WriteFile | Truncate | ResolveUnix});

#[derive(Default)]
pub struct Boundary {
    pub write: Vec<PathBuf>,
    /// Directories whose writes the broker serves. It cannot bind a socket for the jail, so that
    /// alone is granted.
    pub bind: Vec<PathBuf>,
    pub inherited: Vec<OwnedFd>,
    /// For these two, `None` restricts nothing. What is writable is always included.
    pub read: Option<Vec<PathBuf>>,
    pub sockets: Option<Vec<PathBuf>>,
    pub network: Network,
    /// Whether the jail may signal only its own processes, on kernels that can enforce it.
    pub scopes_signals: bool,
}

/// What a commit needs whole when nobody judges single files.
const GIT_WITHOUT_BROKER: [&str; 6] = ["objects", "refs", "logs", "reftable", "lfs", "rr-cache"];

impl Boundary {
    /// Grants what `plan` calls direct. `bindable` are the served directories that exist.
    pub fn of(plan: &Plan, bindable: &[PathBuf]) -> Self {
        Self {
            write: plan.direct().map(Path::to_owned).collect(),
            bind: [bindable, &plan.shared].concat(),
            ..Self::default()
        }
    }

    /// Also grants all that a broker would have served, and enough of the git directory for a
    /// commit.
    pub fn without_broker(plan: &Plan, bindable: &[PathBuf]) -> Self {
        let common = &plan.checkout.repo.common;
        std::fs::create_dir_all(common.join("logs")).ignore("making the directory of reflogs");

        let mut boundary = Self::of(plan, bindable);
        boundary.write.extend(plan.served().map(Path::to_owned));
        boundary
            .write
            .extend(GIT_WITHOUT_BROKER.map(|dir| common.join(dir)));
        boundary
    }

    pub fn build(&self, abi: u32) -> Result<RulesetCreated> {
        let when =
            |is_on: bool, rights: BitFlags<AccessFs>| if is_on { rights } else { BitFlags::EMPTY };
        let read = when(self.read.is_some(), READ);
        let connect = when(
            self.sockets.is_some() && abi >= SOCKETS_ABI,
            AccessFs::ResolveUnix.into(),
        );
        let all = WRITE | when(abi >= TRUNCATE_ABI, AccessFs::Truncate.into()) | read | connect;
        let ports = match &self.network {
            Network::Only(ports) => ports.as_slice(),
            Network::Open => &[],
        };
        if !ports.is_empty() && abi < TCP_ABI {
            return Err(Error::unsupported(format!(
                "--allow-port needs Landlock ABI {TCP_ABI}, and this kernel has {abi}"
            ))
            .remedy("use Linux 6.7 or later, or --net none alone"));
        }
        let failed = || "cannot build the Landlock ruleset";
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(all)
            .context(failed)?;
        let tcp = AccessNet::ConnectTcp | AccessNet::BindTcp;
        if !ports.is_empty() {
            ruleset = ruleset.handle_access(tcp).context(failed)?;
        }
        let scopes = [
            (self.scopes_signals, Scope::Signal),
            (self.network != Network::Open, Scope::AbstractUnixSocket),
        ];
        for (_, scope) in scopes
            .into_iter()
            .filter(|(is_on, _)| *is_on && abi >= SCOPE_ABI)
        {
            ruleset = ruleset.scope(scope).context(failed)?;
        }
        let mut ruleset = ruleset.create().context(failed)?;
        for &port in ports {
            ruleset = ruleset.add_rule(NetPort::new(port, tcp)).context(failed)?;
        }
        if !ports.is_empty() {
            // Some clients bind to any free port before they connect.
            ruleset = ruleset
                .add_rule(NetPort::new(0, AccessNet::BindTcp))
                .context(failed)?;
        }
        let lists = [
            (Some(&self.write), all),
            (Some(&self.bind), AccessFs::MakeSock.into()),
            (self.read.as_ref(), read),
            (self.sockets.as_ref(), connect),
        ];
        for (paths, rights) in lists.into_iter().filter(|(_, rights)| !rights.is_empty()) {
            paths
                .into_iter()
                .flatten()
                .try_for_each(|path| grant_path(&mut ruleset, path, rights))?;
        }
        for file in &self.inherited {
            // Pipes and memory files are outside Landlock, which refuses a rule for one.
            let _ = grant(&mut ruleset, file.as_fd(), all);
        }
        Ok(ruleset)
    }
}

fn grant_path(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Result<()> {
    match open(
        path,
        OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
        Mode::empty(),
    ) {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => Ok(()),
        opened => grant(
            ruleset,
            opened
                .context(|| format!("cannot open {}", show(path)))?
                .as_fd(),
            rights,
        )
        .map_err(|error| error.at(show(path))),
    }
}

fn grant(
    ruleset: &mut RulesetCreated,
    file: BorrowedFd<'_>,
    rights: BitFlags<AccessFs>,
) -> Result<()> {
    let is_dir = fstat(file).is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFDIR);
    ruleset
        .add_rule(PathBeneath::new(
            file,
            if is_dir { rights } else { rights & ON_FILES },
        ))
        .map(drop)
        .context(|| "Landlock refuses the rule")
}
