//! The first part of the filter: which calls go to the broker. It is driven by the table in
//! `call/syscalls.rs`.

use std::collections::BTreeMap;
use std::mem::offset_of;

use libc::{BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JSET};
use seccompiler::BpfProgram;

use super::bpf::{
    AUDIT_ARCH, Instruction, NEXT, To, and, argument, assemble, end_with, jump, load,
};
use super::denials::Role;
use crate::core::base::Result;
use crate::core::call::ioctls;
use crate::core::call::syscalls::{self, Form, TRACE_DESCRIPTOR, WRITING_FLAGS};
use crate::core::sys::seccomp::{CONTROL_IOCTL, HANDOVER_FLAGS};
use crate::core::terms::Sight;

/// A later call might change files in a way that nothing here knows, so it looks like one that the
/// kernel lacks. The x32 calls are above this too.
pub const LAST_KNOWN_CALL: u32 = 471;
/// When it installs a filter, the kernel runs it for every call number. So a number is found group
/// by group, and not one by one.
const GROUP_SIZE: usize = 8;

/// What the filter does with one call number.
enum Handling {
    Always(To),
    /// These instructions look at the arguments, and each way through them ends in a verdict.
    ByArguments(Vec<Instruction>),
}

/// `deniable` are the numbers that the second part has rules for.
pub fn program(
    role: Role,
    sight: Sight,
    deniable: impl Iterator<Item = i64>,
) -> Result<BpfProgram> {
    let mut code = vec![
        // seccompiler's part kills a process that uses another architecture's calls.
        load(offset_of!(libc::seccomp_data, arch)),
        jump(BPF_JEQ, AUDIT_ARCH, NEXT, To::Denials),
        load(offset_of!(libc::seccomp_data, nr)),
        jump(BPF_JGT, LAST_KNOWN_CALL, To::Missing, NEXT),
    ];

    let calls: Vec<_> = handlings(role, sight, deniable).into_iter().collect();
    for group in calls.chunks(GROUP_SIZE) {
        let mut tests = Vec::new();
        let mut highest = 0;
        for (number, handling) in group {
            highest = *number as u32;
            match handling {
                Handling::Always(to) => tests.push(jump(BPF_JEQ, highest, *to, NEXT)),
                Handling::ByArguments(checks) => {
                    tests.push(jump(BPF_JEQ, highest, NEXT, To::Skip(checks.len())));
                    tests.extend(checks);
                }
            }
        }
        tests.push(end_with(libc::SECCOMP_RET_ALLOW));

        code.push(jump(BPF_JGT, highest, To::Skip(tests.len()), NEXT));
        code.extend(tests);
    }

    code.push(end_with(libc::SECCOMP_RET_ALLOW));
    assemble(&code)
}

/// Every call that is not simply allowed, by its number.
fn handlings(
    role: Role,
    sight: Sight,
    deniable: impl Iterator<Item = i64>,
) -> BTreeMap<i64, Handling> {
    let mut calls: BTreeMap<_, _> = deniable
        .map(|number| (number, Handling::Always(To::Denials)))
        .collect();

    // A process that made itself unreadable could not be judged. So that call succeeds, and does
    // nothing.
    if sight.is_only_guard {
        let checks = vec![
            argument(0),
            jump(BPF_JEQ, libc::PR_SET_DUMPABLE as u32, NEXT, To::Allow),
            end_with(libc::SECCOMP_RET_ERRNO),
        ];
        calls.insert(libc::SYS_prctl, Handling::ByArguments(checks));
    }
    if role != Role::Outermost {
        return calls;
    }

    // Where the network is closed, the denials have the last word on TCP Fast Open.
    let fast_open = if calls.contains_key(&libc::SYS_sendmsg) {
        To::Denials
    } else {
        To::Notify
    };
    for (number, _, form) in syscalls::trapped() {
        let is_send = matches!(form, Form::SendTo | Form::SendMessage | Form::SendMessages);
        if sight.sends || !is_send {
            calls.insert(number, trap(form, sight, fast_open));
        }
    }
    calls
}

/// Traps a call of this form, except where its arguments show that it needs no judging.
fn trap(form: Form, sight: Sight, fast_open: To) -> Handling {
    let only_if = |test, value| jump(test, value, To::Notify, To::Allow);
    let by_send_flags = jump(BPF_JSET, libc::MSG_FASTOPEN as u32, fast_open, To::Notify);

    Handling::ByArguments(match form {
        Form::Open(flags) if !sight.reads => {
            vec![argument(flags), only_if(BPF_JSET, WRITING_FLAGS as u32)]
        }
        Form::Trace => vec![argument(0), only_if(BPF_JEQ, TRACE_DESCRIPTOR as u32)],
        Form::ChildHandler => vec![argument(0), only_if(BPF_JEQ, libc::SIGCHLD as u32)],
        // One whose address has no length names none.
        Form::SendTo => vec![
            argument(5),
            jump(BPF_JEQ, 0, To::Denials, NEXT),
            argument(3),
            by_send_flags,
        ],
        Form::SendMessage => vec![
            argument(2),
            jump(BPF_JEQ, HANDOVER_FLAGS as u32, To::Allow, NEXT),
            by_send_flags,
        ],
        Form::SendMessages => vec![argument(3), by_send_flags],
        Form::Ioctl => ioctl_checks(),
        _ => return Handling::Always(To::Notify),
    })
}

fn ioctl_checks() -> Vec<Instruction> {
    let mut checks = vec![argument(1), jump(BPF_JEQ, CONTROL_IOCTL, To::Notify, NEXT)];
    for request in ioctls::FREQUENT {
        checks.push(jump(BPF_JEQ, request, To::Allow, NEXT));
    }

    // The second byte of a request is its family.
    checks.push(and(0xff00));
    for family in ioctls::families() {
        checks.push(jump(BPF_JEQ, u32::from(family) << 8, To::Notify, NEXT));
    }
    checks.push(jump(BPF_JGE, 0, To::Denials, To::Denials));
    checks
}
