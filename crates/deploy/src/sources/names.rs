//! Lists of names, for messages.

const MAX_LISTED: usize = 30;

/// Joins `names` with commas for a message. A long list is cut short, as in `a, b and 3 more`.
pub fn listed(names: Vec<String>) -> String {
    listed_out_of(names.len(), names.into_iter())
}

/// Joins `names` as [`listed`] does, given that there are `count` in all. Only the names that are
/// shown are taken from the iterator.
pub fn listed_out_of(count: usize, names: impl Iterator<Item = String>) -> String {
    let shown: Vec<_> = names.take(MAX_LISTED).collect();
    match count - shown.len() {
        _ if count == 0 => "nothing".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
