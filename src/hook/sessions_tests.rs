//! Tests of what the hook remembers from one event to the next.

use std::fs::{self, File};
use std::time::SystemTime;

use super::fixture_for_tests::{HookScene, event};
use super::isolation::Isolation;
use crate::agents::hooks::Moment;

#[test]
fn an_agent_is_isolated_where_it_started_and_not_where_it_is() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    sessions
        .start(&event(Moment::SessionStart, None, &scene.main))
        .unwrap();
    sessions
        .start(&event(Moment::SubagentStart, Some("one"), &scene.worktree))
        .unwrap();
    let in_worktree = Isolation::In(scene.worktree.clone());

    let subagent_in_main = event(Moment::Other, Some("one"), &scene.main);
    assert_eq!(sessions.isolation(&subagent_in_main).unwrap(), in_worktree);

    let parent_in_worktree = event(Moment::Other, None, &scene.worktree);
    assert_eq!(
        sessions.isolation(&parent_in_worktree).unwrap(),
        Isolation::Free
    );

    let never_started = event(Moment::Other, Some("two"), &scene.worktree);
    assert_eq!(sessions.isolation(&never_started).unwrap(), in_worktree);
}

#[test]
fn only_a_new_start_changes_an_agents_isolation() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    sessions
        .start(&event(Moment::SessionStart, None, &scene.worktree))
        .unwrap();
    sessions
        .start(&event(Moment::SubagentStart, Some("one"), &scene.worktree))
        .unwrap();
    let in_worktree = Isolation::In(scene.worktree.clone());

    let compacted = event(Moment::SessionCompacted, None, &scene.main);
    assert_eq!(sessions.start(&compacted).unwrap(), in_worktree);

    let resumed = event(Moment::SubagentStart, Some("one"), &scene.main);
    assert_eq!(sessions.start(&resumed).unwrap(), in_worktree);

    let restarted = event(Moment::SessionStart, None, &scene.main);
    assert_eq!(sessions.start(&restarted).unwrap(), Isolation::Free);
}

#[test]
fn an_unreadable_record_does_not_set_an_agent_free() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    sessions
        .start(&event(Moment::SubagentStart, Some("one"), &scene.worktree))
        .unwrap();

    let link = scene.subagent_link("one");
    fs::remove_file(&link).unwrap();
    fs::write(&link, "no symlink").unwrap();

    let in_main = event(Moment::Other, Some("one"), &scene.main);
    assert!(sessions.isolation(&in_main).is_err());
}

#[test]
fn news_is_told_once_and_only_to_a_parent() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    let of = |subagent| event(Moment::Other, subagent, &scene.main);
    sessions.add_news(&of(Some("one")), "of one").unwrap();
    sessions.add_news(&of(Some("two")), "of two").unwrap();

    assert!(sessions.take_news(&of(Some("three")), None).is_empty());
    assert_eq!(
        sessions.take_news(&of(Some("three")), Some("two")),
        ["of two"]
    );
    assert_eq!(sessions.take_news(&of(None), None), ["of one"]);
    assert!(sessions.take_news(&of(None), None).is_empty());
}

#[test]
fn a_worktree_has_ended_only_if_nobody_works_there_again() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    let root = scene.worktree.as_path();
    let subagent = event(Moment::Other, Some("one"), root);

    sessions.mark_ended(&subagent, root).unwrap();
    sessions.mark_live(&subagent, root).unwrap();
    assert!(sessions.take_ended(&subagent).is_empty());

    sessions.unmark_live(&subagent, root);
    sessions.mark_ended(&subagent, root).unwrap();
    assert_eq!(sessions.take_ended(&subagent), [root]);
    assert!(sessions.take_ended(&subagent).is_empty());
}

#[test]
fn the_end_of_a_session_clears_only_its_own_markers() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    let own = event(Moment::Other, Some("one"), &scene.worktree);
    let mut other = event(Moment::Other, Some("one"), &scene.worktree);
    other.session = "another".into();
    sessions.mark_live(&own, &scene.worktree).unwrap();
    sessions.mark_live(&other, &scene.worktree).unwrap();

    sessions.end_session(&own);
    assert!(sessions.live_in(&scene.worktree).unwrap().is_some());

    sessions.end_session(&other);
    assert!(!sessions.may_have_live());
}

#[test]
fn a_new_session_removes_the_state_of_old_ones() {
    let scene = HookScene::new();
    let sessions = scene.sessions();
    let old = scene.state_dir().join("sessions/old");
    let recent = scene.state_dir().join("sessions/recent");
    fs::create_dir_all(&old).unwrap();
    fs::create_dir_all(&recent).unwrap();
    File::open(&old)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    sessions
        .start(&event(Moment::SessionStart, None, &scene.main))
        .unwrap();

    assert!(!old.exists());
    assert!(recent.exists());
}
