//! The table's rows, each marked as met or missed.

/// A figure as it is shown, and whether it meets its target, if it has one.
pub struct Cell(pub String, pub Option<bool>);

pub fn at_most(value: f64, target: f64, shown: String) -> Cell {
    Cell(shown, Some(value <= target))
}

pub fn same_code() -> Cell {
    Cell("the same code".to_owned(), None)
}

#[expect(clippy::print_stdout, reason = "a benchmark has nothing to clean up after a panic")]
pub fn line(cells: [&str; 6]) {
    println!("| {} |", cells.join(" | "));
}

pub fn row(title: &str, target: &str, [direct, helper]: [Cell; 2], baseline: &str) {
    let verdict = match [direct.1, helper.1].map(|met| met != Some(false)) {
        [true, true] => "met",
        [true, false] => "**missed** by the helper",
        [false, true] if helper.1.is_some() => "**missed** directly",
        _ => "**missed**",
    };
    line([title, target, &direct.0, &helper.0, baseline, verdict]);
}
