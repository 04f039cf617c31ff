//! The thread that made a call, as seen through `/proc` and its memory.
//!
//! The thread's id may be reused at any moment. What is read here can be trusted only if the call
//! is still waiting afterwards.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, FcntlArg, OFlag, fcntl, open, openat, readlinkat};
use nix::sys::stat::{Mode, SFlag, fstat, fstatat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::address::Memory;
use super::identity::{Claim, Identity};
use super::target::{PIN, Target};
use crate::core::base::Ignore;
use crate::core::base::bytes::as_path;
use crate::core::base::files::IfPresent;
use crate::core::base::text::for_terminal;
use crate::core::sys::fs::proc_path;
use crate::core::sys::process::ProcessHandle;

/// The directories of `/proc` that every call needs, kept open to shorten the lookups.
pub struct Proc {
    root: OwnedFd,
    own_descriptors: OwnedFd,
    /// wtjail never changes its umask, so it is read once.
    own_umask: OnceLock<Mode>,
}

impl Proc {
    pub fn open() -> Result<Self, Errno> {
        let root = open("/proc", PIN, Mode::empty())?;
        let own_descriptors = openat(&root, "self/fd", PIN, Mode::empty())?;
        Ok(Self {
            root,
            own_descriptors,
            own_umask: OnceLock::new(),
        })
    }

    /// The kernel's name for one of the broker's descriptors.
    pub(super) fn name_of(&self, fd: BorrowedFd<'_>) -> Result<PathBuf, Errno> {
        readlinkat(&self.own_descriptors, fd.as_raw_fd().to_string().as_str()).map(PathBuf::from)
    }

    pub(super) fn own_umask(&self) -> Result<Mode, Errno> {
        if let Some(known) = self.own_umask.get() {
            return Ok(*known);
        }
        let umask = Caller::new(self, Pid::this()).umask()?;
        Ok(*self.own_umask.get_or_init(|| umask))
    }
}

pub(in crate::core) struct Stderr(File);

impl Stderr {
    pub(in crate::core) fn tell(mut self, line: &str) {
        let line = format!("wtjail: {}\n", for_terminal(line));
        self.0.write_all(line.as_bytes()).ignore("telling a caller");
    }
}

pub struct Caller<'a> {
    pub proc: &'a Proc,
    pub thread: Pid,
    identity: OnceCell<Identity>,
}

impl<'a> Caller<'a> {
    pub fn new(proc: &'a Proc, thread: Pid) -> Self {
        Self {
            proc,
            thread,
            identity: OnceCell::new(),
        }
    }

    /// Who it is. A process that cannot be read has an empty claim and no file, and so is granted
    /// nothing.
    pub fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| {
            let command_line = self.start_of("cmdline", 8 << 10).unwrap_or_default();
            Identity {
                claim: Claim::from_command_line(&command_line),
                executable: self.executable(),
            }
        })
    }

    fn executable(&self) -> Option<PathBuf> {
        let link = readlinkat(&self.proc.root, format!("{}/exe", self.thread).as_str()).ok()?;
        // An upgrade replaces the file of a program that is running.
        let path = link
            .as_bytes()
            .strip_suffix(b" (deleted)")
            .unwrap_or(link.as_bytes());
        Some(as_path(path).to_owned())
    }

    /// The id of the process that the thread belongs to.
    pub fn process_id(&self) -> Result<u32, Errno> {
        status_field(&self.start_of("status", 512)?, "Tgid:\t", 10).ok_or(Errno::ESRCH)
    }

    pub(super) fn umask(&self) -> Result<Mode, Errno> {
        let bits =
            status_field(&self.start_of("status", 256)?, "Umask:\t", 8).ok_or(Errno::ESRCH)?;
        Ok(Mode::from_bits_truncate(bits))
    }

    /// Whether the broker is denied a look at it, as it is once a process has made itself
    /// non-dumpable.
    pub(in crate::core) fn is_hidden(&self) -> bool {
        self.name_of(libc::AT_FDCWD) == Err(Errno::EACCES)
    }

    /// Its open descriptors, each with the kernel's name for it, such as `socket:[123]`.
    pub fn descriptors(&self) -> io::Result<Vec<(i32, PathBuf)>> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir(format!("/proc/{}/fd", self.thread))? {
            let entry = entry?;
            let number = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            // A descriptor may have been closed since it was listed.
            let name = entry.path().read_link().if_present()?;
            found.extend(number.zip(name));
        }
        Ok(found)
    }

    /// Writes a line on its stderr, if that can be had.
    pub(in crate::core) fn tell(&self, line: &str) {
        if let Some(stderr) = self.stderr() {
            stderr.tell(line);
        }
    }

    pub(in crate::core) fn stderr(&self) -> Option<Stderr> {
        let stderr = self
            .borrow(libc::STDERR_FILENO)
            .or_else(|_| self.reopen_stderr());
        stderr
            .ignore("finding a stderr")
            .map(|file| Stderr(file.into()))
    }

    /// Some containers deny borrowing a descriptor. Only a pipe is opened again: a file may be open
    /// only for reading.
    fn reopen_stderr(&self) -> Result<OwnedFd, Errno> {
        let pin = self.pin(libc::STDERR_FILENO)?;
        let is_pipe = fstat(&pin)?.st_mode & libc::S_IFMT == libc::S_IFIFO;
        if !is_pipe || !self.is_open_for_writing(libc::STDERR_FILENO) {
            return Err(Errno::EBADF);
        }

        let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        open(proc_path(pin.as_fd()).as_str(), flags, Mode::empty())
    }

    /// A copy of its descriptor `fd`, with no lookup in `/proc`.
    fn borrow(&self, fd: i32) -> Result<OwnedFd, Errno> {
        // One thread tends to make many calls in a row, so its handle is kept.
        type Handle = Result<ProcessHandle, Errno>;
        thread_local!(static LAST: RefCell<Option<(Pid, Handle)>> = const { RefCell::new(None) });

        LAST.with_borrow_mut(|last| {
            last.take_if(|(thread, _)| *thread != self.thread);
            let (_, handle) =
                last.get_or_insert_with(|| (self.thread, ProcessHandle::open(self.thread)));
            handle.as_ref().map_err(|errno| *errno)?.borrow(fd)
        })
    }

    /// The same, also for a thread that is not its process's first.
    pub(super) fn borrow_from_process(&self, fd: i32) -> Result<OwnedFd, Errno> {
        self.borrow(fd).or_else(|_| {
            let process = Pid::from_raw(self.process_id()?.cast_signed());
            ProcessHandle::open(process)?.borrow(fd)
        })
    }

    /// The regular file that it has open for writing as `fd`. Returns `None` also where that cannot
    /// be learnt cheaply.
    pub(in crate::core) fn file_being_written(&self, fd: i32) -> Option<Target> {
        let file = self.borrow(fd).ok()?;
        let access = fcntl(&file, FcntlArg::F_GETFL).ok()? & libc::O_ACCMODE;
        if !matches!(access, libc::O_WRONLY | libc::O_RDWR) {
            return None;
        }

        let file = Target::pinned(file, PathBuf::new());
        file.is(SFlag::S_IFREG).then_some(file)
    }

    /// Whether it named `target` by a descriptor that is open for writing.
    pub(in crate::core) fn is_writing_to(&self, target: &Target) -> bool {
        target
            .descriptor
            .is_some_and(|fd| fd >= 0 && self.is_open_for_writing(fd))
    }

    pub fn is_open_for_writing(&self, fd: i32) -> bool {
        // The link's own mode says how the descriptor was opened.
        let link = self.at_link(fd, |dir, name| {
            fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)
        });
        link.is_ok_and(|link| link.st_mode & libc::S_IWUSR != 0)
    }

    /// Whether `target` is the memory or the name of the caller's own process, or of one that it is
    /// tracing.
    ///
    /// It can change those without a file, but debuggers and `pthread_setname_np` go through
    /// `/proc`.
    pub(in crate::core) fn controls(&self, target: &Target) -> bool {
        let (dir, name) = target.at();
        let is_in_proc =
            || fstatfs(dir).is_ok_and(|found| found.filesystem_type() == PROC_SUPER_MAGIC);
        if !(name == "mem" || name == "comm") || !is_in_proc() {
            return false;
        }

        let status = openat(dir, "status", OFlag::O_CLOEXEC, Mode::empty())
            .and_then(|file| start_of(file, 512));
        let (Ok(status), Ok(process)) = (status, self.process_id()) else {
            return false;
        };
        status_field(&status, "Tgid:\t", 10) == Some(process)
            || status_field(&status, "TracerPid:\t", 10) == Some(self.thread.as_raw() as u32)
    }

    pub(super) fn write(&self, address: u64, content: &[u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec {
            base: address as usize,
            len: content.len(),
        };
        if process_vm_writev(self.thread, &[IoSlice::new(content)], &[remote]).is_ok() {
            return Ok(());
        }

        // Docker 20.10 denies that call, and allows this file.
        let name = format!("{}/mem", self.thread);
        let memory = openat(
            &self.proc.root,
            name.as_str(),
            OFlag::O_WRONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        File::from(memory)
            .write_all_at(content, address)
            .map_err(|_| Errno::EFAULT)
    }

    /// What the kernel calls the caller's descriptor `fd`, or with `AT_FDCWD` its current
    /// directory.
    pub fn name_of(&self, fd: i32) -> Result<PathBuf, Errno> {
        self.at_link(fd, |dir, name| readlinkat(dir, name))
            .map(PathBuf::from)
    }

    pub(super) fn pin(&self, fd: i32) -> Result<OwnedFd, Errno> {
        match self.at_link(fd, |dir, name| openat(dir, name, PIN, Mode::empty())) {
            Err(Errno::ENOENT) => Err(Errno::EBADF),
            pinned => pinned,
        }
    }

    /// Calls `look` with the directory and the name of the caller's link for `fd`.
    fn at_link<T>(
        &self,
        fd: i32,
        look: impl Fn(&OwnedFd, &str) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        // The last thread's directory is kept. It is tied to the thread and not to its id, so once
        // the thread is gone every lookup in it fails.
        thread_local!(static LAST: RefCell<Option<(Pid, OwnedFd)>> = const { RefCell::new(None) });

        if fd == libc::AT_FDCWD {
            return look(&self.proc.root, &format!("{}/cwd", self.thread));
        }
        let name = fd.to_string();
        LAST.with_borrow_mut(|last| {
            if let Some((thread, dir)) = last
                && *thread == self.thread
                && let Ok(found) = look(dir, &name)
            {
                return Ok(found);
            }

            let dir = openat(
                &self.proc.root,
                format!("{}/fd", self.thread).as_str(),
                PIN,
                Mode::empty(),
            )?;
            let (_, dir) = last.insert((self.thread, dir));
            look(dir, &name)
        })
    }

    /// Opens one of its files in `/proc` for reading.
    pub fn open(&self, name: &str) -> Result<OwnedFd, Errno> {
        openat(
            &self.proc.root,
            format!("{}/{name}", self.thread).as_str(),
            OFlag::O_CLOEXEC,
            Mode::empty(),
        )
    }

    /// The first `limit` bytes of one of its files in `/proc`.
    pub fn start_of(&self, name: &str, limit: usize) -> Result<Vec<u8>, Errno> {
        start_of(self.open(name)?, limit)
    }
}

impl Memory for Caller<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec {
            base: address as usize,
            len: buffer.len(),
        };
        match process_vm_readv(self.thread, &mut [IoSliceMut::new(buffer)], &[remote]) {
            Ok(length) if length == remote.len => Ok(()),
            Ok(_) | Err(Errno::EFAULT) => Err(Errno::EFAULT),
            // Docker 20.10 denies that call, and allows this file.
            Err(_) => File::from(self.open("mem")?)
                .read_exact_at(buffer, address)
                .map_err(|_| Errno::EFAULT),
        }
    }
}

fn start_of(file: OwnedFd, limit: usize) -> Result<Vec<u8>, Errno> {
    let mut content = vec![0; limit];
    let length = nix::unistd::read(file, &mut content)?;
    content.truncate(length);
    Ok(content)
}

/// The number after `label` in the content of a `status` file.
fn status_field(status: &[u8], label: &str, radix: u32) -> Option<u32> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let digits = lines.find_map(|line| line.strip_prefix(label.as_bytes()))?;
    u32::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok()
}
