//! Tells whether a container runs the image that its need is for.

use model::diagnostic::{Code, Diagnostic};
use model::image_name::{is_same_image, is_same_repository};
use model::sizing::{Largest, Need};

use crate::sources::interpolation::by_its_defaults;
use crate::sources::{ContainerId, DeclaredContainer, DeclaredPod, runs_image_of};

pub fn runs_a_measured_image(container: &DeclaredContainer, largest: &Largest) -> bool {
    largest.all().iter().any(|need| runs_image_of(need, container))
}

/// Returns the title of a container with the observed one's name and image, in an object of its kind
/// that has another name.
pub fn twin_under_another_name(need: &Need, pods: &[DeclaredPod]) -> Option<String> {
    let seen = need.observed_itself().filter(|_| need.is_unnamed)?;
    let owner = seen.origin.owner()?;
    let is_its_twin = |id: &ContainerId| {
        let container = id.get(pods);
        Some(&container.name) == seen.container.as_ref()
            && container.image.as_ref().is_some_and(|image| is_same_repository(image, &need.image))
            && pods[id.pod]
                .object
                .as_ref()
                .is_some_and(|one| one.kind == owner.kind && one.name != owner.name)
    };
    ContainerId::all(pods).find(is_its_twin).map(|id| id.title(pods))
}

/// Returns a doubt if `container`, which messages call `title`, is known to run none of the images
/// of `largest`.
pub fn other_image(
    container: &DeclaredContainer,
    title: &str,
    largest: &Largest,
) -> Option<Diagnostic> {
    let runs = container.image.as_ref()?;
    // Not every source of an observation names the image.
    let needs = || {
        [largest.set_by()].into_iter().chain(largest.all()).filter(|need| !need.image.is_empty())
    };
    if runs_a_measured_image(container, largest)
        || needs().any(|need| may_expand_to(runs, &need.image))
    {
        return None;
    }
    let need = needs().next()?;
    let message = format!("{title} runs {runs}, and {} was measured", need.image);
    // Production moves on to a new tag far more often than anyone observes it again.
    let is_of_its_kind =
        |need: &Need| need.observed.is_some() && is_same_repository(runs, &need.image);
    let doubt = Diagnostic::new(Code::OtherImage, message).about(&need.service);
    Some(need.affected_by(doubt.only_a_warning_if(needs().any(is_of_its_kind))))
}

/// Says whether Compose's variables could turn `written` into `image`. If each has a default, the
/// file is taken to mean those.
fn may_expand_to(written: &str, image: &str) -> bool {
    if let Some(by_default) = by_its_defaults(written) {
        return is_same_image(&by_default, image, "");
    }
    let fixed_end = written.rsplit_once('}').map(|(_, end)| end).filter(|end| !end.contains('$'));
    written.split_once('$').is_some_and(|(fixed_start, _)| image.starts_with(fixed_start))
        && image.ends_with(fixed_end.unwrap_or_default())
}
