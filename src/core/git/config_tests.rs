//! The review of the shared config, for a jail that owns whatever is named `mine`.

use super::fuzz::OwnsMine;
use super::*;

const BEFORE: &str = "[core]\nbare = false\n[remote \"origin\"]\nurl = /origin\n";

fn review_of(before: &str, after: &str) -> Result<Vec<ChangedRemote>, Reason> {
    review(before.as_bytes(), after.as_bytes(), &OwnsMine)
}

fn adding(text: &str) -> Result<Vec<ChangedRemote>, Reason> {
    review_of(BEFORE, &format!("{BEFORE}{text}\n"))
}

fn refused(key: &str) -> Result<Vec<ChangedRemote>, Reason> {
    Err(Reason::ConfigKey(key.into()))
}

#[test]
fn everyday_changes_are_admitted_and_claim_nothing() {
    for text in [
        "# a comment",
        "[branch \"mine\"]\nremote = origin\nmerge = refs/heads/main",
        "[branch \"mine\"]\nmergeOptions = --no-ff -Xours --strategy-option=ours",
        "[remote \"origin\"]\nfollowRemoteHEAD = warn",
        "[submodule \"s\"]\nurl = git@host.test:s\nactive = true\nupdate = rebase",
        "[lfs]\nrepositoryformatversion = 0",
        "[extensions]\nworktreeConfig = true",
        "[core]\nrepositoryformatversion = 1",
    ] {
        assert_eq!(adding(text), Ok(Vec::new()), "{text}");
    }
}

#[test]
fn a_key_that_may_run_a_program_is_refused() {
    for (text, key) in [
        ("[CORE]\nhooksPath = h", "core.hookspath"),
        ("[include]\npath = p", "include.path"),
        ("[alias]\na = b", "alias.a"),
        ("[filter \"f\"]\nclean = c", "filter.f.clean"),
        ("[remote \"n\"]\nuploadpack = p", "remote.n.uploadpack"),
        ("[remote \"n\"]\nurl = ext::p", "remote.n.url"),
        ("[remote \"n\"]\nurl = helper://p", "remote.n.url"),
        ("[branch \"mine\"]\nremote = -p", "branch.mine.remote"),
        ("[submodule \"s\"]\nupdate = !p", "submodule.s.update"),
    ] {
        assert_eq!(adding(text), refused(key));
    }

    for options in ["-s own", "-qs own", "--str=own", "'-s' own"] {
        let text = format!("[branch \"mine\"]\nmergeoptions = {options}");
        assert_eq!(adding(&text), refused("branch.mine.mergeoptions"));
    }
}

#[test]
fn what_is_somebody_elses_cannot_be_changed_or_removed() {
    let branch = adding("[branch \"main\"]\nrebase = true");
    assert_eq!(branch, refused("branch.main.rebase"));

    let remote = adding("[remote \"origin\"]\npushurl = /other");
    assert_eq!(remote, refused("remote.origin.pushurl"));

    let removal = review_of(BEFORE, "[core]\nbare = false\n");
    assert_eq!(removal, refused("remote.origin.url"));
}

#[test]
fn a_new_remote_fetches_only_into_its_own_tracking_refs() {
    let own = adding("[remote \"n\"]\nfetch = a:refs/remotes/n/a");
    let claimed = ChangedRemote {
        name: Bytes(b"n".into()),
        settings: Some(b"fetch=a:refs/remotes/n/a\n".into()),
    };
    assert_eq!(own, Ok(vec![claimed]));

    for destination in ["refs/heads/a", "refs/remotes/origin/a"] {
        let text = format!("[remote \"n\"]\nfetch = a:{destination}");
        assert_eq!(adding(&text), refused("remote.n.fetch"));
    }
}

#[test]
fn a_removed_remote_is_given_up() {
    let removal = review_of("[remote \"mine\"]\nurl = /a\n", "");
    let given_up = ChangedRemote {
        name: Bytes(b"mine".into()),
        settings: None,
    };
    assert_eq!(removal, Ok(vec![given_up]));
}

#[test]
fn the_order_of_one_keys_values_counts() {
    let before = "[core]\npager = a\npager = b\neditor = c\n";

    let other_key_moved = review_of(before, "[core]\neditor = c\npager = a\npager = b\n");
    assert_eq!(other_key_moved, Ok(Vec::new()));

    let swapped = review_of(before, "[core]\npager = b\npager = a\neditor = c\n");
    assert_eq!(swapped, refused("core.pager"));
}

#[test]
fn the_fuzz_sample_is_a_change_that_is_admitted() {
    let (before, after) = FUZZ_SAMPLE.split_once_str("\0").unwrap();
    let claimed = review(before, after, &OwnsMine).unwrap();
    assert_eq!(claimed.len(), 1);

    fuzz_review(FUZZ_SAMPLE);
}

#[test]
fn a_key_without_a_value_differs_from_one_with_an_empty_value() {
    let is_true = "[core]\n\tbare\n";
    let is_false = "[core]\n\tbare =\n";

    assert_eq!(review_of(is_false, is_true), refused("core.bare"));
    assert_eq!(review_of(is_true, is_false), refused("core.bare"));
    assert_eq!(review_of(is_false, "[core]\nbare \n"), refused("core.bare"));
    assert_eq!(
        review_of(is_true, "[core]\nbare=\"\"\n"),
        refused("core.bare")
    );
    assert_eq!(review_of(is_true, is_true), Ok(Vec::new()));
}
