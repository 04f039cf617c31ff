//! The filter's verdicts, from an interpreter that runs it as the kernel does.

use seccompiler::sock_filter;

use super::bpf::AUDIT_ARCH;
use super::denials::DENIED;
use super::traps::{self, LAST_KNOWN_CALL};
use super::{Role, build};
use crate::core::base::ErrorKind;
use crate::core::call::syscalls::{self, Form, TRACE_DESCRIPTOR};
use crate::core::sys::fs::AttrIoctl;
use crate::core::sys::seccomp::{CONTROL_IOCTL, HANDOVER_FLAGS};
use crate::core::terms::{Network, Sight};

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

    let mut at = 0;
    let mut value = 0;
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
    move |number, args| interpret(&program, AUDIT_ARCH, number, args)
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
    let verdict = |number, args: &[i64]| interpret(&program, AUDIT_ARCH, number, args);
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
        // A terminal's, a GPU's and a reflink; then a btrfs subvolume, and one that no kernel has
        // yet.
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
    let verdict = filter(Role::Inner(1), &Network::Open);
    let locks = libc::RLIMIT_LOCKS as i64;

    assert_eq!(verdict(libc::SYS_setrlimit, &[locks]), DENY);
    assert_eq!(verdict(libc::SYS_prlimit64, &[0, locks, 1 << 32]), DENY);
    assert_eq!(verdict(libc::SYS_prlimit64, &[0, locks, 0, 8]), ALLOW);
}

#[test]
fn a_closed_network_leaves_local_sockets_and_plain_tcp() {
    let closed = Network::Only(Vec::new());
    let ports = Network::Only(vec![443]);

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
        traps::program(Role::Outermost, Sight::default(), 0..300)
            .unwrap_err()
            .kind,
        ErrorKind::Bug
    );
}
