//! Where Claude Code keeps its settings and its memory.

use std::path::{Path, PathBuf};

use crate::env::directory_or;

/// It cuts the name of a project's directory here, and adds a hash.
const MAX_PROJECT_NAME: usize = 200;

pub fn config_dir() -> Option<PathBuf> {
    directory_or("CLAUDE_CONFIG_DIR", ".claude")
}

pub fn users_settings() -> Option<PathBuf> {
    Some(config_dir()?.join("settings.json"))
}

pub fn local_settings(checkout: &Path) -> PathBuf {
    checkout.join(".claude/settings.local.json")
}

/// The files that a session which starts in `start` reads, strongest first.
pub fn settings_files(start: &Path, meta_root: &Path) -> Vec<PathBuf> {
    let of_project = [
        local_settings(meta_root),
        local_settings(start),
        start.join(".claude/settings.json"),
    ];
    of_project.into_iter().chain(users_settings()).collect()
}

/// Where a project's memory is, unless a setting moves it.
pub fn usual_memory_dir(meta_root: &Path) -> Option<PathBuf> {
    Some(
        config_dir()?
            .join("projects")
            .join(project_name(meta_root))
            .join("memory"),
    )
}

/// It names a project after the main checkout, counting in UTF-16.
fn project_name(meta_root: &Path) -> String {
    let units: Vec<_> = meta_root.to_string_lossy().encode_utf16().collect();
    let dash = |unit: &u16| {
        u8::try_from(*unit)
            .ok()
            .filter(u8::is_ascii_alphanumeric)
            .map_or('-', char::from)
    };
    let name: String = units.iter().take(MAX_PROJECT_NAME).map(dash).collect();
    if units.len() <= MAX_PROJECT_NAME {
        return name;
    }
    let hash = units.iter().fold(0_i32, |hash, &unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    let shifted = std::iter::successors(Some(hash.unsigned_abs()), |rest| {
        Some(rest / 36).filter(|rest| *rest > 0)
    });
    let digits: Vec<_> = shifted
        .filter_map(|rest| char::from_digit(rest % 36, 36))
        .collect();
    format!("{name}-{}", digits.iter().rev().collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_and_hashed() {
        let name =
            project_name(format!("/src/a-long/{}", vec!["ab".repeat(30); 4].join("/")).as_ref());
        assert_eq!((name.len(), &name[194..]), (207, "-ababa-7f4k2q"));
    }
}
