//! Proves an edit by its effect: the rendering must change as planned, and in no other way.

use serde_json::Value;

use super::GateError;
use super::entry::Entry;
use super::rendering::Rendering;
use crate::targets::{
    Amount, EPHEMERAL_STORAGE, Pod, Segment, Slot, ValuePath, Write, Yaml, listed, manifests,
};
use crate::units::Quantity;

/// `planned` are the rendering's pods as they should become. Gives the writes that make them so.
pub fn prove(
    rendering: &Rendering,
    entries: &[Entry],
    planned: &[Pod],
    mut writes: Vec<Write>,
) -> Result<Vec<Write>, GateError> {
    let before = &rendering.manifests;
    // A chart may make up passwords, certificates and timestamps on every run.
    let unsteady = || {
        Ok::<_, GateError>(ValuePath::differences(
            &before.documents,
            &rendering.with(&[])?.documents,
        ))
    };
    let mut random = unsteady()?;
    let expected = with_sizes(before, planned);
    let mut after = rendering.with(&writes)?;
    let carried: Vec<_> = entries
        .iter()
        .flat_map(|entry| lost_resources(entry, planned, &expected, &after.documents))
        .collect();
    if !carried.is_empty() {
        writes.extend(carried);
        after = rendering.with(&writes)?;
    }
    let mut effects = ValuePath::differences(&expected, &after.documents);
    effects.retain(|path| {
        !is_checksum(path) && !is_same_size(path.get(&expected), after.get(path), path)
    });
    let is_among =
        |path: &ValuePath, random: &[ValuePath]| random.iter().any(|r| path.starts_with(r));
    if !effects.iter().all(|path| is_among(path, &random)) {
        // A clock in the chart may have ticked only now.
        random.extend(unsteady()?);
    }
    effects.retain(|path| !is_among(path, &random));
    if effects.is_empty() {
        return Ok(writes);
    }
    // Paths only: the values may be a Secret's.
    Err(GateError::SideEffects(listed(effects.iter().map(|path| describe(path, before)).collect())))
}

fn with_sizes(manifests: &Yaml, pods: &[Pod]) -> Value {
    let mut documents = manifests.documents.clone();
    let mut set = |path: ValuePath, size: &Option<Amount>| {
        if let Some(size) =
            size.as_ref().filter(|_| Amount::read(manifests, &path).as_ref() != Ok(size))
        {
            path.set(&mut documents, Quantity(size.bytes).to_string().into());
        }
    };
    for pod in pods {
        for container in &pod.containers {
            set(container.resources.key("requests").key(EPHEMERAL_STORAGE), &container.request);
            set(container.resources.key("limits").key(EPHEMERAL_STORAGE), &container.limit);
        }
        pod.empty_dirs.iter().for_each(|dir| set(dir.path.clone(), &dir.size_limit));
    }
    documents
}

/// Filling `resources` switches off a chart's preset or fallback. These writes put back what it
/// gave the container.
fn lost_resources(entry: &Entry, pods: &[Pod], expected: &Value, after: &Value) -> Vec<Write> {
    let Ok(Slot::Resources { path, spelling }) = entry.place.as_ref().map(|place| &place.slot)
    else {
        return Vec::new();
    };
    let mut writes = Vec::new();
    for section in ["requests", "limits"] {
        let rendered = entry.container.get(pods).resources.key(section);
        for (name, size) in rendered.get(expected).as_object().into_iter().flatten() {
            if rendered.key(name).get(after).is_null() && !size.is_null() {
                let name = if name == EPHEMERAL_STORAGE { spelling } else { name.as_str() };
                writes
                    .push(Write::Yaml { path: path.key(section).key(name), scalar: size.clone() });
            }
        }
    }
    writes
}

/// An annotation that restarts a pod when its settings change. They have, as planned.
fn is_checksum(path: &ValuePath) -> bool {
    path.parent().last_key() == Some("annotations")
        && path.last_key().is_some_and(|key| key.to_lowercase().contains("checksum"))
}

/// `cpu: 1` and `cpu: "1"` are the same, and so are 1Gi and 1024Mi.
fn is_same_size(a: &Value, b: &Value, path: &ValuePath) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let bytes = |value| text(value).parse::<Quantity>().ok();
    let is_storage = matches!(path.last_key(), Some(EPHEMERAL_STORAGE | "sizeLimit"));
    let is_resource = path.0.contains(&Segment::Key("resources".to_owned()));
    (is_resource && text(a) == text(b))
        || (is_storage && bytes(a).is_some() && bytes(a) == bytes(b))
}

fn describe(path: &ValuePath, before: &Yaml) -> String {
    let Some(object) = manifests::objects(before).into_iter().find(|o| path.starts_with(o)) else {
        return "which objects there are".to_owned();
    };
    let fields = before.get(&object);
    let [kind, name] =
        [&fields["kind"], &fields["metadata"]["name"]].map(|v| v.as_str().unwrap_or("?"));
    format!("{kind}/{name} {path}").trim_end().to_owned()
}
