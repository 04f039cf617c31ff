//! What the process inherited, recorded before Rust's runtime changes it, so that the command
//! inherits the same.

use std::sync::atomic::{AtomicBool, Ordering};

// The unwinder is linked in, because loading libgcc_s is a tenth of a hook call.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
// SAFETY: the block declares nothing.
unsafe extern "C" {}

static SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

// SAFETY: the loader calls each entry of .init_array once, before main, and `record` needs no
// runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static RECORD: extern "C" fn() = record;

extern "C" fn record() {
    SIGPIPE_IGNORED.store(super::process::is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    for (fd, closed) in (0..).zip(&CLOSED) {
        closed.store(super::fs::descriptor_flags(fd).is_err(), Ordering::Relaxed);
    }
    if cfg!(target_feature = "crt-static") {
        keep_to_built_in_lookups();
    }
}

/// Without HOME, gix looks the user up. For one who is not in /etc/passwd, glibc would load the
/// machine's NSS modules, which crash a static binary. So would looking up the name of a host.
fn keep_to_built_in_lookups() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    // SAFETY: all are valid C strings, and before main no other thread can be looking anything up.
    unsafe {
        __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
    }
}

/// In a child that is about to exec: undoes the runtime's ignoring of SIGPIPE and its filling of
/// closed stdio.
pub fn restore() {
    super::process::set_ignored(libc::SIGPIPE, SIGPIPE_IGNORED.load(Ordering::Relaxed));
    for (fd, closed) in (0..).zip(&CLOSED) {
        if closed.load(Ordering::Relaxed) {
            super::fs::close_on_exec(fd);
        }
    }
}
