//! Tests of the `layersize` binary. Only those in `on_docker` and `cluster` need an engine.

mod apply;
mod charts;
mod cluster;
mod compose;
mod doubts;
mod every_pod;
mod evictions;
mod formats;
mod gate;
mod import;
mod limits;
mod manifests;
mod observe;
mod observe_history;
mod observe_results;
mod on_docker;
mod pull_request;
mod real_prometheus;
mod render;
mod report;
mod shipping;
mod support;
mod top;
mod values;
mod workloads;
