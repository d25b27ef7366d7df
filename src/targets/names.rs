//! Lists of names, for messages.

const MAX_LISTED: usize = 30;

/// Joins `names` with commas for a message. A long list is cut short, as in `a, b and 3 more`.
pub fn listed(names: Vec<String>) -> String {
    match names.len() {
        0 => "nothing".to_owned(),
        1..=MAX_LISTED => names.join(", "),
        count => format!("{} and {} more", names[..MAX_LISTED].join(", "), count - MAX_LISTED),
    }
}
