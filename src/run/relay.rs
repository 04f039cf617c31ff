//! `--orphans keep`: wtjail must end with the command, while a broker that is the orphans' ancestor goes on.
//!
//! So it forks first. The front process only stands in for the back one, which does the whole launch.

use std::io::{PipeWriter, Read, Write};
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

pub enum Side {
    /// The launch has ended in this way.
    Front(Exit),
    Back(Relay),
}

pub struct Relay(PipeWriter);

pub fn split() -> Result<Side> {
    let (mut reader, writer) = std::io::pipe().context(|| "cannot make a pipe")?;
    let (signals, front) = (Signals::hold()?, Pid::this());
    let ForkResult::Parent { child } = fork().context(|| "cannot fork")? else {
        signals.restore();
        set_pdeathsig(Signal::SIGKILL).context(|| "cannot tie the broker to wtjail")?;
        return if getppid() == front {
            Ok(Side::Back(Relay(writer)))
        } else {
            Err(Error::system("wtjail was killed"))
        };
    };
    // The writer stays open here, so that the pipe is readable only once the back process has spoken.
    let mut supervisor = Supervisor::new(&signals, child, None);
    if !supervisor.wait_for_command(Some(reader.as_fd())) {
        return Ok(Side::Front(supervisor.exit()));
    }
    let mut message = [0; 256];
    let length = reader.read(&mut message).unwrap_or(0);
    Ok(Side::Front(
        serde_json::from_slice(&message[..length]).unwrap_or_else(|_| supervisor.exit()),
    ))
}

impl Relay {
    /// Lets the front process end as `ending` says, and leaves its terminal, directory and descriptors.
    pub fn detach(mut self, ending: Exit) {
        let _ = (
            set_pdeathsig(None),
            setsid(),
            std::env::set_current_dir("/"),
        );
        descriptors::release();
        self.0
            .write_all(&json_line(&ending))
            .ignore("telling the front process");
    }
}
