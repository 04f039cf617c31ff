//! The name of a project or a workspace, which is safe as one component of a path.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::core::repo::Main;
use crate::wording::shell_word;

const MAX_LENGTH: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Name(String);

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn of_worktree(root: &Path) -> Option<Self> {
        root.file_name()?.to_str()?.parse().ok()
    }

    pub(super) fn of_project(meta_root: &Path, main: &Main) -> Self {
        let is_bare = *main == Main::Bare;
        // A bare repository is often hidden in the directory that has the project's name.
        let is_hidden = |name: &std::ffi::OsStr| is_bare && (name == ".git" || name == ".bare");
        let name = meta_root
            .iter()
            .rfind(|name| !is_hidden(name))
            .unwrap_or_default()
            .to_string_lossy();
        let name = name
            .strip_suffix(".git")
            .filter(|_| is_bare)
            .unwrap_or(&name);
        Self(
            Some(made_safe(name))
                .filter(|safe| !safe.is_empty())
                .unwrap_or_else(|| "project".into()),
        )
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if (1..=MAX_LENGTH).contains(&text.len()) && text.chars().all(is_safe) {
            return Ok(Self(text.to_owned()));
        }
        let (rule, safe) = (
            format!("a name is 1 to {MAX_LENGTH} letters, digits, _ and -"),
            made_safe(text),
        );
        if safe.is_empty() || !is_branch_name(text) {
            return Err(rule);
        }
        Err(format!(
            "{rule}; for a workspace on that branch, write:  {safe} --branch {}",
            shell_word(text)
        ))
    }
}

fn made_safe(text: &str) -> String {
    let safe: String = text
        .chars()
        .take(MAX_LENGTH)
        .map(|c| if is_safe(c) { c } else { '-' })
        .collect();
    safe.trim_matches('-').to_owned()
}

pub(super) fn is_branch_name(text: &str) -> bool {
    let is_valid =
        gix::validate::reference::name(format!("refs/heads/{text}").as_str().into()).is_ok();
    is_valid && !text.starts_with('-') && text != "HEAD" && text != "@"
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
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
