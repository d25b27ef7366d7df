//! All that a report says of a plan.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use model::diagnostic::{Diagnostic, Trust};
use model::record::Record;
use model::sizing::{Keys, Need, ShippedRequest, ShippedRequests};
use units::{Bytes, Overflow};

use super::edit::{Edit, EditOptions};
use super::error::PlanError;
use super::inputs::PlanInputs;
use super::judgement::{Comparison, Judgement};
use super::placement::{Arrival, Placement};
use super::whole::Plan;
use crate::sources::ContainerId;

pub struct Review {
    pub trust: Trust,
    pub needs: Vec<Need>,
    pub judgement: Judgement,
    pub shipped: ShippedRequests,
    pub render_commands: Vec<String>,
    pub is_over_several: bool,
    /// What `apply` would do. It is worked out only on request, since a proof runs the render command
    /// several more times.
    pub forecast: Option<EditForecast>,
}

pub enum EditForecast {
    NothingChanges,
    Made {
        keeps_defaults: bool,
        warnings: Vec<Diagnostic>,
        /// Each request after the edit, where it spans several files and so may leave some alone.
        after: Vec<Comparison>,
    },
    /// `apply` would refuse, for this cause.
    Refused(String),
}

type CountedPlaces<'a> = HashSet<(&'a String, ContainerId)>;

impl Review {
    /// Reviews results with no file and no flag.
    pub fn of_results(records: &[Record]) -> Result<Self, PlanError> {
        Ok(Plan::new(&PlanInputs::new(records, &Keys::default())?, &[])?.review()?)
    }
}

impl Plan<'_> {
    pub fn review(&self) -> Result<Review, Overflow> {
        Ok(Review {
            trust: self.inputs.trust.clone(),
            needs: self.inputs.needs.clone(),
            judgement: self.judge()?,
            shipped: self
                .placements()
                .find(|one| !one.entries.is_empty())
                .or(self.placements().next())
                .map(Placement::shipped_requests)
                .unwrap_or_default(),
            render_commands: self.placements().filter_map(|one| one.source.command()).collect(),
            is_over_several: self.is_over_several(),
            forecast: None,
        })
    }

    /// Predicts what `apply` would do, by planning and proving its edit.
    pub fn forecast(&self) -> EditForecast {
        let options = EditOptions { may_create: true, ..EditOptions::default() };
        match self.edit(&options) {
            Ok(edit) => self.forecast_of(&edit),
            Err(cause) => EditForecast::Refused(cause.to_string()),
        }
    }

    pub fn forecast_of(&self, edit: &Edit) -> EditForecast {
        let is_needed = edit.after.findings.iter().any(Diagnostic::fails_the_check);
        if !edit.files.is_empty() {
            let warnings = edit.warnings.iter().chain(edit.refusals()).cloned().collect();
            let after =
                if self.is_over_several() { edit.after.comparisons.clone() } else { Vec::new() };
            EditForecast::Made { keeps_defaults: edit.keeps_defaults, warnings, after }
        } else if is_needed || self.placements().next().is_none() {
            let open = Vec::from_iter(edit.after.open_codes().iter().map(ToString::to_string));
            EditForecast::Refused(format!("it writes nothing, and leaves {}", open.join(", ")))
        } else {
            EditForecast::NothingChanges
        }
    }
}

impl Placement<'_> {
    /// Returns the containers that count as a pod of each service, and each service's `also` keys that
    /// lead to a container which counts already.
    fn distinct_arrivals(&self) -> (CountedPlaces<'_>, HashSet<(String, String)>) {
        let mut first_to_arrive = HashMap::new();
        let (mut counted, mut repeated) = (HashSet::new(), HashSet::new());
        for Arrival { destination, container } in &self.arrivals {
            let this = (&destination.need.service, destination.also_key);
            let is_first = *first_to_arrive.entry(container).or_insert(this) == this;
            match this {
                (service, Some(key)) if !is_first => {
                    repeated.insert((service.clone(), key.to_owned()))
                }
                (service, _) => counted.insert((service, *container)),
            };
        }
        (counted, repeated)
    }

    /// Returns the requests that the source will hold after `apply`, which never lowers one unasked.
    fn shipped_requests(&self) -> ShippedRequests {
        let mut planned = HashMap::new();
        for entry in &self.entries {
            for id in entry.reached() {
                planned.insert(id, entry.recommended.max(self.current_request(id)));
            }
        }
        let measured_pods: HashSet<usize> =
            self.entries.iter().map(|entry| entry.container.pod).collect();
        let (counted_places, repeated_keys) = self.distinct_arrivals();
        let mut counted_pods = HashSet::new();
        let mut shipped = ShippedRequests {
            by_service: HashMap::new(),
            repeated_keys,
            of_other_pods: Bytes::saturating_total(
                self.other_pods().iter().filter_map(|pod| pod.request_bytes),
            ),
        };
        for entry in &self.entries {
            let mut services: IndexSet<_> =
                entry.largest.all().iter().map(|need| need.service.clone()).collect();
            services.retain(|name| counted_places.contains(&(name, entry.container)));
            // A container in an unmeasured pod that takes its resources from the same spot in the
            // file counts as one more copy of the measured container.
            let copies = entry.sharers.iter().filter(|id| !measured_pods.contains(&id.pod));
            for id in [&entry.container].into_iter().chain(copies) {
                let is_first_of_its_pod = counted_pods.insert(id.pod);
                if !is_first_of_its_pod && *id != entry.container {
                    continue;
                }
                let mut of_neighbours = Bytes::ZERO;
                if is_first_of_its_pod {
                    of_neighbours = self.added_by_neighbours(*id, &planned);
                }
                for service in &services {
                    let memory = id.get(&self.pods).memory;
                    let request = ShippedRequest { own: planned[id], of_neighbours, memory };
                    shipped.by_service.entry(service.clone()).or_default().push(request);
                }
            }
        }
        shipped
    }

    fn current_request(&self, id: ContainerId) -> Bytes {
        self.pods[id.pod].effective_request(id.index).map_or(Bytes::ZERO, |amount| amount.bytes)
    }

    /// Returns how much the unmeasured containers beside `own` raise the request of their pod.
    fn added_by_neighbours(
        &self,
        own: ContainerId,
        planned: &HashMap<ContainerId, Bytes>,
    ) -> Bytes {
        let request_of = |index| {
            let id = ContainerId { index, ..own };
            planned.get(&id).copied().unwrap_or_else(|| self.current_request(id))
        };
        let is_measured =
            |index| index == own.index || self.entry_of(ContainerId { index, ..own }).is_some();
        let pod = &self.pods[own.pod];
        let of_all = pod.total(|index| Some(request_of(index)));
        let of_measured = pod.total(|index| is_measured(index).then(|| request_of(index)));
        of_all.unwrap_or_default().above(of_measured.unwrap_or_default())
    }
}
