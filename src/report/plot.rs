//! Draws disk use over time as SVG. Each service gets a panel with its steps, its peak and its
//! request. So does each pod of several containers, with its layers, logs and emptyDirs.
//!
//! The background is clear and every colour is a mid-tone, so one file serves light and dark
//! pages: an SVG inside `<img>` cannot learn the page's theme.

use model::record::{Figure, PodRecord, Point, Record, ServiceRecord};
use model::safe_text::{plain, shorten};
use units::{Bytes, Quantity, Span};

use super::Report;

const WIDTH: f64 = 820.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 36.0;
const TOP: f64 = 62.0;
const BOTTOM: f64 = 212.0;
const KEY_LINE: f64 = 17.0;
const KEY_COLUMNS: usize = 2;
/// The most steps that a panel names. Later steps are shaded but not named.
const MAX_NAMED_STEPS: usize = 40;
/// The largest request, in multiples of the peak, that is drawn to scale. A larger one would
/// flatten the curve, so it is marked as off the scale.
const MAX_HEADROOM: u64 = 5;

const INK: &str = "#787f8a";
const BASIS: &str = "#2f7fe0";
const OTHER: &str = "#a371f7";
const PEAK: &str = "#d9620f";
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

struct Panel {
    svg: String,
    height: f64,
    end: Span,
    top: Bytes,
}

impl Panel {
    /// Starts a panel with its title, axes that fit `points`, and a line for the request.
    fn new<'a>(
        title: &str,
        points: impl Iterator<Item = &'a Point> + Clone,
        request: Option<Bytes>,
    ) -> Self {
        let highest = points.clone().map(|point| point.1.0).max().unwrap_or(0).max(1000);
        let in_scale = request.filter(|request| request.0 / MAX_HEADROOM <= highest);
        let highest = highest.max(in_scale.unwrap_or_default().0);
        let mut panel = Self {
            svg: String::new(),
            height: BOTTOM + 40.0,
            end: points.map(|point| point.0).max().unwrap_or_default().max(Span(1)),
            top: Bytes(highest.checked_next_multiple_of(tick(highest)).unwrap_or(highest)),
        };
        panel.text((LEFT, 22.0), "font-size=\"15\" font-weight=\"600\"", &shorten(title, 40));
        panel.axes(tick(highest));
        if let Some(request) = request {
            panel.request(request);
        }
        panel
    }

    fn of_pod(title: &str, pod: &PodRecord) -> Self {
        let mut panel = Self::new(title, pod.series.iter(), pod.request_bytes);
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
        panel.text((RIGHT - 90.0, 22.0), &format!("text-anchor=\"end\" fill=\"{BASIS}\""), legend);
        if let Some(had) = pod.observed.as_ref().and_then(|observed| observed.requested_bytes) {
            panel.earlier_request(had);
        }
        if let Some(usage) = pod.on_disk {
            panel.mark(Point(usage.peak_at_ms, usage.peak), "peak");
        }
        panel
    }

    fn of_service(title: &str, service: &ServiceRecord) -> Self {
        let series = |figure| {
            service
                .measured()
                .and_then(|measured| measured.sampling.get(figure))
                .map_or(&[][..], |found| &found.series)
        };
        let all = series(Figure::OnDisk).iter().chain(series(Figure::SizeRw));
        let mut panel = Self::new(title, all, service.request.bytes);
        panel.steps(service);
        if service.evidence.basis == Figure::OnDisk {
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
        if let Some(usage) = service.evidence.usage(service.evidence.basis) {
            panel.mark(Point(usage.peak_at_ms, usage.peak), "peak");
            let highest = series(service.evidence.basis).iter().rev().max_by_key(|point| point.1);
            if let Some(&point) = highest.filter(|point| point.1 > usage.peak) {
                panel.mark(point, "with tails");
            }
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
        let rows = service.evidence.steps().len().min(MAX_NAMED_STEPS).div_ceil(KEY_COLUMNS);
        let mut free_from = 0.0_f64;
        for (index, step) in service.evidence.steps().iter().enumerate() {
            let start = self.x(step.started_at_ms);
            let end = self.x(service
                .evidence
                .steps()
                .get(index + 1)
                .map_or(self.end, |next| next.started_at_ms));
            let opacity = if index % 2 == 0 { 0.16 } else { 0.05 };
            self.svg += &format!(
                "<rect x=\"{start:.1}\" y=\"{}\" width=\"{:.1}\" height=\"{}\" opacity=\"{opacity}\"/>\n",
                TOP - 30.0,
                (end - start).max(0.0),
                BOTTOM - TOP + 30.0,
            );
            if index >= MAX_NAMED_STEPS {
                continue;
            }
            let number = (index + 1).to_string();
            let middle = start.midpoint(end);
            let half_width = 4.0 * number.len() as f64;
            if middle - half_width >= free_from {
                self.text((middle, TOP - 18.0), "text-anchor=\"middle\" font-size=\"11\"", &number);
                free_from = middle + half_width + 10.0;
            }
            self.text(
                key_place(index, rows),
                "",
                &format!("{number}. {}", shorten(&step.title(), 50)),
            );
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

    fn request(&mut self, request: Bytes) {
        let (y, place) = if request > self.top {
            (TOP - 30.0, ", off the scale")
        } else {
            (self.y(request), "")
        };
        self.svg += &format!(
            "<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"{REQUEST}\" stroke-width=\"2\" stroke-dasharray=\"8 4\"/>\n"
        );
        let legend = format!("- - request {}{place}", Quantity(request));
        self.text(
            (RIGHT - 180.0, 22.0),
            &format!("text-anchor=\"end\" fill=\"{REQUEST}\""),
            &legend,
        );
    }

    /// Draws the request that the pods had while they were observed.
    fn earlier_request(&mut self, request: Bytes) {
        let mut legend = format!("- - had {}", Quantity(request));
        if request > self.top {
            legend += ", off the scale";
        } else {
            let line = [Point(Span(0), request), Point(self.end, request)];
            self.curve(&line, &format!("stroke=\"{OTHER}\" stroke-dasharray=\"4 3\""));
        }
        self.text((RIGHT, 44.0), &format!("text-anchor=\"end\" fill=\"{OTHER}\""), &legend);
    }

    fn mark(&mut self, Point(at, size): Point, name: &str) {
        let x = self.x(at);
        let y = self.y(size);
        self.svg += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"4\" fill=\"{PEAK}\"/>\n");
        // The curve is lower before its peak, so there is room on the left.
        let (anchor, nudge) = if x > LEFT + 100.0 { ("end", -7.0) } else { ("start", 7.0) };
        let style = format!("text-anchor=\"{anchor}\" fill=\"{PEAK}\" font-weight=\"600\"");
        self.text((x + nudge, y - 5.0), &style, &format!("{name} {size}"));
    }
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
