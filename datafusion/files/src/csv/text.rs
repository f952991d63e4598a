//! From bytes, perhaps compressed, to UTF-8. It never waits for more than it needs.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::folder::GZIP_MARK;

const BYTES_PER_READ: usize = 64 << 10;

pub(super) struct Text {
    source: Box<dyn Read + Send>,
    pub(super) format: TextFormat,
    buffer: Vec<u8>,
    /// How many bytes at the start of the buffer are part of a character.
    held: usize,
    decoded: String,
    consumed: usize,
    /// Why the text stops after what is decoded.
    fault: Option<TextFault>,
    has_ended: bool,
}

/// How a text is stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct TextFormat {
    pub(super) encoding: &'static Encoding,
    pub(super) is_compressed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum TextFault {
    Unreadable(String),
    NotValid(&'static Encoding),
    /// UTF-16 without its byte-order mark would pass for UTF-8.
    StartsWithZeros,
}

impl TextFormat {
    pub(super) const PLAIN: Self = Self { encoding: UTF_8, is_compressed: false };

    pub(super) fn is_plain(self) -> bool {
        !self.is_compressed && self.encoding == UTF_8
    }

    /// Whether it can be entered after any line feed.
    pub(super) fn is_splittable(self) -> bool {
        !self.is_compressed && self.encoding.is_ascii_compatible()
    }
}

impl TextFault {
    /// `advice` says what to do about text that may be in the encoding of this name.
    pub(super) fn describe(&self, advice: impl Fn(&str) -> String) -> String {
        match self {
            Self::Unreadable(cause) => cause.clone(),
            Self::NotValid(encoding) => {
                format!("the text is not valid {}; {}", encoding.name(), advice("windows-1252"))
            }
            Self::StartsWithZeros => format!("the text has zero bytes; {}", advice("utf-16le")),
        }
    }
}

impl Text {
    /// The encoding is that of the byte-order mark, or else the `stated` one, or else UTF-8.
    pub(super) fn new(source: impl Read + Send + 'static, stated: Option<&'static Encoding>) -> io::Result<Self> {
        let mut raw = BufReader::with_capacity(BYTES_PER_READ, source);
        let is_compressed = raw.fill_buf()?.starts_with(&GZIP_MARK);
        let mut bytes: Box<dyn BufRead + Send> =
            if is_compressed { Box::new(BufReader::new(MultiGzDecoder::new(raw))) } else { Box::new(raw) };
        let start = bytes.fill_buf()?;
        let known = Encoding::for_bom(start).map(|(marked, _)| marked).or(stated);
        let has_zeros = known.is_none() && start.iter().take(2).any(|&byte| byte == 0);
        // The library waits for three bytes, and the first line of a pipe may have two.
        let source: Box<dyn Read + Send> = match known {
            None => bytes,
            Some(encoding) => {
                let mut decoder = DecodeReaderBytesBuilder::new();
                decoder.encoding(Some(encoding).filter(|&it| it != UTF_8)).utf8_passthru(true).strip_bom(true);
                Box::new(decoder.build(bytes))
            }
        };
        Ok(Self {
            source,
            format: TextFormat { encoding: known.unwrap_or(UTF_8), is_compressed },
            buffer: vec![0; BYTES_PER_READ],
            fault: has_zeros.then_some(TextFault::StartsWithZeros),
            has_ended: false,
            ..Self::of("")
        })
    }

    pub(super) fn of(text: &str) -> Self {
        Self {
            source: Box::new(io::empty()),
            format: TextFormat::PLAIN,
            buffer: Vec::new(),
            held: 0,
            decoded: text.to_owned(),
            consumed: 0,
            fault: None,
            has_ended: true,
        }
    }

    pub(super) fn available(&self) -> &str {
        &self.decoded[self.consumed..]
    }

    /// `bytes` must end at the end of a character.
    pub(super) fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Reads once more, and says whether there may be more text for it.
    pub(super) fn fill(&mut self) -> Result<bool, TextFault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if self.has_ended {
            return Ok(false);
        }
        self.decoded.drain(..std::mem::take(&mut self.consumed));
        match self.source.read(&mut self.buffer[self.held..]) {
            Ok(bytes) => {
                self.has_ended = bytes == 0;
                self.fault = self.take(self.held + bytes).err();
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => self.fault = Some(TextFault::Unreadable(cause.to_string())),
        }
        Ok(true)
    }

    /// Takes the valid text among the first bytes of the buffer.
    fn take(&mut self, bytes: usize) -> Result<(), TextFault> {
        let (text, mut is_valid) = match str::from_utf8(&self.buffer[..bytes]) {
            Ok(text) => (text, true),
            Err(cause) => {
                let valid = str::from_utf8(&self.buffer[..cause.valid_up_to()]).unwrap_or_default();
                (valid, cause.error_len().is_none() && !self.has_ended)
            }
        };
        // The library writes this for what it cannot decode.
        let replaced = (self.format.encoding != UTF_8).then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten();
        is_valid &= replaced.is_none();
        self.decoded.push_str(&text[..replaced.unwrap_or(text.len())]);
        let cut_off = text.len()..bytes;
        self.held = cut_off.len();
        self.buffer.copy_within(cut_off, 0);
        if is_valid { Ok(()) } else { Err(TextFault::NotValid(self.format.encoding)) }
    }
}

/// All text of a file, which is in UTF-8 or has a byte-order mark.
pub fn read_text(file: impl Read + Send + 'static) -> io::Result<String> {
    let mut text = Text::new(file, None)?;
    loop {
        match text.fill() {
            Ok(true) => {}
            Ok(false) => return Ok(text.decoded),
            Err(fault) => {
                let line = text.available().matches('\n').count() + 1;
                let cause = fault.describe(|_| "save it as UTF-8".to_owned());
                return Err(io::Error::other(format!("line {line}: {cause}")));
            }
        }
    }
}
