//! Making a workspace, and making one whole again.

use std::ffi::OsString;
use std::fs::{self};
use std::path::Path;

use super::git::{FreshWorktree, WrittenWorktree, git, output};
use super::name::{Name, is_branch_name};
use super::record::{Base, Stage, WorkspaceRecord};
use super::workspaces::{Occupant, Workspaces};
use super::{fetch, share};
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::{remove_tree, write_atomically};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::spec::Spec;
use crate::status::is_emptied;
use crate::supervise::Deadline;
use crate::wording::warn;

/// An index that someone began with `git add`, after the checkout was killed, lacks the commit's other files.
const STAGE_MISSING: &str = "git diff-index --cached --diff-filter=D --name-only -z HEAD \
    | xargs -0 -r git --literal-pathspecs reset -q HEAD --";
const WRITE_MISSING: &str = "git ls-files -z --deleted | git checkout-index -z --stdin -u";

/// Where a workspace's branch starts.
pub struct Start {
    /// As the user wrote it. The default is origin's default branch.
    pub base: Option<String>,
    /// The default is the workspace's name.
    pub branch: Option<String>,
    pub fetches: bool,
}

/// What to do when the name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Refuse,
    /// Use it, after restoring it if need be.
    Reuse,
    /// The same, and if all its files have been deleted, bring back the tracked ones.
    Restore,
}

/// What has been made so far, for undoing it.
#[derive(Default)]
struct Made {
    branch_at: Option<String>,
    is_fresh: bool,
}

impl Workspaces {
    /// `spec` is that of the jails of hooks and `post_create` commands.
    pub fn create(
        &self,
        name: &Name,
        start: &Start,
        existing: Existing,
        spec: &Spec,
    ) -> Result<Checkout> {
        let checkout = self.make_or_reuse(name, start, existing, spec)?;
        if !self.quiet {
            self.surprises(&checkout)
                .ignore("comparing the branch")
                .into_iter()
                .flatten()
                .for_each(warn);
        }
        Ok(checkout)
    }

    fn make_or_reuse(
        &self,
        name: &Name,
        start: &Start,
        existing: Existing,
        spec: &Spec,
    ) -> Result<Checkout> {
        let entries = share::entries(&self.settings)?;
        let deadline = Deadline::for_step("making the workspace", spec.timeout)?;
        let _exclusive = self.lock(name)?;
        let (earlier, path) = (
            WorkspaceRecord::read(&self.repo, name)?,
            self.path_of(name)?,
        );
        let stage = earlier.as_ref().and_then(|record| record.stage);
        match (self.find(name)?, existing) {
            (Some(checkout), Existing::Reuse) => return self.reuse(checkout, start),
            (Some(checkout), Existing::Restore) => {
                let checkout = self.reuse(checkout, start)?;
                drop(deadline);
                if is_emptied(&checkout)? {
                    let written = WrittenWorktree {
                        root: &checkout.root,
                        spec,
                    }
                    .run(&[
                        "sh",
                        "-c",
                        &format!("{STAGE_MISSING} && {WRITE_MISSING}"),
                    ]);
                    written.map_err(|error| error.at("cannot bring back the missing files"))?;
                }
                return Ok(checkout);
            }
            (Some(_), Existing::Refuse) => {
                return Err(Error::repository(format!(
                    "the workspace {name} already exists, at {}",
                    show(&path)
                ))
                .remedy(format!("run in it:  wtjail --new {name} -- COMMAND")));
            }
            (None, Existing::Refuse)
                if stage.is_none() && (has_content(&path) || self.admin_of(&path)?.is_some()) =>
            {
                return Err(Error::repository(format!(
                    "the name {name} is taken by a damaged or deleted workspace, at {}",
                    show(&path)
                ))
                .remedy(format!("bring it back:  wtjail restore {name}"))
                .remedy(format!("or clear it:    wtjail remove {name}")));
            }
            _ => {}
        }
        if let Some(killed) = earlier.as_ref().filter(|_| stage == Some(Stage::Checkout)) {
            self.release_locks(killed, &path)?;
            if self.is_blank(&path)? {
                self.discard(&path)?;
            }
        }
        // Making it on another branch would replace its admin dir, which may hold work by now.
        if let Some(unfinished) = self.checkout_at(&path) {
            self.reuse(unfinished, start)?;
        }
        if start.fetches
            && let Err(error) = self.with_progress("fetching origin", || fetch::origin(&self.repo))
        {
            self.note(format!("{}; going on with what is here", error.message));
        }
        let remembered = earlier
            .clone()
            .filter(|_| existing != Existing::Refuse || stage.is_some());
        let mut record = self.plan(name, &path, start, remembered)?;
        record.stage = stage;
        self.note_where_branch_is_from(&mut record, earlier.as_ref())?;
        let mut made = Made::default();
        let finished = self
            .check_out(name, &mut record, &mut made, spec)
            .and_then(|checkout| {
                self.share(&checkout, &entries)?;
                // Each set-up command has the whole timeout to itself.
                drop(deadline);
                self.run_set_up(&checkout, spec)?;
                record.stage = None;
                record.write(&self.repo, name).map(|()| checkout)
            });
        finished.inspect_err(|_| self.undo(name, &record, &made, earlier))
    }

    fn reuse(&self, checkout: Checkout, start: &Start) -> Result<Checkout> {
        let now = checkout
            .git_dir()
            .map(|git_dir| self.repo.branch_at(git_dir))
            .transpose()?
            .flatten();
        match &start.branch {
            Some(wanted) if now.as_deref() != Some(format!("refs/heads/{wanted}").as_bytes()) => {
                Err(Error::repository(format!(
                    "the workspace at {} exists, and is not on --branch {wanted}",
                    show(&checkout.root)
                ))
                .remedy("choose another name for the workspace, or leave --branch out"))
            }
            _ => Ok(checkout),
        }
    }

    fn plan(
        &self,
        name: &Name,
        path: &Path,
        start: &Start,
        remembered: Option<WorkspaceRecord>,
    ) -> Result<WorkspaceRecord> {
        let was_on = self
            .admin_of(path)?
            .and_then(|admin| self.repo.branch_at(&admin).ok()?);
        let was_on = was_on
            .and_then(|name| String::from_utf8(name.strip_prefix(b"refs/heads/")?.to_vec()).ok());
        let (old_branch, old_base) =
            remembered.map_or((None, None), |record| (Some(record.branch), record.base));
        let branch = start
            .branch
            .clone()
            .or(was_on)
            .or(old_branch)
            .unwrap_or_else(|| name.to_string());
        if !is_branch_name(&branch) {
            return Err(
                Error::usage(format!("`{branch}` is not a valid name for a branch"))
                    .remedy("choose another with --branch"),
            );
        }
        let base = start
            .base
            .as_deref()
            .map(|written| self.resolve_base(written))
            .transpose()?;
        Ok(WorkspaceRecord::new(path.into(), branch, base.or(old_base)))
    }

    fn resolve_base(&self, written: &str) -> Result<Base> {
        let parse = |option: &str, revision: &str| {
            output(git(&self.repo)?.args([
                "rev-parse",
                "--verify",
                option,
                "--end-of-options",
                revision,
            ]))
        };
        let commit = parse("--quiet", &format!("{written}^{{commit}}"));
        let commit = commit.map_err(|_| {
            Error::usage(format!("--base `{written}` names no commit"))
                .remedy("give a branch, a tag or a commit")
        })?;
        let reference = parse("--symbolic-full-name", written)
            .ok()
            .filter(|name| name.starts_with(b"refs/"));
        Ok(Base {
            reference: reference.map(Bytes),
            commit: from_bytes(&commit),
        })
    }

    fn start_point(&self, record: &WorkspaceRecord) -> Result<String> {
        let refs = &self.repo.refs;
        if let Some(base) = &record.base {
            let now = base
                .reference
                .as_ref()
                .map(|name| refs.id_of(name))
                .transpose()?
                .flatten();
            return Ok(now.map_or(base.commit.clone(), |id| format!("{id}^{{commit}}")));
        }
        let configured = self.settings.default_branch.as_deref();
        let mut tips = Vec::new();
        if let Some(branch) = self.repo.default_branch(configured)? {
            for space in ["refs/remotes/origin/", "refs/heads/"] {
                tips.extend(refs.id_of(&[space.as_bytes(), &branch].concat())?);
            }
        }
        if configured.is_none() {
            tips.extend(refs.head_id(&self.repo.common)?);
        }
        tips.first()
            .map(ToString::to_string)
            .ok_or_else(|| match configured {
                Some(branch) => Error::config(format!(
                    "workspace.default_branch `{branch}` is no branch, here or on origin"
                )),
                None => Error::repository("the repository has no commit to start from")
                    .remedy("make a first commit"),
            })
    }

    fn check_out(
        &self,
        name: &Name,
        record: &mut WorkspaceRecord,
        made: &mut Made,
        spec: &Spec,
    ) -> Result<Checkout> {
        let failed = |path: &Path| format!("cannot make {}", show(path));
        let turn = self.turn_to_add()?;
        let path = self.path_of(name)?;
        if path.symlink_metadata().is_ok_and(|found| !found.is_dir())
            || path.join(".git").is_dir()
            || self.occupant(&path) == Occupant::OtherRepository
        {
            return Err(Error::repository(format!(
                "{} is in the way, and is no workspace of this repository",
                show(&path)
            ))
            .remedy("move it, or choose another name"));
        }
        let admin = self
            .admin_of(&path)?
            .filter(|admin| self.is_usable(admin, record));
        let resumes = record.stage == Some(Stage::Checkout);
        made.is_fresh = !has_content(&path) && admin.is_none();
        record.path = path.as_path().into();
        record.stage = Some(if made.is_fresh || resumes {
            Stage::Checkout
        } else {
            Stage::Setup
        });
        record.write(&self.repo, name)?;
        let fresh = match admin {
            // Its HEAD, its index and its submodules may hold work that is nowhere else.
            Some(admin) => {
                fs::create_dir_all(&path)
                    .and_then(|()| link(&path, &admin))
                    .context(|| failed(&path))?;
                None
            }
            None => self.add_entry(&path, record, made)?,
        };
        drop(turn);
        let checkout = self
            .checkout_at(&path)
            .ok_or_else(|| Error::repository(failed(&path)))?;
        if let Some(fresh) = fresh {
            self.with_progress("checking out", || fresh.check_out())?;
        } else {
            let mut steps = Vec::new();
            if !checkout
                .admin()
                .is_some_and(|admin| admin.join("index").exists())
            {
                steps.push("git read-tree HEAD");
            } else if resumes {
                steps.push(STAGE_MISSING);
            }
            steps.extend([r#"rm -f -- "$@""#, WRITE_MISSING]);
            let mut command = ["sh", "-c", &steps.join(" && "), "sh"]
                .map(OsString::from)
                .to_vec();
            if resumes {
                command.extend(self.half_written(&path)?.into_iter().map(OsString::from));
            }
            WrittenWorktree { root: &path, spec }
                .run(&command)
                .map_err(|error| error.at("cannot bring back the missing files"))?;
        }
        record.stage = Some(Stage::Setup);
        record.write(&self.repo, name)?;
        Ok(checkout)
    }

    /// Whether an admin dir that outlived its link can be used as it is.
    fn is_usable(&self, admin: &Path, record: &WorkspaceRecord) -> bool {
        let wanted = format!("refs/heads/{}", record.branch);
        self.repo
            .refs
            .head_id(admin)
            .is_ok_and(|head| head.is_some())
            && self
                .repo
                .branch_at(admin)
                .is_ok_and(|branch| branch.is_none_or(|branch| *branch == *wanted.as_bytes()))
    }

    /// Registers `path` as a worktree on the record's branch, and writes no file but `.git`.
    /// It is fresh only if the directory was empty.
    fn add_entry(
        &self,
        path: &Path,
        record: &WorkspaceRecord,
        made: &mut Made,
    ) -> Result<Option<FreshWorktree>> {
        self.admin_of(path)?
            .iter()
            .try_for_each(|stale| self.remove_admin(stale))?;
        if self
            .repo
            .refs
            .get(format!("refs/heads/{}", record.branch).as_bytes())?
            .is_none()
        {
            self.make_branch(&record.branch, &self.start_point(record)?)?;
            made.branch_at = self
                .repo
                .refs
                .id_of(format!("refs/heads/{}", record.branch).as_bytes())?
                .map(|id| id.to_string());
        }
        let add = |at: &Path| FreshWorktree::add(&self.repo, at, &record.branch);
        if made.is_fresh {
            return add(path).map(Some);
        }
        // Git adds a worktree only in an empty directory, so one is made beside it and its link is moved over.
        let beside = path.with_file_name(format!(
            ".{}.restoring",
            show(path.file_name().unwrap_or_default())
        ));
        let temporary = beside.join(path.file_name().unwrap_or_default());
        self.discard(&temporary)?;
        let linked = add(&temporary).and_then(|_| {
            let admin = self
                .admin_of(&temporary)?
                .ok_or_else(|| Error::repository("git made no worktree"))?;
            link(path, &admin).context(|| format!("cannot link {}", show(path)))
        });
        remove_tree(&beside).ignore("removing the temporary worktree");
        linked.map(|()| None)
    }

    /// Only git can tell for sure, in a jail. What a condition includes can differ between worktrees.
    fn may_have_checkout_hook(&self) -> Result<bool> {
        let repo = self.repo.open()?;
        let config = repo.config_snapshot();
        Ok(config.string("core.hooksPath").is_some()
            || ["hook", "includeIf"]
                .iter()
                .any(|name| config.plumbing().sections_by_name(name).is_some())
            || self.repo.common.join("hooks/post-checkout").exists())
    }

    pub(super) fn run_set_up(&self, checkout: &Checkout, spec: &Spec) -> Result<()> {
        let worktree = WrittenWorktree {
            root: &checkout.root,
            spec,
        };
        if self.may_have_checkout_hook()? {
            let none = self.repo.refs.hash.null();
            let head = checkout
                .git_dir()
                .map(|git_dir| self.repo.refs.head_id(git_dir))
                .transpose()?
                .flatten()
                .unwrap_or(none);
            let hook = [
                "git",
                "hook",
                "run",
                "--ignore-missing",
                "post-checkout",
                "--",
                &none.to_string(),
                &head.to_string(),
                "1",
            ];
            worktree
                .run(&hook)
                .map_err(|error| error.at("the post-checkout hook failed"))?;
        }
        for command in self.settings.post_create.iter().flatten() {
            if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                self.note(format!("running {command}"));
            }
            worktree
                .run(&["sh", "-c", command])
                .map_err(|error| error.at(format!("post_create `{command}` failed")))?;
        }
        Ok(())
    }

    /// Takes back a failed making. A directory that had files before stays, to be finished by the next try.
    fn undo(
        &self,
        name: &Name,
        record: &WorkspaceRecord,
        made: &Made,
        earlier: Option<WorkspaceRecord>,
    ) {
        if !made.is_fresh || self.discard(record.path.as_path()).is_err() {
            return;
        }
        if made.branch_at.is_some() {
            git(&self.repo)
                .and_then(|mut git| {
                    output(
                        git.args(["update-ref", "-d"])
                            .arg(format!("refs/heads/{}", record.branch)),
                    )
                })
                .ignore("deleting the new branch");
        }
        match earlier.filter(|earlier| earlier.stage.is_none()) {
            Some(earlier) => drop(
                earlier
                    .write(&self.repo, name)
                    .ignore("putting the record back"),
            ),
            None => {
                drop(WorkspaceRecord::forget(&self.repo, name).ignore("forgetting the workspace"))
            }
        }
    }
}

fn has_content(path: &Path) -> bool {
    fs::read_dir(path).map_or_else(
        |_| path.symlink_metadata().is_ok(),
        |mut entries| entries.next().is_some(),
    )
}

/// Writes the files that tie `root` and `admin` together.
fn link(root: &Path, admin: &Path) -> std::io::Result<()> {
    let dot_git = root.join(".git");
    write_atomically(&admin.join("commondir"), 0o644, b"../..\n")?;
    write_atomically(
        &admin.join("gitdir"),
        0o644,
        &[of_path(&dot_git), b"\n"].concat(),
    )?;
    write_atomically(
        &dot_git,
        0o644,
        &[b"gitdir: ", of_path(admin), b"\n"].concat(),
    )
}
