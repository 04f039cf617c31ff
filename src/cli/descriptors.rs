//! The inherited descriptors that a launch's options name by number.
//!
//! They must be taken before wtjail opens any file, while a number cannot be one of its own.

use std::fs::File;
use std::os::fd::RawFd;

use nix::fcntl::OFlag;

use super::args::RunArgs;
use crate::core::base::{Context, Error, Result};
use crate::core::sys::fs::{close_on_exec, descriptor_flags, duplicate};

/// Private copies of the descriptors, which the command does not inherit.
#[derive(Default)]
pub struct GivenDescriptors {
    pub client: Option<File>,
    pub report: Option<File>,
    pub spec: Option<File>,
}

impl GivenDescriptors {
    pub fn take(options: &RunArgs) -> Result<Self> {
        let mut given = Self::default();
        if let Some(fd) = options.client_fd {
            given.client = Some(take("--client-fd", fd)?);
        }
        if let Some(fd) = options.report_fd {
            require_writable(fd)?;
            given.report = Some(take("--report-fd", fd)?);
        }
        if let Some(fd) = options.spec_fd {
            given.spec = Some(take("--spec-fd", fd)?);
        }
        Ok(given)
    }
}

fn take(option: &str, fd: RawFd) -> Result<File> {
    let copy = duplicate(fd).context(|| format!("{option} {fd}"))?;
    // The command keeps stdin, stdout and stderr, even if an option names one of them.
    if fd > libc::STDERR_FILENO {
        close_on_exec(fd);
    }
    Ok(copy.into())
}

fn require_writable(fd: RawFd) -> Result<()> {
    // A descriptor that closes on exec cannot have been inherited.
    if let Ok(flags) = descriptor_flags(fd)
        && flags.intersects(OFlag::O_ACCMODE)
        && !flags.contains(OFlag::O_CLOEXEC)
    {
        return Ok(());
    }

    let message = format!("--report-fd {fd} is not open for writing");
    let remedy = format!("open it, as in:  wtjail --report-fd {fd} -- COMMAND {fd}> FILE");
    Err(Error::usage(message).remedy(remedy))
}
