//! Putting a jail together from its spec: the core's plan and git rules, the guards that its policy
//! asks for, and the observers.
//!
//! This is the only module that knows all three. A new guard is added in `equipment.rs`.

mod control;
mod equipment;
mod jail;
mod join;
mod plan;
mod proxy_gate;
mod registry;
mod remotes;
#[cfg(test)]
mod road_tests;
mod run;
mod settings;
mod span;

pub use jail::Assembly;
pub use join::{consult_git_rules, join_repositories};
pub use plan::is_plainly_inside;
pub use run::BrokeredRun;
pub use settings::settings_saver;
pub use span::{check_span, further_checkouts};
