//! Tells whether a container runs the image that was measured.

use oci_spec::distribution::Reference;

use crate::diagnostic::{Code, Diagnostic};
use crate::sizing::{Largest, Need};
use crate::targets::TargetContainer;

/// Returns the part of an image's name that all its spellings share, such as `nginx`.
pub fn last_name_of(image: &str) -> &str {
    let without_digest = image.split('@').next().unwrap_or_default();
    without_digest.rsplit('/').next().unwrap_or_default().split(':').next().unwrap_or_default()
}

/// Says whether `container` runs the image that was measured, whose name was `measured_image` and
/// whose id was `measured_id`. One image has several spellings, such as `nginx` and
/// `docker.io/library/nginx:latest`.
pub fn runs_image(container: &TargetContainer, measured_image: &str, measured_id: &str) -> bool {
    let Some(image) = &container.image else { return false };
    if image == measured_image {
        return true;
    }
    let Ok(runs) = image.parse::<Reference>() else { return false };
    let Ok(measured) = measured_image.parse::<Reference>() else { return false };
    if let Some(digest) = runs.digest() {
        // On the containerd store, an image's id is its digest.
        if digest == measured_id || measured.digest().is_some() {
            return digest == measured_id || measured.digest() == Some(digest);
        }
    }
    is_same_repository(image, measured_image) && runs.tag() == measured.tag()
}

pub fn runs_a_measured_image(container: &TargetContainer, largest: &Largest) -> bool {
    largest.all().iter().any(|need| runs_image(container, &need.image, &need.image_id))
}

/// Returns a doubt if `container`, which messages call `title`, is known to run none of the images
/// of `largest`.
pub fn other_image(
    container: &TargetContainer,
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
    let is_of_its_kind = |need: &Need| need.is_observed && is_same_repository(runs, &need.image);
    let doubt = Diagnostic::new(Code::OtherImage, message).about(&need.service);
    Some(need.affected_by(doubt.only_a_warning_if(needs().any(is_of_its_kind))))
}

/// Says whether Compose's variables could turn `written` into `image`.
fn may_expand_to(written: &str, image: &str) -> bool {
    let fixed_end = written.rsplit_once('}').map(|(_, end)| end).filter(|end| !end.contains('$'));
    written.split_once('$').is_some_and(|(fixed_start, _)| image.starts_with(fixed_start))
        && image.ends_with(fixed_end.unwrap_or_default())
}

fn is_same_repository(a: &str, b: &str) -> bool {
    let Some((a, b)) = a.parse::<Reference>().ok().zip(b.parse::<Reference>().ok()) else {
        return false;
    };
    a.registry() == b.registry() && a.repository() == b.repository()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_image_has_several_spellings() {
        let [a, b] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        for (runs, measured, is_same) in [
            ("nginx".into(), "docker.io/library/nginx:latest".to_owned(), true),
            ("nginx:1".into(), "nginx:2".into(), false),
            ("ghcr.io/x/nginx:1".into(), "x/nginx:1".into(), false),
            (format!("nginx:1@{b}"), "nginx:1".into(), true),
            (format!("nginx:1@{b}"), format!("nginx:1@{a}"), false),
            (format!("nginx@{a}"), "nginx:1".into(), true),
            (format!("nginx@{b}"), "nginx:1".to_owned(), false),
        ] {
            let container = TargetContainer { image: Some(runs), ..Default::default() };
            assert_eq!(runs_image(&container, &measured, &a), is_same, "{:?}", container.image);
        }
    }
}
