//! Installing a filter, and both ends of the user-notification channel.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::unistd::Pid;
use seccompiler::sock_filter;

/// An ioctl that no driver knows. Made on descriptor -1, it fails with EBADF unless a broker traps
/// it.
pub const CONTROL_IOCTL: u32 = 0x5754_4a4c;

/// A second ioctl that no driver knows, which every jail's filter denies.
pub const PROBE_IOCTL: u32 = 0x5754_4a4d;

/// Whether this process is in a jail of any kind. The kernel answers, so no variable can hide it.
pub fn is_confined() -> bool {
    // SAFETY: descriptor -1 is never open, so no driver sees the request.
    let probe = Errno::result(unsafe { libc::ioctl(-1, PROBE_IOCTL as libc::Ioctl, 0) });
    // A jail of wtjail 0.1 does not deny the probe, but has a broker.
    probe != Err(Errno::EBADF) || !matches!(connect_to_broker(), Ok(None))
}

/// The flags of the one message that no filter traps, since it brings the broker its listener. They
/// keep a packet from being routed, and mean nothing to a Unix socket.
pub const HANDOVER_FLAGS: i32 =
    libc::MSG_NOSIGNAL | libc::MSG_DONTROUTE | libc::MSG_CONFIRM | libc::MSG_EOR;

fn install(program: &[sock_filter], flags: libc::c_ulong) -> Result<RawFd, Errno> {
    let len = program.len().try_into().map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog {
        len,
        filter: program.as_ptr().cast_mut().cast(),
    };
    // SAFETY: seccompiler's sock_filter has the kernel's layout, and the kernel only copies the
    // program.
    let result = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    };
    Errno::result(result).map(|fd| fd as RawFd)
}

pub fn install_filter(program: &[sock_filter]) -> Result<(), Errno> {
    install(program, 0).map(drop)
}

/// Installs `program`, and returns the descriptor on which its trapped calls arrive.
pub fn install_filter_with_listener(program: &[sock_filter]) -> Result<OwnedFd, Errno> {
    // Once a call is received, only a fatal signal ends it; otherwise a served call could be made
    // twice.
    let fd = install(
        program,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
    )?;
    // SAFETY: with NEW_LISTENER the result is a new descriptor that nothing owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Asks the broker of the jail that this process is in for a connection. `None` outside a jail.
pub fn connect_to_broker() -> Result<Option<UnixStream>, Errno> {
    loop {
        // SAFETY: descriptor -1 is never open, so no driver sees the request. A broker answers with
        // a new descriptor.
        match Errno::result(unsafe { libc::ioctl(-1, CONTROL_IOCTL as libc::Ioctl, 0) }) {
            // SAFETY: the descriptor is new, and nothing owns it.
            Ok(fd) => return Ok(Some(unsafe { UnixStream::from_raw_fd(fd) })),
            Err(Errno::EBADF) => return Ok(None),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
}

/// Sends `message`, with `fd` if there is one, in the one way that no filter traps.
pub fn send_with_fd(
    socket: &UnixStream,
    message: &[u8],
    fd: Option<BorrowedFd<'_>>,
) -> Result<(), Errno> {
    let numbers = fd.map(|fd| [fd.as_raw_fd()]);
    let rights = numbers
        .as_ref()
        .map(|numbers| ControlMessage::ScmRights(numbers));
    let flags = MsgFlags::from_bits_retain(HANDOVER_FLAGS);

    sendmsg::<()>(
        socket.as_raw_fd(),
        &[IoSlice::new(message)],
        rights.as_slice(),
        flags,
        None,
    )?;
    Ok(())
}

/// Returns the length of the message, and the descriptor that came with it.
pub fn receive_with_fd(
    socket: &UnixStream,
    buffer: &mut [u8],
) -> Result<(usize, Option<OwnedFd>), Errno> {
    let mut space = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut buffers,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;

    // The kernel cuts the control messages short when it has no room for the descriptor.
    for control in message.cmsgs().map_err(|_| Errno::EMFILE)? {
        if let ControlMessageOwned::ScmRights(numbers) = control
            && let Some(&number) = numbers.first()
        {
            // SAFETY: the kernel has just installed this descriptor, and nothing owns it.
            let fd = unsafe { OwnedFd::from_raw_fd(number) };
            return Ok((message.bytes, Some(fd)));
        }
    }
    Ok((message.bytes, None))
}

/// One trapped call. Its thread waits until it is answered.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    id: u64,
    pub thread: Pid,
    pub number: i64,
    pub args: [u64; 6],
}

/// The descriptor on which a filter's trapped calls arrive. Only the core can answer them.
pub(in crate::core) struct Listener(OwnedFd);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // Hands the CPU straight between caller and broker. Kernels before 6.6 refuse, and are only
        // slower.
        // SAFETY: this request takes its flags by value.
        unsafe {
            libc::ioctl(
                fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Self(fd)
    }

    pub fn receive(&self) -> Result<Notification, Errno> {
        // SAFETY: all zeroes is a valid seccomp_notif, and is what the kernel requires.
        let mut raw: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one seccomp_notif.
        Errno::result(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &raw mut raw,
            )
        })?;

        let thread = Pid::from_raw(raw.pid as i32);
        Ok(Notification {
            id: raw.id,
            thread,
            number: raw.data.nr.into(),
            args: raw.data.args,
        })
    }

    /// Whether the call still waits, so that its thread is still the one that made it.
    pub fn is_pending(&self, call: &Notification) -> bool {
        // SAFETY: the request reads one u64.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const call.id,
            ) == 0
        }
    }

    /// Lets the kernel go on with the call, and so Landlock decide.
    pub fn pass(&self, call: &Notification) {
        self.respond(call, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    pub fn finish(&self, call: &Notification, result: Result<(), Errno>) {
        self.respond(call, result.err().map_or(0, |errno| -(errno as i32)), 0);
    }

    /// Ends the call by giving the caller a copy of `fd`.
    pub fn finish_with_fd(
        &self,
        call: &Notification,
        fd: BorrowedFd<'_>,
        close_on_exec: bool,
    ) -> Result<(), Errno> {
        self.add_fd(call, fd, libc::SECCOMP_ADDFD_FLAG_SEND, 0, close_on_exec)
    }

    /// Ends the call by giving the caller a copy of `fd`, as its descriptor `number`.
    pub fn finish_with_fd_as(
        &self,
        call: &Notification,
        fd: BorrowedFd<'_>,
        number: RawFd,
    ) -> Result<(), Errno> {
        self.add_fd(
            call,
            fd,
            libc::SECCOMP_ADDFD_FLAG_SEND | libc::SECCOMP_ADDFD_FLAG_SETFD,
            number,
            true,
        )
    }

    /// Puts a copy of `fd` in the place of the caller's descriptor `number`. The call goes on
    /// waiting.
    pub fn replace_fd(
        &self,
        call: &Notification,
        fd: BorrowedFd<'_>,
        number: RawFd,
    ) -> Result<(), Errno> {
        self.add_fd(call, fd, libc::SECCOMP_ADDFD_FLAG_SETFD, number, true)
    }

    fn add_fd(
        &self,
        call: &Notification,
        fd: BorrowedFd<'_>,
        flags: u64,
        number: RawFd,
        close_on_exec: bool,
    ) -> Result<(), Errno> {
        let request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: flags as u32,
            srcfd: fd.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: the request reads one seccomp_notif_addfd.
        Errno::result(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &raw const request,
            )
        })
        .map(drop)
    }

    fn respond(&self, call: &Notification, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        loop {
            // SAFETY: the request reads one seccomp_notif_resp.
            let sent = unsafe {
                libc::ioctl(
                    self.0.as_raw_fd(),
                    libc::SECCOMP_IOCTL_NOTIF_SEND,
                    &raw mut response,
                )
            };
            // The only other failure is ENOENT: the caller was killed, and nobody waits for the
            // answer.
            if Errno::result(sent) != Err(Errno::EINTR) {
                return;
            }
        }
    }
}
