//! Decides which of several files each need is looked for in, so that no file is searched for all.

use std::collections::HashMap;

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::identity::ContainerRef;
use model::image_name::last_name_of;
use model::sizing::Need;

use super::inputs::PlanInputs;
use crate::sources::{SourceFile, listed};

pub struct Routes<'a> {
    /// The needs that each file may hold.
    pub needs: Vec<Vec<&'a Need>>,
    /// The needs that several found files hold, each with its doubt.
    pub held_twice: Vec<(&'a Need, Diagnostic)>,
}

/// The positions of the files, by what their pods are.
#[derive(Default)]
struct Index {
    by_object_name: HashMap<String, Vec<(usize, ContainerRef)>>,
    by_image: HashMap<String, IndexSet<usize>>,
}

impl<'a> Routes<'a> {
    pub fn of(inputs: &'a PlanInputs, files: &[SourceFile]) -> Self {
        let index = Index::of(files);
        // The user has named these files, so each may hold anything.
        let named: Vec<_> = (0..files.len()).filter(|file| !files[*file].was_found()).collect();
        let mut routes = Self { needs: vec![Vec::new(); files.len()], held_twice: Vec::new() };
        for need in inputs.all_needs() {
            let seen =
                need.observed_itself().filter(|seen| need.is_unnamed && !seen.origin.is_by_label);
            let mut found = match seen.and_then(|seen| Some((seen.origin.owner()?, seen))) {
                Some((owner, seen)) => {
                    let mut holders = index.holding(Some(owner));
                    if holders.is_empty() {
                        holders = index.holding(seen.origin.custom_resource());
                    }
                    routes.unless_held_twice(need, holders, inputs, files)
                }
                None => {
                    let mut holders = index.holding(
                        need.service_policy.object.as_deref().map(ContainerRef::from_selector),
                    );
                    holders.extend(
                        index.by_image.get(last_name_of(&need.image)).into_iter().flatten(),
                    );
                    holders
                }
            };
            found.extend(&named);
            found.into_iter().for_each(|file| routes.needs[file].push(need));
        }
        routes
    }

    fn unless_held_twice(
        &mut self,
        need: &'a Need,
        holders: IndexSet<usize>,
        inputs: &PlanInputs,
        files: &[SourceFile],
    ) -> IndexSet<usize> {
        if holders.len() < 2 {
            return holders;
        }
        let describe = |file: &SourceFile| match &file.home {
            Some(home) if !file.name.starts_with(&home.deployed_from) => {
                format!("{} (from {})", file.name, home.deployed_from)
            }
            _ => file.name.clone(),
        };
        let names = IndexSet::<_>::from_iter(holders.iter().map(|file| describe(&files[*file])));
        let names = match Vec::from_iter(names) {
            one if one.len() == 1 => format!("{} deployers in {}", holders.len(), one[0]),
            several => listed(several),
        };
        let doubt = Diagnostic::new(Code::HeldTwice, format!("is deployed by each of {names}"));
        let doubt = need.affected_by(doubt.about(&need.service));
        let is_open = inputs.trust.is_open(&doubt);
        self.held_twice.push((need, doubt));
        if is_open { IndexSet::new() } else { holders }
    }
}

impl Index {
    fn of(files: &[SourceFile]) -> Self {
        let mut index = Self::default();
        for (position, file) in files.iter().enumerate().filter(|(_, file)| file.was_found()) {
            for pod in file.sources.iter().flat_map(|source| source.pods()).flatten() {
                for image in pod.containers.iter().filter_map(|one| one.image.as_deref()) {
                    index
                        .by_image
                        .entry(last_name_of(image).to_owned())
                        .or_default()
                        .insert(position);
                }
                if let Some(object) = pod.object {
                    let holders = index.by_object_name.entry(object.name.clone()).or_default();
                    holders.push((position, ContainerRef { namespace: pod.namespace, ..object }));
                }
            }
        }
        index
    }

    /// A file that states the object's namespace goes before those that state none.
    fn holding(&self, wanted: Option<ContainerRef>) -> IndexSet<usize> {
        let Some(wanted) = wanted else { return IndexSet::new() };
        let namesakes = self.by_object_name.get(&wanted.name).into_iter().flatten();
        let mut holders: Vec<_> = namesakes.filter(|(_, object)| wanted.selects(object)).collect();
        let states_it = |(_, object): &&(usize, ContainerRef)| {
            wanted.namespace.is_some() && object.namespace == wanted.namespace
        };
        if holders.iter().any(states_it) {
            holders.retain(states_it);
        }
        holders.into_iter().map(|(file, _)| *file).collect()
    }
}
