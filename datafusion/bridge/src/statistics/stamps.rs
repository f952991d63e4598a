//! The files of a table as they are now.

use std::path::Path;

use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use futures::TryStreamExt;
use vaterite_statistics::FileStamp;

use crate::{CatalogTable, Result, Storage};

/// The stamp of each file of `table`, in the order of their names, if its rows are in files.
pub(super) async fn current_stamps(table: &CatalogTable, state: &SessionState) -> Result<Option<Vec<FileStamp>>> {
    let mut stamps = match (table.storage(), table.listing()) {
        (Storage::Files(files), _) => {
            files.paths.iter().map(|path| FileStamp::local(&files.root, path)).collect::<Result<_, _>>()?
        }
        (_, Some(listing)) => listed(listing, state).await?,
        _ => return Ok(None),
    };
    stamps.sort();
    Ok(Some(stamps))
}

async fn listed(listing: &ListingTable, state: &SessionState) -> Result<Vec<FileStamp>> {
    let mut stamps = Vec::new();
    for url in listing.table_paths() {
        let store = state.runtime_env().object_store(url)?;
        let mut objects = url.list_all_files(state, &*store, &listing.options().file_extension).await?;
        while let Some(object) = objects.try_next().await? {
            let root = Path::new("/").join(url.prefix().as_ref());
            let path = Path::new("/").join(object.location.as_ref());
            // The listing may come from a cache, so a local file is asked itself.
            stamps.push(if url.scheme() == "file" && path.exists() {
                FileStamp::local(&root, &path)?
            } else {
                FileStamp::new(&root, &path, object.size, Some(object.last_modified.into()))
            });
        }
    }
    Ok(stamps)
}
