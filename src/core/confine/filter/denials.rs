//! The calls that the filter fails with `EPERM`, without asking the broker.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{BackendError, SeccompCmpArgLen, SeccompCondition, SeccompRule};

use crate::core::sys::seccomp::PROBE_IOCTL;
use crate::core::terms::{Network, Sight};

const SYS_OPEN_TREE_ATTR: i64 = 467;

/// Each of these goes around the filter, the mounts that Landlock sees, or the kernel itself.
pub const DENIED: &[i64] = &[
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

/// Where a jail's trapped calls go.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// They go to a broker of its own.
    Outermost,
    /// They already go to the broker of the jail around it, which knows it by this tag.
    Inner(u64),
    /// None is trapped.
    Unbrokered,
}

/// For each call's number, the cases in which it is denied. An empty list denies it always.
type Denials = BTreeMap<i64, Vec<SeccompRule>>;

pub fn rules(role: Role, network: &Network, sight: Sight) -> Result<Denials, BackendError> {
    let mut rules: Denials = DENIED.iter().map(|&number| (number, Vec::new())).collect();

    // These two type into the terminal, which the operator's shell would then read.
    deny(
        &mut rules,
        libc::SYS_ioctl,
        &[(1, Eq, libc::TIOCSTI as i64)],
    )?;
    deny(
        &mut rules,
        libc::SYS_ioctl,
        &[(1, Eq, libc::TIOCLINUX as i64)],
    )?;
    deny(&mut rules, libc::SYS_ioctl, &[(1, Eq, PROBE_IOCTL.into())])?;

    // An inner jail may read its tag, and may not change it.
    if let Role::Inner(_) = role {
        let locks = libc::RLIMIT_LOCKS as i64;
        deny(&mut rules, libc::SYS_setrlimit, &[(0, Eq, locks)])?;
        deny(
            &mut rules,
            libc::SYS_prlimit64,
            &[(1, Eq, locks), (2, Ne, 0)],
        )?;
    }
    // This family leads to the machine's host, and has no address that the broker would know.
    if sight.sends {
        deny(
            &mut rules,
            libc::SYS_socket,
            &[(0, Eq, libc::AF_VSOCK.into())],
        )?;
    }
    if let Network::Only(ports) = network {
        close_network(&mut rules, ports)?;
    }
    Ok(rules)
}

/// Leaves local sockets, and plain TCP if there are `ports`, which is all that Landlock's port
/// rules cover.
fn close_network(rules: &mut Denials, ports: &[u16]) -> Result<(), BackendError> {
    let internet: &[i32] = if ports.is_empty() {
        &[]
    } else {
        &[libc::AF_INET, libc::AF_INET6]
    };
    let families = [libc::AF_UNIX, libc::AF_NETLINK].iter().chain(internet);
    let is_none_of_them: Vec<_> = families.map(|&family| (0, Ne, family.into())).collect();
    deny(rules, libc::SYS_socket, &is_none_of_them)?;

    for &family in internet {
        let is_family = (0, Eq, family.into());
        // A stream is type 1, so any higher bit is another type.
        for bit in [2, 4, 8] {
            deny(
                rules,
                libc::SYS_socket,
                &[is_family.clone(), (1, MaskedEq(bit), bit as i64)],
            )?;
        }
        let tcp = libc::IPPROTO_TCP.into();
        deny(
            rules,
            libc::SYS_socket,
            &[is_family, (2, Ne, 0), (2, Ne, tcp)],
        )?;
    }

    // TCP Fast Open connects without the call that Landlock checks.
    let fast_open = i64::from(libc::MSG_FASTOPEN);
    for (number, flags) in [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ] {
        deny(
            rules,
            number,
            &[(flags, MaskedEq(fast_open as u64), fast_open)],
        )?;
    }
    Ok(())
}

/// Denies the call `number` when all of the tests hold. Each is an argument's position, a
/// comparison and a value.
fn deny(
    rules: &mut Denials,
    number: i64,
    tests: &[(u8, SeccompCmpOp, i64)],
) -> Result<(), BackendError> {
    let mut conditions = Vec::new();
    for (argument, comparison, value) in tests {
        // Only pointers are wider than 32 bits, and the kernel ignores the upper half of the rest.
        let is_pointer = number == libc::SYS_prlimit64 && *argument == 2;
        let width = if is_pointer {
            SeccompCmpArgLen::Qword
        } else {
            SeccompCmpArgLen::Dword
        };
        conditions.push(SeccompCondition::new(
            *argument,
            width,
            comparison.clone(),
            *value as u64,
        )?);
    }

    rules
        .entry(number)
        .or_default()
        .push(SeccompRule::new(conditions)?);
    Ok(())
}
