//! The core.

pub mod base;
pub mod broker;
pub mod call;
pub mod confine;
pub mod git;
pub mod ledger;
pub mod plan;
pub mod repo;
pub mod store;
pub mod sys;
pub mod terms;
