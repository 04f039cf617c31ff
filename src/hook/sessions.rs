//! What the hook remembers between events. Each event is a process of its own, and several may run at once.
//!
//! ```text
//! sessions/SESSION/AGENT            a symlink to the agent's worktree, or to `none`
//! sessions/SESSION/AGENT.snapshot   the meta-root when a subagent started
//! sessions/SESSION/news/AGENT       what its parent has yet to be told
//! sessions/SESSION/ended/AGENT      a symlink to a worktree that was made for it, once it has stopped
//! live/WORKTREE/SESSION-AGENT       a subagent is at work in that worktree
//! ```
//!
//! The names are digests, since ids are text from outside.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::bstr::ByteSlice;
use nix::unistd::geteuid;

use crate::agents::hooks::{HookEvent, Moment};
use crate::channel::protocol::JailInfo;
use crate::core::base::bytes::of_path;
use crate::core::base::files::{
    IfPresent, digest, is_draft_name, read_if_present, remove_tree, unique_name, write_atomically,
};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::CheckoutKind;
use crate::env::state_dir;

/// The format's version is in the directory's name.
const DIR: &str = "agents-v1";
const NOT_ISOLATED: &str = "none";
/// What an agent that was killed left behind goes after this long.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// The innermost linked worktree that holds `dir`. One that is broken still counts, so that its writes are denied.
pub fn worktree_around(dir: &Path) -> Option<PathBuf> {
    let dir = dir.ancestors().find_map(|dir| dir.canonicalize().ok())?;
    match crate::discover::find(&dir) {
        Ok(checkout) => (checkout.kind != CheckoutKind::Main).then_some(checkout.root),
        Err(_) => {
            let root = dir.ancestors().find(|dir| dir.join(".git").exists())?;
            read_if_present(&root.join(".git"), 1 << 20)
                .ok()??
                .contains_str("/worktrees/")
                .then(|| root.to_owned())
        }
    }
}

/// Where an agent started.
pub enum Isolation {
    /// In this linked worktree, which it may not leave.
    In(PathBuf),
    Free,
}

impl Isolation {
    fn at(dir: &Path) -> Self {
        worktree_around(dir).map_or(Self::Free, Self::In)
    }

    pub fn into_worktree(self) -> Option<PathBuf> {
        match self {
            Self::In(root) => Some(root),
            Self::Free => None,
        }
    }
}

pub struct Sessions {
    /// Where state may be. The first that can be written is used, and all are read.
    places: Vec<PathBuf>,
}

impl Sessions {
    pub fn new(jail: Option<&JailInfo>) -> Self {
        let places = match jail.and_then(|jail| jail.tmpdir.as_ref()) {
            // The dot keeps it from an agent's `rm -r $TMPDIR/*`.
            Some(tmpdir) => vec![tmpdir.as_path().join(".wtjail")],
            None => state_dir()
                .into_iter()
                .chain([std::env::temp_dir().join(format!("wtjail-state-{}", geteuid()))])
                .collect(),
        };
        Self { places }
    }

    /// `relative` in each place that is this user's own.
    fn existing<'a>(&'a self, relative: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.places
            .iter()
            .filter(|place| is_own(place))
            .map(move |place| place.join(DIR).join(relative))
    }

    fn write(&self, relative: &Path, write: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
        let attempt = |place: &PathBuf| {
            let (path, failed) = (place.join(DIR).join(relative), || {
                format!("cannot keep the hook's state in {}", show(place))
            });
            let make = |dir: &Path| DirBuilder::new().recursive(true).mode(0o700).create(dir);
            make(place)
                .and_then(|()| {
                    if is_own(place) {
                        Ok(())
                    } else {
                        Err(io::Error::other("it is another user's"))
                    }
                })
                .context(failed)?;
            retry(|| make(path.parent().unwrap_or(place)).and_then(|()| write(&path)))
                .context(failed)
        };
        let mut outcome = Ok(());
        for place in &self.places {
            match attempt(place) {
                Ok(()) => return Ok(()),
                failed => outcome = outcome.and(failed),
            }
        }
        outcome
    }

    fn recorded(&self, event: &HookEvent) -> Option<Isolation> {
        let target = self
            .existing(&record(event))
            .find_map(|link| link.read_link().ok())?;
        Some(if target.is_absolute() {
            Isolation::In(target)
        } else {
            Isolation::Free
        })
    }

    /// An agent with no start on record goes by where it is now.
    pub fn isolation(&self, event: &HookEvent) -> Isolation {
        self.recorded(event)
            .unwrap_or_else(|| Isolation::at(&event.cwd))
    }

    /// Records where an agent starts.
    pub fn start(&self, event: &HookEvent) -> Result<Isolation> {
        match self.recorded(event) {
            // These are no new start, and come with whatever directory the agent has drifted to.
            Some(known) if matches!(event.moment, Moment::SessionCompacted) => return Ok(known),
            Some(Isolation::In(root)) if event.subagent.is_some() && root.exists() => {
                return Ok(Isolation::In(root));
            }
            _ if event.subagent.is_none() => self.prune(),
            _ => {}
        }
        let isolation = Isolation::at(&event.cwd);
        self.record(event, &isolation).map(|()| isolation)
    }

    pub fn record(&self, event: &HookEvent, isolation: &Isolation) -> Result<()> {
        let target = match isolation {
            Isolation::In(root) => root,
            Isolation::Free => Path::new(NOT_ISOLATED),
        };
        self.write(&record(event), |path| {
            let draft = path.with_added_extension(unique_name());
            symlink(target, &draft).and_then(|()| fs::rename(&draft, path))
        })
    }

    pub fn keep_snapshot(&self, event: &HookEvent, content: &[u8]) -> Result<()> {
        self.write(&record(event).with_extension("snapshot"), |path| {
            write_atomically(path, 0o600, content)
        })
    }

    pub fn snapshot(&self, event: &HookEvent, limit: u64) -> Option<Vec<u8>> {
        self.existing(&record(event).with_extension("snapshot"))
            .find_map(|path| read_if_present(&path, limit).ok()?)
    }

    pub fn mark_live(&self, event: &HookEvent, root: &Path) -> Result<()> {
        self.write(&live(root).join(marker(event)), |path| {
            File::create(path).map(drop)
        })
    }

    pub fn unmark(&self, event: &HookEvent, root: &Path) {
        for dir in self.existing(&live(root)) {
            fs::remove_file(dir.join(marker(event)))
                .if_present()
                .ignore("removing a subagent's marker");
            remove_if_empty(&dir);
        }
    }

    pub fn has_live(&self) -> bool {
        self.existing("live".as_ref())
            .any(|dir| entries(&dir).next().is_some())
    }

    /// A name for the subagent that is at work in `root`.
    pub fn live_in(&self, root: &Path) -> Option<String> {
        self.existing(&live(root))
            .flat_map(|dir| entries(&dir))
            .filter_map(|marker| marker.file_name().map(show))
            .min()
    }

    pub fn mark_ended(&self, event: &HookEvent, root: &Path) -> Result<()> {
        self.write(
            &session(event)
                .join("ended")
                .join(name_of(event.subagent.as_deref())),
            |path| {
                fs::remove_file(path)
                    .if_present()
                    .and_then(|_| symlink(root, path))
            },
        )
    }

    /// The worktrees of the subagents that have stopped since this was last asked, and have not gone on.
    pub fn take_ended(&self, event: &HookEvent) -> Vec<PathBuf> {
        let ended = session(event).join("ended");
        let links = self.existing(&ended).flat_map(|dir| entries(&dir));
        let roots = links.filter_map(|link| {
            link.read_link()
                .ok()
                .filter(|_| fs::remove_file(&link).is_ok())
        });
        roots.filter(|root| self.live_in(root).is_none()).collect()
    }

    pub fn add_news(&self, event: &HookEvent, text: &str) -> Result<()> {
        self.write(
            &session(event)
                .join("news")
                .join(name_of(event.subagent.as_deref())),
            |path| write_atomically(path, 0o600, text.as_bytes()),
        )
    }

    /// The main agent gets all the news. A subagent gets only that of one which it has just waited for.
    pub fn take_news(&self, event: &HookEvent, awaited: Option<&str>) -> Vec<String> {
        let awaited = awaited.map(|id| name_of(Some(id)));
        let is_for_it = |path: &PathBuf| match (&event.subagent, path.file_name()) {
            (_, Some(name)) if is_draft_name(name) => false,
            (Some(_), name) => name.map(show) == awaited,
            (None, _) => true,
        };
        let news = session(event).join("news");
        let waiting = self
            .existing(&news)
            .flat_map(|dir| entries(&dir))
            .filter(is_for_it);
        // Of two events that read one item, only one can remove it.
        waiting
            .filter_map(|path| {
                fs::read(&path)
                    .ok()
                    .filter(|_| fs::remove_file(&path).is_ok())
            })
            .map(|text| from_bytes(&text))
            .collect()
    }

    pub fn end_session(&self, event: &HookEvent) {
        let own = name_of(Some(&event.session));
        self.existing(&session(event)).for_each(|dir| forget(&dir));
        self.drop_markers(|marker| {
            marker
                .file_name()
                .map(show)
                .is_some_and(|name| name.starts_with(&own))
        });
    }

    fn prune(&self) {
        let is_old = |path: &Path| {
            fs::metadata(path)
                .and_then(|found| found.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
        };
        self.existing("sessions".as_ref())
            .flat_map(|dir| entries(&dir))
            .filter(|dir| is_old(dir))
            .for_each(|dir| forget(&dir));
        self.drop_markers(is_old);
    }

    fn drop_markers(&self, is_done: impl Fn(&Path) -> bool) {
        for dir in self.existing("live".as_ref()).flat_map(|dir| entries(&dir)) {
            entries(&dir)
                .filter(|marker| is_done(marker))
                .for_each(|marker| forget(&marker));
            remove_if_empty(&dir);
        }
    }
}

/// The end of another subagent may remove a directory between its making and its use.
fn retry(attempt: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for _ in 0..2 {
        if attempt().is_ok() {
            return Ok(());
        }
    }
    attempt()
}

fn forget(path: &Path) {
    remove_tree(path).ignore("removing the hook's old state");
}

fn remove_if_empty(dir: &Path) {
    if entries(dir).next().is_none() {
        fs::remove_dir(dir)
            .if_present()
            .ignore("removing the hook's old state");
    }
}

fn is_own(dir: &Path) -> bool {
    fs::metadata(dir).is_ok_and(|found| found.uid() == geteuid().as_raw())
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn name_of(id: Option<&str>) -> String {
    id.map_or("main".into(), |id| digest(id.as_bytes()))
}

fn session(event: &HookEvent) -> PathBuf {
    Path::new("sessions").join(name_of(Some(&event.session)))
}

fn record(event: &HookEvent) -> PathBuf {
    session(event).join(name_of(event.subagent.as_deref()))
}

fn live(root: &Path) -> PathBuf {
    Path::new("live").join(digest(of_path(root)))
}

fn marker(event: &HookEvent) -> String {
    format!(
        "{}-{}",
        name_of(Some(&event.session)),
        name_of(event.subagent.as_deref())
    )
}
