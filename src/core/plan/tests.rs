//! Seeded properties of `classify`, over layouts whose names are prefixes of each other.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::core::base::bytes::as_path;
use crate::core::plan::{Access, Denial, Plan, PlanInput};
use crate::core::repo::refs::Refs;
use crate::core::repo::{Checkout, CheckoutKind, Main, Repo, parse_config};
use crate::core::terms::{Grant, Origin, Shape, Zone};

fn path(random: &mut Rng, most: usize) -> PathBuf {
    let names: [&[u8]; 6] = [b"a", b"ab", b"a-b", b"a.lock", b"a*", b"\xff"];
    let parts: Vec<_> = (0..random.usize(1..=most))
        .filter_map(|_| random.choice(names))
        .map(as_path)
        .collect();
    Path::new("/").join(parts.iter().collect::<PathBuf>())
}

struct Layout {
    main: PathBuf,
    worktree: PathBuf,
    sibling: PathBuf,
    grant: PathBuf,
}

impl Layout {
    fn random(random: &mut Rng) -> Self {
        loop {
            let [main, worktree, sibling, grant] = [(); 4].map(|()| path(random, 3));
            if main != worktree && main != sibling && worktree != sibling {
                return Self {
                    main,
                    worktree,
                    sibling,
                    grant,
                };
            }
        }
    }

    /// `explicit` is that of the grant, if there is to be one.
    fn plan(&self, explicit: Option<bool>) -> crate::core::base::Result<Plan> {
        let origin = |explicit| {
            if explicit {
                Origin::Option
            } else {
                Origin::Default("default".into())
            }
        };
        let grant = |explicit| Grant::new(&self.grant, Shape::Directory, origin(explicit));
        self.plan_of(&PlanInput {
            write: explicit.map(grant).as_slice(),
            ..PlanInput::default()
        })
    }

    fn plan_of(&self, policy: &PlanInput<'_>) -> crate::core::base::Result<Plan> {
        let common = self.main.join(".git");
        let refs = Refs::new(&common, &parse_config(b"").unwrap()).unwrap();
        let kind = CheckoutKind::Linked {
            admin: common.join("worktrees/own"),
        };
        let repo = Repo {
            common,
            main: Main::Checkout(self.main.clone()),
            bare: false,
            refs,
            jj: None,
        };
        Plan::build(
            Checkout {
                repo,
                root: self.worktree.clone(),
                kind,
            },
            std::slice::from_ref(&self.sibling),
            policy,
        )
    }

    /// Whose a path is: the innermost checkout's that holds it.
    fn owner(&self, path: &Path) -> Option<&PathBuf> {
        [&self.main, &self.worktree, &self.sibling]
            .into_iter()
            .filter(|root| path.starts_with(root))
            .max_by_key(|root| root.iter().count())
    }
}

fn each_case(check: impl Fn(&Layout, &Path)) {
    let mut random = Rng::with_seed(2);
    for _ in 0..1000 {
        let layout = Layout::random(&mut random);
        for base in [
            &layout.main,
            &layout.worktree,
            &layout.sibling,
            &layout.grant,
            Path::new("/"),
        ] {
            check(&layout, base);
            check(
                &layout,
                &base.join(path(&mut random, 3).strip_prefix("/").unwrap()),
            );
        }
    }
}

#[test]
fn the_innermost_checkout_decides_by_whole_components() {
    each_case(|layout, path| {
        let wanted = match layout.owner(path) {
            Some(root) if *root == layout.worktree => Access::Direct,
            Some(root) if *root == layout.main => Access::Denied(Denial::MainCheckout),
            Some(_) => Access::Denied(Denial::Sibling),
            None => Access::Denied(Denial::Outside),
        };
        assert_eq!(
            layout.plan(None).unwrap().classify(path),
            wanted,
            "{path:?}"
        );
    });
}

#[test]
fn a_grant_changes_nothing_outside_itself() {
    each_case(|layout, path| {
        let bare = layout.plan(None).unwrap();
        for plan in [true, false]
            .into_iter()
            .filter_map(|explicit| layout.plan(Some(explicit)).ok())
        {
            let is_companion = path.starts_with(layout.grant.with_added_extension("lock"));
            assert!(
                path.starts_with(&layout.grant)
                    || is_companion
                    || plan.classify(path) == bare.classify(path),
                "{path:?}"
            );
            assert!(
                plan.is_writable(path) || !bare.is_writable(path),
                "{path:?}"
            );
        }
    });
}

#[test]
fn no_grant_opens_the_git_directory_or_a_checkout_below_it() {
    each_case(|layout, path| {
        let holds = |root: &PathBuf| root.starts_with(&layout.grant) && *root != layout.grant;
        let is_too_wide = [&layout.main.join(".git"), &layout.worktree, &layout.sibling]
            .into_iter()
            .any(holds);
        assert_eq!(
            layout.plan(Some(true)).is_err(),
            is_too_wide,
            "{:?}",
            layout.grant
        );
        let plan = layout.plan(Some(false)).unwrap();
        assert_eq!(plan.classify(&layout.main.join(".git/config")), Access::Git);
        assert_eq!(plan.zone(&layout.worktree.join(".git")), Zone::GitDir);
        if layout
            .owner(path)
            .is_some_and(|root| *root != layout.worktree && root.starts_with(&layout.grant))
        {
            assert!(!plan.is_writable(path), "{path:?}");
        }
    });
}

#[test]
fn a_protected_path_wins_over_built_in_grants_at_and_below_it_but_not_over_the_users() {
    let layout = Layout {
        main: "/app".into(),
        worktree: "/wt".into(),
        sibling: "/other".into(),
        grant: "/".into(),
    };
    let origins = [
        (Origin::Default("default".into()), false),
        (Origin::BuiltIn("default".into()), false),
        (Origin::Hook, false),
        (Origin::File("/p.toml".into()), true),
        (Origin::Option, true),
    ];
    let protected = [
        ("/cache", Shape::Directory),
        ("/cache/pip", Shape::Missing),
        ("/cache/p*", Shape::Pattern),
    ];
    for (origin, wins) in origins {
        for (path, shape) in protected {
            let policy = PlanInput {
                write: &[Grant::new(
                    "/cache/pip".as_ref(),
                    Shape::Directory,
                    origin.clone(),
                )],
                protect: &[Grant::new(
                    path.as_ref(),
                    shape,
                    Origin::File("/p.toml".into()),
                )],
                ..PlanInput::default()
            };
            let plan = layout.plan_of(&policy).unwrap();
            assert_eq!(
                plan.is_writable("/cache/pip/f".as_ref()),
                wins,
                "{origin:?} under {path}"
            );
            assert_eq!(
                plan.direct().any(|granted| granted.starts_with("/cache")),
                wins,
                "{origin:?} under {path}"
            );
        }
    }
}
