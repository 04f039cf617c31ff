//! The part of the repository's config that the rules depend on. It is read once, at the launch.

use gix::bstr::ByteSlice;

use crate::core::base::Ignore;
use crate::core::repo::{Repo, read_config};

/// The permissions that `core.sharedRepository` asks for.
#[derive(Clone, Copy, Debug, Default)]
enum Sharing {
    #[default]
    Private,
    AtLeast(u32),
    Exactly(u32),
}

impl Sharing {
    fn parse(value: &[u8]) -> Self {
        match value.to_str_lossy().to_ascii_lowercase().as_str() {
            "umask" | "false" | "no" | "off" | "0" => Self::Private,
            "all" | "world" | "everybody" | "2" => Self::AtLeast(0o664),
            other => match u32::from_str_radix(other, 8) {
                Ok(mode @ 3..) => Self::Exactly(mode & 0o666),
                _ => Self::AtLeast(0o660),
            },
        }
    }
}

#[derive(Debug, Default)]
pub struct RepoSettings {
    sharing: Sharing,
    /// Whether the repository asks for more durability than git's default.
    pub syncs: bool,
}

impl RepoSettings {
    pub fn of(repo: &Repo) -> Self {
        // The default allows the least: no change of mode.
        let path = repo.common.join("config");
        let Some(config) = read_config(&path).ignore("reading the shared config") else {
            return Self::default();
        };

        let mut settings = Self::default();
        if let Some(value) = config.string("core.sharedRepository") {
            settings.sharing = Sharing::parse(&value);
        }
        if let Some(value) = config.string("core.fsync") {
            settings.syncs = value != "none";
        }
        settings
    }

    /// Whether `wanted` is the mode that git gives, in a shared repository, to a file whose mode is
    /// `now`.
    pub fn is_shared_mode(&self, now: u32, wanted: u32) -> bool {
        let is_dir = now & libc::S_IFMT == libc::S_IFDIR;
        let (kept, mut added) = match self.sharing {
            Sharing::Private => return false,
            Sharing::AtLeast(bits) => (now & 0o777, bits),
            Sharing::Exactly(bits) => (0, bits),
        };

        // A read-only file stays so, and whoever may read a program or a directory may execute it.
        if now & 0o200 == 0 {
            added &= !0o222;
        }
        if now & 0o100 != 0 || is_dir {
            added |= ((added | kept) & 0o444) >> 2;
        }

        let optional = if is_dir { libc::S_ISGID } else { 0 };
        wanted & !optional == kept | added
    }
}
