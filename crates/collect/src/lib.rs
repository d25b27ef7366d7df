//! Gathers evidence: it measures workloads on an engine or in a cluster, and observes running pods.

#![expect(async_fn_in_trait, reason = "all futures run on one thread, so none needs to be `Send`")]

pub mod backend;
pub mod cluster;
pub mod du;
pub mod measure;
pub mod observe;
mod payload;
mod retry;
pub mod runtime;
mod sampling;
