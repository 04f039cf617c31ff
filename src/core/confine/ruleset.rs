//! The Landlock ruleset, which is the boundary.
//!
//! Landlock only allows, and ties each rule to an inode. What it cannot express is left closed
//! here, and served by the broker.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, fstat};

use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::plan::Plan;
use crate::core::terms::Network;

/// The first Landlock ABI that has each of these.
pub const TRUNCATE_ABI: u32 = 3;
pub const TCP_ABI: u32 = 4;
pub const SCOPE_ABI: u32 = 6;
pub const SOCKETS_ABI: u32 = 9;

type Rights = BitFlags<AccessFs>;

/// They are listed one by one, since the crate's own set of write rights also takes in device
/// ioctls and socket lookups.
const WRITE: Rights = make_bitflags!(AccessFs::{
    WriteFile | RemoveDir | RemoveFile | MakeChar | MakeDir | MakeReg | MakeSock | MakeFifo
        | MakeBlock | MakeSym | Refer
});
const READ: Rights = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
/// The rights that a rule on a file, and not a directory, may have.
const ON_FILES: Rights =
    make_bitflags!(AccessFs::{Execute | ReadFile | WriteFile | Truncate | ResolveUnix});

/// What a commit needs whole when nobody judges single files.
const GIT_WITHOUT_BROKER: [&str; 6] = ["objects", "refs", "logs", "reftable", "lfs", "rr-cache"];

#[derive(Default)]
pub struct Boundary {
    pub write: Vec<PathBuf>,
    /// Directories whose writes the broker serves. It cannot bind a socket for the jail, so that
    /// alone is granted.
    pub bind: Vec<PathBuf>,
    /// The files that the command is given open for writing.
    pub inherited: Vec<OwnedFd>,
    /// What may be read, beside what may be written. `None` is everything.
    pub read: Option<Vec<PathBuf>>,
    /// The Unix sockets that may be reached, beside those in writable places. `None` is all of
    /// them.
    pub sockets: Option<Vec<PathBuf>>,
    pub network: Network,
    /// Whether the jail may signal only its own processes, on kernels that can enforce it.
    pub scopes_signals: bool,
}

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
        let mut boundary = Self::of(plan, bindable);
        boundary.write.extend(plan.served().map(Path::to_owned));

        for common in plan.checkouts().map(|own| &own.repo.common) {
            // Only a directory that exists can be granted.
            std::fs::create_dir_all(common.join("logs")).ignore("making the directory of reflogs");
            let dirs = GIT_WITHOUT_BROKER.map(|dir| common.join(dir));
            boundary.write.extend(dirs);
        }
        boundary
    }

    pub fn build(&self, abi: u32) -> Result<RulesetCreated> {
        if !self.ports().is_empty() && abi < TCP_ABI {
            let message =
                format!("--allow-port needs Landlock ABI {TCP_ABI}, and this kernel has {abi}");
            return Err(
                Error::unsupported(message).remedy("use Linux 6.7 or later, or --net none alone")
            );
        }
        let sockets = self.sockets.as_ref().filter(|_| abi >= SOCKETS_ABI);

        // Landlock refuses the rights that a ruleset handles, wherever no rule grants them.
        let mut handled = WRITE;
        if abi >= TRUNCATE_ABI {
            handled |= AccessFs::Truncate;
        }
        if self.read.is_some() {
            handled |= READ;
        }
        if sockets.is_some() {
            handled |= AccessFs::ResolveUnix;
        }
        let mut ruleset = self
            .create(handled, abi)
            .context(|| "cannot build the Landlock ruleset")?;

        grant_paths(&mut ruleset, &self.write, handled)?;
        grant_paths(&mut ruleset, &self.bind, AccessFs::MakeSock.into())?;
        if let Some(paths) = &self.read {
            grant_paths(&mut ruleset, paths, READ)?;
        }
        if let Some(paths) = sockets {
            grant_paths(&mut ruleset, paths, AccessFs::ResolveUnix.into())?;
        }
        for file in &self.inherited {
            // Pipes and memory files are outside Landlock, which refuses a rule for one.
            let _ = grant(&mut ruleset, file.as_fd(), handled);
        }
        Ok(ruleset)
    }

    fn ports(&self) -> &[u16] {
        match &self.network {
            Network::Only(ports) => ports,
            Network::Open => &[],
        }
    }

    /// A ruleset with its scopes and its ports, and no rule on files yet.
    fn create(&self, handled: Rights, abi: u32) -> Result<RulesetCreated, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled)?;
        if abi >= SCOPE_ABI && self.scopes_signals {
            ruleset = ruleset.scope(Scope::Signal)?;
        }
        if abi >= SCOPE_ABI && self.network != Network::Open {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
        if self.ports().is_empty() {
            return ruleset.create();
        }

        let tcp = AccessNet::ConnectTcp | AccessNet::BindTcp;
        let mut ruleset = ruleset.handle_access(tcp)?.create()?;
        for &port in self.ports() {
            ruleset = ruleset.add_rule(NetPort::new(port, tcp))?;
        }
        // Some clients bind to any free port before they connect.
        ruleset.add_rule(NetPort::new(0, AccessNet::BindTcp))
    }
}

/// A path that is missing, or out of this user's reach, gets no rule and stays closed.
fn grant_paths(ruleset: &mut RulesetCreated, paths: &[PathBuf], rights: Rights) -> Result<()> {
    for path in paths {
        let file = match open(
            path,
            OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => continue,
            opened => opened.context(|| format!("cannot open {}", show(path)))?,
        };
        grant(ruleset, file.as_fd(), rights).map_err(|error| error.at(show(path)))?;
    }
    Ok(())
}

fn grant(ruleset: &mut RulesetCreated, file: BorrowedFd<'_>, rights: Rights) -> Result<()> {
    let is_dir = fstat(file).is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFDIR);
    let rights = if is_dir { rights } else { rights & ON_FILES };

    ruleset
        .add_rule(PathBeneath::new(file, rights))
        .context(|| "Landlock refuses the rule")?;
    Ok(())
}
