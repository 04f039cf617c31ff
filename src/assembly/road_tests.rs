//! The broker's road on the real kernel, with a guard that ends a caller in the middle of its call.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::errno::Errno;
use nix::sys::prctl::set_no_new_privs;
use nix::sys::signal::{Signal, kill};

use super::Assembly;
use crate::core::broker::{Broker, Case, Guard, Jail, Jails, Observer, Ruling};
use crate::core::call::{Coverage, Proc};
use crate::core::confine::filter::{self, Role};
use crate::core::sys::seccomp::install_filter_with_listener;
use crate::core::terms::Network;
use crate::spec::{Policy, Spec};
use crate::status::repo_for_tests::SampleRepo;

/// Kills whoever changes `path`, and then lets the call go on its way.
struct EndsCaller {
    path: PathBuf,
    has_ended: Mutex<Receiver<()>>,
}

impl Guard for EndsCaller {
    fn check(&self, _own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        if case.request.call()?.target.path == self.path {
            kill(case.caller.thread, Signal::SIGKILL).unwrap();
            self.has_ended.lock().unwrap().recv().unwrap();
        }
        None
    }
}

#[derive(Default)]
struct SeenPaths(Mutex<Vec<PathBuf>>);

impl Observer for SeenPaths {
    fn before(&self, case: &Case<'_>) {
        if let Some(call) = case.request.call() {
            self.0.lock().unwrap().push(call.target.path.clone());
        }
    }
}

/// Traps the calls of this thread and of its children, and of no other thread.
fn trap_this_thread() -> OwnedFd {
    let sight = Policy::default().sight();
    let program = filter::build(Role::Outermost, &Network::Open, sight).unwrap();
    set_no_new_privs().unwrap();
    install_filter_with_listener(&program).unwrap()
}

fn start_broker(listener: OwnedFd, jail: Jail) {
    let coverage = Coverage {
        sight: Policy::default().sight(),
        kernel_sees_truncation: true,
    };
    let jails = Arc::new(Jails::new(jail));
    let no_channel = Box::new(|_: &Jail, _| Err(Errno::ENOSYS));
    let proc = Arc::new(Proc::open().unwrap());
    Broker::start(listener, jails, no_channel, coverage, proc).unwrap();
}

#[test]
fn nothing_is_recorded_or_done_for_a_caller_that_has_gone() {
    let repo = SampleRepo::with(&[("abandoned", ""), ("awaited", "")]);
    let abandoned = repo.path("abandoned");
    let awaited = repo.path("awaited");
    let mode_of = |path: &PathBuf| path.metadata().unwrap().mode() & 0o777;
    let mode_before = mode_of(&abandoned);

    let (tell_ended, has_ended) = channel();
    let seen = Arc::new(SeenPaths::default());
    let spec = Spec::with_policy(Policy::default());
    let mut jail = Assembly::consult(&repo.checkout(), spec, None)
        .unwrap()
        .jail;
    jail.observers.push(seen.clone());
    jail.guards.push(Box::new(EndsCaller {
        path: abandoned.clone(),
        has_ended: Mutex::new(has_ended),
    }));

    let (give_listener, listener) = channel();
    thread::scope(|scope| {
        let chmod = |path: &PathBuf| Command::new("chmod").arg("701").arg(path).status().unwrap();
        let (abandoned, awaited) = (&abandoned, &awaited);
        scope.spawn(move || {
            give_listener.send(trap_this_thread()).unwrap();

            assert_eq!(chmod(abandoned).signal(), Some(libc::SIGKILL));
            tell_ended.send(()).unwrap();
            assert!(chmod(awaited).success());
        });
        start_broker(listener.recv().unwrap(), jail);
    });

    assert_eq!(mode_of(&awaited), 0o701);
    assert_eq!(mode_of(&abandoned), mode_before);
    assert_eq!(*seen.0.lock().unwrap(), [awaited]);
}
