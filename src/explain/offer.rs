//! The grant that a hint offers: the narrowest with which the same attempt would work.

use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use crate::core::base::text::show;
use crate::core::broker::Wanted;
use crate::core::call::Op;
use crate::core::plan::{Access, Denial, Plan, file_of_companion};
use crate::env;
use crate::wording::shell_word;

/// Directories in the home directory that hold keys, or the files of many programs. No hint
/// suggests opening one.
const TOO_WIDE_IN_HOME: [&str; 10] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".config",
    ".cache",
    ".local",
    ".local/bin",
    ".local/share",
    ".local/state",
    "bin",
];
const TOO_WIDE: [&str; 4] = ["/tmp", "/var/tmp", "/etc", "/dev"];

/// The end of a hint. `running` names the jail, if there is one that `wtjail allow` can widen.
pub fn text(wanted: &Wanted, running: Option<&str>) -> String {
    let (at_launch, while_running, value) = match wanted {
        Wanted::Path(path) => ("--allow", "", show(path)),
        Wanted::Ref(name) => ("--allow-ref", "--ref ", name.clone()),
        Wanted::Host(host) => ("--allow-host", "--host ", host.clone()),
    };
    let value = shell_word(&value);

    let rerun = format!(", or run with {at_launch} {value}");
    match running.map(shell_word) {
        Some(name) => {
            format!(", or ask the user for `wtjail allow {name} {while_running}{value}`{rerun}")
        }
        None => rerun,
    }
}

/// The narrowest `--allow` with which `op` on `path` would work. Returns `None` if that would open
/// too much.
pub fn narrowest_grant(plan: &Plan, path: &Path, op: Option<&Op>) -> Option<PathBuf> {
    let grant = if let Some(file) = file_of_companion(path) {
        file
    } else if op.is_some_and(|op| has_random_name(op, path)) || path.is_symlink() {
        // The next try has another name; or `--allow` would follow the link. Either way, only the
        // directory helps.
        let is_protected_by_name = plan.classify(path) == Access::Denied(Denial::Protected)
            && plan.region_of(path) == Some(path);
        if is_protected_by_name {
            return None;
        }
        path.parent()?.to_owned()
    } else {
        let highest_missing = path
            .ancestors()
            .find(|path| path.parent().is_none_or(Path::exists));
        highest_missing?.to_owned()
    };

    (!is_too_wide(plan, &grant)).then_some(grant)
}

fn is_too_wide(plan: &Plan, dir: &Path) -> bool {
    if plan.holds_a_checkout(dir) || TOO_WIDE.iter().any(|wide| dir == Path::new(wide)) {
        return true;
    }
    let Some(home) = env::directory("HOME") else {
        return false;
    };

    let home = home.canonicalize().unwrap_or(home);
    home.starts_with(dir) || TOO_WIDE_IN_HOME.iter().any(|name| dir == home.join(name))
}

/// Whether the name looks made up for this one call, as `mkstemp` and `mkdtemp` make them.
fn has_random_name(op: &Op, path: &Path) -> bool {
    let is_exclusive = match op {
        Op::Open { flags, .. } => flags.contains(OFlag::O_EXCL),
        Op::Mkdir { mode } => mode & 0o077 == 0,
        _ => false,
    };
    let Some(name) = path.file_name().filter(|_| is_exclusive).map(show) else {
        return false;
    };

    let is_jumble =
        |word: &str| word.len() >= 6 && word.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase());
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    name.trim_start_matches('.').starts_with("tmp") || words.any(is_jumble)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exclusive_create_with_a_jumbled_name_is_random() {
        let exclusive = Op::Open {
            flags: OFlag::O_CREAT | OFlag::O_EXCL,
            mode: 0o600,
        };
        let plain = Op::Open {
            flags: OFlag::O_CREAT,
            mode: 0o600,
        };

        assert!(has_random_name(&exclusive, Path::new("/a/sedAb12Cd")));
        assert!(!has_random_name(&exclusive, Path::new("/a/settings.json")));
        assert!(!has_random_name(&plain, Path::new("/a/sedAb12Cd")));
    }

    #[test]
    fn wtjail_allow_is_offered_only_for_a_running_jail() {
        let wanted = Wanted::Ref("refs/heads/a b".into());

        assert_eq!(
            text(&wanted, None),
            ", or run with --allow-ref 'refs/heads/a b'"
        );
        assert!(text(&wanted, Some("job")).contains("`wtjail allow job --ref 'refs/heads/a b'`"));
    }
}
