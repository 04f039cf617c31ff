//! Moving a connection's bytes, unread.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};

use crate::core::base::Ignore;

const BLOCK: usize = 1 << 20;

/// Copies all that `from` has left, and then passes its end on. The kernel moves it through a pipe, without copying.
pub fn pour(from: &BufReader<&TcpStream>, mut to: &TcpStream) -> io::Result<()> {
    to.write_all(from.buffer())?;
    let ((reader, writer), mut total) = (io::pipe()?, 0);
    loop {
        let mut left = splice(
            from.get_ref(),
            None,
            &writer,
            None,
            BLOCK,
            SpliceFFlags::empty(),
        )?;
        if left == 0 {
            return to.shutdown(Shutdown::Write);
        }
        // All of a user's pipes share a budget, so only a large transfer gets a large one.
        if total < 4 * BLOCK && total + left >= 4 * BLOCK {
            fcntl(&writer, FcntlArg::F_SETPIPE_SZ(BLOCK as i32)).ignore("enlarging a pipe");
        }
        total = total.saturating_add(left);
        while left > 0 {
            left -= splice(&reader, None, to, None, left, SpliceFFlags::empty())?;
        }
    }
}
