//! Draws disk use as SVG. Each service gets a panel, and so does each pod of several containers.
//! A panel's bars compare its peak, worst case and request, and its chart shows the use over time.
//!
//! The background is clear and every colour is a mid-tone, so one file serves light and dark
//! pages: an SVG inside `<img>` cannot learn the page's theme.

use model::record::{Figure, ObservedPods, PodRecord, Point, Record, ServiceRecord, Usage};
use model::safe_text::{plain, shorten};
use units::{Bytes, Quantity, Span};

use super::Report;

const WIDTH: f64 = 820.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 36.0;
const FIRST_BAR: f64 = 43.0;
/// Where the bars start, to the right of the longest label.
const BARS_LEFT: f64 = LEFT + 300.0;
const TOP: f64 = 120.0;
const BOTTOM: f64 = 260.0;
/// The room that a step's number takes above the chart.
const NUMBER_WIDTH: f64 = 17.0;
const SPREAD_HEIGHT: f64 = 60.0;
const KEY_LINE: f64 = 17.0;
const KEY_COLUMNS: usize = 2;
/// The most steps that a panel names. Later steps are shaded but not named.
const MAX_NAMED_STEPS: usize = 40;
/// The highest level, in multiples of the curve's height, that the chart shows. A higher one would
/// flatten the curve, so it has only its bar, and is marked as off the scale.
const MAX_HEADROOM: u64 = 5;

const INK: &str = "#787f8a";
const BASIS: &str = "#2f7fe0";
const OTHER: &str = "#a371f7";
const PEAK: &str = "#d9620f";
const WORST_CASE: &str = "#e5484d";
const REQUEST: &str = "#2da44e";
const PARTS: [&str; 6] = [OTHER, "#c69026", "#1b9aaa", "#d6609f", "#8a9a2b", INK];

const TITLE: &str = "<title>Ephemeral storage over time</title>";

pub fn is_plot(text: &str) -> bool {
    text.lines().nth(1) == Some(TITLE)
}

impl Report<'_> {
    pub fn to_svg(&self) -> String {
        let mut panels = String::new();
        let mut height = 0.0;
        let of_record = |record: &Record| {
            let Record { pods, services, .. } = record;
            let pods = pods.iter().filter(|pod| !pod.series.is_empty());
            let pods = pods.map(|pod| {
                Panel::of_pod(&self.title_of(record, &format!("pod {}", pod.name)), pod)
            });
            let services = services
                .iter()
                .filter(|one| one.observed().is_none())
                .map(|one| Panel::of_service(&self.title_of(record, &one.name), one));
            pods.chain(services).collect::<Vec<_>>()
        };
        for panel in self.records.iter().flat_map(of_record) {
            panels += &format!("<g transform=\"translate(0 {height})\">\n{}</g>\n", panel.svg);
            height += panel.height;
        }
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {WIDTH} {height}\" font-family=\"system-ui, sans-serif\" font-size=\"12\" \
             fill=\"{INK}\" role=\"img\">\n{TITLE}\n{panels}</svg>\n"
        )
    }
}

/// A size that a panel draws as a bar, and as a line across its chart if it fits there.
struct Level {
    label: String,
    size: Bytes,
    colour: &'static str,
    /// The line's dashes. The peak has no line, since a dot marks it on the curve.
    dashes: Option<&'static str>,
}

impl Level {
    fn peak(usage: Usage, worst_case: Option<Bytes>) -> Self {
        // The curve goes on through the measured tails, and so may rise above this peak.
        let note = if worst_case > Some(usage.peak) { ", without tails" } else { "" };
        let label = format!("peak {}{note}", usage.peak);
        Self { label, size: usage.peak, colour: PEAK, dashes: None }
    }

    fn worst_case(size: Bytes) -> Self {
        Self { label: format!("worst case {size}"), size, colour: WORST_CASE, dashes: Some("2 3") }
    }

    fn recommended(size: Bytes) -> Self {
        let label = format!("recommended request {}", Quantity(size));
        Self { label, size, colour: REQUEST, dashes: Some("8 4") }
    }

    fn of_running_pods(size: Bytes) -> Self {
        let label = format!("running pods' request {}", Quantity(size));
        Self { label, size, colour: OTHER, dashes: Some("4 3") }
    }
}

struct Panel {
    svg: String,
    height: f64,
    end: Span,
    top: Bytes,
}

impl Panel {
    /// Starts a panel with its title, its `levels`, and axes that fit `points`.
    fn new<'a>(
        title: &str,
        points: impl Iterator<Item = &'a Point> + Clone,
        levels: impl IntoIterator<Item = Option<Level>>,
    ) -> Self {
        let levels: Vec<Level> = levels.into_iter().flatten().collect();
        let of_curve = points.clone().map(|point| point.1.0).max().unwrap_or(0).max(1000);
        let sizes = levels.iter().map(|level| level.size.0);
        let highest = sizes.filter(|size| size / MAX_HEADROOM <= of_curve).fold(of_curve, u64::max);
        let mut panel = Self {
            svg: String::new(),
            height: BOTTOM + 40.0,
            end: points.map(|point| point.0).max().unwrap_or_default().max(Span(1)),
            top: Bytes(highest.checked_next_multiple_of(tick(highest)).unwrap_or(highest)),
        };
        panel.text((LEFT, 22.0), "font-size=\"15\" font-weight=\"600\"", &shorten(title, 55));
        panel.axes(tick(highest));
        panel.levels(&levels);
        panel
    }

    fn of_pod(title: &str, pod: &PodRecord) -> Self {
        let running_request = pod.observed.as_ref().and_then(|observed| observed.requested_bytes);
        let levels = [
            pod.on_disk.map(|usage| Level::peak(usage, pod.worst_case_bytes)),
            pod.worst_case_bytes.map(Level::worst_case),
            pod.request_bytes.map(Level::recommended),
            running_request.map(Level::of_running_pods),
        ];
        let mut panel = Self::new(title, pod.series.iter(), levels);
        let rows = pod.parts.len().div_ceil(KEY_COLUMNS);
        for (index, (part, colour)) in pod.parts.iter().zip(PARTS.iter().cycle()).enumerate() {
            // A container or volume whose readings end early is drawn at its last size until the
            // end.
            let rest = part.series.last().map(|last| Point(panel.end, last.1));
            let series: Vec<_> = part.series.iter().copied().chain(rest).collect();
            panel.curve(&series, &format!("stroke=\"{colour}\""));
            let name = format!("— {}", shorten(&part.part.to_string(), 50));
            panel.text(key_place(index, rows), &format!("fill=\"{colour}\""), &name);
        }
        panel.height += rows as f64 * KEY_LINE;
        panel.curve(&pod.series, &format!("stroke=\"{BASIS}\" stroke-width=\"2\""));
        let legend = if pod.observed.is_some() { "— largest pod" } else { "— whole pod" };
        panel.text((RIGHT, 22.0), &format!("text-anchor=\"end\" fill=\"{BASIS}\""), legend);
        if let Some(usage) = pod.on_disk {
            panel.mark_peak(usage);
        }
        if let Some(observed) = pod.observed.as_ref().filter(|one| one.spread_bytes.len() > 1) {
            panel.spread(observed);
        }
        panel
    }

    /// Draws the pods' own peaks as bars below the chart.
    fn spread(&mut self, observed: &ObservedPods) {
        let ObservedPods { pods, median_bytes, spread_bytes, .. } = observed;
        let caption = format!("the {pods} peaks, low to high; median {median_bytes}");
        self.text((LEFT, self.height), "", &caption);
        let bottom = self.height + SPREAD_HEIGHT + 8.0;
        let highest = spread_bytes.iter().map(|size| size.0).fold(1, u64::max);
        self.text(
            (LEFT - 8.0, bottom - SPREAD_HEIGHT + 8.0),
            "text-anchor=\"end\"",
            &Bytes(highest).to_string(),
        );
        let width = (RIGHT - LEFT) / spread_bytes.len() as f64;
        for (index, size) in spread_bytes.iter().enumerate() {
            let height = (SPREAD_HEIGHT * size.0 as f64 / highest as f64).max(1.0);
            self.svg += &format!(
                "<rect x=\"{:.1}\" y=\"{:.1}\" width=\"{:.1}\" height=\"{height:.1}\" fill=\"{BASIS}\"/>\n",
                LEFT + index as f64 * width,
                bottom - height,
                width - 2.0,
            );
        }
        self.height = bottom + KEY_LINE;
    }

    fn of_service(title: &str, service: &ServiceRecord) -> Self {
        let series = |figure| {
            service
                .measured()
                .and_then(|measured| measured.sampling.get(figure))
                .map_or(&[][..], |found| &found.series)
        };
        let all = series(Figure::OnDisk).iter().chain(series(Figure::SizeRw));
        let usage = service.evidence.usage(service.evidence.basis);
        let levels = [
            usage.map(|usage| Level::peak(usage, service.request.worst_case)),
            service.request.worst_case.map(Level::worst_case),
            service.request.bytes.map(Level::recommended),
        ];
        let mut panel = Self::new(title, all, levels);
        panel.steps(service);
        if service.evidence.basis == Figure::OnDisk && !series(Figure::SizeRw).is_empty() {
            panel.curve(
                series(Figure::SizeRw),
                &format!("stroke=\"{OTHER}\" stroke-dasharray=\"4 3\""),
            );
            panel.text(
                (RIGHT, 22.0),
                &format!("text-anchor=\"end\" fill=\"{OTHER}\""),
                "- - SizeRw",
            );
        }
        panel.curve(
            series(service.evidence.basis),
            &format!("stroke=\"{BASIS}\" stroke-width=\"2\""),
        );
        let legend = format!("— {}", service.evidence.basis.label());
        panel.text((RIGHT - 90.0, 22.0), &format!("text-anchor=\"end\" fill=\"{BASIS}\""), &legend);
        if let Some(usage) = usage {
            panel.mark_peak(usage);
        }
        panel
    }

    fn x(&self, at: Span) -> f64 {
        LEFT + (RIGHT - LEFT) * (at.0 as f64 / self.end.0 as f64).min(1.0)
    }

    fn y(&self, size: Bytes) -> f64 {
        BOTTOM - (BOTTOM - TOP) * size.0 as f64 / self.top.0 as f64
    }

    fn text(&mut self, (x, y): (f64, f64), style: &str, text: &str) {
        let text = plain(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        self.svg += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {style}>{text}</text>\n");
    }

    /// Draws each step as a numbered band, and names the steps in a key below, since most bands are
    /// too narrow for a name.
    fn steps(&mut self, service: &ServiceRecord) {
        let steps = service.evidence.steps();
        let mut middles = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let start = self.x(step.started_at_ms);
            let end = self.x(steps.get(index + 1).map_or(self.end, |next| next.started_at_ms));
            let opacity = if index % 2 == 0 { 0.16 } else { 0.05 };
            self.svg += &format!(
                "<rect x=\"{start:.1}\" y=\"{}\" width=\"{:.1}\" height=\"{}\" opacity=\"{opacity}\"/>\n",
                TOP - 8.0,
                (end - start).max(0.0),
                BOTTOM - TOP + 8.0,
            );
            middles.push(start.midpoint(end));
        }

        middles.truncate(MAX_NAMED_STEPS);
        let mut key = Vec::new();
        for (index, place) in spread_out(&middles).into_iter().enumerate() {
            let number = (index + 1).to_string();
            self.text((place, TOP - 22.0), "text-anchor=\"middle\" font-size=\"11\"", &number);
            self.svg += &format!(
                "<path d=\"M{place:.1} {}L{:.1} {}\" stroke=\"{INK}\"/>\n",
                TOP - 19.0,
                middles[index],
                TOP - 8.0,
            );
            key.push(format!("{number}. {}", shorten(&steps[index].title(), 48)));
        }
        if steps.len() > MAX_NAMED_STEPS {
            key.push(format!("and {} more steps", steps.len() - MAX_NAMED_STEPS));
        }
        let rows = key.len().div_ceil(KEY_COLUMNS);
        for (index, name) in key.iter().enumerate() {
            self.text(key_place(index, rows), "", name);
        }
        self.height += rows as f64 * KEY_LINE;
    }

    fn axes(&mut self, size_tick: u64) {
        for size in (0..=self.top.0 / size_tick).map(|count| Bytes(count * size_tick)) {
            let y = self.y(size);
            self.svg += &format!(
                "<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"{INK}\" opacity=\"0.35\"/>\n"
            );
            self.text((LEFT - 8.0, y + 4.0), "text-anchor=\"end\"", &size.to_string());
        }
        let time_tick = time_tick(self.end);
        for at in (0..=self.end.0 / time_tick).map(|count| Span(count * time_tick)) {
            let label = if at.0 == 0 { "0".to_owned() } else { at.to_string() };
            self.text((self.x(at), BOTTOM + 17.0), "text-anchor=\"middle\"", &label);
        }
    }

    fn curve(&mut self, series: &[Point], style: &str) {
        let points =
            series.iter().map(|&Point(at, size)| format!("{:.1},{:.1}", self.x(at), self.y(size)));
        let points = points.collect::<Vec<_>>().join(" ");
        self.svg += &format!(
            "<polyline points=\"{points}\" fill=\"none\" stroke-linejoin=\"round\" {style}/>\n"
        );
    }

    /// Gives each level a row of its own, so that no labels overlap however close the sizes are.
    fn levels(&mut self, levels: &[Level]) {
        let largest = levels.iter().map(|level| level.size.0).fold(1, u64::max);
        for (index, Level { label, size, colour, dashes }) in levels.iter().enumerate() {
            let y = FIRST_BAR + index as f64 * KEY_LINE;
            let is_off_the_scale = *size > self.top;
            let note = if is_off_the_scale { ", off the scale" } else { "" };
            self.text((LEFT, y), &format!("fill=\"{colour}\""), &format!("{label}{note}"));
            let width = ((RIGHT - BARS_LEFT) * size.0 as f64 / largest as f64).max(1.0);
            self.svg += &format!(
                "<rect x=\"{BARS_LEFT}\" y=\"{}\" width=\"{width:.1}\" height=\"10\" fill=\"{colour}\"/>\n",
                y - 9.0,
            );
            if let Some(dashes) = dashes.filter(|_| !is_off_the_scale) {
                self.curve(
                    &[Point(Span(0), *size), Point(self.end, *size)],
                    &format!(
                        "stroke=\"{colour}\" stroke-width=\"2\" stroke-dasharray=\"{dashes}\""
                    ),
                );
            }
        }
    }

    fn mark_peak(&mut self, usage: Usage) {
        let x = self.x(usage.peak_at_ms);
        let y = self.y(usage.peak.min(self.top));
        self.svg += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"4\" fill=\"{PEAK}\"/>\n");
    }
}

/// Moves the ascending places of the steps' numbers apart until each has room within the chart.
fn spread_out(wanted: &[f64]) -> Vec<f64> {
    let mut places = wanted.to_vec();
    let mut first_free = LEFT;
    for place in &mut places {
        *place = place.max(first_free);
        first_free = *place + NUMBER_WIDTH;
    }
    let mut last_free = RIGHT;
    for place in places.iter_mut().rev() {
        *place = place.min(last_free);
        last_free = *place - NUMBER_WIDTH;
    }
    places
}

fn key_place(index: usize, rows: usize) -> (f64, f64) {
    let column = (index / rows) as f64 * (RIGHT - LEFT) / KEY_COLUMNS as f64;
    (LEFT + column, BOTTOM + 40.0 + (index % rows) as f64 * KEY_LINE)
}

/// Returns the distance between an axis's ticks: 1, 2 or 5 times a power of ten, which splits
/// `range` into at most five parts.
fn tick(range: u64) -> u64 {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    steps.into_iter().find(|step| range.div_ceil(*step) <= 5).unwrap_or(range)
}

/// Returns the milliseconds between the time axis's ticks: a round interval, such as 15 s or 5 min,
/// that gives at most seven labels.
fn time_tick(end: Span) -> u64 {
    let on_a_clock = [1, 2, 5, 10, 15, 30].map(|count| count * 1000);
    let mut steps =
        [100, 200, 500].into_iter().chain(on_a_clock).chain(on_a_clock.map(|step| step * 60));
    steps.find(|step| end.0 / step <= 6).unwrap_or_else(|| tick(end.0 / 3_600_000) * 3_600_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowded_numbers_all_get_room_within_the_chart() {
        for crowded_at in [LEFT, WIDTH / 2.0, RIGHT] {
            let places = spread_out(&[crowded_at; MAX_NAMED_STEPS]);
            assert!(places.iter().all(|place| (LEFT..=RIGHT).contains(place)));
            assert!(places.windows(2).all(|pair| pair[1] - pair[0] >= NUMBER_WIDTH));
        }
    }
}
