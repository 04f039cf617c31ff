//! Where the report and the events go. Each place is tried before the command starts.
//!
//! The jail may be able to write there too, so the report's path is resolved once and no later
//! symlink is followed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, umask};

use crate::core::base::files::{Draft, read_if_present, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::store::lines::json_line;
use crate::observers::log::Sinks;
use crate::report::Report;
use crate::wording::warn;

const MAX_REPORT: u64 = 1 << 30;
const DESCRIPTOR_PATHS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

#[derive(Default)]
pub struct Outputs {
    /// The resolved path of the report's file, which is replaced whole.
    file: Option<PathBuf>,
    /// The pipes, devices and descriptors that get the report, each with its name for messages.
    streams: Vec<(String, File)>,
    sinks: Sinks,
    /// Whether the library's client is listening. It makes its report from the events.
    has_client: bool,
    /// The resolved paths of the report and the events. They count as neither drift nor changes.
    pub(super) paths: Vec<PathBuf>,
}

/// What the options named.
pub struct Places<'a> {
    pub report: Option<&'a Path>,
    pub report_fd: Option<File>,
    pub events: Option<&'a Path>,
    pub client: Option<File>,
}

/// Removes an earlier run's report, so that a launch which fails or is killed cannot be taken for
/// that run.
///
/// A file that is not known to be a report is the user's, may have been named by mistake, and
/// stays.
pub fn forget_report(path: &Path) {
    if names_descriptor(path) {
        return;
    }
    let Ok(path) = path.canonicalize() else {
        return;
    };
    let Ok(Some(content)) = read_if_present(&path, MAX_REPORT) else {
        return;
    };

    if serde_json::from_slice::<Report>(&content).is_ok() {
        fs::remove_file(&path)
            .or_else(|_| fs::write(&path, ""))
            .ignore("removing an earlier report");
    }
}

fn names_descriptor(path: &Path) -> bool {
    std::path::absolute(path)
        .is_ok_and(|path| DESCRIPTOR_PATHS.iter().any(|dir| path.starts_with(dir)))
}

impl Outputs {
    pub fn open(places: Places<'_>) -> Result<Self> {
        let mut outputs = Self {
            has_client: places.client.is_some(),
            ..Self::default()
        };
        outputs.sinks.client = places.client;

        if let Some(file) = places.report_fd {
            outputs.streams.push(("--report-fd".to_owned(), file));
        }
        if let Some(path) = places.report {
            outputs
                .open_report(path)
                .map_err(|error| unwritable("--report", path, error))?;
        }
        if let Some(path) = places.events {
            outputs.open_events(path)?;
        }
        Ok(outputs)
    }

    fn open_report(&mut self, path: &Path) -> io::Result<()> {
        let is_stream = names_descriptor(path)
            || fs::metadata(path).is_ok_and(|found| !found.is_file())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_stream {
            self.streams
                .push((show(path), File::options().append(true).open(path)?));
            return Ok(());
        }

        let resolved = resolve(&std::path::absolute(path)?)?;
        // This draft only shows that one can be made. Dropping it removes it.
        draft_beside(&resolved, b"")?;
        self.paths.push(resolved.clone());
        self.file = Some(resolved);
        Ok(())
    }

    fn open_events(&mut self, path: &Path) -> Result<()> {
        // A path that cannot be resolved cannot be opened either, and that error is given below.
        if let Ok(resolved) = path
            .canonicalize()
            .or_else(|_| resolve(&std::path::absolute(path)?))
        {
            if self.file.as_ref() == Some(&resolved) {
                return Err(Error::usage("--events and --report name the same file")
                    .remedy("give each its own"));
            }
            self.paths.push(resolved);
        }

        let opened = File::options().append(true).create(true).open(path);
        self.sinks.violations = Some(opened.map_err(|error| unwritable("--events", path, error))?);
        Ok(())
    }

    /// Finding a worktree's changes takes as long as `git status`, so it is done only for someone
    /// who reads them.
    pub(super) fn wants_changes(&self) -> bool {
        self.file.is_some() || !self.streams.is_empty() || self.has_client
    }

    pub(super) fn take_sinks(&mut self) -> Sinks {
        std::mem::take(&mut self.sinks)
    }

    /// Closes the streams, so that a reader of the report sees its end.
    pub(super) fn release(&mut self) {
        self.streams.clear();
    }

    /// A place that cannot be written gets a warning, and the others still get the report.
    pub(super) fn write(&self, report: &Report) {
        if let Some(path) = &self.file {
            warn_if_failed(&show(path), replace_with_report(path, report));
        }
        for (name, stream) in &self.streams {
            let mut stream: &File = stream;
            warn_if_failed(name, stream.write_all(&json_line(report)));
        }
    }
}

fn unwritable(option: &str, path: &Path, error: io::Error) -> Error {
    Error::caused_by(format!("{option} {} cannot be written", show(path)), error)
        .remedy("name a file in a directory that exists and that you can write to")
}

fn warn_if_failed(name: &str, written: io::Result<()>) {
    if let Err(error) = written.context(|| format!("cannot write the report to {name}")) {
        warn(error.message);
    }
}

fn replace_with_report(path: &Path, report: &Report) -> io::Result<()> {
    let mut content = serde_json::to_vec_pretty(report)?;
    content.push(b'\n');

    let name = path.file_name().ok_or(io::ErrorKind::IsADirectory)?;
    draft_beside(path, &content)?.place(name)
}

fn draft_beside(path: &Path, content: &[u8]) -> io::Result<Draft<OwnedFd>> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let dir = openat2(AT_FDCWD, path.parent().unwrap_or(path), how)?;

    Draft::new(
        dir,
        Draft::<OwnedFd>::fresh_name(),
        0o666 & !own_umask().bits(),
        content,
    )
}

/// Reading the umask changes it for a moment. The first call is from `Outputs::open`, before any
/// thread exists.
fn own_umask() -> Mode {
    static UMASK: OnceLock<Mode> = OnceLock::new();
    *UMASK.get_or_init(|| {
        let mask = umask(Mode::all());
        umask(mask);
        mask
    })
}
