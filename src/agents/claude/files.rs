//! Where Claude Code keeps its settings and its memory. These names have to match its own.

use std::path::{Path, PathBuf};

use crate::env::directory_or;

/// Claude Code cuts the name of a project's directory at this length, and adds a hash.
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
pub fn settings_files(start: &Path, main_checkout: &Path) -> Vec<PathBuf> {
    let mut files = vec![
        local_settings(main_checkout),
        local_settings(start),
        start.join(".claude/settings.json"),
    ];
    files.extend(users_settings());
    files
}

/// Where a project's memory is, unless a setting moves it.
pub fn default_memory_dir(main_checkout: &Path) -> Option<PathBuf> {
    let projects = config_dir()?.join("projects");
    Some(projects.join(project_name(main_checkout)).join("memory"))
}

/// Claude Code names a project after its main checkout. Like all JavaScript, it counts in UTF-16.
fn project_name(main_checkout: &Path) -> String {
    let units: Vec<_> = main_checkout.to_string_lossy().encode_utf16().collect();
    let first_units = units.iter().copied().take(MAX_PROJECT_NAME);
    let name: String = first_units.map(alphanumeric_or_dash).collect();
    if units.len() <= MAX_PROJECT_NAME {
        return name;
    }

    let mut hash = 0_i32;
    for unit in units {
        hash = hash.wrapping_mul(31).wrapping_add(unit.into());
    }
    format!("{name}-{}", in_base_36(hash.unsigned_abs()))
}

fn alphanumeric_or_dash(unit: u16) -> char {
    match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '-',
    }
}

fn in_base_36(mut number: u32) -> String {
    let mut digits = Vec::new();
    loop {
        digits.extend(char::from_digit(number % 36, 36));
        number /= 36;
        if number == 0 {
            return digits.into_iter().rev().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_and_hashed() {
        let path = format!("/src/a-long/{}", vec!["ab".repeat(30); 4].join("/"));
        let name = project_name(path.as_ref());

        assert_eq!(name.len(), 207);
        assert_eq!(&name[194..], "-ababa-7f4k2q");
    }
}
