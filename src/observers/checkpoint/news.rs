//! Telling the agent and the user of the commands that took uncommitted work.
//!
//! A checkpoint that may yet be offered stays open here, which keeps pruning away from it.

use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::group::Group;
use crate::core::base::Ignore;
use crate::core::base::text::show;
use crate::core::repo::Checkout;
use crate::discover;
use crate::report::Time;
use crate::status::{LeftBehind, tip_of};
use crate::wording::{counted, shell_word, shortened};

const MAX_KEPT: usize = 16;
/// The summary has a line for each of this many commands, and counts the earlier ones.
const MAX_IN_SUMMARY: usize = 5;

pub struct News {
    checkout: Checkout,
    /// The directory in which the summary is read.
    started_in: Option<PathBuf>,
    /// The latest of the closed groups that may have taken work, oldest first.
    closed: Vec<Group>,
    /// How many groups before those took work.
    forgotten: usize,
    resets: Vec<HardReset>,
}

struct HardReset {
    /// The commit that HEAD was at.
    from: ObjectId,
    is_told: bool,
}

impl News {
    pub fn new(checkout: &Checkout) -> Self {
        Self {
            checkout: checkout.clone(),
            started_in: std::env::current_dir().ok(),
            closed: Vec::new(),
            forgotten: 0,
            resets: Vec::new(),
        }
    }

    pub fn add(&mut self, group: Group) {
        if self.closed.len() == MAX_KEPT {
            // Commands that took nothing in the end must not crowd out one that did.
            let root = &self.checkout.root;
            let mut groups = self.closed.iter();
            let harmless = groups.position(|group| group.work_taken(root) == 0);
            self.forgotten += usize::from(harmless.is_none());
            self.closed.remove(harmless.unwrap_or(0));
        }
        self.closed.push(group);
    }

    /// Call it while a `git reset --hard` has yet to move HEAD.
    pub fn note_hard_reset(&mut self) {
        let Some(Some(from)) = tip_of(&self.checkout).ignore("reading HEAD") else {
            return;
        };
        self.resets.retain(|known| known.from != from);
        if self.resets.len() == MAX_KEPT {
            self.resets.remove(0);
        }
        self.resets.push(HardReset {
            from,
            is_told: false,
        });
    }

    /// The lines that the agent has not had yet. `open` are the groups that are not closed.
    pub fn take_for_agent(&mut self, open: &mut [Group]) -> Vec<String> {
        let now = Time::now();
        let mut lines = Vec::new();
        for group in self.closed.iter_mut().chain(open) {
            if !group.is_told
                && let Some(line) = offer(group, &self.checkout.root, "", now)
            {
                group.is_told = true;
                lines.push(line);
            }
        }

        for reset in &mut self.resets {
            if !reset.is_told {
                reset.is_told = true;
                lines.extend(reset.describe(&self.checkout));
            }
        }
        lines
    }

    /// The lines for the summary, once all groups are closed.
    pub fn take_summary(&mut self) -> Vec<String> {
        let root = &self.checkout.root;
        let mut groups = std::mem::take(&mut self.closed);
        groups.retain(|group| group.work_taken(root) > 0);

        let surplus = groups.len().saturating_sub(MAX_IN_SUMMARY);
        let earlier = std::mem::take(&mut self.forgotten) + surplus;
        let mut lines = Vec::new();
        if earlier > 0 {
            lines.push(format!(
                "{} took uncommitted work too; to list them:  wtjail checkpoints {}",
                counted(earlier, "earlier command"),
                shell_word(&show(root))
            ));
        }

        let now = Time::now();
        for group in &mut groups[surplus..] {
            lines.extend(offer(group, root, &self.place_argument(), now));
        }
        for reset in std::mem::take(&mut self.resets) {
            lines.extend(reset.describe(&self.checkout));
        }
        lines
    }

    /// An id is enough anywhere in the repository. Elsewhere the command needs the worktree too.
    fn place_argument(&self) -> String {
        let here = self.started_in.as_deref().map(discover::find);
        match here {
            Some(Ok(here)) if here.repo.common == self.checkout.repo.common => String::new(),
            _ => format!(" {}", shell_word(&show(&self.checkout.root))),
        }
    }
}

impl HardReset {
    fn describe(&self, checkout: &Checkout) -> Option<String> {
        let left = LeftBehind::by_reset_from(checkout, self.from);
        Some(left.ignore("reading the reflog")??.to_string())
    }
}

/// Says what `group` took and how to bring it back, if it took any work.
fn offer(group: &mut Group, root: &Path, place_argument: &str, now: Time) -> Option<String> {
    let taken = group.work_taken(root);
    if taken == 0 {
        return None;
    }
    let marked = group.writer.mark_offered(now);
    marked.ignore("keeping a checkpoint from being pruned");

    let command = shortened(&group.command.line, 60);
    let files = counted(taken, "file");
    let id = group.writer.id();
    Some(format!(
        "`{command}` took uncommitted work in {files}; \
         to bring it back:  wtjail undo --to {id}{place_argument}"
    ))
}
