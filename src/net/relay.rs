//! Moving a connection's bytes without reading them. `splice` moves them through a pipe, with no
//! copy.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};

use crate::core::base::Ignore;

const LARGE_PIPE: usize = 1 << 20;
/// All of a user's pipes share a budget, so only a transfer of this size gets a large one.
const LARGE_TRANSFER: usize = 4 * LARGE_PIPE;

/// Sends all that `from` has left, starting with its buffer, and then passes its end on.
pub fn relay(from: &BufReader<&TcpStream>, mut to: &TcpStream) -> io::Result<()> {
    to.write_all(from.buffer())?;

    let (pipe_out, pipe_in) = io::pipe()?;
    let mut total = 0;
    loop {
        let mut in_pipe = move_bytes(from.get_ref(), &pipe_in, LARGE_PIPE)?;
        if in_pipe == 0 {
            return to.shutdown(Shutdown::Write);
        }

        if total < LARGE_TRANSFER && total + in_pipe >= LARGE_TRANSFER {
            fcntl(&pipe_in, FcntlArg::F_SETPIPE_SZ(LARGE_PIPE as i32)).ignore("enlarging a pipe");
        }
        total = total.saturating_add(in_pipe);

        while in_pipe > 0 {
            in_pipe -= move_bytes(&pipe_out, to, in_pipe)?;
        }
    }
}

fn move_bytes(from: impl AsFd, to: impl AsFd, limit: usize) -> nix::Result<usize> {
    splice(from, None, to, None, limit, SpliceFFlags::empty())
}
