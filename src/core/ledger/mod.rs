//! What jails own from one run to the next, and what each running jail holds.

mod address;
pub mod claims;
mod file;
pub mod journal;
pub mod runs;

pub use address::MailboxAddress;
pub use claims::{ClaimKey, ClaimKind, Proof};
pub use file::Ledger;
