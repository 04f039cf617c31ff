//! The core: all the code that decides and acts for a jail's system calls.
//!
//! Every process in a jail is untrusted, and so are its memory and every file that it can write.
//! The kernel, the operator and the operator's own files are trusted. Landlock confines the jail
//! first. The broker, which runs outside it, then makes the few calls that Landlock cannot express,
//! and explains the refusals. A fault here can let a jail write where it must not.
//!
//! The core imports nothing else of the crate. Other code joins in through the traits in
//! `broker`: a `Guard` can only refuse or narrow, and an `Observer` only looks.
//!
//! To audit it, read `broker/road.rs` first, and then the modules in this order. Each uses only
//! those above it.
//!
//! | module | what it is for |
//! |---|---|
//! | `sys` | the only unsafe code |
//! | `base` | errors, bytes as text, careful file access |
//! | `terms` | the values in which a jail's rights are given |
//! | `store` | versioned records, JSON lines and lock waits |
//! | `repo` | what a repository's files say: checkouts and refs |
//! | `ledger` | what each worktree's jails made, and so own |
//! | `plan` | which paths a jail may write |
//! | `call` | reading a trapped call, resolving its paths, and making it |
//! | `git` | the rules for the shared git directory |
//! | `confine` | Landlock, the seccomp filter, and starting the command |
//! | `broker` | the road from a trapped call to its answer |

pub mod base;
pub mod store;
pub mod sys;
pub mod terms;

// The library's client needs none of these.
#[cfg(feature = "launcher")]
pub mod broker;
#[cfg(feature = "launcher")]
pub mod call;
#[cfg(feature = "launcher")]
pub mod confine;
#[cfg(feature = "launcher")]
pub mod git;
#[cfg(feature = "launcher")]
pub mod ledger;
#[cfg(feature = "launcher")]
pub mod plan;
#[cfg(feature = "launcher")]
pub mod repo;
