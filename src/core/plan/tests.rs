//! Seeded properties of `classify`, over layouts whose names are prefixes of each other.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::{Access, Denial, Family, Plan, PlanInput};
use crate::core::base::Result;
use crate::core::base::bytes::as_path;
use crate::core::repo::refs::Refs;
use crate::core::repo::{Checkout, CheckoutKind, Main, Repo, parse_config};
use crate::core::terms::{Grant, Origin, Shape, Zone};

/// Adds one to three random names to `base`.
fn random_path(random: &mut Rng, base: &Path) -> PathBuf {
    let names: [&[u8]; 6] = [b"a", b"ab", b"a-b", b"a.lock", b"a*", b"\xff"];
    let mut path = base.to_owned();
    for _ in 0..random.usize(1..=3) {
        path.push(as_path(random.choice(names).unwrap()));
    }
    path
}

fn default_policy() -> Origin {
    Origin::Default("default".into())
}

struct SamplePaths {
    main: PathBuf,
    worktree: PathBuf,
    sibling: PathBuf,
    grant: PathBuf,
}

impl SamplePaths {
    fn random(random: &mut Rng) -> Self {
        loop {
            let [main, worktree, sibling, grant] =
                [Path::new("/"); 4].map(|root| random_path(random, root));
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

    fn plan_without_grant(&self) -> Plan {
        self.plan_of(&PlanInput::default()).unwrap()
    }

    fn plan_with_grant(&self, origin: Origin) -> Result<Plan> {
        let grant = Grant::new(&self.grant, Shape::Directory, origin);
        self.plan_of(&PlanInput {
            write: &[grant],
            ..PlanInput::default()
        })
    }

    fn plan_of(&self, input: &PlanInput<'_>) -> Result<Plan> {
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

        let checkout = Checkout {
            repo,
            root: self.worktree.clone(),
            kind,
        };
        let siblings = vec![self.sibling.clone()];
        Plan::new(&Family { checkout, siblings }, input)
    }

    /// The root of the innermost checkout that holds `path`.
    fn checkout_of(&self, path: &Path) -> Option<&PathBuf> {
        [&self.main, &self.worktree, &self.sibling]
            .into_iter()
            .filter(|root| path.starts_with(root))
            .max_by_key(|root| root.iter().count())
    }
}

fn each_case(check: impl Fn(&SamplePaths, &Path)) {
    let mut random = Rng::with_seed(2);
    for _ in 0..1000 {
        let layout = SamplePaths::random(&mut random);
        for base in [
            &layout.main,
            &layout.worktree,
            &layout.sibling,
            &layout.grant,
            Path::new("/"),
        ] {
            check(&layout, base);
            check(&layout, &random_path(&mut random, base));
        }
    }
}

#[test]
fn the_innermost_checkout_decides_by_whole_components() {
    each_case(|layout, path| {
        let wanted = match layout.checkout_of(path) {
            Some(root) if *root == layout.worktree => Access::Direct,
            Some(root) if *root == layout.main => Access::Denied(Denial::MainCheckout),
            Some(_) => Access::Denied(Denial::Sibling),
            None => Access::Denied(Denial::Outside),
        };

        let plan = layout.plan_without_grant();
        assert_eq!(plan.classify(path), wanted, "{path:?}");
    });
}

#[test]
fn a_grant_changes_nothing_outside_itself() {
    each_case(|layout, path| {
        let bare = layout.plan_without_grant();
        let is_companion = path.starts_with(layout.grant.with_added_extension("lock"));
        let is_granted = path.starts_with(&layout.grant) || is_companion;

        for origin in [Origin::Option, default_policy()] {
            let Ok(plan) = layout.plan_with_grant(origin) else {
                continue;
            };
            if !is_granted {
                assert_eq!(plan.classify(path), bare.classify(path), "{path:?}");
            }
            if bare.is_writable(path) {
                assert!(plan.is_writable(path), "{path:?}");
            }
        }
    });
}

#[test]
fn no_grant_opens_the_git_directory_or_a_checkout_below_it() {
    each_case(|layout, path| {
        let closed = [&layout.main.join(".git"), &layout.worktree, &layout.sibling];
        let is_too_wide = closed
            .into_iter()
            .any(|root| root.starts_with(&layout.grant) && *root != layout.grant);
        let asked_for = layout.plan_with_grant(Origin::Option);
        assert_eq!(asked_for.is_err(), is_too_wide, "{:?}", layout.grant);

        let plan = layout.plan_with_grant(default_policy()).unwrap();
        assert_eq!(plan.classify(&layout.main.join(".git/config")), Access::Git);
        assert_eq!(plan.zone(&layout.worktree.join(".git")), Zone::GitDir);

        if let Some(root) = layout.checkout_of(path)
            && *root != layout.worktree
            && root.starts_with(&layout.grant)
        {
            assert!(!plan.is_writable(path), "{path:?}");
        }
    });
}

#[test]
fn a_protected_path_wins_over_built_in_grants_at_and_below_it_but_not_over_the_users() {
    let layout = SamplePaths {
        main: "/app".into(),
        worktree: "/wt".into(),
        sibling: "/other".into(),
        grant: "/cache/pip".into(),
    };
    let users_file = Origin::File("/p.toml".into());
    let origins = [
        (default_policy(), false),
        (Origin::BuiltIn("default".into()), false),
        (Origin::Hook, false),
        (users_file.clone(), true),
        (Origin::Option, true),
    ];
    let protected = [
        ("/cache", Shape::Directory),
        ("/cache/pip", Shape::Missing),
        ("/cache/p*", Shape::Pattern),
    ];

    for (origin, wins) in origins {
        for (path, shape) in protected {
            let input = PlanInput {
                write: &[Grant::new(&layout.grant, Shape::Directory, origin.clone())],
                protect: &[Grant::new(path.as_ref(), shape, users_file.clone())],
                ..PlanInput::default()
            };
            let plan = layout.plan_of(&input).unwrap();

            let is_writable = plan.is_writable(&layout.grant.join("f"));
            assert_eq!(is_writable, wins, "{origin:?} under {path}");
            let is_direct = plan.direct().any(|granted| granted.starts_with("/cache"));
            assert_eq!(is_direct, wins, "{origin:?} under {path}");
        }
    }
}
