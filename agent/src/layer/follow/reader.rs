//! Reads a plan again and again: a small tree by walking it, and a large one by following it.

use std::time::{Duration, Instant};
use std::{fs, io};

use super::events::Lost;
use super::judge::Judge;
use super::tracker::Tracker;
use crate::layer::ranking::{Ranking, Subtotal};
use crate::layer::scope::Scope;
use crate::layer::tally::tally;
use crate::layer::{Moment, Plan, Reading, View};

/// Below this, a walk takes a few milliseconds, and misses nothing.
const FOLLOWED_FROM_INODES: u64 = 2000;
/// Watches are a quota that all of a user's processes on the host share. One tree gets this share.
const WATCHES_IN_QUOTA: usize = 8;
const MAX_WATCHES: usize = 100_000;
/// The largest directories are listed anew for at most this share of the time.
const REST_PER_RANKING: u32 = 20;
/// Walks that no one asked for take at most a quarter of the time.
const REST_PER_JUDGE: u32 = 3;
/// Walks between a passing fault and the next try.
const WALKS_BEFORE_RETRY: u32 = 3;

pub struct Reader<'a> {
    plan: &'a Plan,
    watched_since: Moment,
    trees: Vec<Tree>,
    fell_back: Option<String>,
}

enum Tree {
    /// It may be followed after this many more walks; never, if `None`.
    Walked(Option<u32>),
    Followed(Box<Followed>),
}

struct Followed {
    tracker: Tracker,
    judge: Option<Judge>,
    /// Someone waits for the judge.
    is_awaited: bool,
    next_unasked_judge: Instant,
    ranking: Ranking,
    /// When the ranking, which is out of date, may be made anew.
    ranking_due: Option<Instant>,
    ranking_cost: Duration,
}

impl<'a> Reader<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, watched_since: Moment::now(), trees: Vec::new(), fell_back: None }
    }

    pub fn read(&mut self, born_since: Option<Moment>) -> io::Result<Reading> {
        let (Self { plan, trees, fell_back, watched_since }, mut index) = (self, 0);
        let reading = plan.read_with(born_since, *watched_since, |scope, ranking| {
            if trees.len() == index {
                // Inside a container, the merged root has the whole image's directories.
                trees.push(Tree::Walked((plan.view == View::Upper).then_some(0)));
            }
            index += 1;
            trees[index - 1].count(scope, ranking, fell_back)
        })?;
        Ok(Reading { fell_back_to_walking: fell_back.clone(), ..reading })
    }

    /// To be called often between readings, lest a queue overflow. Returns whether any are waiting.
    pub fn gather_events(&mut self) -> bool {
        for tree in &mut self.trees {
            if let Tree::Followed(followed) = tree
                && let Err(lost) = followed.tracker.events.gather()
            {
                tree.fall_back(&lost, &mut self.fell_back);
            }
        }
        self.followed().any(|followed| !followed.tracker.events.changes.is_empty())
    }

    pub fn follows_any(&self) -> bool {
        self.followed().next().is_some()
    }

    /// Until [`Self::is_judged`], a reading does not close a step.
    pub fn demand_a_full_walk(&mut self) {
        for followed in self.followed_mut() {
            (followed.judge, followed.is_awaited) = (Some(Judge::begin(&followed.tracker)), true);
        }
    }

    /// Returns false if it is too soon after the last one.
    pub fn suggest_a_full_walk(&mut self) -> bool {
        let is_free =
            |one: &Followed| one.judge.is_none() && Instant::now() >= one.next_unasked_judge;
        let may_begin = self.followed().all(is_free);
        self.followed_mut()
            .filter(|_| may_begin)
            .for_each(|one| one.judge = Some(Judge::begin(&one.tracker)));
        may_begin
    }

    pub fn is_judged(&self) -> bool {
        self.followed().all(|followed| !followed.is_awaited)
    }

    fn followed(&self) -> impl Iterator<Item = &Followed> {
        self.trees
            .iter()
            .filter_map(|tree| if let Tree::Followed(one) = tree { Some(&**one) } else { None })
    }

    fn followed_mut(&mut self) -> impl Iterator<Item = &mut Followed> {
        self.trees
            .iter_mut()
            .filter_map(|tree| if let Tree::Followed(one) = tree { Some(&mut **one) } else { None })
    }
}

impl Tree {
    fn count(
        &mut self,
        scope: &Scope,
        ranking: &mut Ranking,
        fell_back: &mut Option<String>,
    ) -> io::Result<Subtotal> {
        if let Self::Followed(followed) = self {
            match followed.count(scope, ranking) {
                Ok(total) => return Ok(total),
                Err(lost) => self.fall_back(&lost, fell_back),
            }
        }
        let total = tally(scope, ranking)?;
        match self {
            Self::Walked(Some(0)) if total.inodes >= FOLLOWED_FROM_INODES => {
                match Followed::start(scope) {
                    Ok(followed) => *self = Self::Followed(Box::new(followed)),
                    Err(lost) => self.fall_back(&lost, fell_back),
                }
            }
            Self::Walked(Some(walks)) => *walks = walks.saturating_sub(1),
            _ => {}
        }
        Ok(total)
    }

    fn fall_back(&mut self, lost: &Lost, fell_back: &mut Option<String>) {
        *self = Self::Walked(
            matches!(lost, Lost::Overflow | Lost::Links).then_some(WALKS_BEFORE_RETRY),
        );
        *fell_back = Some(lost.to_string());
    }
}

impl Followed {
    fn start(scope: &Scope) -> Result<Self, Lost> {
        let quota = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?
            .trim()
            .parse()
            .unwrap_or(0);
        Ok(Self {
            tracker: Tracker::start(scope.clone(), (quota / WATCHES_IN_QUOTA).min(MAX_WATCHES))?,
            judge: None,
            is_awaited: false,
            next_unasked_judge: Instant::now(),
            ranking: Ranking::default(),
            ranking_due: Some(Instant::now()),
            ranking_cost: Duration::ZERO,
        })
    }

    fn count(&mut self, scope: &Scope, ranking: &mut Ranking) -> Result<Subtotal, Lost> {
        let judge = self.judge.take_if(|judge| judge.is_done());
        self.tracker.count_as_recent(scope.recent);
        if self.tracker.refresh()? {
            self.ranking_due.get_or_insert(Instant::now() + self.ranking_cost * REST_PER_RANKING);
        }
        let is_closing = judge.is_some() && std::mem::take(&mut self.is_awaited);
        if let Some(judge) = judge {
            self.next_unasked_judge =
                Instant::now() + judge.verdict(&self.tracker)? * REST_PER_JUDGE;
        }
        if self.ranking_due.take_if(|due| is_closing || Instant::now() >= *due).is_some() {
            let began = Instant::now();
            (self.ranking, self.ranking_cost) = (self.tracker.ranking(), began.elapsed());
        }
        ranking.merge(&self.ranking);
        Ok(self.tracker.total.sum.subtotal())
    }
}
