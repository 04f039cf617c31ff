//! What the hook remembers between events.
//!
//! Each event is a process of its own, and several may run at once. There is no lock: a file is
//! replaced by a rename, and an item goes to the one process that manages to remove it.
//!
//! ```text
//! sessions/SESSION/AGENT            a symlink to the agent's worktree, or to `none`
//! sessions/SESSION/AGENT.snapshot   the main checkout when a subagent started
//! sessions/SESSION/news/AGENT       what its parent has yet to be told
//! sessions/SESSION/ended/AGENT      a symlink to the worktree made for it, once it has stopped
//! live/WORKTREE/SESSION-AGENT       a subagent is at work in that worktree
//! ```
//!
//! The names are digests, since ids are text from outside.

use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::isolation::Isolation;
use super::storage::HookStorage;
use crate::agents::hooks::{HookEvent, Moment};
use crate::channel::protocol::JailInfo;
use crate::core::base::bytes::of_path;
use crate::core::base::files::{
    IfPresent, digest, entries, is_draft_name, read_if_present, remove_tree, unique_name,
    write_atomically,
};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Ignore, Result};

const SESSIONS: &str = "sessions";
const LIVE: &str = "live";

/// The target of the symlink for an agent that is not isolated.
const NOT_ISOLATED: &str = "none";

/// The state of an agent that was killed is removed at this age.
const MAX_AGE: Duration = Duration::from_secs(30 * 86_400);

pub struct Sessions {
    storage: HookStorage,
}

impl Sessions {
    pub fn new(jail: Option<&JailInfo>) -> Self {
        Self {
            storage: HookStorage::new(jail),
        }
    }

    /// Records where an agent starts, and returns its isolation.
    pub fn start(&self, event: &HookEvent) -> Result<Isolation> {
        // A compacted session and a resumed subagent have started before, and come with whatever
        // directory they are in by now.
        if matches!(event.moment, Moment::SessionCompacted)
            && let Some(isolation) = self.recorded(event)?
        {
            return Ok(isolation);
        }
        if event.subagent.is_none() {
            self.prune();
        } else if let Some(Isolation::In(root)) = self.recorded(event)?
            && root.exists()
        {
            return Ok(Isolation::In(root));
        }

        let isolation = Isolation::at(&event.cwd);
        self.record(event, &isolation)?;
        Ok(isolation)
    }

    /// The isolation of the event's agent. One with no start on record goes by where it is now.
    pub fn isolation(&self, event: &HookEvent) -> Result<Isolation> {
        let recorded = self.recorded(event)?;
        Ok(recorded.unwrap_or_else(|| Isolation::at(&event.cwd)))
    }

    fn recorded(&self, event: &HookEvent) -> Result<Option<Isolation>> {
        for link in self.storage.paths_of(agent_link(event)) {
            let target = link.read_link().if_present();
            match target.context(|| format!("cannot read {}", show(&link)))? {
                Some(root) if root.is_absolute() => return Ok(Some(Isolation::In(root))),
                Some(_) => return Ok(Some(Isolation::Free)),
                None => {}
            }
        }
        Ok(None)
    }

    pub fn record(&self, event: &HookEvent, isolation: &Isolation) -> Result<()> {
        let target = match isolation {
            Isolation::In(root) => root,
            Isolation::Free => Path::new(NOT_ISOLATED),
        };
        self.storage.write(&agent_link(event), |link| {
            let draft = link.with_added_extension(unique_name());
            symlink(target, &draft)?;
            fs::rename(&draft, link)
        })
    }

    pub fn write_snapshot(&self, event: &HookEvent, content: &[u8]) -> Result<()> {
        let name = snapshot_file(event);
        self.storage
            .write(&name, |path| write_atomically(path, 0o600, content))
    }

    /// Returns `None` if no snapshot was written for the event's agent.
    pub fn read_snapshot(&self, event: &HookEvent, limit: u64) -> Result<Option<Vec<u8>>> {
        for path in self.storage.paths_of(snapshot_file(event)) {
            let content =
                read_if_present(&path, limit).context(|| "the snapshot cannot be read")?;
            if content.is_some() {
                return Ok(content);
            }
        }
        Ok(None)
    }

    /// Records that the event's subagent is at work in the worktree at `root`.
    pub fn mark_live(&self, event: &HookEvent, root: &Path) -> Result<()> {
        let name = live_dir(root).join(marker_name(event));
        self.storage
            .write(&name, |path| File::create(path).map(drop))
    }

    pub fn unmark_live(&self, event: &HookEvent, root: &Path) {
        for dir in self.storage.paths_of(live_dir(root)) {
            // A marker that stays only jails more commands.
            let removed = fs::remove_file(dir.join(marker_name(event)));
            removed.if_present().ignore("removing a subagent's marker");
            remove_if_empty(&dir);
        }
    }

    /// A cheap test, which is false only if no subagent is at work in any worktree.
    pub fn may_have_live(&self) -> bool {
        self.storage
            .paths_of(LIVE)
            .any(|dir| !matches!(is_empty(&dir), Ok(true)))
    }

    /// A name for the subagent that is at work in `root`, if there is one.
    pub fn live_in(&self, root: &Path) -> Result<Option<String>> {
        let mut markers = Vec::new();
        for dir in self.storage.paths_of(live_dir(root)) {
            markers.extend(entries(&dir)?);
        }
        Ok(markers.iter().map(|marker| show(marker.file_name())).min())
    }

    /// Records that the event's subagent has stopped, and that `root` was made for it.
    pub fn mark_ended(&self, event: &HookEvent, root: &Path) -> Result<()> {
        let name = ended_dir(event).join(agent_name(event));
        self.storage.write(&name, |link| {
            fs::remove_file(link).if_present()?;
            symlink(root, link)
        })
    }

    /// The worktrees of the subagents that have stopped since this was last asked, without those in
    /// which a subagent may be at work again.
    pub fn take_ended(&self, event: &HookEvent) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for link in self.list(ended_dir(event)) {
            if let Ok(root) = link.read_link()
                && fs::remove_file(&link).is_ok()
                && let Ok(None) = self.live_in(&root)
            {
                roots.push(root);
            }
        }
        roots
    }

    /// Leaves `text` for the parent of the event's subagent.
    pub fn add_news(&self, event: &HookEvent, text: &str) -> Result<()> {
        let name = news_dir(event).join(agent_name(event));
        self.storage
            .write(&name, |path| write_atomically(path, 0o600, text.as_bytes()))
    }

    /// The main agent gets all the news. A subagent gets only the news of `awaited`, the subagent
    /// that it has just waited for. An item that cannot be read now stays for a later event.
    pub fn take_news(&self, event: &HookEvent, awaited: Option<&str>) -> Vec<String> {
        let awaited_name = awaited.map(file_name_for);

        let mut news = Vec::new();
        for path in self.list(news_dir(event)) {
            let is_draft = path.file_name().is_some_and(is_draft_name);
            let is_awaited = awaited_name
                .as_ref()
                .is_some_and(|name| path.ends_with(name));
            let is_for_agent = event.subagent.is_none() || is_awaited;
            if is_draft || !is_for_agent {
                continue;
            }

            if let Ok(text) = fs::read(&path)
                && fs::remove_file(&path).is_ok()
            {
                news.push(from_bytes(&text));
            }
        }
        news
    }

    pub fn end_session(&self, event: &HookEvent) {
        for dir in self.storage.paths_of(session_dir(event)) {
            forget(&dir);
        }

        let session = file_name_for(&event.session);
        self.forget_markers(|marker| {
            marker
                .file_name()
                .is_some_and(|name| show(name).starts_with(&session))
        });
    }

    /// Removes what sessions that never ended have left behind.
    fn prune(&self) {
        for dir in self.list(SESSIONS) {
            if is_old(&dir) {
                forget(&dir);
            }
        }
        self.forget_markers(is_old);
    }

    fn forget_markers(&self, is_stale: impl Fn(&Path) -> bool) {
        for dir in self.list(LIVE) {
            for marker in listable_paths(&dir) {
                if is_stale(&marker) {
                    forget(&marker);
                }
            }
            remove_if_empty(&dir);
        }
    }

    /// The paths in the directory `name`, as far as it can be listed.
    fn list(&self, name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
        self.storage
            .paths_of(name)
            .flat_map(|dir| listable_paths(&dir))
    }
}

/// Only for items that are to be taken or removed, which lose nothing by waiting for a later event.
fn listable_paths(dir: &Path) -> Vec<PathBuf> {
    match entries(dir).ignore("listing the hook's state") {
        Some(listed) => listed.iter().map(DirEntry::path).collect(),
        None => Vec::new(),
    }
}

/// A missing directory counts as empty.
fn is_empty(dir: &Path) -> io::Result<bool> {
    let listed = fs::read_dir(dir).if_present()?;
    Ok(listed.is_none_or(|mut entries| entries.next().is_none()))
}

/// What has an unknown age is not old.
fn is_old(path: &Path) -> bool {
    let Ok(modified) = fs::metadata(path).and_then(|found| found.modified()) else {
        return false;
    };
    modified.elapsed().is_ok_and(|age| age > MAX_AGE)
}

fn forget(path: &Path) {
    remove_tree(path).ignore("removing the hook's old state");
}

fn remove_if_empty(dir: &Path) {
    if let Ok(true) = is_empty(dir) {
        fs::remove_dir(dir)
            .if_present()
            .ignore("removing the hook's old state");
    }
}

fn file_name_for(id: &str) -> String {
    digest(id.as_bytes())
}

fn agent_name(event: &HookEvent) -> String {
    match &event.subagent {
        Some(id) => file_name_for(id),
        None => "main".into(),
    }
}

fn marker_name(event: &HookEvent) -> String {
    format!("{}-{}", file_name_for(&event.session), agent_name(event))
}

fn session_dir(event: &HookEvent) -> PathBuf {
    Path::new(SESSIONS).join(file_name_for(&event.session))
}

fn agent_link(event: &HookEvent) -> PathBuf {
    session_dir(event).join(agent_name(event))
}

fn snapshot_file(event: &HookEvent) -> PathBuf {
    agent_link(event).with_extension("snapshot")
}

fn news_dir(event: &HookEvent) -> PathBuf {
    session_dir(event).join("news")
}

fn ended_dir(event: &HookEvent) -> PathBuf {
    session_dir(event).join("ended")
}

fn live_dir(root: &Path) -> PathBuf {
    Path::new(LIVE).join(digest(of_path(root)))
}
