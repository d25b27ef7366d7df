//! What `apply` prints: each setting, the images behind it, and the diff.

use deploy::plan::{Edit, Setting, SettingChange};
use indexmap::IndexSet;
use model::files::FileChange;
use model::safe_text::plain;
use model::sizing::Need;
use units::Quantity;

use super::diff::diff;

/// Returns a line for each setting, and then the diff.
pub fn edit_summary(edit: &Edit) -> String {
    let lines = edit.changes.iter().flat_map(|change| {
        let images: IndexSet<_> = change.needs.iter().map(image_line).collect();
        [change_line(change)].into_iter().chain(images)
    });
    let summary: String = lines.map(|line| plain(&line) + "\n").collect();
    summary + &diffs(edit)
}

pub fn diffs(edit: &Edit) -> String {
    let of_file = |FileChange { path, old, new }: &FileChange| {
        format!(
            "\n{}\n",
            diff(&path.display().to_string(), old.as_deref().unwrap_or_default(), new)
        )
    };
    edit.files.iter().map(of_file).collect()
}

fn change_line(change: &SettingChange) -> String {
    let SettingChange { name, setting, old, wanted, is_written, .. } = change;
    let setting =
        if *setting == Setting::Request { String::new() } else { format!(", {}", setting.name()) };
    let wanted = Quantity(*wanted);
    if let Some(doubt) = change.held_back_by {
        let old = old.as_ref().map_or("none".to_owned(), ToString::to_string);
        return format!("{name}{setting}: kept at {old}, for the doubt {doubt}");
    }
    let why = if change.keeps_the_running_request {
        ", as the running pods request; less takes --allow-lower"
    } else {
        ""
    };
    let change = match old {
        None => format!("none -> {wanted}"),
        Some(old) if *is_written => format!("{} -> {wanted}", old.explained()),
        Some(old) if old.bytes == wanted.0 => format!("already {wanted}"),
        Some(old) if !change.may_advise_lowering => format!("kept at {old}"),
        Some(old) => format!("kept at {old}; {wanted} would do, and --allow-lower writes it"),
    };
    format!("{name}{setting}: {change}{why}")
}

fn image_line(need: &Need) -> String {
    let request = Quantity(need.request.unwrap_or_default());
    match (need.image.as_str(), need.image_id.as_str()) {
        // An observation has no image's id, and from Prometheus it may have no image at all.
        ("", _) => format!("  {request} from running pods"),
        (image, "") => format!("  {request} from running pods of {image}"),
        (image, id) => format!("  {request} from {image} ({id:.19})"),
    }
}
