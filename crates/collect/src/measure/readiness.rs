//! Follows which servers are ready, among pods that run together.
//!
//! A server often ends because another is not there yet, and a kubelet then starts it again. So no
//! work begins until all have been ready for a moment.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use workload::{Group, Service};

/// The time for which all servers must stay ready before the work begins. A server with no
/// readiness check counts as ready at once, and may be about to end.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum ServerState {
    /// The container has not been started yet, or waits to be started again.
    Down,
    StartingSince(Instant),
    /// The container has passed its checks or, if it is an init container, has done its work.
    ReadySince(Instant),
}

pub struct Readiness<'a> {
    /// The services of every pod that is not a Job, which the others may depend on. There are none
    /// unless the workload runs all its pods at once.
    servers: Vec<&'a Service>,
    board: watch::Sender<Board<'a>>,
}

struct Board<'a> {
    states: HashMap<&'a str, ServerState>,
    /// Whether all servers have been ready at the same time for a moment. From then on, a server
    /// that ends is a failure, and is not started again.
    has_settled: bool,
}

impl<'a> Readiness<'a> {
    pub fn of(group: &Group<'a>) -> Self {
        let pods = group.pods.iter().filter(|pod| pod.serves_others());
        let servers: Vec<_> = pods.flat_map(|pod| pod.services.iter().copied()).collect();
        let states = servers.iter().map(|server| (server.name.as_str(), ServerState::Down));
        let board = Board { states: states.collect(), has_settled: servers.is_empty() };
        Self { servers, board: watch::Sender::new(board) }
    }

    /// Records the state of `service`, if it is one of the servers.
    pub fn set(&self, service: &Service, state: ServerState) {
        self.board.send_modify(|board| {
            if let Some(entry) = board.states.get_mut(service.name.as_str()) {
                *entry = state;
            }
        });
    }

    pub fn has_settled(&self) -> bool {
        self.board.borrow().has_settled
    }

    /// Waits until all servers have been ready for a moment.
    pub async fn wait_until_settled(&self) {
        let mut board = self.board.subscribe();
        // These waits fail only if the channel's sender is dropped, and `self` holds it.
        while !self.has_settled() {
            let _ = board.wait_for(|board| board.has_settled || board.are_all_ready()).await;
            let setback = board.wait_for(|board| board.has_settled || !board.are_all_ready());
            if timeout(TIME_TO_SETTLE, setback).await.is_err() {
                self.board.send_modify(|board| board.has_settled = true);
            }
        }
    }

    /// Says whether `service`, which began at `start` and has now ended, may have lacked a server of
    /// another pod that was still on its way.
    ///
    /// Of servers that all keep ending, at least one has no such excuse each time, so they cannot
    /// excuse each other for ever.
    pub fn excuses_the_end_of(&self, service: &Service, start: Instant) -> bool {
        let board = self.board.borrow();
        let mut others = self.servers.iter().filter(|other| other.pod_name() != service.pod_name());
        others.any(|other| match board.states[other.name.as_str()] {
            ServerState::Down => false,
            ServerState::StartingSince(since) => since < start,
            ServerState::ReadySince(since) => since > start,
        })
    }
}

impl Board<'_> {
    fn are_all_ready(&self) -> bool {
        self.states.values().all(|state| matches!(state, ServerState::ReadySince(_)))
    }
}
