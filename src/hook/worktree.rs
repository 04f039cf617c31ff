//! A subagent's worktree. Claude Code would make it in the meta-root, where a jail cannot write.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::model::text::show;
use crate::model::{Context, Error, Result};
use crate::repo::{self, Kind};
use crate::workspace::Name;

/// Makes it inside the checkout that holds `parent`, on a new branch from that checkout's commit.
pub fn create(parent: &Path, name: &str, is_jailed: bool) -> Result<PathBuf> {
    let name: Name =
        name.replace(['/', '.'], "-").parse().map_err(|why| Error::usage(format!("the worktree `{name}`: {why}")))?;
    let checkout = repo::find(parent)?;
    // A workspace may share its .claude with the meta-root.
    let is_shared = checkout.root.join(".claude").is_symlink();
    let dir = checkout.root.join(if is_shared { ".claude-worktrees" } else { ".claude/worktrees" });
    let failed = || format!("cannot write in {}", show(&dir));
    // Two of git's `worktree add` at once can trip over each other's half-made entries.
    let _turn = fs::create_dir_all(&dir)
        .and_then(|()| File::open(&dir))
        .and_then(|dir| dir.lock().map(|()| dir))
        .context(failed)?;
    if !dir.join(".gitignore").exists() {
        fs::write(dir.join(".gitignore"), "*\n").context(failed)?;
    }
    let path = dir.canonicalize().context(failed)?.join(name.as_str());
    if checkout.repo.has_worktree_at(&path) {
        return Ok(path);
    }
    let mut git = Command::new("git");
    if !is_jailed && checkout.kind != Kind::Main {
        // A jail may have written this worktree's git config, which can name programs.
        git = Command::new("/proc/self/exe");
        git.args(["--no-drift", "--", "git"]);
    }
    git.current_dir(&checkout.root)
        .args(["worktree", "add", "--quiet", "--no-track", "-b", &format!("worktree-{name}")])
        .arg(&path);
    match git.stdin(Stdio::null()).stdout(std::io::stderr()).status().context(|| "cannot run git")?.success() {
        true => Ok(path),
        false => Err(Error::program(format!("git cannot make the worktree {}", show(path)))),
    }
}
