//! A refusal as the report gives it, and how it is put into words.

use serde::{Deserialize, Serialize};

use crate::core::terms::{Code, Zone};

/// Something that a jail tried, and was refused.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Its kind, such as `WORKTREE_PATH_VIOLATION`.
    pub code: String,
    /// The absolute path, with its symlinks resolved. For the network it is `HOST:PORT`, for a push
    /// the remote, and for an abstract socket `@NAME`.
    pub path: String,
    /// The worktree of the jail that tried it.
    pub worktree_root: String,
    /// Whose the path is.
    pub zone: Zone,
    /// The first attempt's call, such as `open` or `rename`.
    pub operation: String,
    /// The program that made that attempt.
    pub program: String,
    /// The number of attempts.
    pub count: u64,
    /// What to do instead.
    pub hint: String,
    /// The options with which the attempt would work. It is `None` where none should be given, as
    /// for another checkout, and in what an earlier release has recorded.
    #[serde(default)]
    pub allow: Option<Vec<String>>,
    /// The ref, when a change to one was refused.
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The git configuration key, when a change to one was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The name or the address, when a connection was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Violation {
    /// What was refused, as a phrase such as "write PATH". It names the ref or the configuration
    /// key if there is one, since that is what the user asked git to change.
    pub fn subject(&self) -> String {
        match (&self.reference, &self.key) {
            (Some(name), _) if self.code == Code::Push.name() => format!("push to {name}"),
            (Some(name), _) => format!("change {name}"),
            (_, Some(key)) => format!("set {key}"),
            _ => format!("{} {}", self.verb(), self.path),
        }
    }

    /// The operation in plain words.
    fn verb(&self) -> &str {
        match self.operation.as_str() {
            "open" if self.code == Code::Secret.name() => "read",
            "link" if self.code == Code::Secret.name() => "make a hard link to",
            "push" => "push to",
            "open" => "write",
            "unlink" => "remove",
            "utimes" => "set the times of",
            "mkdir" | "mknod" | "symlink" => "create",
            "rmdir" => "remove the directory",
            "rename" => "move or replace",
            "link" => "make a hard link at",
            "bind" => "bind a socket at",
            "truncate" => "cut the length of",
            "chmod" => "change the mode of",
            "chown" => "change the owner of",
            "setxattr" | "removexattr" | "chattr" | "ioctl" => "change the attributes of",
            "connect" => "connect to",
            "allocate" => "take more memory for",
            other => other,
        }
    }

    /// Two lines for the user: what happened, and the hint.
    pub(crate) fn lines(&self) -> [String; 2] {
        let who = if self.program.is_empty() {
            "the jail"
        } else {
            &self.program
        };
        let times = if self.count > 1 {
            format!(" ({} tries)", self.count)
        } else {
            String::new()
        };

        let happened = format!("{}: {who} may not {}{times}", self.code, self.subject());
        [happened, self.hint.clone()]
    }

    /// Two attempts with the same identity are one violation, counted twice.
    pub(crate) fn identity(&self) -> String {
        let what = match (&self.reference, &self.key) {
            (Some(reference), _) => reference,
            (None, Some(key)) => key,
            (None, None) => &self.operation,
        };
        [self.worktree_root.as_str(), &self.path, what].join("\0")
    }
}
