//! The repository's settings that the rules depend on, and those that a jailed git gets on top.

use gix::bstr::ByteSlice;

use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::repo::{Repo, read_config};

#[derive(Clone, Copy, Debug, Default)]
enum Sharing {
    #[default]
    Private,
    AtLeast(u32),
    Exactly(u32),
}

#[derive(Debug, Default)]
pub struct Settings {
    sharing: Sharing,
    /// Whether the repository asks for more durability than git's default.
    pub syncs: bool,
    /// The name of the launch branch's upstream on its remote. It is fixed at the launch, since the
    /// jail can set it.
    pub upstream: Option<Bytes>,
}

impl Settings {
    pub fn of(repo: &Repo, launch_branch: Option<&Bytes>) -> Self {
        // The default allows no change of mode.
        let Some(config) =
            read_config(&repo.common.join("config")).ignore("reading the shared config")
        else {
            return Self::default();
        };
        let shared = config
            .string("core.sharedRepository")
            .map(|value| value.to_str_lossy().to_ascii_lowercase());
        let sharing = match shared.as_deref() {
            None | Some("umask" | "false" | "no" | "off" | "0") => Sharing::Private,
            Some("all" | "world" | "everybody" | "2") => Sharing::AtLeast(0o664),
            Some(other) => match u32::from_str_radix(other, 8) {
                Ok(mode @ 3..) => Sharing::Exactly(mode & 0o666),
                _ => Sharing::AtLeast(0o660),
            },
        };
        let short = launch_branch.and_then(|branch| branch.strip_prefix(b"refs/heads/"));
        let upstream = short.and_then(|short| {
            Some(
                config
                    .string_by("branch", Some(short.as_bstr()), "merge")?
                    .as_bytes()
                    .into(),
            )
        });
        Self {
            sharing,
            upstream,
            syncs: config
                .string("core.fsync")
                .is_some_and(|value| value != "none"),
        }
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
        if now & 0o200 == 0 {
            added &= !0o222;
        }
        if now & 0o100 != 0 || is_dir {
            added |= ((added | kept) & 0o444) >> 2;
        }
        wanted & !(if is_dir { libc::S_ISGID } else { 0 }) == kept | added
    }
}
