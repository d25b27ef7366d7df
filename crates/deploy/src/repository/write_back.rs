//! Chooses the file in which each write changes only its own workload, and proves that by building again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use model::files::FileChange;
use model::identity::ContainerRef;
use model::pod::EPHEMERAL_STORAGE;
use serde_json::Value;

use super::checkout::Checkout;
use super::discovery::{Build, FoundRelease, Object, ObjectId, built_objects};
use super::file_edits::{FileEdit, Step, by_file, changes_of, follow, route_to};
use super::inventory::Say;
use super::release::{LayerHome, Release};
use super::usage::Usage;
use crate::parallel;
use crate::render::{Mirror, SharedScratch};
use crate::sources::{
    Position, RefusedWrite, SourceError, ValuePath, Write, WriteBack, Yaml, is_custom,
};

pub struct Repository {
    pub checkout: Checkout,
    pub usage: Usage,
    pub builds: Vec<Build>,
    /// What each source was made from.
    pub units: Vec<Unit>,
    pub scratch: SharedScratch,
    pub say: Say,
}

pub enum Unit {
    /// The source's text is this file's.
    File(PathBuf),
    /// `positions` has the position in the build of the object at each path of the source's text.
    Objects {
        build: usize,
        positions: HashMap<ValuePath, usize>,
    },
    Release(Box<FoundRelease>),
}

/// What one write asks of the repository.
enum Wish {
    InFile(FileEdit),
    /// `path` leads from the built object to the value.
    InObject {
        object: ObjectId,
        path: ValuePath,
        value: Value,
    },
}

/// A write, with the number of its source.
type Tag<'a> = (usize, &'a Write);

impl WriteBack for Repository {
    fn position(&self, index: usize, container: &ValuePath, place: Option<&ValuePath>) -> Position {
        let marker = Value::from("");
        let request_in = |resources: &ValuePath| resources.key("requests").key(EPHEMERAL_STORAGE);
        let (wish, fallback) = match &self.units[index] {
            Unit::Release(found) => {
                let wish = match place {
                    Some(place) => wish_of_release(
                        &mut found.release.clone(),
                        found.declared_by,
                        &request_in(place),
                        &marker,
                    )
                    .ok(),
                    None => found.declared_by.map(|object| Wish::InObject {
                        object,
                        path: ValuePath::default().key("spec"),
                        value: marker,
                    }),
                };
                (wish, found.file.as_path())
            }
            unit @ Unit::Objects { build, .. } => (
                wish_of(unit, &request_in(container), &marker).ok(),
                self.builds[*build].file(&self.checkout),
            ),
            unit @ Unit::File(file) => {
                (wish_of(unit, &request_in(container), &marker).ok(), file.as_path())
            }
        };
        let (file, line) = match wish.and_then(|wish| self.edit_for(&wish, false).ok()) {
            Some(FileEdit::Set { file, path, .. }) => {
                (file.clone(), self.checkout.files[&file].line(&path))
            }
            Some(FileEdit::Patch { file, .. }) => (file, 1),
            None => (fallback.to_owned(), 1),
        };
        Position { file: self.checkout.name_of(&file), line }
    }

    fn changes(&self, writes: &[(usize, &[Write])]) -> Result<Vec<FileChange>, Vec<RefusedWrite>> {
        let mut wishes = Vec::new();
        for (index, writes) in writes {
            let unit = &self.units[*index];
            let mut release = if let Unit::Release(found) = unit {
                Some((found.release.clone(), found.declared_by))
            } else {
                None
            };
            for write in *writes {
                let Write::Yaml { path, value } = write else { continue };
                let wish = match &mut release {
                    Some((release, declared_by)) => {
                        wish_of_release(release, *declared_by, path, value)
                    }
                    None => wish_of(unit, path, value),
                };
                wishes.push(((*index, write), wish));
            }
        }
        let wishes = all_or_refusals(wishes)?;
        // Where a later patch undoes an edit, a patch that comes last is tried.
        let mut overridden = HashSet::new();
        loop {
            let is_overridden = |wish: &Wish| matches!(wish, Wish::InObject { object, .. } if overridden.contains(object));
            let edits = all_or_refusals(
                wishes
                    .iter()
                    .map(|(tag, wish)| (*tag, self.edit_for(wish, is_overridden(wish))))
                    .collect(),
            )?;
            let changes = self.changes_of_all(&edits)?;
            let failures = self.prove(&wishes, &edits);
            if failures.is_empty() {
                let shortened = |change: FileChange| FileChange {
                    path: self.checkout.way_to(&change.path),
                    ..change
                };
                return Ok(changes.into_iter().map(shortened).collect());
            }
            if failures.keys().all(|object| overridden.contains(object)) {
                let cause_of = |wish: &Wish| {
                    if let Wish::InObject { object, .. } = wish {
                        failures.get(object)
                    } else {
                        None
                    }
                };
                return Err(wishes
                    .iter()
                    .filter_map(|(tag, wish)| Some(refusal(*tag, cause_of(wish)?.clone())))
                    .collect());
            }
            overridden.extend(failures.into_keys());
        }
    }
}

fn is_a_string_of_values(path: &ValuePath) -> bool {
    path.last_key() == Some("values")
}

fn refusal((index, write): Tag, cause: String) -> RefusedWrite {
    RefusedWrite { index, write: write.clone(), cause: SourceError::InRepository(cause) }
}

fn all_or_refusals<T>(
    outcomes: Vec<(Tag<'_>, Result<T, String>)>,
) -> Result<Vec<(Tag<'_>, T)>, Vec<RefusedWrite>> {
    let mut all = Vec::new();
    let mut refusals = Vec::new();
    for (tag, outcome) in outcomes {
        match outcome {
            Ok(one) => all.push((tag, one)),
            Err(cause) => refusals.push(refusal(tag, cause)),
        }
    }
    if refusals.is_empty() { Ok(all) } else { Err(refusals) }
}

fn wish_of(unit: &Unit, path: &ValuePath, value: &Value) -> Result<Wish, String> {
    let value = value.clone();
    match unit {
        Unit::File(file) => {
            Ok(Wish::InFile(FileEdit::Set { file: file.clone(), path: path.clone(), value }))
        }
        Unit::Objects { build, positions } => {
            let object = path
                .and_above()
                .find_map(|above| Some((*positions.get(&above)?, path.below(&above)?)));
            let (position, path) = object.ok_or("it is in no object")?;
            Ok(Wish::InObject { object: (*build, position), path, value })
        }
        Unit::Release(_) => unreachable!("a release's writes go to its layers"),
    }
}

/// Also makes the write in `release`, so that the next one finds it there.
fn wish_of_release(
    release: &mut Release,
    declared_by: Option<ObjectId>,
    path: &ValuePath,
    value: &Value,
) -> Result<Wish, String> {
    let shared = || {
        format!(
            "{path} can be set only in values that others use too, or that a chart or a ConfigMap holds"
        )
    };
    let in_values = path.below(&ValuePath::document(0)).ok_or_else(shared)?;
    let layer = release.set(&in_values, value).ok_or_else(shared)?;
    let value = value.clone();
    match (&mut release.layers[layer].home, declared_by) {
        (LayerHome::File(file), _) => {
            Ok(Wish::InFile(FileEdit::Set { file: file.clone(), path: path.clone(), value }))
        }
        (LayerHome::Inline(values), Some(object)) => {
            Ok(Wish::InObject { object, path: values.join(&in_values), value })
        }
        (LayerHome::Text { path: string, text }, Some(object)) => {
            let edited = Yaml::parse(text.clone()).and_then(|yaml| yaml.with(&[(path, &value)]));
            *text = edited.map_err(|error| format!("in its string of values: {error}"))?.text;
            Ok(Wish::InObject { object, path: string.clone(), value: text.as_str().into() })
        }
        _ => Err(shared()),
    }
}

impl Repository {
    fn is_its_own(&self, file: &Path) -> bool {
        self.checkout.may_be_edited(file) && !self.usage.is_shared(file)
    }

    /// With `must_come_last`, it makes a patch in the outermost overlay, whatever files there are.
    fn edit_for(&self, wish: &Wish, must_come_last: bool) -> Result<FileEdit, String> {
        match wish {
            Wish::InFile(FileEdit::Set { file, .. }) if !self.checkout.may_be_edited(file) => {
                let name = self.checkout.name_of(file);
                Err(format!("{name} is encrypted, ignored by git, or a symlink's target"))
            }
            Wish::InFile(edit) => Ok(edit.clone()),
            Wish::InObject { object: (build, position), path, value } => {
                let build = &self.builds[*build];
                let object = &build.objects[*position];
                match self.place_in_its_own_files(object, path).filter(|_| !must_come_last) {
                    Some((file, path)) => Ok(FileEdit::Set { file, path, value: value.clone() }),
                    None => self.new_patch(build, object, path, value, must_come_last),
                }
            }
        }
    }

    /// Of the object's original and its patches, the one that has the most of `path` already is chosen.
    fn place_in_its_own_files(
        &self,
        object: &Object,
        path: &ValuePath,
    ) -> Option<(PathBuf, ValuePath)> {
        let lineage = object.lineage.as_ref()?;
        let route = route_to(path, &object.fields);
        let documents = [&lineage.original].into_iter().chain(&lineage.patches);
        let places = documents.filter(|one| self.is_its_own(&one.file)).filter_map(|document| {
            let fields = self.checkout.files[&document.file].get(&document.path);
            let own_path = follow(&route, fields)?;
            let is_overridden =
                is_a_string_of_values(path) && own_path.get(fields) != path.get(&object.fields);
            (!is_overridden).then(|| (own_path.depth_in(fields), document, own_path))
        });
        let (_, document, own_path) = places.max_by_key(|(depth, ..)| *depth)?;
        Some((document.file.clone(), document.path.join(&own_path)))
    }

    fn new_patch(
        &self,
        build: &Build,
        object: &Object,
        path: &ValuePath,
        value: &Value,
        must_come_last: bool,
    ) -> Result<FileEdit, String> {
        let built_name = ContainerRef::of_object(&object.fields);
        let (source, overlays) = match &object.lineage {
            Some(lineage) => (lineage.original.file.as_path(), lineage.overlays.as_slice()),
            None => (build.file(&self.checkout), std::slice::from_ref(&build.tree.path)),
        };
        let source = self.checkout.name_of(source);

        let route = route_to(path, &object.fields);
        let can_be_merged = |step: &Step| match step {
            Step::Key(_) => true,
            Step::Item { name, .. } => name.is_some() && !is_custom(&object.fields),
        };
        if is_a_string_of_values(path) || !route.iter().all(can_be_merged) {
            return Err(format!(
                "others use {source} too, and a patch would have to replace a whole list or string of it"
            ));
        }

        let unshared = overlays.iter().filter(|directory| !self.usage.is_shared(directory));
        let mut own = unshared
            .filter_map(|directory| self.checkout.kustomizations.get(directory))
            .filter(|one| self.checkout.may_be_edited(&one.file));
        let (kustomization, obstacle) = if must_come_last {
            (own.next_back(), format!("something overrides a request in {source}"))
        } else {
            (own.next(), format!("{source} is shared or may not be edited"))
        };
        let kustomization = kustomization
            .ok_or(format!("{obstacle}, and there is no kustomization of its own for a patch"))?;
        let name = match &object.lineage {
            Some(lineage) => lineage.original_name.clone(),
            None => {
                ContainerRef { name: kustomization.name_before(&built_name.name), ..built_name }
            }
        };
        Ok(FileEdit::Patch {
            file: kustomization.file.clone(),
            api_version: object.fields["apiVersion"].clone(),
            object: name,
            route,
            value: value.clone(),
        })
    }

    fn changes_of_all(
        &self,
        edits: &[(Tag, FileEdit)],
    ) -> Result<Vec<FileChange>, Vec<RefusedWrite>> {
        let mut changes = Vec::new();
        let mut refusals = Vec::new();
        for (file, own) in by_file(edits.iter().map(|(tag, edit)| (*tag, edit))) {
            let try_with = |edits: &[&FileEdit]| changes_of(file, edits, &self.checkout);
            match try_with(&Vec::from_iter(own.iter().map(|(_, edit)| *edit))) {
                Ok(more) => changes.extend(more),
                Err(cause) => {
                    let mut culprits: Vec<_> = own
                        .iter()
                        .filter_map(|(tag, edit)| Some((*tag, try_with(&[edit]).err()?)))
                        .collect();
                    if culprits.is_empty() {
                        culprits.extend(own.iter().map(|(tag, _)| (*tag, cause.clone())));
                    }
                    refusals.extend(
                        culprits.into_iter().map(|(tag, cause)| refusal(tag, cause.to_string())),
                    );
                }
            }
        }
        changes.retain(|change| change.old.as_ref() != Some(&change.new));
        if refusals.is_empty() { Ok(changes) } else { Err(refusals) }
    }

    /// Builds a copy with the edits, and returns the objects whose edits do not do just what is wished,
    /// each with the cause. The YAML editor has proved the edits of plain files, and the layers those
    /// of values files.
    fn prove(
        &self,
        wishes: &[(Tag, Wish)],
        edits: &[(Tag, FileEdit)],
    ) -> HashMap<ObjectId, String> {
        let mut expected = BTreeMap::<usize, BTreeMap<usize, Value>>::new();
        let mut built_edits = Vec::new();
        for ((_, wish), (tag, edit)) in wishes.iter().zip(edits) {
            if let Wish::InObject { object: (build, position), path, value } = wish
                && !self.builds[*build].is_plain()
            {
                let before = || self.builds[*build].objects[*position].fields.clone();
                path.set(
                    expected.entry(*build).or_default().entry(*position).or_insert_with(before),
                    value.clone(),
                );
                built_edits.push((*tag, edit.clone()));
            }
        }
        let outcomes = self.build_again(&Vec::from_iter(expected.keys().copied()), &built_edits);
        let mut failures = HashMap::new();
        for ((build, edited), outcome) in expected.iter().zip(outcomes) {
            let wrong = outcome.map(|after| differing(&self.builds[*build], edited, after));
            let blames_the_edited = wrong
                .as_ref()
                .is_ok_and(|wrong| wrong.keys().any(|position| edited.contains_key(position)));
            for position in edited.keys() {
                let cause = match &wrong {
                    Err(cause) => Some(format!("with the edit, {cause}")),
                    Ok(wrong) if blames_the_edited => wrong.get(position).cloned(),
                    Ok(wrong) => wrong.values().next().cloned(),
                };
                failures.extend(cause.map(|cause| ((*build, *position), cause)));
            }
        }
        failures
    }

    fn build_again(
        &self,
        builds: &[usize],
        edits: &[(Tag, FileEdit)],
    ) -> Vec<Result<Vec<Value>, String>> {
        if builds.is_empty() {
            return Vec::new();
        }
        let jobs = Vec::from_iter(
            builds
                .iter()
                .map(|index| &self.builds[*index].tree)
                .map(|tree| (tree, tree.build(&self.checkout))),
        );
        let mut pending: Vec<_> = jobs
            .iter()
            .flat_map(|(tree, build)| {
                build.resources.iter().chain(&build.components).chain([&tree.path])
            })
            .collect();
        let mut directories = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if path.is_dir() && directories.insert(path.clone()) {
                pending.extend(
                    self.checkout
                        .kustomizations
                        .get(path)
                        .into_iter()
                        .flat_map(|one| &one.resources),
                );
            }
        }
        let mirror = Mirror::of(&directories).and_then(|mirror| {
            let changes = self.changes_of_all(edits).unwrap_or_default();
            changes
                .iter()
                .try_for_each(|change| mirror.write(&change.path, &change.new))
                .map(|()| mirror)
        });
        let scratch = &self.scratch;
        let mirror = mirror.map_err(|error| error.to_string());
        parallel::for_each(
            &jobs,
            |(tree, build)| {
                mirror.as_ref().map_err(Clone::clone).and_then(|mirror| {
                    built_objects(tree, build, scratch, |path| mirror.path_of(path))
                })
            },
            |done| {
                (self.say)(&format!("proved the edits of {done} of {} kustomizations", jobs.len()))
            },
        )
    }
}

/// Returns the positions of the objects that were not built as expected, each with the difference. No
/// value is shown, since any may be a secret.
fn differing(
    build: &Build,
    edited: &BTreeMap<usize, Value>,
    after: Vec<Value>,
) -> BTreeMap<usize, String> {
    let after: HashMap<_, _> =
        after.into_iter().map(|fields| (ContainerRef::of_object(&fields), fields)).collect();
    let difference = |(position, before): (usize, &Value)| {
        let name = ContainerRef::of_object(before);
        let expected = edited.get(&position).unwrap_or(before);
        let [expected, built] = [expected, after.get(&name).unwrap_or(&Value::Null)]
            .map(|fields| Value::from(vec![fields.clone()]));
        let path = ValuePath::differences(&expected, &built).into_iter().next()?;
        Some((
            position,
            format!("as kustomize builds it, {name} would not be as planned at `{path}`"),
        ))
    };
    build.objects.iter().map(|object| &object.fields).enumerate().filter_map(difference).collect()
}
