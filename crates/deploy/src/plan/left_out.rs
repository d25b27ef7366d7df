//! Recognises the pods of the services that `--service` or `--except` left out.

use model::record::ServicePolicy;

use crate::sources::TargetPod;

pub struct LeftOutService {
    pub name: String,
    pub policy: ServicePolicy,
}

impl LeftOutService {
    /// Says whether `pod` has one of the names by which this service's place would be found.
    pub fn owns(&self, pod: &TargetPod) -> bool {
        let ServicePolicy { container, object, values_key, also, .. } = &self.policy;
        if let Some((wanted, owner)) = object.as_ref().zip(pod.object.as_ref()) {
            return owner.is_named(wanted);
        }
        let mut names = [&self.name].into_iter().chain(container).chain(values_key).chain(also);
        names.any(|name| match &pod.object {
            Some(owner) => {
                owner.is_named(name) || pod.containers.iter().any(|one| one.name == *name)
            }
            None => pod.path.last_key() == Some(name),
        })
    }
}
