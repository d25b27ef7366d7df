//! Recognises texts that are mistaken for YAML, such as Helm templates and Helm's own messages,
//! since the parser's error for them would name the wrong cause.

use regex_lite::Regex;

use super::YamlError;

/// Returns the real cause of a parse error on `error_line`, if it is a known one.
pub fn mistake_near(text: &str, error_line: usize) -> Option<YamlError> {
    let pattern = |pattern| Regex::new(pattern).expect("a valid pattern");
    let helm_message = pattern(
        r"^(WARNING: |Error: |level=\w+ |\w+\.go:\d+: |\d{4}/\d\d/\d\d \S+ |[IWE]\d{4} \d\d:)",
    );
    let template_action = pattern(r"^\s*(- +)?([^\s#]+: +)?\S*\{\{");
    let lines: Vec<_> = (1..).zip(text.lines()).take(error_line).collect();

    // Helm prints its messages before the first document.
    let mut preamble = lines.iter().take_while(|(_, line)| !line.starts_with("---"));
    if let Some((number, _)) = preamble.find(|(_, line)| helm_message.is_match(line)) {
        return Some(YamlError::HelmMessage(*number));
    }
    // The parser may stumble only on the line after the one that is at fault.
    let nearest = lines.iter().rev().filter(|(_, line)| !line.trim().is_empty()).take(2);
    let (number, _) = nearest.filter(|(_, line)| template_action.is_match(line)).last()?;
    Some(YamlError::Template(*number))
}
