//! `decode`, on made-up registers and memory.

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::address::Memory;
use super::decode::{CallerPath, PAGE, XATTR_SIZE_MAX, decode};
use super::op::{Call, Meta, Op};
use super::syscalls::{lookup, trapped};

const CWD: u64 = libc::AT_FDCWD as u64;
/// Addresses of "a", "b" and "" in `STRINGS`.
const A: u64 = PAGE;
const B: u64 = PAGE + 2;
const EMPTY: u64 = PAGE + 3;
const STRINGS: &[u8] = b"a\0b\0";

/// Whole pages from the address `PAGE` on. Nothing else is mapped.
struct Pages(Vec<u8>);

impl Memory for Pages {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let start = address.checked_sub(PAGE).ok_or(Errno::EFAULT)? as usize;
        let rest = self.0.get(start..).ok_or(Errno::EFAULT)?;
        buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(Errno::EFAULT)?);
        Ok(())
    }
}

fn call(number: i64, given: &[u64], memory: &[u8]) -> Result<Option<Call<CallerPath>>, Errno> {
    let (subject, form) = lookup(number).unwrap();
    let mut args = [0; 6];
    args[..given.len()].copy_from_slice(given);

    let mut pages = memory.to_vec();
    pages.resize(pages.len().next_multiple_of(PAGE as usize), 0);
    decode(subject, form, &args, &Pages(pages))
}

fn decoded(number: i64, args: &[u64]) -> Call<CallerPath> {
    call(number, args, STRINGS).unwrap().unwrap()
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

#[test]
fn an_open_follows_a_link_as_the_kernel_would() {
    for (flags, follow) in [
        (libc::O_WRONLY, true),
        (libc::O_CREAT, true),
        (libc::O_CREAT | libc::O_EXCL, false),
        (libc::O_RDWR | libc::O_NOFOLLOW, false),
    ] {
        let open = decoded(libc::SYS_openat, &[7, A, flags as u64, 0o100644]);
        assert_eq!(
            open.target,
            CallerPath {
                from: 7,
                path: Some(b"a".into()),
                follow,
                limits: 0
            }
        );
        assert_eq!(
            open.op,
            Op::Open {
                flags: OFlag::from_bits_retain(flags),
                mode: 0o644
            }
        );
    }
}

#[test]
fn an_open_that_cannot_write_is_no_change() {
    for flags in [libc::O_RDONLY, libc::O_PATH | libc::O_WRONLY] {
        let decoded = call(libc::SYS_openat, &[CWD, A, flags as u64], STRINGS).unwrap();
        assert!(
            matches!(
                decoded,
                None | Some(Call {
                    op: Op::Read { .. },
                    ..
                })
            ),
            "{decoded:?}"
        );
    }
}

#[test]
fn openat2_has_its_flags_in_memory() {
    let memory = [words(&[libc::O_WRONLY as u64, 0o600, 0]), b"a".into()].concat();
    let open = call(libc::SYS_openat2, &[CWD, PAGE + 24, PAGE, 24], &memory)
        .unwrap()
        .unwrap();
    assert_eq!(
        open.op,
        Op::Open {
            flags: OFlag::O_WRONLY,
            mode: 0o600
        }
    );
}

#[test]
fn a_rename_has_two_names_and_follows_neither() {
    let rename = decoded(
        libc::SYS_renameat2,
        &[3, A, 4, B, libc::RENAME_NOREPLACE.into()],
    );
    assert_eq!(
        rename.target,
        CallerPath {
            from: 3,
            path: Some(b"a".into()),
            follow: false,
            limits: 0
        }
    );
    assert_eq!(
        rename.destination,
        Some(CallerPath {
            from: 4,
            path: Some(b"b".into()),
            follow: false,
            limits: 0
        })
    );
    assert_eq!(
        rename.op,
        Op::Rename {
            flags: RenameFlags::RENAME_NOREPLACE
        }
    );
}

#[test]
fn flags_choose_the_operation_and_its_file() {
    assert_eq!(decoded(libc::SYS_unlinkat, &[CWD, A, 0]).op, Op::Unlink);
    assert_eq!(
        decoded(libc::SYS_unlinkat, &[CWD, A, libc::AT_REMOVEDIR as u64]).op,
        Op::Rmdir
    );
    assert!(
        decoded(
            libc::SYS_linkat,
            &[CWD, A, CWD, B, libc::AT_SYMLINK_FOLLOW as u64]
        )
        .target
        .follow
    );
    let descriptor = CallerPath {
        from: 5,
        path: None,
        follow: true,
        limits: 0,
    };
    assert_eq!(
        decoded(
            libc::SYS_fchownat,
            &[5, EMPTY, 0, 0, libc::AT_EMPTY_PATH as u64]
        )
        .target,
        descriptor
    );
    let futimens = decoded(libc::SYS_utimensat, &[5]);
    assert_eq!(
        (futimens.target, futimens.op),
        (descriptor, Op::Meta(Meta::TOUCH))
    );
}

#[test]
fn a_mistake_gets_the_kernels_own_error() {
    for (number, args, errno) in [
        (libc::SYS_mkdirat, &[CWD, 0][..], Errno::EFAULT),
        (libc::SYS_mkdirat, &[CWD, EMPTY], Errno::ENOENT),
        (libc::SYS_unlinkat, &[CWD, A, 1], Errno::EINVAL),
        (libc::SYS_truncate, &[A, u64::MAX], Errno::EINVAL),
        (libc::SYS_openat2, &[CWD, A, A, 8], Errno::EINVAL),
        (libc::SYS_fchmod, &[CWD], Errno::EBADF),
        (
            libc::SYS_setxattr,
            &[A, B, A, XATTR_SIZE_MAX + 1],
            Errno::E2BIG,
        ),
    ] {
        assert_eq!(
            call(number, args, STRINGS).unwrap_err(),
            errno,
            "call {number} with {args:?}"
        );
    }
}

#[test]
fn a_path_may_end_with_the_last_mapped_byte() {
    let mut page = vec![b'x'; PAGE as usize];
    assert_eq!(
        call(libc::SYS_mkdirat, &[CWD, PAGE], &page).unwrap_err(),
        Errno::ENAMETOOLONG
    );
    assert_eq!(
        call(libc::SYS_mkdirat, &[CWD, 2 * PAGE - 3], &page).unwrap_err(),
        Errno::EFAULT
    );
    page[PAGE as usize - 1] = 0;
    let mkdir = call(libc::SYS_mkdirat, &[CWD, 2 * PAGE - 3], &page)
        .unwrap()
        .unwrap();
    assert_eq!(mkdir.target.path.unwrap(), b"xx");
}

#[test]
fn only_a_socket_with_a_path_is_a_file() {
    let bind = |family: i32, path: &[u8]| {
        let address = [&(family as u16).to_ne_bytes(), path].concat();
        call(libc::SYS_bind, &[3, PAGE, address.len() as u64], &address)
            .unwrap()
            .and_then(|bind| bind.target.path)
    };
    assert_eq!(bind(libc::AF_UNIX, b"socket\0rest"), Some(b"socket".into()));
    assert_eq!(bind(libc::AF_UNIX, b"\0abstract"), None);
    assert_eq!(bind(libc::AF_INET, b"socket"), None);
}

#[test]
fn extreme_arguments_cause_no_panic() {
    for (number, ..) in trapped() {
        for value in [0, PAGE, i64::MAX as u64, u64::MAX] {
            let _ = call(number, &[value; 6], &[0xff; 64]);
        }
    }
}
