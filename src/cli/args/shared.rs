//! The groups of options that several commands share.
//!
//! Doc comments on fields are the help text. One on a struct would replace a command's summary.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::values::{path, variable_name};
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::env::with_home;
use crate::policy::units::parse_size;
use crate::policy::{Selection, is_path_of_policy};
use crate::spec::host;
use crate::workspace::BranchStart;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StartArgs {
    /// Start from REF; it also moves a branch of wtjail's that has no commit of its own
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Name the branch; the default is the workspace's name
    #[arg(long, value_name = "BRANCH")]
    pub branch: Option<String>,
    /// Do not fetch origin first
    #[arg(long)]
    pub no_fetch: bool,
}

impl StartArgs {
    /// The first of these options that was given, if any was.
    pub fn first_given(&self) -> Option<&'static str> {
        if self.base.is_some() {
            Some("--base")
        } else if self.branch.is_some() {
            Some("--branch")
        } else if self.no_fetch {
            Some("--no-fetch")
        } else {
            None
        }
    }

    pub fn branch_start(&self) -> BranchStart {
        BranchStart {
            base: self.base.clone(),
            branch: self.branch.clone(),
            fetches: !self.no_fetch,
        }
    }
}

#[derive(Args, Clone)]
pub struct PlaceArgs {
    /// Use this worktree instead of the current one
    #[arg(long, value_name = "NAME|PATH", value_hint = ValueHint::DirPath, value_parser = path())]
    pub worktree: Option<PathBuf>,
    /// Also work in this linked worktree of another repository, under the same rules
    #[arg(long, value_name = "PATH", value_hint = ValueHint::DirPath, value_parser = path())]
    pub with: Vec<PathBuf>,
    /// Take the main checkout as the worktree, as in CI
    #[arg(long)]
    pub in_place: bool,
}

#[derive(Args, Clone)]
pub struct GrantArgs {
    /// Add a policy: guarded, own-ports, no-cloud, strict, tmp, ci, an agent's, or a file of yours
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath, value_parser = path())]
    pub policy: Vec<PathBuf>,
    /// Also allow writes to PATH, or connections if it is a socket
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
    pub allow: Vec<PathBuf>,
    /// Allow reading PATH, although a policy hides it
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
    pub allow_read: Vec<PathBuf>,
    /// Pass this variable on, although a policy removes it
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    pub allow_env: Vec<String>,
    /// Reach only these hosts, beside loopback: example.com, *.example.com, @agent, @packages or
    /// @remotes
    #[arg(long, value_name = "HOST[:PORT]", value_parser = host::checked)]
    pub allow_host: Vec<String>,
    /// Kill the largest process when all of them together have more than 512M, 8G, ...
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse_size)]
    pub max_memory: Option<u64>,
    /// Stop writes to a file system that has no more than this free
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse_size)]
    pub keep_free: Option<u64>,
}

impl GrantArgs {
    pub fn is_empty(&self) -> bool {
        self.policy.is_empty()
            && self.allow.is_empty()
            && self.allow_read.is_empty()
            && self.allow_env.is_empty()
            && self.allow_host.is_empty()
            && self.max_memory.is_none()
            && self.keep_free.is_none()
    }

    /// The same options, for use from any directory.
    pub fn with_absolute_paths(&self) -> Result<Self> {
        let mut options = self.clone();
        let mut paths = Vec::new();
        for policy in &mut options.policy {
            if is_path_of_policy(policy.as_os_str())? {
                paths.push(policy);
            }
        }
        paths.extend(options.allow.iter_mut().chain(&mut options.allow_read));

        for path in paths {
            *path = std::path::absolute(with_home(path))
                .context(|| format!("cannot find {}", show(&path)))?;
        }
        Ok(options)
    }

    /// The options as words of a command line.
    pub fn words(&self) -> Vec<Bytes> {
        let word = |option: &str, value: &[u8]| Bytes([option.as_bytes(), b"=", value].concat());
        let mut words = Vec::new();
        for (option, paths) in [
            ("--policy", &self.policy),
            ("--allow", &self.allow),
            ("--allow-read", &self.allow_read),
        ] {
            words.extend(paths.iter().map(|path| word(option, of_path(path))));
        }
        for (option, values) in [
            ("--allow-env", &self.allow_env),
            ("--allow-host", &self.allow_host),
        ] {
            words.extend(values.iter().map(|value| word(option, value.as_bytes())));
        }
        for (option, size) in [
            ("--max-memory", self.max_memory),
            ("--keep-free", self.keep_free),
        ] {
            words.extend(size.map(|size| word(option, size.to_string().as_bytes())));
        }
        words
    }

    /// The policies and grants to load. The name of `program` may add an agent's profile.
    pub fn selection(&self, program: Option<&OsString>) -> Selection {
        Selection {
            policies: self.policy.iter().map(Into::into).collect(),
            allow: self.allow.clone(),
            allow_read: self.allow_read.clone(),
            allow_env: self.allow_env.clone(),
            allow_host: self.allow_host.clone(),
            max_memory: self.max_memory,
            keep_free: self.keep_free,
            program: program.cloned(),
        }
    }
}
