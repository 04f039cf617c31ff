//! Small file systems of a test's own, for reflinks and for disks that fill up. They need root.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::needs::{Need, are_met};

pub struct Disk {
    image: TempDir,
}

impl Disk {
    /// Mounts a new file system of this kind and size. Returns `None` if the test has to skip.
    #[track_caller]
    pub fn new(kind: &str, size: &str) -> Option<Self> {
        let tools = Need::Probe(
            "mkfs.ext4, mkfs.xfs and mkfs.btrfs",
            "PATH=$PATH:/sbin type -P mkfs.ext4 mkfs.xfs mkfs.btrfs",
        );
        if !are_met(&[Need::Root], "skipped") || !are_met(&[tools], "skipped") {
            return None;
        }

        let disk = Self {
            image: tempfile::tempdir().unwrap(),
        };
        let script = r#"PATH=$PATH:/sbin; truncate -s "$2" image; "mkfs.$1" -q image
            mkdir top; mount -o loop image top"#;
        let mut bash = Command::new("bash");
        bash.args(["-ec", script, "-", kind, size]);
        let made = bash.current_dir(&disk.image).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        Some(disk)
    }

    pub fn top(&self) -> impl AsRef<Path> {
        self.image.path().join("top")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let mut umount = Command::new("umount");
        let _ = umount.arg("--lazy").arg(self.top().as_ref()).status();
    }
}
