//! Tests of the `layersize` binary. Those that measure use the real engine that `docker` finds,
//! and make their own images from this machine's tools, so they need Linux.

mod apply;
mod charts;
mod cluster;
mod compose;
mod doubts;
mod engines;
mod every_pod;
mod faults;
mod filesystems;
mod formats;
mod gate;
mod growth;
mod guards;
mod import;
mod interrupts;
mod kinds;
mod large_layers;
mod limits;
mod manifests;
mod measure;
mod on_disk;
mod pauses;
mod pins;
mod pods;
mod pull_request;
mod render;
mod report;
mod runaways;
mod saving;
mod shipping;
mod support;
mod tails;
mod unseen;
mod values;
mod workloads;
