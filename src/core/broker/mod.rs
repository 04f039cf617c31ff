//! The broker answers a jail's trapped calls: it passes them to Landlock, makes them itself, or
//! refuses them. Start reading at `road.rs`.
//!
//! The caller can rewrite its arguments and swap any path at any moment. Passing a call grants
//! nothing, since Landlock looks again. A served call is made from the broker's own copy of the
//! arguments, on a descriptor that was pinned before the path was judged.
//!
//! What guards refuse has no second look by the kernel. So they stop mistakes and ordinary
//! commands, and not a program that races the broker.

mod case;
mod decide;
mod decide_file;
#[cfg(test)]
mod decide_tests;
mod execute;
mod facts;
mod fast_lane;
mod jail;
mod jails;
mod live_facts;
mod made;
mod refusal;
mod road;
mod ruling;
mod settings;
mod shared;
mod workers;

pub use jail::{Case, Guard, Inherited, Jail, Observer, Refused};
pub use jails::Jails;
pub use refusal::{Objection, Refusal, Wanted, Warning, Why};
pub use road::Broker;
pub use ruling::Ruling;
pub use settings::{SettingsFile, SettingsReview, SettingsSaver};
pub use shared::{Ownership, SharedEntries};
