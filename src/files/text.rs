//! Text that remembers how it was encoded, so that an edit keeps every other byte.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::FileError;
use crate::units::Bytes;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
    },
    /// Some legacy code page. Each byte stands as one character, so that it is written back as is.
    SingleByte,
}

#[derive(Debug)]
pub struct Text {
    pub content: String,
    pub encoding: Encoding,
}

impl Text {
    /// Reads a file in any encoding, for editing.
    pub fn read(path: &Path, limit: Bytes) -> Result<Self, FileError> {
        read_at_most(path, limit).map(|bytes| Self::decode(&bytes))
    }

    /// Reads a pipe to its end. `name` is for messages.
    pub fn read_from(source: impl Read, name: &str, limit: Bytes) -> Result<Self, FileError> {
        take_at_most(source, Path::new(name), limit).map(|bytes| Self::decode(&bytes))
    }

    /// Reads a file whose every character matters, so a code page is not guessed at.
    pub fn read_unicode(path: &Path, limit: Bytes) -> Result<String, FileError> {
        let bytes = read_at_most(path, limit)?;
        let text = Self::decode(&bytes);
        if text.encoding != Encoding::SingleByte {
            return Ok(text.content);
        }
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Err(FileError::NotUnicode { path: path.to_owned(), line: valid.split('\n').count() })
    }

    fn decode(bytes: &[u8]) -> Self {
        let utf16 = |rest: &[u8], big_endian| {
            let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
            let (pairs, []) = rest.as_chunks() else { return None };
            let content = char::decode_utf16(pairs.iter().copied().map(unit));
            Some((content.collect::<Result<String, _>>().ok()?, Encoding::Utf16 { big_endian }))
        };
        let utf8 = |rest, encoding| Some((str::from_utf8(rest).ok()?.to_owned(), encoding));
        let unicode = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, false),
            [0xfe, 0xff, rest @ ..] => utf16(rest, true),
            [0xef, 0xbb, 0xbf, rest @ ..] => utf8(rest, Encoding::Utf8WithMark),
            _ => utf8(bytes, Encoding::Utf8),
        };
        let (content, encoding) = unicode.unwrap_or_else(|| {
            (bytes.iter().copied().map(char::from).collect(), Encoding::SingleByte)
        });
        Self { content, encoding }
    }
}

impl Encoding {
    pub fn encode(self, content: &str) -> Vec<u8> {
        let marked = || format!("{BYTE_ORDER_MARK}{content}");
        match self {
            Self::Utf8 => content.into(),
            Self::Utf8WithMark => marked().into(),
            Self::Utf16 { big_endian } => {
                let bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                marked().encode_utf16().flat_map(bytes).collect()
            }
            // Edits add only ASCII, so every character here is one byte.
            Self::SingleByte => content.chars().filter_map(|c| u8::try_from(c).ok()).collect(),
        }
    }
}

/// The end of an error message, if `text` holds a character that only looks like a space. Text
/// that was copied from a web page often does.
pub fn odd_space_hint(text: &str) -> String {
    let name_of = |c: char| match c {
        '\u{a0}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}' | '\u{2060}' | BYTE_ORDER_MARK => Some("a space of no width"),
        _ => (c.is_whitespace() && !c.is_ascii()).then_some("an unusual space"),
    };
    let mut lines = text.lines().enumerate();
    let found = lines.find_map(|(index, line)| {
        let before_comment = line.split('#').next().unwrap_or(line);
        before_comment.chars().find_map(|c| Some((index + 1, name_of(c)?, u32::from(c))))
    });
    let Some((line, name, code)) = found else { return String::new() };
    let place = if text.contains('\n') { format!("Line {line}") } else { "The line".to_owned() };
    format!(". {place} holds {name} (U+{code:04X}): replace it with a plain space")
}

fn read_at_most(path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    take_at_most(File::open(path).map_err(FileError::io("read", path))?, path, limit)
}

fn take_at_most(source: impl Read, path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    let length =
        source.take(limit.0 + 1).read_to_end(&mut bytes).map_err(FileError::io("read", path))?;
    if length as u64 > limit.0 {
        return Err(FileError::TooLarge { path: path.to_owned(), limit });
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_is_written_back_as_it_was_read() {
        let files: [&[u8]; 5] = [
            b"caf\xc3\xa9",
            b"\xef\xbb\xbfcaf\xc3\xa9",
            b"\xff\xfec\0a\0f\0\xe9\0",
            b"\xfe\xff\0c\0a\0f\0\xe9",
            b"caf\xe9",
        ];
        for bytes in files {
            let text = Text::decode(bytes);
            assert_eq!(text.content, "café");
            assert_eq!(text.encoding.encode(&text.content), bytes);
        }
    }
}
