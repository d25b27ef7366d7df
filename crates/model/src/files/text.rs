//! Text that remembers how it was encoded, so that an edit keeps every other byte.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use units::Bytes;

use super::FileError;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
    },
    /// The file is in some legacy code page. Each byte is read as one character, so that it is
    /// written back unchanged.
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

    /// Reads a pipe to its end. `name` is what error messages call the pipe.
    pub fn read_from(source: impl Read, name: &str, limit: Bytes) -> Result<Self, FileError> {
        take_at_most(source, Path::new(name), limit).map(|bytes| Self::decode(&bytes))
    }

    /// Reads a file that must be UTF-8 or UTF-16. Any other is an error, since a wrong guess at its
    /// code page would change its characters.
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
        let unicode = match bytes {
            [0xff, 0xfe, rest @ ..] => Self::decode_utf16(rest, false),
            [0xfe, 0xff, rest @ ..] => Self::decode_utf16(rest, true),
            [0xef, 0xbb, 0xbf, rest @ ..] => Self::decode_utf8(rest, Encoding::Utf8WithMark),
            _ => Self::decode_utf8(bytes, Encoding::Utf8),
        };
        unicode.unwrap_or_else(|| Self {
            content: bytes.iter().copied().map(char::from).collect(),
            encoding: Encoding::SingleByte,
        })
    }

    fn decode_utf8(bytes: &[u8], encoding: Encoding) -> Option<Self> {
        let content = str::from_utf8(bytes).ok()?.to_owned();
        Some(Self { content, encoding })
    }

    fn decode_utf16(bytes: &[u8], big_endian: bool) -> Option<Self> {
        let to_code_unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let (pairs, odd_byte) = bytes.as_chunks();
        if !odd_byte.is_empty() {
            return None;
        }
        let characters = char::decode_utf16(pairs.iter().copied().map(to_code_unit));
        let content = characters.collect::<Result<String, _>>().ok()?;
        Some(Self { content, encoding: Encoding::Utf16 { big_endian } })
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

/// Returns a sentence to append to an error message if `text` holds a character that only looks
/// like a space, and otherwise an empty string. Text copied from a web page often holds one.
pub fn odd_space_hint(text: &str) -> String {
    for (index, line) in text.lines().enumerate() {
        let before_comment = line.split('#').next().unwrap_or(line);
        for character in before_comment.chars() {
            let Some(name) = odd_space_name(character) else { continue };
            let code = u32::from(character);
            let subject = if text.contains('\n') {
                format!("Line {}", index + 1)
            } else {
                "The line".to_owned()
            };
            return format!(
                ". {subject} holds {name} (U+{code:04X}): replace it with a plain space"
            );
        }
    }
    String::new()
}

fn odd_space_name(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}' | '\u{2060}' | BYTE_ORDER_MARK => Some("a space of no width"),
        _ if character.is_whitespace() && !character.is_ascii() => Some("an unusual space"),
        _ => None,
    }
}

fn read_at_most(path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    let file = File::open(path).map_err(FileError::io("read", path))?;
    if file.metadata().is_ok_and(|found| found.len() > limit.0) {
        return Err(FileError::TooLarge { path: path.to_owned(), limit });
    }
    take_at_most(file, path, limit)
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
