//! Where the report and the events go. Each place is tried before the command starts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, umask};

use crate::model::files::{Draft, resolve};
use crate::model::text::{show, warn};
use crate::model::{Context, Error, Report, Result};
use crate::sys::fs::{close_on_exec, descriptor_flags, duplicate};

#[derive(Default)]
pub struct Outputs {
    /// Replaced whole, at this resolved path.
    file: Option<PathBuf>,
    /// Pipes, devices and descriptors, each with its name for messages.
    streams: Vec<(String, File)>,
    events: Option<File>,
    /// The resolved paths of the files above, which are nobody's drift or changes.
    pub(super) paths: Vec<PathBuf>,
}

impl Outputs {
    pub fn open(report: Option<&Path>, report_fd: Option<RawFd>, events: Option<&Path>) -> Result<Self> {
        let mut outputs = Self::default();
        // This comes first, while the number cannot be one of wtjail's own.
        if let Some(fd) = report_fd {
            let name = format!("--report-fd {fd}");
            if !descriptor_flags(fd)
                .is_ok_and(|flags| flags.intersects(OFlag::O_ACCMODE) && !flags.contains(OFlag::O_CLOEXEC))
            {
                return Err(Error::usage(format!("{name} is not open for writing"))
                    .remedy(format!("open it, as in:  wtjail {name} -- COMMAND {fd}> FILE")));
            }
            outputs.streams.push((name.clone(), duplicate(fd).context(|| name)?.into()));
            if fd > libc::STDERR_FILENO {
                close_on_exec(fd);
            }
        }
        let unwritable = |option: &str, path: &Path, error: io::Error| {
            let failed = Err::<(), _>(error).context(|| format!("{option} {} cannot be written", show(path)));
            failed
                .err()
                .unwrap_or_else(|| Error::usage(option))
                .remedy("name a file in a directory that exists and that you can write to")
        };
        if let Some(path) = report {
            outputs.open_report(path).map_err(|error| unwritable("--report", path, error))?;
        }
        if let Some(path) = events {
            let resolved = path.canonicalize().or_else(|_| resolve(&std::path::absolute(path)?));
            if outputs.file.is_some() && resolved.as_ref().ok() == outputs.file.as_ref() {
                return Err(Error::usage("--events and --report name the same file").remedy("give each its own"));
            }
            let file = File::options()
                .append(true)
                .create(true)
                .open(path)
                .map_err(|error| unwritable("--events", path, error))?;
            outputs.events = Some(file);
            outputs.paths.extend(resolved);
        }
        Ok(outputs)
    }

    fn open_report(&mut self, path: &Path) -> io::Result<()> {
        let absolute = std::path::absolute(path)?;
        let names_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|dir| absolute.starts_with(dir));
        if names_descriptor
            || fs::metadata(path).is_ok_and(|found| !found.is_file())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            self.streams.push((show(path), File::options().append(true).open(path)?));
        } else {
            let resolved = resolve(&absolute)?;
            draft_beside(&resolved, b"")?;
            self.paths.push(resolved.clone());
            self.file = Some(resolved);
        }
        Ok(())
    }

    pub(super) fn wants_report(&self) -> bool {
        self.file.is_some() || !self.streams.is_empty()
    }

    pub(super) fn take_events(&mut self) -> Option<File> {
        self.events.take()
    }

    /// Lets a reader of the report see its end.
    pub(super) fn release(&mut self) {
        self.streams.clear();
    }

    pub(super) fn write(&self, report: &Report) {
        if !self.wants_report() {
            return;
        }
        let complain = |name: &str, written: io::Result<()>| {
            if let Err(error) = written.context(|| format!("cannot write the report to {name}")) {
                warn(error.message);
            }
        };
        if let Some(path) = &self.file {
            let content = [serde_json::to_vec_pretty(report).unwrap_or_default(), b"\n".into()].concat();
            complain(
                &show(path),
                draft_beside(path, &content).and_then(|draft| draft.place(path.file_name().unwrap_or_default())),
            );
        }
        for (name, stream) in &self.streams {
            complain(name, { stream }.write_all(&crate::model::text::json_line(report)));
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
    Draft::new(dir, Draft::<OwnedFd>::fresh_name(), 0o666 & !mask.bits(), content)
}
