//! Compares the names of images. One image has several spellings, such as `nginx` and
//! `docker.io/library/nginx:latest`.

use oci_spec::distribution::Reference;

/// Returns the part of an image's name that all its spellings share, such as `nginx`.
pub fn last_name_of(image: &str) -> &str {
    let without_digest = image.split('@').next().unwrap_or_default();
    without_digest.rsplit('/').next().unwrap_or_default().split(':').next().unwrap_or_default()
}

/// Returns an image's name without its tag or its digest. An image's id stays as it is.
pub fn repository_of(image: &str) -> &str {
    let without_digest = image.split('@').next().unwrap_or_default();
    match without_digest.rsplit_once(':') {
        Some((repository, tag)) if repository != "sha256" && !tag.contains('/') => repository,
        _ => without_digest,
    }
}

/// Says whether `image` is the one whose name was `known_name` and whose id was `known_id`.
pub fn is_same_image(image: &str, known_name: &str, known_id: &str) -> bool {
    if image == known_name {
        return true;
    }
    if !is_namesake(image, known_name) && !image.contains('@') {
        return false;
    }
    let Some((runs, known)) = parse_both(image, known_name) else { return false };
    if let Some(digest) = runs.digest() {
        // On the containerd store, an image's id is its digest.
        if digest == known_id || known.digest().is_some() {
            return digest == known_id || known.digest() == Some(digest);
        }
    }
    is_same_repository(image, known_name) && runs.tag() == known.tag()
}

pub fn is_same_repository(a: &str, b: &str) -> bool {
    is_namesake(a, b)
        && parse_both(a, b)
            .is_some_and(|(a, b)| a.registry() == b.registry() && a.repository() == b.repository())
}

fn is_namesake(a: &str, b: &str) -> bool {
    last_name_of(a) == last_name_of(b)
}

fn parse_both(a: &str, b: &str) -> Option<(Reference, Reference)> {
    a.parse().ok().zip(b.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_image_has_several_spellings() {
        let [a, b] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        for (runs, known, is_same) in [
            ("nginx".to_owned(), "docker.io/library/nginx:latest".to_owned(), true),
            ("nginx:1".into(), "nginx:2".into(), false),
            ("ghcr.io/x/nginx:1".into(), "x/nginx:1".into(), false),
            (format!("nginx:1@{b}"), "nginx:1".into(), true),
            (format!("nginx:1@{b}"), format!("nginx:1@{a}"), false),
            (format!("nginx@{a}"), "nginx:1".into(), true),
            (format!("nginx@{b}"), "nginx:1".to_owned(), false),
        ] {
            assert_eq!(is_same_image(&runs, &known, &a), is_same, "{runs}");
        }
    }
}
