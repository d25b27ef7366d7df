//! `--on kubernetes`, on the lab cluster: `lab/cluster DIR run cargo test --test cli -- --ignored cluster::`.
//! Those in `long` take many minutes, and one of them stops the kubelet, so run them one at a time.

mod admission;
mod agents;
mod connecting;
mod failures;
mod full_node;
mod guest;
mod life;
mod long;
mod observing;
mod reading;
mod reading_back;
mod repository;
mod running;
mod stand_in_server;
mod support;
