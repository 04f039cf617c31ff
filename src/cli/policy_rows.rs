//! The rows of `policy show`: each grant and limit, with where it came from.
//!
//! A new key of a policy is shown only once it is added here.

use std::fmt::Display;

use serde::Serialize;

use super::output;
use crate::assembly::Assembly;
use crate::core::base::text::show;
use crate::core::terms::{Grant, Quiet};
use crate::spec::{Hide, Limits, Policy, Ports, Pushes, Reserve};

/// The source of a value that several policies may have had a part in.
const TOGETHER: &str = "the policies together";

#[derive(Serialize)]
struct PolicyRow {
    kind: &'static str,
    value: String,
    source: String,
}

#[derive(Default, Serialize)]
pub struct PolicyRows(Vec<PolicyRow>);

impl PolicyRows {
    /// What the jail's worktree gives it, followed by its policy.
    pub fn of_jail(jail: &Assembly) -> Self {
        let mut rows = Self::default();
        let plan = jail.plan();
        for checkout in plan.checkouts() {
            rows.add("write", show(&checkout.root), "the worktree");
            if let Some(admin) = checkout.admin() {
                rows.add("write", show(admin), "the worktree's git state");
            }
            let common = show(&checkout.repo.common);
            rows.add("git", common, "new objects, and the worktree's own refs");
        }
        if let Some(folder) = &plan.folder {
            rows.add("write", show(folder), "the folder of worktrees");
        }

        rows.add_tmpdir(jail.tmpdir.as_ref().map(show));
        rows.add_policy(&jail.spec().policy);
        rows
    }

    /// What a policy gives a jail in any worktree.
    pub fn of_policy(policy: &Policy) -> Self {
        let mut rows = Self::default();
        rows.add_tmpdir(None);
        rows.add_policy(policy);
        rows
    }

    pub fn lines(&self) -> Vec<String> {
        let rows = self.0.iter();
        output::table(rows.map(|row| [row.kind.into(), row.value.clone(), row.source.clone()]))
    }

    fn add(&mut self, kind: &'static str, value: impl Display, source: impl Display) {
        self.0.push(PolicyRow {
            kind,
            value: value.to_string(),
            source: source.to_string(),
        });
    }

    /// Only a jail that is running has a path for it.
    fn add_tmpdir(&mut self, path: Option<String>) {
        self.add(
            "write",
            path.as_deref().unwrap_or("$TMPDIR"),
            "private to each run",
        );
    }

    fn add_policy(&mut self, policy: &Policy) {
        self.add_paths(policy);
        self.add_settings(policy);
        for hide in &policy.hide {
            self.add_hide(hide);
        }
        for reserve in &policy.reserve {
            self.add_reserve(reserve);
        }
        for quiet in &policy.quiet {
            self.add_quiet(quiet);
        }
    }

    fn add_paths(&mut self, policy: &Policy) {
        self.add_grants("write", policy.grants_in_force());
        self.add_grants("shared", &policy.shared);
        self.add_grants("protect", &policy.protect);
        self.add_grants("read", policy.read.iter().flatten());
        self.add_grants("sockets", policy.sockets.iter().flatten());
        self.add_grants("closed", &policy.closed_sockets);
        self.add_grants("server", policy.servers.iter().flatten());
        self.add_grants("reveal", &policy.allow_read);

        if policy.sockets.as_ref().is_some_and(Vec::is_empty) {
            self.add("sockets", "only where it may write", TOGETHER);
        }
    }

    fn add_grants<'a>(&mut self, kind: &'static str, grants: impl IntoIterator<Item = &'a Grant>) {
        for grant in grants {
            self.add(kind, &grant.path, &grant.origin);
        }
    }

    /// The keys that are not about paths: the environment, limits, pushes and hosts.
    fn add_settings(&mut self, policy: &Policy) {
        if let Some(names) = &policy.env {
            self.add("env", names.join(" "), TOGETHER);
        }
        for (name, _, limit) in policy.limits.each() {
            self.add(
                "limit",
                format!("{name} = {limit}"),
                "the lowest of the policies",
            );
        }
        let Limits {
            total_memory,
            free_disk,
            ..
        } = policy.limits;
        for (name, budget) in [("total_memory", total_memory), ("free_disk", free_disk)] {
            if let Some(bytes) = budget {
                self.add(
                    "limit",
                    format!("{name} = {bytes}"),
                    "the strictest of the policies",
                );
            }
        }
        if policy.ports == Ports::Own {
            self.add("ports", "own", TOGETHER);
        }
        for setting in &policy.set {
            self.add(
                "set",
                format!("{}={}", setting.name, setting.value),
                &setting.origin,
            );
        }
        if policy.push == Pushes::Own {
            self.add("push", "own", TOGETHER);
        }
        if !policy.unset.is_empty() {
            self.add("unset", policy.unset.join(" "), TOGETHER);
        }
        if !policy.allow_env.is_empty() {
            self.add("keep", policy.allow_env.join(" "), TOGETHER);
        }
        if let Some(hosts) = &policy.hosts {
            let mut reachable = vec!["localhost"];
            reachable.extend(hosts.iter().map(String::as_str));
            self.add("hosts", reachable.join(" "), TOGETHER);
        }
    }

    fn add_hide(&mut self, hide: &Hide) {
        let mut readers = String::new();
        if !hide.readers.is_empty() {
            readers = format!(" (for {})", hide.readers.join("|"));
        }

        for entry in &hide.paths {
            self.add("hide", format!("{}{readers}", entry.path), &hide.origin);
        }
        for name in &hide.anywhere {
            self.add("hide", format!("{name}{readers}"), &hide.origin);
        }
        for name in &hide.ignored {
            let value = format!("{name}, where another checkout ignores it{readers}");
            self.add("hide", value, &hide.origin);
        }
    }

    fn add_reserve(&mut self, reserve: &Reserve) {
        let programs = if reserve.programs.is_empty() {
            "nobody".into()
        } else {
            reserve.programs.join("|")
        };

        for (action, entries) in [
            ("deleting", &reserve.deleting),
            ("writing", &reserve.writing),
        ] {
            for entry in entries {
                let value = format!("{} ({action}, for {programs})", entry.path);
                self.add("reserve", value, &reserve.origin);
            }
        }
    }

    fn add_quiet(&mut self, quiet: &Quiet) {
        let lists = [
            &quiet.programs,
            &quiet.subcommands,
            &quiet.commands,
            &quiet.operations,
        ];
        let mut conditions = lists.map(|alternatives| alternatives.join("|")).to_vec();
        conditions.retain(|condition| !condition.is_empty());

        let mut suffix = String::new();
        if !conditions.is_empty() {
            suffix = format!(" ({})", conditions.join(" "));
        }
        for path in &quiet.paths {
            self.add("quiet", format!("{path}{suffix}"), &quiet.origin);
        }
    }
}
