//! Process calls. Signals are plain numbers here, because `nix` has no names for the real-time
//! ones.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::Resource;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{ForkResult, Pid, setsid};

/// Forks, if this is the only thread. A child gets no other thread, and so could never take a lock
/// that one held.
pub fn fork() -> std::io::Result<ForkResult> {
    // A thread that has been joined is still counted for a moment.
    let deadline = Instant::now() + Duration::from_secs(5);
    while !is_only_thread()? {
        if Instant::now() >= deadline {
            return Err(std::io::Error::other("other threads are running"));
        }
        std::thread::sleep(Duration::from_micros(50));
    }

    // SAFETY: there is no other thread, and only this one could start one.
    Ok(unsafe { nix::unistd::fork() }?)
}

fn is_only_thread() -> Result<bool, Errno> {
    // A directory has two links, and one for each directory in it.
    if let Ok(threads) = nix::sys::stat::stat("/proc/self/task") {
        return Ok(threads.st_nlink == 3);
    }

    // Without `/proc`, the kernel is asked in another way.
    // SAFETY: with this flag the call changes nothing. It only fails unless there is a single
    // thread.
    match Errno::result(unsafe { libc::unshare(libc::CLONE_THREAD) }) {
        Err(Errno::EINVAL) => Ok(false),
        result => result.map(|_| true),
    }
}

/// Ends a forked child without running the parent's destructors or flushing its buffers.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Makes `command` get TERM when this thread ends.
pub fn tie_to_parent(command: &mut Command) {
    // SAFETY: this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
}

/// Takes `command` out of this process group, and leaves it no terminal to ask questions on.
pub fn in_own_session(command: &mut Command) {
    // SAFETY: this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Makes the process that `command` starts, and no other, inherit `fd`. Returns its number there.
pub fn pass_descriptor(command: &mut Command, fd: OwnedFd) -> RawFd {
    let number = fd.as_raw_fd();
    let keep_open = move || Ok(fcntl(&fd, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: `keep_open` makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(keep_open) };
    number
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid sigaction, and a null new action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: neither disposition runs any code of ours.
    unsafe {
        libc::signal(
            signal,
            if ignored {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        )
    };
}

pub fn send_signal(pid: Pid, signal: i32) {
    // SAFETY: the arguments are numbers.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

/// Lets `signal` stop or end this process, whether it is blocked, ignored or handled.
pub fn raise_with_default_action(signal: i32) {
    set_ignored(signal, false);
    // SAFETY: the set is initialised by sigemptyset before it is used.
    let only = unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, signal);
        SigSet::from_sigset_t_unchecked(set)
    };

    // It is sent while it is blocked, so that it merges with a copy that is already pending.
    send_signal(Pid::this(), signal);
    if let Ok(before) = only.thread_swap_mask(SigmaskHow::SIG_UNBLOCK) {
        let _ = before.thread_set_mask();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChildEvent {
    Exited(i32),
    Killed(i32),
    Stopped(i32),
    Continued,
}

/// The next thing that happened to any child, without waiting. `ECHILD` means that there are no
/// children.
pub fn next_child_event() -> Result<Option<(Pid, ChildEvent)>, Errno> {
    let mut status = 0;
    let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL;
    // SAFETY: the kernel writes one int to `status`.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &raw mut status, options) })?;
    if pid == 0 {
        return Ok(None);
    }

    let event = if libc::WIFEXITED(status) {
        ChildEvent::Exited(libc::WEXITSTATUS(status))
    } else if libc::WIFSIGNALED(status) {
        ChildEvent::Killed(libc::WTERMSIG(status))
    } else if libc::WIFSTOPPED(status) {
        ChildEvent::Stopped(libc::WSTOPSIG(status))
    } else {
        ChildEvent::Continued
    };
    Ok(Some((Pid::from_raw(pid), event)))
}

/// Starts a process that continues this one once `watched` is no longer stopped, or at `deadline`.
pub fn wake_with(watched: Pid, every: Duration, deadline: Option<Instant>) -> Result<Pid, Errno> {
    let sleeper = Pid::this();
    let stat = format!("/proc/{watched}/stat\0");

    // SAFETY: the child neither allocates nor locks. It makes only async-signal-safe calls, on
    // memory that was prepared before the fork, and never returns.
    unsafe {
        if let ForkResult::Parent { child } = nix::unistd::fork()? {
            return Ok(child);
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);

        while libc::getppid() == sleeper.as_raw() {
            std::thread::sleep(every);
            let mut line = [0_u8; 128];
            let fd = libc::open(stat.as_ptr().cast(), libc::O_RDONLY);
            libc::read(fd, line.as_mut_ptr().cast(), line.len());
            libc::close(fd);

            // The state follows the program's name, which is in parentheses.
            let state = line
                .iter()
                .rposition(|&byte| byte == b')')
                .and_then(|end| line.get(end + 2));
            let is_stopped = matches!(state, Some(b'T' | b't'));
            if !is_stopped || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                libc::kill(sleeper.as_raw(), libc::SIGCONT);
            }
        }
        libc::_exit(0)
    }
}

/// A handle that stays with one process, whatever becomes of its id.
pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    /// Opening one fails for a thread that is not its process's first.
    pub fn open(process: Pid) -> Result<Self, Errno> {
        // SAFETY: the arguments are numbers.
        let new =
            Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, process.as_raw(), 0) })?;
        // SAFETY: the descriptor is new, and nothing owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(new as RawFd) }))
    }

    /// A copy of its descriptor `fd`. Docker's profile denies this.
    pub fn borrow(&self, fd: RawFd) -> Result<OwnedFd, Errno> {
        // SAFETY: the arguments are numbers.
        let new = Errno::result(unsafe {
            libc::syscall(libc::SYS_pidfd_getfd, self.0.as_raw_fd(), fd, 0)
        })?;
        // SAFETY: the descriptor is new, and nothing owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(new as RawFd) })
    }
}

/// The effective capabilities of `thread`, as a mask. The broker asks for them on each call, and
/// the `caps` crate would build a set each time.
pub fn effective_capabilities(thread: Pid) -> Result<u64, Errno> {
    const VERSION_3: i32 = 0x2008_0522;
    let mut header = [VERSION_3, thread.as_raw()];
    let mut halves = [[0_u32; 3]; 2];
    // SAFETY: the header is a version and an id. For that version the kernel writes two sets of
    // three words.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_capget, header.as_mut_ptr(), halves.as_mut_ptr())
    })?;

    let [[low, ..], [high, ..]] = halves;
    Ok(u64::from(high) << 32 | u64::from(low))
}

/// The soft and the hard limit of `pid`.
pub fn limits_of(pid: Pid, resource: Resource) -> Result<(u64, u64), Errno> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: a null new limit sets nothing, and the kernel writes one rlimit to `limit`.
    Errno::result(unsafe {
        libc::prlimit(
            pid.as_raw(),
            resource as _,
            std::ptr::null(),
            &raw mut limit,
        )
    })?;
    Ok((limit.rlim_cur, limit.rlim_max))
}

/// Hands freed memory back to the kernel, so that a snapshot's index does not stay resident for the
/// whole run.
pub fn release_free_memory() {
    // SAFETY: malloc_trim has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_second_thread_is_seen() {
        let seen = std::thread::spawn(super::is_only_thread).join().unwrap();
        assert_eq!(seen, Ok(false));
    }
}
