//! Keeps batches in DataFusion's memory pool, and past that in its temporary files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use parking_lot::Mutex;

/// Hash joins cannot spill, so the spools of a statement leave them all but this part of a limited pool.
const POOL_PARTS: usize = 4;
/// A file goes once all its batches have been read, so it is not filled beyond this.
const SEGMENT_BYTES: u64 = 256 << 20;

/// The bytes that the spools of one statement hold in memory.
#[derive(Default)]
pub(super) struct Allowance(AtomicUsize);

/// Where one partition of a spool puts its batches.
pub(super) struct Store {
    runtime: Arc<RuntimeEnv>,
    reservation: MemoryReservation,
    allowance: Arc<Allowance>,
    /// The file that is being filled, and its length.
    segment: (Weak<Segment>, u64),
}

/// A batch that gives back its memory, or its share of a file, when it is dropped.
pub(super) enum Kept {
    InMemory { batch: RecordBatch, reservation: MemoryReservation, allowance: Arc<Allowance> },
    OnDisk { segment: Arc<Segment>, offset: u64, length: usize },
}

pub(super) struct Segment {
    writer: Mutex<Box<dyn SpillWriter>>,
    reader: Mutex<File>,
    /// Last, so that the file is closed before it is removed.
    _file: Arc<dyn SpillFile>,
}

impl Store {
    pub(super) fn new(context: &TaskContext, allowance: Arc<Allowance>) -> Self {
        let reservation = MemoryConsumer::new("SpoolExec").with_can_spill(true).register(context.memory_pool());
        Self { runtime: context.runtime_env(), reservation, allowance, segment: (Weak::new(), 0) }
    }

    pub(super) fn keep(&mut self, batch: RecordBatch) -> Result<Kept> {
        let bytes = get_record_batch_memory_size(&batch);
        let reservation = self.reservation.new_empty();
        let most = match self.runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / POOL_PARTS,
            _ => usize::MAX,
        };
        if self.allowance.0.load(Ordering::Relaxed).saturating_add(bytes) > most || reservation.try_grow(bytes).is_err()
        {
            return self.spill(&batch);
        }
        self.allowance.0.fetch_add(bytes, Ordering::Relaxed);
        Ok(Kept::InMemory { batch, reservation, allowance: self.allowance.clone() })
    }

    /// Each batch is a whole Arrow stream, so that readers can take them at their own pace.
    fn spill(&mut self, batch: &RecordBatch) -> Result<Kept> {
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let compact = RecordBatch::try_new_with_options(
            batch.schema(),
            batch.columns().iter().map(compacted).collect(),
            &options,
        )?;
        let mut encoder = StreamWriter::try_new(Vec::new(), compact.schema_ref())?;
        encoder.write(&compact)?;
        let bytes = encoder.into_inner()?;

        let (segment, offset) = match self.segment.0.upgrade().filter(|_| self.segment.1 < SEGMENT_BYTES) {
            Some(segment) => (segment, self.segment.1),
            None => (Arc::new(self.new_segment()?), 0),
        };
        let mut writer = segment.writer.lock();
        writer.write_all(&bytes)?;
        writer.flush()?;
        drop(writer);
        self.segment = (Arc::downgrade(&segment), offset + bytes.len() as u64);
        Ok(Kept::OnDisk { segment, offset, length: bytes.len() })
    }

    fn new_segment(&self) -> Result<Segment> {
        let file = self.runtime.disk_manager.create_tmp_file("keeping the rows of a shared block")?;
        let path = file.path().ok_or_else(|| exec_datafusion_err!("a shared block can spill to local files only"))?;
        Ok(Segment { writer: Mutex::new(file.open_writer()?), reader: Mutex::new(File::open(path)?), _file: file })
    }
}

/// A view array may point into buffers that hold far more than its own values.
fn compacted(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

impl Kept {
    pub(super) fn batch(&self) -> Result<RecordBatch> {
        match self {
            Self::InMemory { batch, .. } => Ok(batch.clone()),
            Self::OnDisk { segment, offset, length } => {
                let mut bytes = vec![0; *length];
                let mut file = segment.reader.lock();
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(&mut bytes)?;
                drop(file);
                let batch = StreamReader::try_new(&bytes[..], None)?.next();
                Ok(batch.ok_or_else(|| exec_datafusion_err!("the spill file of a shared block is cut short"))??)
            }
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Self::InMemory { reservation, allowance, .. } = self {
            allowance.0.fetch_sub(reservation.size(), Ordering::Relaxed);
        }
    }
}
