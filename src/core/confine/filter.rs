//! The seccomp filter: the calls that go to the broker, and then those that are denied outright.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::core::base::{Context, Error, Result};
use crate::core::call::syscalls::{Form, TRACE_DESCRIPTOR, WRITING_FLAGS};
use crate::core::call::{ioctls, syscalls};
use crate::core::sys::seccomp::{CONTROL_IOCTL, HANDOVER_FLAGS, PROBE_IOCTL};
use crate::core::terms::{Network, Sight};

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

pub fn build(role: Role, network: &Network, sight: Sight) -> Result<BpfProgram> {
    let failed = || "cannot build the seccomp filter";
    let rules = denials(role, network, sight).context(failed)?;
    let mut program = dispatch(role, sight, rules.keys().copied())?;
    let denying = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        ARCH.1,
    );
    program.extend(denying.and_then(BpfProgram::try_from).context(failed)?);
    Ok(program)
}

fn denials(
    role: Role,
    network: &Network,
    sight: Sight,
) -> Result<BTreeMap<i64, Vec<SeccompRule>>, seccompiler::BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        DENIED.iter().map(|&number| (number, Vec::new())).collect();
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
    deny(libc::SYS_ioctl, &[(1, Eq, PROBE_IOCTL.into())])?;
    if let Role::Inner(_) = role {
        deny(libc::SYS_setrlimit, &[(0, Eq, libc::RLIMIT_LOCKS as i64)])?;
        deny(
            libc::SYS_prlimit64,
            &[(1, Eq, libc::RLIMIT_LOCKS as i64), (2, Ne, 0)],
        )?;
    }
    if sight.sends {
        // This one leads to the machine's host, and has no address that the broker would know.
        deny(libc::SYS_socket, &[(0, Eq, libc::AF_VSOCK.into())])?;
    }
    if let Network::Only(ports) = network {
        let internet = if ports.is_empty() {
            &[][..]
        } else {
            &[libc::AF_INET, libc::AF_INET6]
        };
        let families = [libc::AF_UNIX, libc::AF_NETLINK].iter().chain(internet);
        deny(
            libc::SYS_socket,
            &families
                .map(|&family| (0, Ne, family.into()))
                .collect::<Vec<_>>(),
        )?;
        for &family in internet {
            // Landlock's port rules cover plain TCP alone: a stream is type 1, so any higher bit is another type.
            for bit in [2, 4, 8] {
                deny(
                    libc::SYS_socket,
                    &[(0, Eq, family.into()), (1, MaskedEq(bit), bit as i64)],
                )?;
            }
            deny(
                libc::SYS_socket,
                &[
                    (0, Eq, family.into()),
                    (2, Ne, 0),
                    (2, Ne, libc::IPPROTO_TCP.into()),
                ],
            )?;
        }
        // TCP Fast Open connects without the call that Landlock checks.
        for (number, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            deny(
                number,
                &[(
                    flags,
                    MaskedEq(libc::MSG_FASTOPEN as u64),
                    libc::MSG_FASTOPEN.into(),
                )],
            )?;
        }
    }
    Ok(rules)
}

/// Where a jump in `dispatch` goes.
#[derive(Clone, Copy)]
enum To {
    /// Over this many instructions.
    Skip(usize),
    Allow,
    Notify,
    Missing,
    Denials,
}

/// An operation, its constant, and where it goes if its test holds and if not.
type Instruction = (u32, u32, To, To);

/// Comes before seccompiler's program, which has no action for notifying. One program installs faster than two.
///
/// The kernel runs the program for every call number when it installs it, so it finds a number group by group.
fn dispatch(role: Role, sight: Sight, deniable: impl Iterator<Item = i64>) -> Result<BpfProgram> {
    const NEXT: To = To::Skip(0);
    let load = |offset: usize| {
        (
            libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
            offset as u32,
            NEXT,
            NEXT,
        )
    };
    let jump = |test, value: u32, yes, no| (libc::BPF_JMP | test | libc::BPF_K, value, yes, no);
    let argument = |index: usize| load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index);
    let allow = (
        libc::BPF_RET | libc::BPF_K,
        libc::SECCOMP_RET_ALLOW,
        NEXT,
        NEXT,
    );
    let succeed = (
        libc::BPF_RET | libc::BPF_K,
        libc::SECCOMP_RET_ERRNO,
        NEXT,
        NEXT,
    );
    let mut code = vec![
        // seccompiler kills a process that uses another architecture's calls.
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        jump(libc::BPF_JEQ, ARCH.0, NEXT, To::Denials),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        jump(libc::BPF_JGT, LAST_KNOWN_CALL, To::Missing, NEXT),
    ];
    let mut calls: BTreeMap<i64, Option<Form>> = deniable.map(|number| (number, None)).collect();
    // Where the network is closed, the denials have the last word on Fast Open.
    let fast_open = if calls.contains_key(&libc::SYS_sendmsg) {
        To::Denials
    } else {
        To::Notify
    };
    let send = jump(
        libc::BPF_JSET,
        libc::MSG_FASTOPEN as u32,
        fast_open,
        To::Notify,
    );
    let is_seen = |form: &Form| {
        sight.sends || !matches!(form, Form::SendTo | Form::SendMessage | Form::SendMessages)
    };
    calls.extend((sight.is_only_guard).then_some((libc::SYS_prctl, None)));
    calls.extend(
        syscalls::trapped()
            .filter(|(_, _, form)| role == Role::Outermost && is_seen(form))
            .map(|(number, _, form)| (number, Some(form))),
    );
    for group in calls.into_iter().collect::<Vec<_>>().chunks(8) {
        let mut tests = Vec::new();
        for &(number, form) in group {
            let (found, checks) = match form {
                // A process that made itself unreadable could not be judged. So this call succeeds, and does nothing.
                None if number == libc::SYS_prctl => (
                    NEXT,
                    vec![
                        argument(0),
                        jump(libc::BPF_JEQ, libc::PR_SET_DUMPABLE as u32, NEXT, To::Allow),
                        succeed,
                    ],
                ),
                None => (To::Denials, Vec::new()),
                Some(Form::Trace) => (
                    NEXT,
                    vec![
                        argument(0),
                        jump(
                            libc::BPF_JEQ,
                            TRACE_DESCRIPTOR as u32,
                            To::Notify,
                            To::Allow,
                        ),
                    ],
                ),
                Some(Form::SendTo) => (
                    NEXT,
                    vec![
                        argument(5),
                        jump(libc::BPF_JEQ, 0, To::Denials, NEXT),
                        argument(3),
                        send,
                    ],
                ),
                Some(Form::SendMessage) => (
                    NEXT,
                    vec![
                        argument(2),
                        jump(libc::BPF_JEQ, HANDOVER_FLAGS as u32, To::Allow, NEXT),
                        send,
                    ],
                ),
                Some(Form::SendMessages) => (NEXT, vec![argument(3), send]),
                Some(Form::Open(flags)) if !sight.reads => (
                    NEXT,
                    vec![
                        argument(flags),
                        jump(libc::BPF_JSET, WRITING_FLAGS as u32, To::Notify, To::Allow),
                    ],
                ),
                Some(Form::ChildHandler) => (
                    NEXT,
                    vec![
                        argument(0),
                        jump(libc::BPF_JEQ, libc::SIGCHLD as u32, To::Notify, To::Allow),
                    ],
                ),
                Some(Form::Ioctl) => {
                    let mut checks = vec![
                        argument(1),
                        jump(libc::BPF_JEQ, CONTROL_IOCTL, To::Notify, NEXT),
                    ];
                    checks.extend(
                        ioctls::FREQUENT
                            .map(|request| jump(libc::BPF_JEQ, request, To::Allow, NEXT)),
                    );
                    checks.push((
                        libc::BPF_ALU | libc::BPF_AND | libc::BPF_K,
                        0xff00,
                        NEXT,
                        NEXT,
                    ));
                    checks.extend(ioctls::families().map(|family| {
                        jump(libc::BPF_JEQ, u32::from(family) << 8, To::Notify, NEXT)
                    }));
                    checks.push(jump(libc::BPF_JGE, 0, To::Denials, To::Denials));
                    (NEXT, checks)
                }
                Some(_) => (To::Notify, Vec::new()),
            };
            tests.push(jump(
                libc::BPF_JEQ,
                number as u32,
                found,
                To::Skip(checks.len()),
            ));
            tests.extend(checks);
        }
        let last = group.last().map_or(0, |(number, _)| *number as u32);
        code.push(jump(libc::BPF_JGT, last, To::Skip(tests.len() + 1), NEXT));
        code.extend(tests.into_iter().chain([allow]));
    }
    code.push(allow);
    assemble(&code)
}

/// Turns each `To` into an offset, and adds the three endings that they lead to. The denials come right after those.
fn assemble(code: &[Instruction]) -> Result<BpfProgram> {
    let mut program = BpfProgram::new();
    for (at, &(operation, k, yes, no)) in code.iter().enumerate() {
        let to_endings = code.len() - at - 1;
        let offset = |to| {
            let distance = match to {
                To::Skip(count) => count,
                To::Allow => to_endings,
                To::Notify => to_endings + 1,
                To::Missing => to_endings + 2,
                To::Denials => to_endings + 3,
            };
            // A jump that was cut to eight bits would land on some other verdict.
            u8::try_from(distance).map_err(|_| {
                Error::bug(format!(
                    "the seccomp filter needs a jump of {distance}, which BPF cannot make"
                ))
            })
        };
        program.push(sock_filter {
            code: operation as u16,
            jt: offset(yes)?,
            jf: offset(no)?,
            k,
        });
    }
    let endings = [
        libc::SECCOMP_RET_ALLOW,
        libc::SECCOMP_RET_USER_NOTIF,
        libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
    ];
    program.extend(endings.map(|k| sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k,
    }));
    Ok(program)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::base::ErrorKind;
    use crate::core::sys::fs::AttrIoctl;

    const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
    const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;
    const DENY: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
    const MISSING: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    const ROLES: [Role; 3] = [Role::Outermost, Role::Inner(1), Role::Unbrokered];

    /// Interprets the program as the kernel does. It panics on a jump past the end.
    fn interpret(program: &[sock_filter], arch: u32, number: i64, args: &[i64]) -> u32 {
        let mut data = [
            (number as u32).to_ne_bytes(),
            arch.to_ne_bytes(),
            [0; 4],
            [0; 4],
        ]
        .concat();
        data.extend(args.iter().flat_map(|arg| arg.to_ne_bytes()));
        data.resize(size_of::<libc::seccomp_data>(), 0);
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let branch = |holds: bool| usize::from(if holds { jt } else { jf });
            at += 1;
            match (u32::from(code) & 7, u32::from(code) & !7) {
                (libc::BPF_LD, libc::BPF_ABS) => {
                    value = u32::from_ne_bytes(data[k as usize..][..4].try_into().unwrap())
                }
                (libc::BPF_ALU, libc::BPF_AND) => value &= k,
                (libc::BPF_JMP, libc::BPF_JA) => at += k as usize,
                (libc::BPF_JMP, libc::BPF_JEQ) => at += branch(value == k),
                (libc::BPF_JMP, libc::BPF_JGT) => at += branch(value > k),
                (libc::BPF_JMP, libc::BPF_JGE) => at += branch(value >= k),
                (libc::BPF_JMP, libc::BPF_JSET) => at += branch(value & k != 0),
                (libc::BPF_RET, libc::BPF_K) => return k,
                _ => panic!("unknown operation {code:#x}"),
            }
        }
    }

    fn filter(role: Role, network: &Network) -> impl Fn(i64, &[i64]) -> u32 + use<> {
        let program = build(role, network, Sight::default()).unwrap();
        move |number, args| interpret(&program, ARCH.0, number, args)
    }

    #[test]
    fn every_call_number_gets_the_verdict_of_its_table() {
        for role in ROLES {
            let verdict = filter(role, &Network::Open);
            for number in (0..600).chain([0x4000_0000, 0x4000_0101, -1]) {
                let wanted = match syscalls::lookup(number) {
                    _ if number as u32 > LAST_KNOWN_CALL => MISSING,
                    _ if DENIED.contains(&number) => DENY,
                    None
                    | Some((_, Form::Open(_) | Form::Ioctl | Form::ChildHandler | Form::Trace)) => {
                        ALLOW
                    }
                    Some((_, Form::SendTo | Form::SendMessage | Form::SendMessages)) => ALLOW,
                    Some(_) if role == Role::Outermost => NOTIFY,
                    Some(_) => ALLOW,
                };
                assert_eq!(verdict(number, &[]), wanted, "call {number}");
            }
        }
    }

    #[test]
    fn an_open_is_trapped_only_if_it_can_write() {
        let verdict = filter(Role::Outermost, &Network::Open);
        for flag in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
            assert_eq!(verdict(libc::SYS_openat, &[0, 0, flag.into()]), NOTIFY);
        }
        assert_eq!(
            verdict(
                libc::SYS_openat,
                &[-1, -1, (libc::O_DIRECTORY | libc::O_CLOEXEC).into(), -1]
            ),
            ALLOW
        );
    }

    #[test]
    fn a_broker_that_guards_alone_sees_reads_and_addresses() {
        let sight = Sight {
            reads: true,
            sends: true,
            is_only_guard: true,
        };
        let program = build(Role::Outermost, &Network::Only(vec![443]), sight).unwrap();
        let verdict = |number, args: &[i64]| interpret(&program, ARCH.0, number, args);
        assert_eq!(verdict(libc::SYS_openat, &[]), NOTIFY);
        assert_eq!(
            [0, 16].map(|length| verdict(libc::SYS_sendto, &[3, 0, 0, 0, 0, length])),
            [ALLOW, NOTIFY]
        );
        let flags = [0, HANDOVER_FLAGS, libc::MSG_FASTOPEN];
        assert_eq!(
            flags.map(|flags| verdict(libc::SYS_sendmsg, &[3, 0, flags.into()])),
            [NOTIFY, ALLOW, DENY]
        );
        assert_eq!(
            [1, TRACE_DESCRIPTOR].map(|fd| verdict(libc::SYS_write, &[fd.into()])),
            [ALLOW, NOTIFY]
        );
        let options = [libc::PR_SET_NAME, libc::PR_SET_DUMPABLE];
        assert_eq!(
            options.map(|option| verdict(libc::SYS_prctl, &[option.into()])),
            [ALLOW, libc::SECCOMP_RET_ERRNO]
        );
    }

    #[test]
    fn an_ioctl_is_judged_by_the_low_half_of_its_request() {
        let verdict = filter(Role::Outermost, &Network::Open);
        for high in [0, 1 << 32] {
            let ioctl = |request: i64| verdict(libc::SYS_ioctl, &[0, high | request]);
            assert_eq!(
                AttrIoctl::ALL.map(|request| ioctl(request as i64)),
                [NOTIFY; 3]
            );
            assert_eq!(ioctl(CONTROL_IOCTL.into()), NOTIFY);
            assert_eq!(ioctl(libc::TIOCSTI as i64), DENY);
            // A terminal's, a GPU's and a reflink; then a btrfs subvolume, and one that no kernel has yet.
            assert_eq!(
                [libc::TIOCGWINSZ as i64, 0xc040_6400, 0x4004_9409].map(ioctl),
                [ALLOW; 3]
            );
            assert_eq!([0x5000_940e, 0x4008_66f0].map(ioctl), [NOTIFY; 2]);
        }
    }

    #[test]
    fn another_architectures_call_kills_the_process() {
        for role in ROLES {
            let program = build(role, &Network::Open, Sight::default()).unwrap();
            assert_eq!(
                interpret(&program, 0x4000_0003, libc::SYS_read, &[]),
                libc::SECCOMP_RET_KILL_PROCESS
            );
        }
    }

    #[test]
    fn an_inner_jail_may_read_its_tag_but_not_change_it() {
        let (verdict, locks) = (
            filter(Role::Inner(1), &Network::Open),
            libc::RLIMIT_LOCKS as i64,
        );
        assert_eq!(verdict(libc::SYS_setrlimit, &[locks]), DENY);
        assert_eq!(verdict(libc::SYS_prlimit64, &[0, locks, 1 << 32]), DENY);
        assert_eq!(verdict(libc::SYS_prlimit64, &[0, locks, 0, 8]), ALLOW);
    }

    #[test]
    fn a_closed_network_leaves_local_sockets_and_plain_tcp() {
        let (closed, ports) = (Network::Only(Vec::new()), Network::Only(vec![443]));
        for (network, arguments, wanted) in [
            (&closed, [libc::AF_UNIX, libc::SOCK_STREAM, 0], ALLOW),
            (&closed, [libc::AF_INET, libc::SOCK_STREAM, 0], DENY),
            (
                &ports,
                [
                    libc::AF_INET6,
                    libc::SOCK_STREAM | libc::SOCK_CLOEXEC,
                    libc::IPPROTO_TCP,
                ],
                ALLOW,
            ),
            (&ports, [libc::AF_INET, libc::SOCK_DGRAM, 0], DENY),
            (
                &ports,
                [libc::AF_INET, libc::SOCK_STREAM, libc::IPPROTO_MPTCP],
                DENY,
            ),
            (&ports, [libc::AF_PACKET, libc::SOCK_RAW, 0], DENY),
        ] {
            let verdict = filter(Role::Outermost, network);
            assert_eq!(
                verdict(libc::SYS_socket, &arguments.map(i64::from)),
                wanted,
                "{arguments:?}"
            );
            assert_eq!(
                verdict(libc::SYS_sendmsg, &[0, 0, libc::MSG_FASTOPEN.into()]),
                DENY
            );
        }
    }

    #[test]
    fn a_jump_that_is_too_long_is_an_error() {
        assert_eq!(
            dispatch(Role::Outermost, Sight::default(), 0..300)
                .unwrap_err()
                .kind,
            ErrorKind::Bug
        );
    }
}
