//! A small assembler for the first part of the filter, with names for where a jump goes.

use std::mem::offset_of;

use seccompiler::{BpfProgram, TargetArch, sock_filter};

use crate::core::base::{Error, Result};

#[cfg(target_arch = "x86_64")]
pub const TARGET_ARCH: TargetArch = TargetArch::x86_64;
#[cfg(target_arch = "aarch64")]
pub const TARGET_ARCH: TargetArch = TargetArch::aarch64;

/// The kernel's number for this architecture.
pub const AUDIT_ARCH: u32 = if cfg!(target_arch = "x86_64") {
    0xc000_003e
} else {
    0xc000_00b7
};

/// Where a jump goes.
#[derive(Clone, Copy)]
pub enum To {
    /// It skips this many instructions.
    Skip(usize),
    Allow,
    Notify,
    /// The call fails as if the kernel lacked it.
    Missing,
    /// The second part of the filter decides.
    Denials,
}

pub const NEXT: To = To::Skip(0);

#[derive(Clone, Copy)]
pub struct Instruction {
    operation: u32,
    constant: u32,
    if_true: To,
    if_false: To,
}

fn plain(operation: u32, constant: u32) -> Instruction {
    Instruction {
        operation,
        constant,
        if_true: NEXT,
        if_false: NEXT,
    }
}

/// Loads the 32 bits at `offset` in the kernel's description of the call.
pub fn load(offset: usize) -> Instruction {
    plain(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Loads the low half of an argument.
pub fn argument(index: usize) -> Instruction {
    load(offset_of!(libc::seccomp_data, args) + 8 * index)
}

pub fn and(mask: u32) -> Instruction {
    plain(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask)
}

/// Compares what was loaded with `constant`. `test` is one of `BPF_JEQ` and its like.
pub fn jump(test: u32, constant: u32, if_true: To, if_false: To) -> Instruction {
    Instruction {
        operation: libc::BPF_JMP | test | libc::BPF_K,
        constant,
        if_true,
        if_false,
    }
}

pub fn end_with(verdict: u32) -> Instruction {
    plain(libc::BPF_RET | libc::BPF_K, verdict)
}

/// Turns each `To` into an offset, and adds the three endings that they lead to. The denials come
/// right after those.
pub fn assemble(code: &[Instruction]) -> Result<BpfProgram> {
    let endings = [
        end_with(libc::SECCOMP_RET_ALLOW),
        end_with(libc::SECCOMP_RET_USER_NOTIF),
        end_with(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];

    let mut program = BpfProgram::new();
    for (position, instruction) in code.iter().chain(&endings).enumerate() {
        let to_endings = code.len().saturating_sub(position + 1);
        program.push(sock_filter {
            code: instruction.operation as u16,
            jt: offset(instruction.if_true, to_endings)?,
            jf: offset(instruction.if_false, to_endings)?,
            k: instruction.constant,
        });
    }
    Ok(program)
}

fn offset(to: To, to_endings: usize) -> Result<u8> {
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
}
