//! Looks up the objects that a pod refers to, and collects what cannot be converted.

use std::collections::HashMap;

use deploy::sources::{Yaml, manifests, pods_in};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::fields::{FieldResult, Fields, is_true, is_unset, scalar};
use super::found_pod::Identity;
use super::outline::Outline;
use super::secret_values::{Loss, SecretValues};

/// The ConfigMap that Kubernetes puts in every namespace, so that its absence from the imported
/// file is not reported.
const CLUSTER_CERTIFICATE: &str = "kube-root-ca.crt";

pub struct Surroundings<'a> {
    /// The objects of the input, by kind and name.
    objects: HashMap<(&'a str, &'a str), Vec<&'a Value>>,
    /// The RoleBindings and ClusterRoleBindings of the input.
    bindings: Vec<&'a Value>,
    /// The specs of all the pods in the input.
    pod_specs: Vec<&'a Value>,
    secrets: SecretValues,
    /// The namespace of the pod that is being read.
    pub namespace: Option<String>,
    /// The phrases for the current container's `not_carried`.
    pub omissions: IndexSet<String>,
}

/// A pod's reference to a ConfigMap or a Secret.
pub struct Reference {
    name: String,
    is_optional: bool,
}

impl Reference {
    pub fn read(fields: &Value) -> FieldResult<Self> {
        // A `secret` volume says `secretName`, where every other reference says `name`.
        let name_key = if fields["secretName"].is_null() { "name" } else { "secretName" };
        Ok(Self { name: fields.required(name_key)?, is_optional: is_true(&fields["optional"]) })
    }
}

impl<'a> Surroundings<'a> {
    pub fn new(yaml: &'a Yaml) -> Self {
        let paths = manifests::objects(yaml);
        let all: Vec<_> = paths.iter().map(|path| yaml.get(path)).collect();
        let pods = paths.iter().flat_map(|path| pods_in(yaml, path));
        let pod_specs: Vec<_> = pods.map(|pod| yaml.get(&pod.spec)).collect();
        let mut objects = HashMap::<_, Vec<_>>::new();
        for &object in &all {
            if let Some(id) = object["kind"].as_str().zip(object["metadata"]["name"].as_str()) {
                objects.entry(id).or_default().push(object);
            }
        }
        Self {
            objects,
            secrets: SecretValues::new(&all, &pod_specs),
            bindings: all.into_iter().filter(|object| object["roleRef"].is_object()).collect(),
            pod_specs,
            namespace: None,
            omissions: IndexSet::new(),
        }
    }

    pub fn leave_out(&mut self, what: impl Into<String>) {
        self.omissions.insert(what.into());
    }

    /// Gives `outline` the secrets that have been met.
    pub fn hand_over_to(self, outline: &mut Outline) {
        outline.made_up = self.secrets.made_up;
    }

    /// Returns the template of the environment variable `name`, without the secrets that a name marks.
    pub fn hide_in_variable(&mut self, name: &str, template: &str) -> String {
        self.secrets.made_up.hide_in_variable(name, template)
    }

    /// Finds the object that the current pod means by `kind` and `name`. One in the pod's namespace
    /// is preferred. A pod or an object that names no namespace may be in any.
    pub fn find(&self, kind: &str, name: &str) -> Option<&'a Value> {
        let namespace_of = |object: &'a Value| object["metadata"]["namespace"].as_str();
        let candidates = self.objects.get(&(kind, name))?;
        let pod_namespace = self.namespace.as_deref();
        let exact = candidates.iter().find(|object| namespace_of(object) == pod_namespace);
        let possible = candidates
            .iter()
            .find(|object| pod_namespace.is_none() || namespace_of(object).is_none());
        exact.or(possible).copied()
    }

    /// Finds the object that `reference` names. If it is required and the imported file lacks it,
    /// that is noted for a warning.
    fn follow(&mut self, kind: &str, reference: &Reference) -> Option<&'a Value> {
        let name = &reference.name;
        let object = self.find(kind, name);
        if object.is_none() && !reference.is_optional && name != CLUSTER_CERTIFICATE {
            self.leave_out(format!("{kind}/{name}, which is not in the input"));
        }
        object
    }

    /// Returns the entries of a ConfigMap: all of them, or those with the keys in `wanted`.
    pub fn config_map(
        &mut self,
        reference: &Reference,
        wanted: Option<Vec<String>>,
    ) -> IndexMap<String, String> {
        let mut entries = IndexMap::new();
        let Some(object) = self.follow("ConfigMap", reference) else { return entries };
        let name = &reference.name;
        for key in wanted.unwrap_or_else(|| keys_of(object)) {
            if let Some(value) = object["data"].get(&key) {
                entries.insert(key, scalar(value).unwrap_or_default());
            } else if !object["binaryData"][&key].is_null() {
                self.leave_out(format!("the binary key {key} of ConfigMap/{name}"));
            } else if !reference.is_optional {
                self.leave_out(format!("the key {key}, which ConfigMap/{name} lacks"));
            }
        }
        entries
    }

    /// Returns the text that replaces each value of a Secret in the workload file: for all its
    /// keys, or for those in `wanted`.
    pub fn secret(
        &mut self,
        reference: &Reference,
        wanted: Option<Vec<String>>,
    ) -> IndexMap<String, String> {
        let object = self.follow("Secret", reference);
        let name = &reference.name;
        let present = object.map(keys_of).unwrap_or_default();
        let mut entries = IndexMap::new();
        for key in wanted.unwrap_or_else(|| present.clone()) {
            if reference.is_optional && !present.contains(&key) {
                continue;
            }
            let replacement = self.secrets.replacement(name, &key, object);
            self.omissions.extend(replacement.loss.map(|loss| match loss {
                Loss::Text => format!("the text of Secret/{name}: a made-up word stands in"),
                Loss::UrlParameters => format!("the parameters of the URL {key} in Secret/{name}"),
            }));
            entries.insert(key, replacement.template);
        }
        entries
    }

    /// Says whether more than one pod of the input has a volume of the claim `name`.
    pub fn is_shared_claim(&self, name: &str) -> bool {
        let has_claim = |spec: &&&Value| {
            let mut volumes = spec["volumes"].as_array().into_iter().flatten();
            volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == name)
        };
        self.pod_specs.iter().filter(has_claim).count() > 1
    }

    /// Says whether a pod has a service account token, and the imported manifests grant it rights
    /// in the Kubernetes API. Nearly every pod has a token, so only the grant shows that the pod
    /// uses the API.
    pub fn grants_api_access(&self, identity: &Identity, spec: &Value) -> bool {
        let account = self.find("ServiceAccount", &identity.service_account);
        let holders = [Some(spec), account].into_iter().flatten();
        let mut settings = holders.map(|holder| &holder["automountServiceAccountToken"]);
        if !settings.find(|setting| !setting.is_null()).is_none_or(is_true) {
            return false;
        }
        self.bindings.iter().any(|binding| {
            let is_own = |subject: &Value| {
                subject["kind"] == "ServiceAccount" && subject["name"] == identity.service_account
            };
            binding["subjects"].as_array().into_iter().flatten().any(is_own)
                && self.has_api_rights(&binding["roleRef"])
        })
    }

    /// Says whether a role lets a pod list, watch or change objects. The verb `use` only admits a
    /// pod under a security policy, and many charts grant a `get` that their program never makes.
    fn has_api_rights(&self, role: &Value) -> bool {
        let kind = role["kind"].as_str().unwrap_or_default();
        let name = role["name"].as_str().unwrap_or_default();
        let Some(role) = self.find(kind, name) else {
            // By convention, a role for a security policy has `psp` or `scc` in its name.
            return !name.split(['-', ':', '.']).any(|word| matches!(word, "psp" | "scc"));
        };
        let rules = role["rules"].as_array().into_iter().flatten();
        let mut verbs = rules.filter_map(|rule| rule["verbs"].as_array()).flatten();
        verbs.any(|verb| verb != "use" && verb != "get") || !is_unset(&role["aggregationRule"])
    }
}

/// Returns the keys of a ConfigMap or a Secret.
fn keys_of(object: &Value) -> Vec<String> {
    let maps = ["data", "stringData", "binaryData"].map(|field| object[field].as_object());
    let keys: IndexSet<_> = maps.into_iter().flatten().flat_map(|map| map.keys()).collect();
    keys.into_iter().cloned().collect()
}
