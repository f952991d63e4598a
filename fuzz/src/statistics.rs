use tokio::runtime::Builder;
use vaterite_datafusion::{Options, Statistics, TableEnvironment};
use vaterite_metadata::Backend;

use crate::{Outcome, file_of};

const MAGIC_AND_VERSION: &[u8] = b"\x89VATSTAT\r\n\x1a\n\x01\0\0\0";
const SEPARATOR: &[u8] = b"\n=8<=\n";

/// It reads the sampled rows and the values of the seed's tables.
const QUERY: &str = "SELECT DISTINCT pet FROM pets JOIN owners ON owner = id WHERE town = 'Oslo' AND id < 3";

/// A statistics file that is accepted can be planned with, or gives an error.
///
/// The input is the sections of the body, with `=8<=` on a line between them, or else the body as it is. The lengths,
/// the header and its checksum are added here, so that mutations get past them.
pub fn statistics(input: &[u8]) -> Outcome {
    let body = body_of(input);
    let (length, checksum) = ((body.len() as u64).to_le_bytes(), crc32fast::hash(&body).to_le_bytes());
    let file = file_of(&[MAGIC_AND_VERSION, &length, &checksum, &body].concat());
    let statistics = Statistics::read(&file).map_err(|refusal| refusal.to_string())?;
    let environment = TableEnvironment::new(Options::default().with_backend(Backend::Portable));
    let planned = Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        environment.load_statistics(&statistics).await?;
        environment.explain_script(QUERY).await
    });
    planned.map(drop).map_err(|refusal| refusal.to_string())
}

fn body_of(input: &[u8]) -> Vec<u8> {
    let (mut body, mut rest) = (Vec::new(), input);
    while let Some(end) = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        body.extend((end as u64).to_le_bytes());
        body.extend(&rest[..end]);
        rest = &rest[end + SEPARATOR.len()..];
    }
    body.extend(rest);
    body
}
