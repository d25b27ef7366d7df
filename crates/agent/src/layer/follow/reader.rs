//! Reads a container's trees again and again. A small one is walked each time, and a large one is
//! followed.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::events::CannotFollow;
use super::share::WATCHES;
use super::watched_tree::WatchedTree;
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::tally::{Scope, tally, tally_while};
use crate::layer::{Moment, Reading, ReadingPlan, View};

/// The number of inodes from which a tree is followed. Below it, a walk takes a few milliseconds
/// and misses nothing.
const FOLLOWED_FROM_INODES: u64 = 2000;
/// One tree may use this process's watches divided by this.
const TREES_IN_QUOTA: usize = 4;
const MAX_WATCHES: usize = 100_000;
/// The rest before the largest directories are ranked again, as a multiple of the time that ranking
/// them took.
const REST_PER_RANKING: u32 = 20;
/// The rest after a checking walk, as a multiple of the time that it took. Walks that no one
/// demanded therefore take at most a quarter of the time.
const REST_PER_CHECKING_WALK: u32 = 3;
/// The number of plain walks before a tree is followed again, after a failure that may not recur.
const WALKS_BEFORE_RETRY: u32 = 3;

/// The bytes by which a walk may always differ from the running total. No event tells of the blocks
/// that a filesystem adds as it writes a large file out.
const TOLERANCE: u64 = 128 << 10;

pub struct PlanReader<'a> {
    plan: &'a ReadingPlan,
    watched_since: Moment,
    trees: Vec<TreeReader>,
    /// The latest reason that a tree could not be followed, and was walked instead.
    fell_back: Option<String>,
}

enum TreeReader {
    /// The tree is walked for each reading. The number is how many more walks must pass before it
    /// may be followed, and `None` means that it never may.
    Walked(Option<u32>),
    Followed(Box<FollowedTree>),
}

struct FollowedTree {
    tree: WatchedTree,
    checking_walk: Option<CheckingWalk>,
    /// Whether a ticket is waiting for `checking_walk` to end.
    is_walk_demanded: bool,
    next_suggested_walk: Instant,
    ranking: Ranking,
    /// The time from which `ranking` may be rebuilt. It is `None` while the ranking is up to date.
    ranking_due: Option<Instant>,
    ranking_cost: Duration,
}

impl<'a> PlanReader<'a> {
    pub fn new(plan: &'a ReadingPlan) -> Self {
        Self { plan, watched_since: Moment::now(), trees: Vec::new(), fell_back: None }
    }

    pub fn read(&mut self, born_since: Option<Moment>) -> io::Result<Reading> {
        let Self { plan, trees, fell_back, watched_since } = self;
        let mut index = 0;
        let reading = plan.read_with(born_since, *watched_since, |scope, ranking| {
            if trees.len() == index {
                // gVisor's inotify is its own, and has not been shown to report every change.
                let walks_before_following = if plan.view == View::Gvisor { None } else { Some(0) };
                trees.push(TreeReader::Walked(walks_before_following));
            }
            index += 1;
            trees[index - 1].count(scope, ranking, fell_back)
        })?;
        Ok(Reading { fell_back_to_walking: fell_back.clone(), ..reading })
    }

    /// Collects inotify's events, and returns whether any changes are waiting to be counted. It
    /// must be called often between readings, or the kernel's queue overflows.
    pub fn gather_events(&mut self) -> bool {
        for tree in &mut self.trees {
            if let TreeReader::Followed(followed) = tree
                && let Err(reason) = followed.tree.events.gather()
            {
                tree.fall_back(&reason, &mut self.fell_back);
            }
        }
        self.followed().any(|followed| !followed.tree.events.changes.is_empty())
    }

    pub fn follows_any(&self) -> bool {
        self.followed().next().is_some()
    }

    /// Starts a full walk of each followed tree, to check its running total. A reading cannot serve
    /// as the last of a step until [`Self::has_no_demanded_walk_pending`].
    pub fn demand_a_full_walk(&mut self) {
        for followed in self.followed_mut() {
            followed.checking_walk = Some(CheckingWalk::begin(&followed.tree));
            followed.is_walk_demanded = true;
        }
    }

    /// Starts a full walk of each followed tree and returns true, unless such a walk is under way
    /// or the last one was too recent.
    pub fn suggest_a_full_walk(&mut self) -> bool {
        let is_free = |followed: &FollowedTree| {
            followed.checking_walk.is_none() && Instant::now() >= followed.next_suggested_walk
        };
        let may_begin = self.followed().all(is_free);
        if may_begin {
            for followed in self.followed_mut() {
                followed.checking_walk = Some(CheckingWalk::begin(&followed.tree));
            }
        }
        may_begin
    }

    pub fn has_no_demanded_walk_pending(&self) -> bool {
        self.followed().all(|followed| !followed.is_walk_demanded)
    }

    fn followed(&self) -> impl Iterator<Item = &FollowedTree> {
        self.trees.iter().filter_map(|tree| match tree {
            TreeReader::Followed(followed) => Some(followed.as_ref()),
            TreeReader::Walked(_) => None,
        })
    }

    fn followed_mut(&mut self) -> impl Iterator<Item = &mut FollowedTree> {
        self.trees.iter_mut().filter_map(|tree| match tree {
            TreeReader::Followed(followed) => Some(followed.as_mut()),
            TreeReader::Walked(_) => None,
        })
    }
}

impl TreeReader {
    fn count(
        &mut self,
        scope: &Scope,
        ranking: &mut Ranking,
        fell_back: &mut Option<String>,
    ) -> io::Result<Subtotal> {
        if let Self::Followed(followed) = self {
            match followed.count(scope, ranking) {
                Ok(total) => return Ok(total),
                Err(reason) => self.fall_back(&reason, fell_back),
            }
        }
        let total = tally(scope, ranking)?;
        match self {
            Self::Walked(Some(0)) if total.inodes >= FOLLOWED_FROM_INODES => {
                match FollowedTree::start(scope) {
                    Ok(followed) => *self = Self::Followed(Box::new(followed)),
                    Err(reason) => self.fall_back(&reason, fell_back),
                }
            }
            Self::Walked(Some(walks)) => *walks = walks.saturating_sub(1),
            _ => {}
        }
        Ok(total)
    }

    fn fall_back(&mut self, reason: &CannotFollow, fell_back: &mut Option<String>) {
        let may_not_recur = matches!(reason, CannotFollow::Overflow | CannotFollow::Links);
        *self = Self::Walked(may_not_recur.then_some(WALKS_BEFORE_RETRY));
        *fell_back = Some(reason.to_string());
    }
}

impl FollowedTree {
    fn start(scope: &Scope) -> Result<Self, CannotFollow> {
        let max_watches = (*WATCHES.size / TREES_IN_QUOTA).min(MAX_WATCHES);
        Ok(Self {
            tree: WatchedTree::start(scope.clone(), max_watches)?,
            checking_walk: None,
            is_walk_demanded: false,
            next_suggested_walk: Instant::now(),
            ranking: Ranking::default(),
            ranking_due: Some(Instant::now()),
            ranking_cost: Duration::ZERO,
        })
    }

    fn count(&mut self, scope: &Scope, ranking: &mut Ranking) -> Result<Subtotal, CannotFollow> {
        let finished_walk = self.checking_walk.take_if(|walk| walk.is_done());
        self.tree.count_as_recent(scope.recent);
        if self.tree.refresh()? {
            self.ranking_due.get_or_insert(Instant::now() + self.ranking_cost * REST_PER_RANKING);
        }
        let ends_a_demanded_walk = finished_walk.is_some() && self.is_walk_demanded;
        if let Some(walk) = finished_walk {
            self.is_walk_demanded = false;
            self.next_suggested_walk =
                Instant::now() + walk.compare_with(&self.tree)? * REST_PER_CHECKING_WALK;
        }
        if self.ranking_due.is_some_and(|due| ends_a_demanded_walk || Instant::now() >= due) {
            self.ranking_due = None;
            let began = Instant::now();
            self.ranking = self.tree.ranking();
            self.ranking_cost = began.elapsed();
        }
        ranking.merge(&self.ranking);
        ranking.latest_files = self.tree.latest_files();
        Ok(self.tree.total.sum.subtotal())
    }
}

/// A full walk that runs in the background to check the running total. Dropping it ends the walk.
struct CheckingWalk {
    walk: Option<JoinHandle<io::Result<Subtotal>>>,
    /// The only strong reference to a value that the walking thread holds weakly. Dropping this
    /// reference tells the thread to stop.
    _interest: Arc<()>,
    began: Instant,
    bytes_changed_at_start: u64,
}

impl CheckingWalk {
    pub fn begin(tree: &WatchedTree) -> Self {
        let scope = tree.scope.clone();
        let interest = Arc::new(());
        let weak_interest = Arc::downgrade(&interest);
        let walk = thread::spawn(move || {
            tally_while(&scope, &mut Ranking::default(), &|| weak_interest.strong_count() > 0)
        });
        Self {
            walk: Some(walk),
            _interest: interest,
            began: Instant::now(),
            bytes_changed_at_start: tree.total.bytes_changed,
        }
    }

    fn is_done(&self) -> bool {
        self.walk.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Fails if the walk's total disagrees with that of `tree`, and otherwise returns the time
    /// since the walk began. `tree` must have been refreshed since the walk ended.
    pub fn compare_with(mut self, tree: &WatchedTree) -> Result<Duration, CannotFollow> {
        let walk = self.walk.take().expect("only this takes it");
        let walked = walk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.bytes;
        // The walk may have seen any part of what changed while it ran.
        let followed = tree.total.sum.bytes;
        let changed_meanwhile = tree.total.bytes_changed - self.bytes_changed_at_start;
        if walked.abs_diff(followed) > changed_meanwhile + TOLERANCE {
            return Err(CannotFollow::Disagreement { walked, followed });
        }
        Ok(self.began.elapsed())
    }
}
