//! The validated name of a workspace or a project, which is safe as one component of a path.
//!
//! Other worktrees can have any name. `core::repo::name_of` gives the name of every worktree.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::core::repo::Main;
use crate::wording::shell_word;

const MAX_LENGTH: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns `None` if no workspace can have this name.
    pub(super) fn if_valid(name: &OsStr) -> Option<Self> {
        let text = name.to_str()?;
        is_valid(text).then(|| Self(text.to_owned()))
    }

    /// A project's default name, which comes from the directory of its main checkout.
    pub(super) fn of_project(main_checkout: &Path, main: &Main) -> Self {
        let is_bare = *main == Main::Bare;
        // A bare repository is often hidden in the directory that has the project's name.
        let directory = main_checkout
            .iter()
            .rfind(|name| !(is_bare && (*name == ".git" || *name == ".bare")))
            .unwrap_or_default()
            .to_string_lossy();

        let name = match directory.strip_suffix(".git") {
            Some(stem) if is_bare => made_safe(stem),
            _ => made_safe(&directory),
        };
        if name.is_empty() {
            Self("project".into())
        } else {
            Self(name)
        }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_valid(text) {
            return Ok(Self(text.to_owned()));
        }

        let rule = format!("a name is 1 to {MAX_LENGTH} letters, digits, _ and -");
        let safe = made_safe(text);
        if safe.is_empty() || !is_branch_name(text) {
            return Err(rule);
        }
        let branch = shell_word(text);
        Err(format!(
            "{rule}; for a workspace on that branch, write:  {safe} --branch {branch}"
        ))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

fn is_valid(text: &str) -> bool {
    (1..=MAX_LENGTH).contains(&text.len()) && text.chars().all(is_safe)
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The valid name that is nearest to `text`, or an empty string if nothing of it is left.
fn made_safe(text: &str) -> String {
    let safe: String = text
        .chars()
        .take(MAX_LENGTH)
        .map(|c| if is_safe(c) { c } else { '-' })
        .collect();
    safe.trim_matches('-').to_owned()
}

/// Whether `git branch` would take `text` as the name of a new branch.
pub(super) fn is_branch_name(text: &str) -> bool {
    let full_name = format!("refs/heads/{text}");
    let is_ref_name = gix::validate::reference::name(full_name.as_str().into()).is_ok();
    is_ref_name && !text.starts_with('-') && text != "HEAD" && text != "@"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_directory_gives_a_safe_project_name() {
        for (root, main, wanted) in [
            ("/src/my app.v2", Main::Unknown, "my-app-v2"),
            ("/src/app.git", Main::Bare, "app"),
            ("/src/app/.bare", Main::Bare, "app"),
            ("/src/.dotfiles", Main::Unknown, "dotfiles"),
            ("/src/日本", Main::Unknown, "project"),
            ("/", Main::Unknown, "project"),
        ] {
            assert_eq!(Name::of_project(Path::new(root), &main).as_str(), wanted);
        }
    }
}
