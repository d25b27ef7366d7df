//! Reads a Helm chart from a directory or an archive, with its subcharts.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::sources::ChartFiles;
use flate2::read::GzDecoder;
use model::files::Text;

/// Helm refuses a chart that unpacks to more than 100 MiB.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;
/// The deepest directory that is read. The limit ends a circle of symlinks.
const MAX_DEPTH: usize = 24;

/// Reads the chart at `path`, or returns `None` if that is no chart.
pub fn read_chart(path: &Path) -> io::Result<Option<ChartFiles>> {
    let mut chart = ChartFiles::default();
    let mut reader = ChartReader { bytes_left: MAX_UNPACKED_BYTES };
    if path.join("Chart.yaml").is_file() {
        reader.read_directory(&mut chart, path, Path::new(""))?;
    } else if is_archive(path) && path.is_file() {
        reader.read_archive(&mut chart, &mut File::open(path)?)?;
    } else {
        return Ok(None);
    }
    Ok(Some(chart))
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "tgz" || ending == "gz")
}

struct ChartReader {
    bytes_left: u64,
}

impl ChartReader {
    fn read_directory(
        &mut self,
        chart: &mut ChartFiles,
        root: &Path,
        below: &Path,
    ) -> io::Result<()> {
        for entry in fs::read_dir(root.join(below))? {
            let name = below.join(entry?.file_name());
            let is_wanted = ["Chart.yaml", "values.yaml", "templates", "charts"]
                .iter()
                .any(|wanted| name.starts_with(wanted));
            let path = root.join(&name);
            if is_wanted && path.is_dir() && name.iter().count() < MAX_DEPTH {
                self.read_directory(chart, root, &name)?;
            } else if is_wanted && path.is_file() {
                self.read_file(chart, &name, &mut File::open(path)?)?;
            }
        }
        Ok(())
    }

    fn read_archive(&mut self, chart: &mut ChartFiles, archive: &mut dyn Read) -> io::Result<()> {
        let unpacked = GzDecoder::new(archive).take(MAX_UNPACKED_BYTES);
        for entry in tar::Archive::new(unpacked).entries()? {
            let mut entry = entry?;
            // Every path in a chart's archive starts with the chart's own directory, which is
            // dropped.
            let name: std::path::PathBuf = entry.path()?.iter().skip(1).collect();
            if entry.header().entry_type().is_file() {
                self.read_file(chart, &name, &mut entry)?;
            }
        }
        Ok(())
    }

    /// Adds one file to `chart`. `name` is its path from the chart's directory.
    fn read_file(
        &mut self,
        chart: &mut ChartFiles,
        name: &Path,
        file: &mut dyn Read,
    ) -> io::Result<()> {
        let mut parts = name.iter();
        match parts.next().and_then(|first| first.to_str()) {
            Some("Chart.yaml") => chart.description = self.text_of(name, file)?,
            Some("values.yaml") => chart.values = self.text_of(name, file)?,
            // Helm lets any bytes stand among the templates, which we only search.
            Some("templates") => {
                chart.templates.push(String::from_utf8_lossy(&self.bytes_of(file)?).into_owned())
            }
            Some("charts") => {
                let Some(inner) = parts.next() else { return Ok(()) };
                let subchart = chart.subcharts.entry(inner.to_string_lossy().into()).or_default();
                if parts.as_path() == Path::new("") && is_archive(name) {
                    self.read_archive(subchart, file)?;
                } else {
                    self.read_file(subchart, parts.as_path(), file)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn text_of(&mut self, name: &Path, file: &mut dyn Read) -> io::Result<String> {
        Ok(Text::decode(&self.bytes_of(file)?, name).map_err(io::Error::other)?.content)
    }

    fn bytes_of(&mut self, file: &mut dyn Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.bytes_left -= file.take(self.bytes_left).read_to_end(&mut bytes)? as u64;
        if self.bytes_left == 0 {
            return Err(io::Error::other("it unpacks to more than 100Mi, which is Helm's limit"));
        }
        Ok(bytes)
    }
}
