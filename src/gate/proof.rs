//! Proves an edit by its effect: the rendering must change as planned, and in no other way.

use serde_json::Value;

use super::GateError;
use super::entry::RequestEntry;
use super::rendering::Rendering;
use crate::targets::{
    Amount, EPHEMERAL_STORAGE, Segment, Slot, TargetPod, ValuePath, Write, Yaml, listed, manifests,
};
use crate::units::Quantity;

/// Renders the file with `writes` made, and refuses unless its pods become `planned` and nothing
/// else changes. Returns the writes, with any that are needed to keep the chart's default
/// resources.
pub fn prove(
    rendering: &Rendering,
    entries: &[RequestEntry],
    planned: &[TargetPod],
    mut writes: Vec<Write>,
) -> Result<Vec<Write>, GateError> {
    let before = &rendering.manifests;
    // A chart may make up passwords, certificates and timestamps on every run.
    let find_random_paths = || -> Result<_, GateError> {
        let again = rendering.with(&[])?;
        Ok(ValuePath::differences(&before.documents, &again.documents))
    };
    let mut random_paths = find_random_paths()?;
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
    let is_among = |path: &ValuePath, random_paths: &[ValuePath]| {
        random_paths.iter().any(|random| path.starts_with(random))
    };
    if !effects.iter().all(|path| is_among(path, &random_paths)) {
        // A clock in the chart may have ticked only now.
        random_paths.extend(find_random_paths()?);
    }
    effects.retain(|path| !is_among(path, &random_paths));
    if effects.is_empty() {
        return Ok(writes);
    }
    // The error gives only the paths, since the values may be a Secret's.
    Err(GateError::SideEffects(listed(effects.iter().map(|path| describe(path, before)).collect())))
}

fn with_sizes(manifests: &Yaml, pods: &[TargetPod]) -> Value {
    let mut documents = manifests.documents.clone();
    let mut set = |path: ValuePath, size: &Option<Amount>| {
        let is_changed = Amount::read(manifests, &path).as_ref() != Ok(size);
        if is_changed && let Some(size) = size {
            path.set(&mut documents, Quantity(size.bytes).to_string().into());
        }
    };
    for pod in pods {
        for container in &pod.containers {
            set(container.resources.key("requests").key(EPHEMERAL_STORAGE), &container.request);
            set(container.resources.key("limits").key(EPHEMERAL_STORAGE), &container.limit);
        }
        for dir in &pod.empty_dirs {
            set(dir.path.clone(), &dir.size_limit);
        }
    }
    documents
}

/// Returns the writes that put back the resources which the container lost in the edit. Filling
/// `resources` switches off a chart's preset or fallback.
fn lost_resources(
    entry: &RequestEntry,
    pods: &[TargetPod],
    expected: &Value,
    after: &Value,
) -> Vec<Write> {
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

/// Says whether `path` is a checksum annotation, which restarts a pod when its settings change. The
/// edit changes those settings, so such an annotation may change too.
fn is_checksum(path: &ValuePath) -> bool {
    path.parent().last_key() == Some("annotations")
        && path.last_key().is_some_and(|key| key.to_lowercase().contains("checksum"))
}

/// Says whether two values at `path` are one amount in two spellings, as `cpu: 1` and `cpu: "1"`
/// are, or 1Gi and 1024Mi.
fn is_same_size(a: &Value, b: &Value, path: &ValuePath) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let bytes = |value| text(value).parse::<Quantity>().ok();
    let is_storage = matches!(path.last_key(), Some(EPHEMERAL_STORAGE | "sizeLimit"));
    let is_resource = path.0.contains(&Segment::Key("resources".to_owned()));
    (is_resource && text(a) == text(b))
        || (is_storage && bytes(a).is_some() && bytes(a) == bytes(b))
}

fn describe(path: &ValuePath, before: &Yaml) -> String {
    let objects = manifests::objects(before);
    let Some(object) = objects.into_iter().find(|object| path.starts_with(object)) else {
        return "which objects there are".to_owned();
    };
    let fields = before.get(&object);
    let kind = fields["kind"].as_str().unwrap_or("?");
    let name = fields["metadata"]["name"].as_str().unwrap_or("?");
    format!("{kind}/{name} {path}").trim_end().to_owned()
}
