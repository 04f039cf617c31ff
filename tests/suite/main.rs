//! The product as users meet it: the built binary, real git, the real kernel and real programs.
//!
//! A test that lacks a program or a feature of the kernel skips; see `needs`. `ci/test` installs
//! them all, and lets none skip. The modules under `tools` use programs from npm and conda-forge.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod boundary;
mod budgets;
mod commands;
mod differential;
mod disks;
mod drift;
mod everyday;
mod fail_closed;
mod fast_lane;
mod fleet;
mod full_disks;
mod git_layouts;
mod git_ownership;
mod git_refused;
mod git_works;
mod guarded_network;
mod guarded_pushes;
mod guarded_secrets;
mod guarded_variables;
mod hardened;
mod harness;
mod hints;
mod hook;
mod lab;
mod landing;
mod landing_merges;
mod landing_oracle;
mod landing_scripts;
mod library;
mod log;
mod lost_work;
mod needs;
mod nested;
mod other_code;
mod own_ports;
mod process;
mod push_oracle;
mod rules;
mod samples;
mod several_repos;
mod shims;
mod side_doors;
mod side_doors_git;
mod solidity;
mod stash;
mod tools;
mod umask;
mod undo;
mod undo_oracle;
mod undo_saved;
mod undo_summary;
mod v0_2;
mod v1;
mod workspaces;
mod workspaces_ready;
