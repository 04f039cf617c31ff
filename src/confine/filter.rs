//! The seccomp filter: the calls that go to the broker, and then those that are denied outright.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::call::syscalls::{self, Form, WRITING_FLAGS};
use crate::model::{Context, Result};
use crate::policy::Network;
use crate::sys::fs::AttrIoctl;
use crate::sys::seccomp::CONTROL_IOCTL;

#[cfg(target_arch = "x86_64")]
const ARCH: (u32, seccompiler::TargetArch) = (0xc000_003e, seccompiler::TargetArch::x86_64);
#[cfg(target_arch = "aarch64")]
const ARCH: (u32, seccompiler::TargetArch) = (0xc000_00b7, seccompiler::TargetArch::aarch64);

/// A later call might change files in a way that nothing here knows, so it looks like one the kernel lacks. The x32
/// calls are above this too.
const LAST_KNOWN_CALL: u32 = 471;
const SYS_OPEN_TREE_ATTR: i64 = 467;

/// Each goes around the filter, the mounts that Landlock sees, or the kernel itself.
const DENIED: &[i64] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_bpf,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_open_by_handle_at,
    libc::SYS_swapon,
    libc::SYS_acct,
];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Its calls go to a broker of its own.
    Outermost,
    /// Its calls already go to the broker of the jail around it, which knows it by this tag.
    Inner(u64),
    Unbrokered,
}

pub fn build(role: Role, network: &Network) -> Result<BpfProgram> {
    let failed = || "cannot build the seccomp filter";
    let rules = denials(role, network).context(failed)?;
    let mut program = dispatch(role == Role::Outermost, rules.keys().copied());
    let denying = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32), ARCH.1);
    program.extend(denying.and_then(BpfProgram::try_from).context(failed)?);
    Ok(program)
}

fn denials(role: Role, network: &Network) -> Result<BTreeMap<i64, Vec<SeccompRule>>, seccompiler::BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = DENIED.iter().map(|&number| (number, Vec::new())).collect();
    let mut deny = |number: i64, all_of: &[(u8, SeccompCmpOp, i64)]| {
        let condition = |(arg, op, value): &(u8, SeccompCmpOp, i64)| {
            // Only pointers are wider than 32 bits, and the kernel ignores the upper half of the rest.
            let width = if number == libc::SYS_prlimit64 && *arg == 2 {
                SeccompCmpArgLen::Qword
            } else {
                SeccompCmpArgLen::Dword
            };
            SeccompCondition::new(*arg, width, op.clone(), *value as u64)
        };
        SeccompRule::new(all_of.iter().map(condition).collect::<Result<_, _>>()?)
            .map(|rule| rules.entry(number).or_default().push(rule))
    };
    // These type into the terminal, which the operator's shell would then read.
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        deny(libc::SYS_ioctl, &[(1, Eq, request as i64)])?;
    }
    if let Role::Inner(_) = role {
        deny(libc::SYS_setrlimit, &[(0, Eq, libc::RLIMIT_LOCKS as i64)])?;
        deny(libc::SYS_prlimit64, &[(1, Eq, libc::RLIMIT_LOCKS as i64), (2, Ne, 0)])?;
    }
    if let Network::Only(ports) = network {
        let internet = if ports.is_empty() { &[][..] } else { &[libc::AF_INET, libc::AF_INET6] };
        let families = [libc::AF_UNIX, libc::AF_NETLINK].iter().chain(internet);
        deny(libc::SYS_socket, &families.map(|&family| (0, Ne, family.into())).collect::<Vec<_>>())?;
        for &family in internet {
            // Landlock's port rules cover plain TCP alone: a stream is type 1, so any higher bit is another type.
            for bit in [2, 4, 8] {
                deny(libc::SYS_socket, &[(0, Eq, family.into()), (1, MaskedEq(bit), bit as i64)])?;
            }
            deny(libc::SYS_socket, &[(0, Eq, family.into()), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP.into())])?;
        }
        // TCP Fast Open connects without the call that Landlock checks.
        for (number, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            deny(number, &[(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN.into())])?;
        }
    }
    Ok(rules)
}

/// Where a jump in `dispatch` goes.
#[derive(Clone, Copy)]
enum To {
    Skip(u8),
    Allow,
    Notify,
    Missing,
    Denials,
}

/// Comes before seccompiler's program, which has no action for notifying. One program installs faster than two.
///
/// The kernel runs the program for every call number when it installs it, so it finds a number group by group.
fn dispatch(notifies: bool, deniable: impl Iterator<Item = i64>) -> BpfProgram {
    const NEXT: To = To::Skip(0);
    let load = |offset: usize| (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, NEXT, NEXT);
    let jump = |test, value: u32, yes, no| (libc::BPF_JMP | test | libc::BPF_K, value, yes, no);
    let argument = |index: usize| load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index);
    let allow = (libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, NEXT, NEXT);
    let mut code = vec![
        // seccompiler kills a process that uses another architecture's calls.
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        jump(libc::BPF_JEQ, ARCH.0, NEXT, To::Denials),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        jump(libc::BPF_JGT, LAST_KNOWN_CALL, To::Missing, NEXT),
    ];
    let mut calls: BTreeMap<i64, Option<Form>> = deniable.map(|number| (number, None)).collect();
    calls.extend(syscalls::trapped().filter(|_| notifies).map(|(number, _, form)| (number, Some(form))));
    for group in calls.into_iter().collect::<Vec<_>>().chunks(8) {
        let mut tests = Vec::new();
        for &(number, form) in group {
            let (found, checks) = match form {
                None => (To::Denials, Vec::new()),
                Some(Form::Open(flags)) => {
                    (NEXT, vec![argument(flags), jump(libc::BPF_JSET, WRITING_FLAGS as u32, To::Notify, To::Allow)])
                }
                Some(Form::Ioctl) => {
                    let requests = AttrIoctl::ALL.map(|request| jump(libc::BPF_JEQ, request as u32, To::Notify, NEXT));
                    (
                        NEXT,
                        [&[argument(1)], &requests[..], &[jump(libc::BPF_JEQ, CONTROL_IOCTL, To::Notify, To::Denials)]]
                            .concat(),
                    )
                }
                Some(_) => (To::Notify, Vec::new()),
            };
            tests.push(jump(libc::BPF_JEQ, number as u32, found, To::Skip(checks.len() as u8)));
            tests.extend(checks);
        }
        let last = group.last().map_or(0, |(number, _)| *number as u32);
        code.push(jump(libc::BPF_JGT, last, To::Skip(tests.len() as u8 + 1), NEXT));
        code.extend(tests.into_iter().chain([allow]));
    }
    code.push(allow);
    let end = code.len();
    let mut program: BpfProgram = (0..end)
        .zip(code)
        .map(|(at, (operation, k, yes, no))| {
            let [jt, jf] = [yes, no].map(|to| match to {
                To::Skip(count) => count,
                To::Allow => (end - at - 1) as u8,
                To::Notify => (end - at) as u8,
                To::Missing => (end - at + 1) as u8,
                To::Denials => (end - at + 2) as u8,
            });
            sock_filter { code: operation as u16, jt, jf, k }
        })
        .collect();
    let endings =
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32];
    program.extend(endings.map(|k| sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k }));
    program
}
