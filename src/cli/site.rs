//! Where a jail runs: its worktree, those of further repositories, and the folder around them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::args::PlaceArgs;
use super::here::{checkout_holding, current_dir, require_worktree};
use super::workspace::no_such_workspace;
use crate::assembly::check_span;
use crate::core::base::Result;
use crate::core::base::files::is_missing;
use crate::core::base::text::show;
use crate::core::repo::Checkout;
use crate::discover::{self, Folder};
use crate::env::with_home;
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::spec::{Span, SpannedWorktree, Spec};
use crate::state::remember_main_checkout;
use crate::workspace::{NameMatch, Notes, Workspaces};

pub struct Site {
    pub checkout: Checkout,
    pub further: Vec<Checkout>,
    pub folder: Option<PathBuf>,
}

impl Site {
    /// The site that the options choose. `program` is the one that is about to run, which the
    /// remedies name.
    pub fn of(place: &PlaceArgs, program: Option<&OsString>) -> Result<Self> {
        let dir = match &place.worktree {
            Some(path) => path_or_named(with_home(path))?,
            None => current_dir()?,
        };
        let mut site = Self::at(dir)?;
        require_worktree(&site.checkout, place.in_place, program)?;
        site.add(place)?;
        Ok(site)
    }

    /// The checkout that holds `dir`, or else the worktrees in it.
    pub fn at(dir: PathBuf) -> Result<Self> {
        if let Some(checkout) = discover::find_if_any(&dir)? {
            remember_main_checkout(&checkout);
            return Ok(Self::alone(checkout));
        }

        if let Some(Folder { path, worktrees }) = discover::folder_at(&dir)?
            && let Some((checkout, further)) = worktrees.split_first()
        {
            return Ok(Self {
                checkout: checkout.clone(),
                further: further.to_vec(),
                folder: Some(path),
            });
        }
        Err(discover::not_in_a_repository(&dir))
    }

    pub fn alone(checkout: Checkout) -> Self {
        Self {
            checkout,
            further: Vec::new(),
            folder: None,
        }
    }

    /// Adds the worktrees of `--with`. One that the site has already is passed over.
    pub fn add(&mut self, place: &PlaceArgs) -> Result<()> {
        for path in &place.with {
            let checkout = checkout_holding(path).map_err(|error| error.at("--with"))?;
            let is_known = self.checkouts().any(|own| own.root == checkout.root);
            if !is_known || checkout.admin().is_none() {
                self.further.push(checkout);
            }
        }
        check_span(&self.checkout, &self.further)
    }

    /// The folder, or else the first worktree.
    pub fn root(&self) -> &Path {
        self.folder.as_ref().unwrap_or(&self.checkout.root)
    }

    pub fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        [&self.checkout].into_iter().chain(&self.further)
    }

    /// The config of each repository, in their order.
    pub fn configs(&self) -> Result<Vec<Config>> {
        let load = |own: &Checkout| Config::load(Some(own.repo.main_checkout()));
        self.checkouts().map(load).collect()
    }

    /// All that a jail here may do, going by the options and the config files.
    pub fn spec(&self, selection: &Selection) -> Result<Spec> {
        let configs = self.configs()?;
        let mut spec = Spec::load_for_all(selection, &configs)?;
        self.extend(&mut spec, &configs);
        Ok(spec)
    }

    /// Gives `spec` this site's further worktrees and its folder, if it has any.
    pub fn extend(&self, spec: &mut Spec, configs: &[Config]) {
        if self.further.is_empty() && self.folder.is_none() {
            return;
        }
        let spanned = |(checkout, config): (&Checkout, &Config)| SpannedWorktree {
            root: checkout.root.as_path().into(),
            default_branch: config.workspace.default_branch.clone(),
            allowed_refs: config.allowed_refs.clone(),
            workspace_shares: config.workspace.shared_paths(),
        };
        spec.span = Span {
            worktrees: self.checkouts().zip(configs).map(spanned).collect(),
            folder: self.folder.as_deref().map(Into::into),
        };
    }
}

/// Where no such path exists, a single word is the name of one of this repository's worktrees.
fn path_or_named(path: PathBuf) -> Result<PathBuf> {
    let name = show(&path);
    if name.contains('/') || !is_missing(&path) {
        return Ok(path);
    }
    let Some(here) = discover::find_if_any(&current_dir()?)? else {
        return Ok(path);
    };

    let config = Config::load(Some(here.repo.main_checkout()))?;
    let workspaces = Workspaces::of(here.repo, config.workspace, Notes::Hidden)?;
    match workspaces.find(&name)? {
        NameMatch::Usable(checkout) => Ok(checkout.root),
        NameMatch::Unusable(roots) if roots.is_empty() => {
            Err(workspaces.not_found("path or worktree", &name))
        }
        NameMatch::Unusable(_) => Err(no_such_workspace(&name, "")),
    }
}
