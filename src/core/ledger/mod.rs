//! What jails own from one run to the next (the ledger), and what each running jail holds (its
//! journal).
//!
//! Both are kept in the state directory, and rely on no jail being able to write there.

mod address;
mod cache;
pub mod claims;
mod file;
pub mod journal;
pub mod runs;
#[cfg(test)]
mod tests;

pub use address::MailboxAddress;
pub use claims::{ClaimKey, ClaimKind, Proof};
pub use file::Ledger;
