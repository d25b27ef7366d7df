//! Sizes an image's layers as a node stores them: unpacked, and as the gzipped tar that was pulled.
//!
//! Compressing a whole image would take minutes. So the tar is only imagined, and evenly spaced
//! stretches of it are compressed.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rustix::fs::{FileType, Mode, OFlags, Stat, openat};
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::walk::{Visitor, allocated, kind, walk};

const TAR_BLOCK: u64 = 512;
/// A sample is four times as long as gzip's memory, so that its cold start matters little.
const SAMPLE_LENGTH: u64 = 128 << 10;
const SAMPLES_IN_ALL: u64 = 256;
/// A small layer gets this many samples too, since it may be most of another image.
const LEAST_SAMPLES_OF_A_LAYER: u64 = 8;

/// Asks for the size of each of these directories, which each hold one unpacked layer.
#[derive(Serialize, Deserialize)]
pub struct SizeLayers(pub Vec<PathBuf>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LayerSize {
    pub unpacked: Bytes,
    pub as_a_tar: Bytes,
    pub compressed: Bytes,
}

impl SizeLayers {
    pub(crate) fn sizes(&self) -> io::Result<Vec<LayerSize>> {
        let counted = self.0.iter().map(|layer| ImaginedTar::of(layer, None));
        let counted = counted.collect::<io::Result<Vec<_>>>()?;
        let usual_spacing = counted.iter().map(|tar| tar.length).sum::<u64>() / SAMPLES_IN_ALL;
        let size = |(layer, counted): (&PathBuf, ImaginedTar)| {
            let spacing = usual_spacing.min(counted.length / LEAST_SAMPLES_OF_A_LAYER);
            let samples = ImaginedTar::of(layer, Some(spacing.max(SAMPLE_LENGTH)))?.samples;
            let sampled = u128::from(samples.total_in()).max(1);
            let compressed = samples.finish()?.len() as u128 * u128::from(counted.length) / sampled;
            Ok(LayerSize {
                unpacked: Bytes(counted.allocated),
                as_a_tar: Bytes(counted.length),
                compressed: Bytes(compressed.try_into().map_err(io::Error::other)?),
            })
        };
        self.0.iter().zip(counted).map(size).collect()
    }
}

struct ImaginedTar {
    allocated: u64,
    length: u64,
    /// The distance from the start of one sample to that of the next, if any are taken.
    spacing: Option<u64>,
    samples: DeflateEncoder<Vec<u8>>,
    directories: Vec<Vec<u8>>,
    linked_inodes: HashSet<u64>,
    error: Option<io::Error>,
}

impl ImaginedTar {
    fn of(layer: &Path, spacing: Option<u64>) -> io::Result<Self> {
        let mut tar = Self {
            allocated: 0,
            length: 0,
            spacing,
            samples: DeflateEncoder::new(Vec::new(), Compression::default()),
            directories: Vec::new(),
            linked_inodes: HashSet::new(),
            error: None,
        };
        walk(layer, &mut tar)?;
        tar.error.take().map_or(Ok(tar), Err)
    }

    fn add_header(&mut self, name: &CStr, length: u64) {
        let directories = std::mem::take(&mut self.directories);
        self.add(TAR_BLOCK, |part, offset| {
            let mut header = tar::Header::new_gnu();
            let path = directories.iter().flatten().chain(name.to_bytes());
            header.as_old_mut().name.iter_mut().zip(path).for_each(|(to, byte)| *to = *byte);
            header.set_size(length);
            header.set_cksum();
            let bytes = header.as_bytes().iter().skip(offset.try_into().unwrap_or(0));
            part.iter_mut().zip(bytes).for_each(|(to, byte)| *to = *byte);
            Ok(())
        });
        self.directories = directories;
    }

    /// Adds a piece of that `length`. `fill` gives those parts of it that fall in a sample, and is
    /// told where in the piece each starts.
    fn add(&mut self, length: u64, fill: impl Fn(&mut [u8], u64) -> io::Result<()>) {
        let start = self.length;
        self.length += length;
        let Some(spacing) = self.spacing else { return };
        for sample in (start / spacing..=self.length / spacing).map(|index| index * spacing) {
            let (from, to) = (sample.max(start), (sample + SAMPLE_LENGTH).min(self.length));
            if from < to {
                let mut part = vec![0; (to - from).try_into().unwrap_or(0)];
                let added = fill(&mut part, from - start).and(self.samples.write_all(&part));
                self.error = self.error.take().or(added.err());
            }
        }
    }
}

impl Visitor for ImaginedTar {
    fn enter(&mut self, name: &CStr, stat: &Stat) -> bool {
        self.allocated += allocated(stat);
        self.add_header(name, 0);
        self.directories.push([name.to_bytes(), b"/"].concat());
        true
    }

    fn file(&mut self, directory: BorrowedFd, name: &CStr, stat: &Stat) {
        if stat.st_nlink > 1 && !self.linked_inodes.insert(stat.st_ino) {
            return self.add_header(name, 0);
        }
        self.allocated += allocated(stat);
        let has_contents = kind(stat) == FileType::RegularFile;
        let length = if has_contents { stat.st_size.unsigned_abs() } else { 0 };
        self.add_header(name, length);
        self.add(length.next_multiple_of(TAR_BLOCK), |part, offset| {
            let file = openat(directory, name, OFlags::RDONLY | OFlags::NOFOLLOW, Mode::empty())?;
            // What lies past the file's end stays zero, as a tar's padding is.
            File::from(file).read_at(part, offset).map(drop)
        });
    }

    fn leave(&mut self) {
        self.directories.pop();
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    fn number_from(script: &str, directory: &Path) -> u64 {
        let output = Command::new("sh").args(["-c", script]).current_dir(directory).output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim().parse().unwrap()
    }

    #[test]
    fn a_layer_takes_what_du_says_and_compresses_about_as_gzip_does() {
        let scratch = tempfile::tempdir().unwrap();
        let layer = scratch.path();
        let mut noise = vec![0; 24 << 20];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        fs::write(layer.join("noise"), noise).unwrap();
        fs::hard_link(layer.join("noise"), layer.join("link")).unwrap();
        fs::write(layer.join("zeros"), vec![0; 40 << 20]).unwrap();
        (0..2000).for_each(|name| fs::write(layer.join(name.to_string()), "small").unwrap());

        let [size] = SizeLayers(vec![layer.to_owned()]).sizes().unwrap()[..] else { panic!() };
        assert_eq!(size.unpacked.0, number_from("du -sB1 . | cut -f1", layer));
        let by_gzip = number_from("tar -c . | gzip | wc -c", layer);
        assert!(size.compressed.0.abs_diff(by_gzip) < by_gzip / 30, "{size:?} and {by_gzip}");
    }
}
