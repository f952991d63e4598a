//! From bytes, perhaps compressed and in any encoding, to UTF-8. It never waits for more than it needs.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::read::MultiGzDecoder;

const BYTES_PER_READ: usize = 256 << 10;
const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Text {
    source: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// How many bytes at the start of the buffer are not decoded yet.
    held: usize,
    /// There is none for as long as all is ASCII.
    decoder: Option<Decoder>,
    decoded: String,
    consumed: usize,
    /// Why the text stops after what is decoded.
    fault: Option<String>,
    is_at_start: bool,
    is_compressed: bool,
    has_ended: bool,
}

impl Text {
    pub(super) fn new(source: impl Read + Send + 'static, encoding: Option<&'static Encoding>) -> Self {
        Self {
            source: Box::new(source),
            buffer: vec![0; BYTES_PER_READ],
            held: 0,
            decoder: encoding.map(Encoding::new_decoder),
            decoded: String::new(),
            consumed: 0,
            fault: None,
            is_at_start: true,
            is_compressed: false,
            has_ended: false,
        }
    }

    pub(super) fn of(text: &str) -> Self {
        let empty = Self { buffer: Vec::new(), ..Self::new(io::empty(), None) };
        Self { decoded: text.to_owned(), has_ended: true, ..empty }
    }

    /// Whether the bytes so far were UTF-8 as they stood.
    pub(super) fn is_plain(&self) -> bool {
        !self.is_compressed && self.decoder.as_ref().is_none_or(|decoder| decoder.encoding() == UTF_8)
    }

    pub(super) fn available(&self) -> &str {
        &self.decoded[self.consumed..]
    }

    pub(super) fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// The bytes that are available, where a character may have been consumed in part.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.decoded.as_bytes()[self.consumed..]
    }

    /// Reads once more, and says whether there may be more text for it.
    pub(super) fn fill(&mut self) -> Result<bool, String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if self.has_ended {
            return Ok(false);
        }
        if self.consumed == self.decoded.len() {
            self.decoded.clear();
            self.consumed = 0;
        }
        match self.source.read(&mut self.buffer[self.held..]) {
            Ok(bytes) => (self.held, self.has_ended) = (self.held + bytes, bytes == 0),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => return Ok(true),
            Err(cause) => self.fault = Some(cause.to_string()),
        }
        if self.fault.is_none() && (!self.is_at_start || self.recognize()) {
            self.fault = self.decode().err();
        }
        Ok(true)
    }

    /// Looks at the first bytes, and says whether they can be decoded now.
    fn recognize(&mut self) -> bool {
        let start = &self.buffer[..self.held];
        if start.len() < 2 && !self.has_ended {
            return false;
        }
        if start.starts_with(&GZIP_MARK) && !self.is_compressed {
            let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
            self.source = Box::new(MultiGzDecoder::new(Cursor::new(start.to_vec()).chain(rest)));
            (self.held, self.is_compressed) = (0, true);
            return false;
        }
        let encoding = match start {
            [0xff, 0xfe, ..] | [1..=0xff, 0, _, 0, ..] => Some(UTF_16LE),
            [0xfe, 0xff, ..] | [0, 1..=0xff, 0, _, ..] => Some(UTF_16BE),
            [0xef, 0xbb, ..] => Some(UTF_8),
            _ => None,
        };
        self.decoder = self.decoder.take().or(encoding.map(Encoding::new_decoder));
        self.is_at_start = false;
        true
    }

    fn decode(&mut self) -> Result<(), String> {
        let mut bytes = &self.buffer[..std::mem::take(&mut self.held)];
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            undecided => {
                let (ascii, rest) = bytes.split_at(Encoding::ascii_valid_up_to(bytes));
                self.decoded.push_str(str::from_utf8(ascii).unwrap_or_default());
                // The first character beyond ASCII decides.
                let encoding = match str::from_utf8(rest) {
                    Ok("") => return Ok(()),
                    Err(cause) if cause.valid_up_to() == 0 && cause.error_len().is_none() && !self.has_ended => {
                        let cut_off = ascii.len()..bytes.len();
                        self.held = cut_off.len();
                        self.buffer.copy_within(cut_off, 0);
                        return Ok(());
                    }
                    Err(cause) if cause.valid_up_to() == 0 => western(bytes)?,
                    _ => UTF_8,
                };
                bytes = rest;
                undecided.insert(encoding.new_decoder_without_bom_handling())
            }
        };
        self.decoded.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or_default());
        match decoder.decode_to_string_without_replacement(bytes, &mut self.decoded, self.has_ended).0 {
            DecoderResult::InputEmpty => Ok(()),
            _ => Err(format!("the text is not valid {}", decoder.encoding().name())),
        }
    }
}

/// Windows-1252, unless `bytes` look like something else. A guess among the others is too often wrong to act on.
fn western(bytes: &[u8]) -> Result<&'static Encoding, String> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, false);
    let guess = detector.guess(Some(b"fr"), Utf8Detection::Deny);
    if guess.decode_without_bom_handling(bytes).0 == WINDOWS_1252.decode_without_bom_handling(bytes).0 {
        return Ok(WINDOWS_1252);
    }
    Err(format!("the text is not UTF-8, and may be {}", guess.name()))
}

/// All text of a file, which may be in UTF-8, UTF-16 or Windows-1252.
pub fn read_text(file: impl Read + Send + 'static) -> io::Result<String> {
    let mut text = Text::new(file, None);
    loop {
        match text.fill() {
            Ok(true) => {}
            Ok(false) => return Ok(text.available().to_owned()),
            Err(cause) if text.available().is_empty() => return Err(io::Error::other(cause)),
            Err(cause) => {
                let line = text.available().matches('\n').count() + 1;
                return Err(io::Error::other(format!("line {line}: {cause}")));
            }
        }
    }
}
