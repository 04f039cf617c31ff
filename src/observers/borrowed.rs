//! Finding out whether a jail's environment runs another checkout's code in place of its own.
//!
//! Tests would then pass or fail whatever the agent does. The places to look are in
//! `policies/environments.toml`. This only adds a note, so what cannot be read is passed over.

use std::env::{split_paths, var_os};
use std::fs;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use serde::Deserialize;

use crate::core::base::bytes::as_path;
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::repo::Checkout;
use crate::discover;
use crate::env::{directory, with_home};
use crate::policy::builtin;

const MAX_POINTER_FILE: u64 = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnvironmentPlaces {
    search_paths: Vec<String>,
    python: PythonPlaces,
    links: LinkPlaces,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PythonPlaces {
    variables: Vec<String>,
    directories: Vec<String>,
    programs: Vec<String>,
    packages: Vec<String>,
    pointers: Vec<String>,
    scripts: String,
    origins: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkPlaces {
    directories: Vec<String>,
}

/// Something in the environment that leads to code.
struct Lead {
    /// What it is, for the note.
    through: String,
    to: PathBuf,
}

/// A sentence on the first such code that this process's environment leads to, if there is any.
pub fn borrowed_code(checkout: &Checkout) -> Option<String> {
    let places = EnvironmentPlaces::read().ignore("reading the list of environments")?;

    let mut leads = places.python.editable_installs(&checkout.root);
    for name in &places.search_paths {
        let value = var_os(name).unwrap_or_default();
        leads.extend(split_paths(&value).map(|dir| Lead {
            through: format!("${name}"),
            to: checkout.root.join(dir),
        }));
    }
    for name in &places.links.directories {
        add_links(&checkout.root.join(name), &places.links, &mut leads);
    }

    let mut leads = leads.into_iter();
    leads.find_map(|lead| {
        let code = lead.to.canonicalize().ok()?;
        (!places.links.holds(&code) && is_in_other_checkout(&code, checkout)).then(|| {
            format!(
                "{} leads to {}, so programs here run another checkout's code and not this \
                 worktree's; give the worktree an install of its own",
                lead.through,
                show(code)
            )
        })
    })
}

/// The files of a virtual environment that may name it, or a project's source, by its path.
pub fn files_with_own_paths(environment: &Path) -> Result<Vec<PathBuf>> {
    let python = EnvironmentPlaces::read()?.python;
    let scripts = environment.join(&python.scripts);
    let mut files: Vec<_> = listing(&scripts).map(|entry| entry.path()).collect();

    for dir in python.package_directories(environment) {
        for entry in listing(&dir) {
            let origin = entry.path().join(&python.origins);
            if glob::any_matches(&python.pointers, entry.file_name().as_encoded_bytes()) {
                files.push(entry.path());
            } else if origin.exists() {
                files.push(origin);
            }
        }
    }
    Ok(files)
}

impl EnvironmentPlaces {
    fn read() -> Result<Self> {
        toml::from_str(builtin::ENVIRONMENTS).context(|| "the list of environments is damaged")
    }
}

fn is_in_other_checkout(code: &Path, own: &Checkout) -> bool {
    let is_installed = code.iter().any(|name| name == "site-packages");
    if is_installed || code.starts_with(&own.root) {
        return false;
    }
    discover::find(code.parent().filter(|_| code.is_file()).unwrap_or(code))
        .is_ok_and(|other| other.repo.common == own.repo.common && other.root != own.root)
}

impl PythonPlaces {
    fn editable_installs(&self, root: &Path) -> Vec<Lead> {
        let mut leads = Vec::new();
        for environment in self.environments(root) {
            for dir in self.package_directories(&environment) {
                for entry in listing(&dir) {
                    if glob::any_matches(&self.pointers, entry.file_name().as_encoded_bytes()) {
                        add_paths_in(&entry.path(), &mut leads);
                    }
                }
            }
        }
        leads
    }

    fn environments(&self, root: &Path) -> Vec<PathBuf> {
        let mut found: Vec<_> = self
            .variables
            .iter()
            .flat_map(|name| directory(name))
            .collect();
        found.extend(self.directories.iter().map(|name| root.join(name)));

        let search_path = var_os("PATH").unwrap_or_default();
        let has_python = |dir: &PathBuf| self.programs.iter().any(|name| dir.join(name).exists());
        if let Some(programs) = split_paths(&search_path).find(has_python)
            && let Some(prefix) = programs.parent()
        {
            // Outside a virtual environment, Python also takes the user's own packages.
            if !prefix.join("pyvenv.cfg").exists() {
                found.push(with_home(Path::new("~/.local")));
            }
            found.push(prefix.to_owned());
        }
        found.sort();
        found.dedup();
        found
    }

    fn package_directories(&self, environment: &Path) -> Vec<PathBuf> {
        let mut dirs = Vec::new();
        for (before, after) in self.packages.iter().flat_map(|at| at.split_once("/*/")) {
            for entry in listing(&environment.join(before)) {
                if entry.file_name().as_encoded_bytes().starts_with(b"python") {
                    dirs.push(entry.path().join(after));
                }
            }
        }
        dirs
    }
}

impl LinkPlaces {
    /// Whether `path` is a package that was installed, which several checkouts may well share.
    fn holds(&self, path: &Path) -> bool {
        let mut names = path.iter();
        names.any(|name| self.directories.iter().any(|dir| name == dir.as_str()))
    }
}

/// Adds the paths that `file` has on a line of their own, or in quotes.
fn add_paths_in(file: &Path, leads: &mut Vec<Lead>) {
    let Ok(Some(content)) = read_if_present(file, MAX_POINTER_FILE) else {
        return;
    };
    for part in content.split(|byte| b"\n'\"".contains(byte)) {
        let part = part.trim();
        if part.starts_with(b"/") || part.starts_with(b"../") {
            // setuptools names a single module without its extension.
            let path = file.with_file_name("").join(as_path(part));
            leads.extend([path.with_added_extension("py"), path].map(|to| Lead {
                through: format!("the editable install {}", show(file)),
                to,
            }));
        }
    }
}

/// Adds the links among the packages in `dir`, and in its scopes.
fn add_links(dir: &Path, places: &LinkPlaces, leads: &mut Vec<Lead>) {
    for entry in listing(dir) {
        let (Ok(kind), path) = (entry.file_type(), entry.path()) else {
            continue;
        };
        if kind.is_dir() && entry.file_name().as_encoded_bytes().starts_with(b"@") {
            add_links(&path, places, leads);
        } else if kind.is_symlink() && path.read_link().is_ok_and(|to| !places.holds(&to)) {
            leads.push(Lead {
                through: format!("the link {}", show(&path)),
                to: path,
            });
        }
    }
}

fn listing(dir: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}
