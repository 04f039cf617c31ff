//! What wtjail keeps in `<common>/wtjail/`, where no jail can write.

pub mod ledger;
pub mod runs;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::model::files::unique_name;
use crate::repo::{Checkout, Kind, MAIN_CHECKOUT_LINK};

const TMPDIR_PREFIX: &str = "wtjail-";

pub fn new_tmpdir_name() -> String {
    format!("{TMPDIR_PREFIX}{}", unique_name())
}

pub fn is_tmpdir_name(name: &OsStr) -> bool {
    let random = name.to_str().and_then(|name| name.strip_prefix(TMPDIR_PREFIX));
    random.is_some_and(|random| random.len() == 10 && random.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[derive(Clone, Debug)]
pub struct StateDir {
    root: PathBuf,
    /// That of the common dir, so that everyone who shares the repository can use what is made here.
    mode: u32,
}

impl StateDir {
    pub fn of(common: &Path) -> Self {
        let mode = fs::metadata(common).map_or(0o755, |found| found.permissions().mode() & 0o2777);
        Self { root: common.join("wtjail"), mode }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Opens the directory `name` in it, making it if need be. An empty name is the directory itself.
    pub fn open_dir(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let path = self.path(&name);
        File::open(&path).or_else(|_| {
            for dir in
                path.ancestors().take_while(|dir| dir.starts_with(&self.root)).collect::<Vec<_>>().into_iter().rev()
            {
                match fs::create_dir(dir) {
                    Ok(()) => drop(fs::set_permissions(dir, fs::Permissions::from_mode(self.mode))),
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    Err(error) => return Err(error),
                }
            }
            File::open(&path)
        })
    }

    /// Holds the lock on the directory `name` until the result is dropped or the process dies.
    pub fn lock(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let dir = self.open_dir(name)?;
        dir.lock()?;
        Ok(dir)
    }

    /// Replaces a file whole. All writers take turns at one draft, so kills cannot pile drafts up.
    pub fn write(&self, name: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        self.open_dir(name.as_ref().parent().unwrap_or(Path::new("")))?;
        let (_turn, draft) = (self.lock("drafts")?, self.path("drafts/next"));
        let _ = fs::remove_file(&draft);
        self.create_for_appending(&draft)?.write_all(content)?;
        fs::rename(draft, self.path(name))
    }

    fn create_for_appending(&self, path: &Path) -> io::Result<File> {
        let file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
        let _ = file.set_permissions(fs::Permissions::from_mode(self.mode & 0o666));
        Ok(file)
    }
}

/// The config file and the ignore file that keep shared paths out of one worktree's status, in the state directory.
pub fn hiding_files(admin: &Path) -> [PathBuf; 2] {
    ["config", "ignore"]
        .map(|kind| Path::new("hidden").join(admin.file_name().unwrap_or_default()).with_added_extension(kind))
}

/// Leaves a way back from a separate git dir to its main checkout, which git does not.
pub fn remember_main_checkout(checkout: &Checkout) {
    let common = &checkout.repo.common;
    let link = common.join(MAIN_CHECKOUT_LINK);
    let is_separate =
        checkout.kind == Kind::Main && !checkout.repo.bare && checkout.root != *common && !common.ends_with(".git");
    // In a jail, trying would be a violation.
    if is_separate
        && link.read_link().ok().as_ref() != Some(&checkout.root)
        && std::env::var_os("WTJAIL_WORKTREE").is_none()
    {
        let _ = (
            StateDir::of(common).open_dir(""),
            fs::remove_file(&link),
            std::os::unix::fs::symlink(&checkout.root, &link),
        );
    }
}
