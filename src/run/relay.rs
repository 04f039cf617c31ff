//! `--orphans keep`: wtjail must end with the command, while a broker that is the orphans' ancestor
//! goes on.
//!
//! So it forks first. The front process only stands in for the back one, which does the whole
//! launch.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{ForkResult, Pid, getppid, setsid};

use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::confine::descriptors;
use crate::core::confine::signals::Signals;
use crate::core::store::lines::json_line;
use crate::core::sys::process::fork;
use crate::report::Exit;
use crate::supervise::Supervisor;

pub enum RelaySide {
    /// This is the front process, and the launch has ended in this way.
    Front(Exit),
    Back(Relay),
}

/// The back process's way to tell the front one how to end.
pub struct Relay(PipeWriter);

pub fn split() -> Result<RelaySide> {
    let (reader, writer) = std::io::pipe().context(|| "cannot make a pipe")?;
    let signals = Signals::hold()?;
    let front = Pid::this();

    match fork().context(|| "cannot fork")? {
        // The writer stays open here too, so that the pipe is readable only once the back process
        // has written.
        ForkResult::Parent { child } => Ok(RelaySide::Front(stand_in_for(child, reader, &signals))),
        ForkResult::Child => {
            signals.restore();
            set_pdeathsig(Signal::SIGKILL).context(|| "cannot tie the broker to wtjail")?;
            if getppid() != front {
                return Err(Error::system("wtjail was killed"));
            }
            Ok(RelaySide::Back(Relay(writer)))
        }
    }
}

/// Passes signals on to the back process, until it ends or says how the launch did.
fn stand_in_for(back: Pid, mut reader: PipeReader, signals: &Signals) -> Exit {
    let mut supervisor = Supervisor::new(signals, back, None);
    let has_message = supervisor.wait_for_command(Some(reader.as_fd()));

    let mut message = [0; 256];
    if has_message
        && let Ok(length) = reader.read(&mut message)
        && let Ok(exit) = serde_json::from_slice(&message[..length])
    {
        return exit;
    }
    supervisor.exit()
}

impl Relay {
    /// Lets the front process end with `exit`, and gives up its terminal, directory and
    /// descriptors.
    pub fn detach(mut self, exit: Exit) {
        set_pdeathsig(None).ignore("outliving the front process");
        setsid().ignore("leaving the terminal");
        std::env::set_current_dir("/").ignore("leaving the current directory");
        descriptors::release();

        self.0
            .write_all(&json_line(&exit))
            .ignore("telling the front process");
    }
}
