//! Where the report and the events go. Each place is tried before the command starts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, umask};

use crate::core::base::files::{Draft, read_if_present, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::observers::log::Sinks;
use crate::report::Report;
use crate::wording::warn;

#[derive(Default)]
pub struct Outputs {
    /// Replaced whole, at this resolved path.
    file: Option<PathBuf>,
    /// Pipes, devices and descriptors, each with its name for messages.
    streams: Vec<(String, File)>,
    sinks: Sinks,
    /// Whether the library's client is listening, which makes its report from the events.
    has_client: bool,
    /// The resolved paths of the files above, which are nobody's drift or changes.
    pub(super) paths: Vec<PathBuf>,
}

/// What the options named.
pub struct Places<'a> {
    pub report: Option<&'a Path>,
    pub report_fd: Option<File>,
    pub events: Option<&'a Path>,
    pub client: Option<File>,
}

/// Removes an earlier run's report, so that a launch which fails or is killed cannot be taken for that run.
pub fn forget_report(path: &Path) {
    let Some(path) = path.canonicalize().ok().filter(|_| !names_descriptor(path)) else {
        return;
    };
    // Anything else in that place is the user's, and may have been named by mistake.
    let content = read_if_present(&path, 1 << 30)
        .ok()
        .flatten()
        .unwrap_or_default();
    if serde_json::from_slice::<Report>(&content).is_ok() {
        fs::remove_file(&path)
            .or_else(|_| fs::write(&path, ""))
            .ignore("removing an earlier report");
    }
}

fn names_descriptor(path: &Path) -> bool {
    let is_in = |dir| std::path::absolute(path).is_ok_and(|path| path.starts_with(dir));
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .into_iter()
        .any(is_in)
}

impl Outputs {
    pub fn open(
        Places {
            report,
            report_fd,
            events,
            client,
        }: Places<'_>,
    ) -> Result<Self> {
        let mut outputs = Self {
            has_client: client.is_some(),
            ..Self::default()
        };
        outputs.sinks.client = client;
        outputs
            .streams
            .extend(report_fd.map(|file| ("--report-fd".to_owned(), file)));
        let unwritable = |option: &str, path: &Path, error: io::Error| {
            Error::caused_by(format!("{option} {} cannot be written", show(path)), error)
                .remedy("name a file in a directory that exists and that you can write to")
        };
        if let Some(path) = report {
            outputs
                .open_report(path)
                .map_err(|error| unwritable("--report", path, error))?;
        }
        if let Some(path) = events {
            let resolved = path
                .canonicalize()
                .or_else(|_| resolve(&std::path::absolute(path)?));
            if outputs.file.is_some() && resolved.as_ref().ok() == outputs.file.as_ref() {
                return Err(Error::usage("--events and --report name the same file")
                    .remedy("give each its own"));
            }
            let file = File::options()
                .append(true)
                .create(true)
                .open(path)
                .map_err(|error| unwritable("--events", path, error))?;
            outputs.sinks.violations = Some(file);
            outputs.paths.extend(resolved);
        }
        Ok(outputs)
    }

    fn open_report(&mut self, path: &Path) -> io::Result<()> {
        if names_descriptor(path)
            || fs::metadata(path).is_ok_and(|found| !found.is_file())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            self.streams
                .push((show(path), File::options().append(true).open(path)?));
        } else {
            let resolved = resolve(&std::path::absolute(path)?)?;
            draft_beside(&resolved, b"")?;
            self.paths.push(resolved.clone());
            self.file = Some(resolved);
        }
        Ok(())
    }

    /// Finding a worktree's changes takes as long as `git status`, so it is done only for someone who reads them.
    pub(super) fn wants_changes(&self) -> bool {
        self.file.is_some() || !self.streams.is_empty() || self.has_client
    }

    pub(super) fn take_sinks(&mut self) -> Sinks {
        std::mem::take(&mut self.sinks)
    }

    /// Lets a reader of the report see its end.
    pub(super) fn release(&mut self) {
        self.streams.clear();
    }

    pub(super) fn write(&self, report: &Report) {
        let complain = |name: &str, written: io::Result<()>| {
            if let Err(error) = written.context(|| format!("cannot write the report to {name}")) {
                warn(error.message);
            }
        };
        if let Some(path) = &self.file {
            let content = [
                serde_json::to_vec_pretty(report).unwrap_or_default(),
                b"\n".into(),
            ]
            .concat();
            complain(
                &show(path),
                draft_beside(path, &content)
                    .and_then(|draft| draft.place(path.file_name().unwrap_or_default())),
            );
        }
        for (name, stream) in &self.streams {
            complain(
                name,
                { stream }.write_all(&crate::core::store::lines::json_line(report)),
            );
        }
    }
}

/// The jail may be able to write where the report goes, so a symlink that has appeared on the way is not followed.
fn draft_beside(path: &Path, content: &[u8]) -> io::Result<Draft<OwnedFd>> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let dir = openat2(AT_FDCWD, path.parent().unwrap_or(path), how)?;
    static MASK: std::sync::OnceLock<Mode> = std::sync::OnceLock::new();
    // It is first read before any thread exists.
    let mask = MASK.get_or_init(|| {
        let mask = umask(Mode::all());
        umask(mask);
        mask
    });
    Draft::new(
        dir,
        Draft::<OwnedFd>::fresh_name(),
        0o666 & !mask.bits(),
        content,
    )
}
