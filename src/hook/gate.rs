//! The path gate: an isolated agent's edits stay in its worktree, and its own tools read no secret.
//!
//! It builds the plan that a jail would have and asks that, so the two cannot disagree. It only
//! judges, and records nothing.

use std::path::PathBuf;

use super::confinement::spec_for;
use crate::assembly::{Assembly, is_plainly_inside};
use crate::channel::protocol::JailInfo;
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Checkout;
use crate::policy::config::Config;
use crate::report::Violation;
use crate::spec::Spec;

pub struct PathGate<'a> {
    /// The agent's name, which a violation gives as its program.
    pub agent: &'a str,
    /// The checkout that the agent has to stay in.
    pub checkout: &'a Checkout,
    /// The jail that the agent runs in, if any.
    pub jail: Option<&'a JailInfo>,
    pub config: &'a Config,
}

impl PathGate<'_> {
    /// The violation that an edit would be, if any of the `paths` that it may mean is closed.
    pub fn check_edit(&self, paths: &[PathBuf]) -> Result<Option<Violation>> {
        let paths = resolve_all(paths)?;
        if paths.is_empty() {
            return Err(Error::data("the edit names no file"));
        }

        // Nearly every edit is inside the worktree, and can be passed without loading a spec.
        let hides_files = self
            .jail
            .is_some_and(|jail| !jail.spec.policy.hide.is_empty());
        if !hides_files
            && paths
                .iter()
                .all(|path| is_plainly_inside(self.checkout, path))
        {
            return Ok(None);
        }

        let assembly = self.assemble(spec_for(self.jail, self.config)?)?;
        for path in &paths {
            if let Some(violation) = assembly.check(path, "open", self.agent) {
                return Ok(Some(violation));
            }
            // An edit shows what it replaces, so a secret is closed to it too.
            if let Some(violation) = assembly.check_read(path, self.agent) {
                return Ok(Some(violation));
            }
        }
        Ok(None)
    }

    /// The violation that a read would be, if any of the `paths` that it may mean is hidden.
    pub fn check_read(&self, paths: &[PathBuf]) -> Result<Option<Violation>> {
        let spec = spec_for(self.jail, self.config)?;
        if spec.policy.hide.is_empty() {
            return Ok(None);
        }

        let paths = resolve_all(paths)?;
        let assembly = self.assemble(spec)?;
        Ok(paths
            .iter()
            .find_map(|path| assembly.check_read(path, self.agent)))
    }

    /// A jail with `spec` that is only asked questions, and never started.
    fn assemble(&self, mut spec: Spec) -> Result<Assembly> {
        // No question is about hosts, and working out their groups can take a program's start.
        spec.policy.hosts = None;
        let tmpdir = self.jail.and_then(JailInfo::tmpdir);
        let assembly = Assembly::consult(self.checkout, spec, tmpdir)?;
        if let Some(running) = self.jail {
            assembly.steer_through(running.root.as_path());
        }
        Ok(assembly)
    }
}

fn resolve_all(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut resolved = Vec::new();
    for path in paths {
        resolved.push(resolve(path).context(|| format!("cannot resolve {}", show(path)))?);
    }
    resolved.dedup();
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::core::terms::Origin;
    use crate::discover;
    use crate::hook::fixture_for_tests::HookScene;
    use crate::spec::{Hide, write_grant};

    /// Calls `check` with the gate of an agent that is isolated in the scene's worktree.
    fn with_gate(scene: &HookScene, jail: &JailInfo, check: impl FnOnce(PathGate<'_>)) {
        check(PathGate {
            agent: "claude",
            checkout: &discover::find(&scene.worktree).unwrap(),
            jail: Some(jail),
            config: &Config::default(),
        });
    }

    fn refused_path(verdict: Result<Option<Violation>>) -> Option<PathBuf> {
        verdict
            .unwrap()
            .map(|violation| PathBuf::from(violation.path))
    }

    #[test]
    fn an_edit_stays_in_the_worktree_or_in_a_grant() {
        let scene = HookScene::new();
        let own = scene.worktree.join("new/file");
        let in_main = scene.main.join("file");
        let granted = scene.top.join("granted");
        let mut jail = scene.jail_of(&scene.worktree);
        jail.spec.allow(&granted).unwrap();

        with_gate(&scene, &jail, |gate| {
            assert_eq!(refused_path(gate.check_edit(&[own.clone(), granted])), None);
            assert_eq!(
                refused_path(gate.check_edit(&[own, in_main.clone()])),
                Some(in_main)
            );

            let link_to_repository = scene.worktree.join(".git");
            assert!(gate.check_edit(&[link_to_repository]).unwrap().is_some());
        });
    }

    #[test]
    fn an_edit_is_judged_by_where_its_symlinks_lead() {
        let scene = HookScene::new();
        symlink(&scene.main, scene.worktree.join("link")).unwrap();

        with_gate(&scene, &scene.jail_of(&scene.worktree), |gate| {
            let verdict = gate.check_edit(&[scene.worktree.join("link/file")]);
            assert_eq!(refused_path(verdict), Some(scene.main.join("file")));
        });
    }

    #[test]
    fn an_edit_whose_file_is_unknown_is_an_error() {
        let scene = HookScene::new();
        symlink("loop", scene.worktree.join("loop")).unwrap();

        with_gate(&scene, &scene.jail_of(&scene.worktree), |gate| {
            assert_eq!(
                gate.check_edit(&[]).unwrap_err().message,
                "the edit names no file"
            );
            assert!(gate.check_edit(&[scene.worktree.join("loop")]).is_err());
        });
    }

    #[test]
    fn a_hidden_file_can_be_neither_read_nor_edited_in_a_grant() {
        let scene = HookScene::new();
        let dir = scene.top.join("granted");
        let secret = [dir.join("key")];
        fs::create_dir(&dir).unwrap();
        fs::write(&secret[0], "made up").unwrap();

        let mut jail = scene.jail_of(&scene.worktree);
        jail.spec.allow(&dir).unwrap();
        jail.spec.policy.hide.push(Hide {
            paths: vec![write_grant(&secret[0]).unwrap()],
            anywhere: Vec::new(),
            ignored: Vec::new(),
            except: Vec::new(),
            readers: Vec::new(),
            origin: Origin::Option,
        });

        with_gate(&scene, &jail, |gate| {
            assert_eq!(
                refused_path(gate.check_read(&secret)).as_ref(),
                Some(&secret[0])
            );
            assert_eq!(
                refused_path(gate.check_edit(&secret)).as_ref(),
                Some(&secret[0])
            );
            assert_eq!(
                refused_path(gate.check_read(&[scene.main.join("file")])),
                None
            );
        });
    }
}
