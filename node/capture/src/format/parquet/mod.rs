//! Parquet files, with a row for each event. The file's id is the last entry of its metadata.
//!
//! The offset is called `sequence_number`, as in Azure's Avro, because `offset` is a keyword in
//! SQL. A property's value has a field for each kind, of which at most one is set. A tombstone's
//! body is null.

mod columns;

use std::iter;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::TypePtr;
use tercet_model::PartitionId;

use self::columns::RowGroup;
use super::{Backlog, Events, Origin, damaged, hex, undecodable};
use crate::Cause;
use crate::store::{Cursor, Source};

/// A row group ends with the event that takes it past this much memory.
const ROW_GROUP_BYTES: usize = 4 << 20;

const MAGIC: &[u8] = b"PAR1";

static SCHEMA: LazyLock<TypePtr> = LazyLock::new(|| {
    let schema = "message event {
        required int32 partition_id;
        required int64 sequence_number;
        required int64 enqueued_time (TIMESTAMP(MILLIS, true));
        optional binary key (STRING);
        required group properties (MAP) {
            repeated group key_value {
                required binary key (STRING);
                required group value {
                    optional binary string (STRING);
                    optional int64 int;
                    optional int64 uint (INTEGER(64, false));
                    optional double double;
                    optional boolean bool;
                    optional binary bytes;
                    optional int64 timestamp (TIMESTAMP(MILLIS, true));
                }
            }
        }
        optional binary body;
    }";
    parse_message_type(schema).expect("the schema is valid").into()
});

/// Only the writer's name and a few bytes for each column follow the metadata.
pub(super) fn ends_with_id(tail: &[u8], id: [u8; 16]) -> bool {
    tail.ends_with(MAGIC) && memchr::memmem::find(tail, hex(&id).as_bytes()).is_some()
}

pub(super) struct Encoder {
    file: SerializedFileWriter<Vec<u8>>,
    partition: PartitionId,
    rows: RowGroup,
}

impl Encoder {
    pub(super) fn new(origin: &Origin, id: [u8; 16]) -> Result<Self, Cause> {
        let metadata = origin.to_metadata().into_iter().chain([("tercet.id", hex(&id))]);
        let metadata = metadata.map(|(name, value)| KeyValue::new(name.to_owned(), value));
        let properties = WriterProperties::builder()
            .set_key_value_metadata(Some(metadata.collect()))
            .set_compression(Compression::SNAPPY)
            // Indexes of pages would be held until the file ends, and row groups are small anyway.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_column_dictionary_enabled("sequence_number".into(), false)
            .set_column_encoding("sequence_number".into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_dictionary_enabled("body".into(), false)
            .set_column_statistics_enabled("body".into(), EnabledStatistics::None)
            .build();
        let file = SerializedFileWriter::new(Vec::new(), SCHEMA.clone(), Arc::new(properties))?;
        Ok(Self { file, partition: origin.partition, rows: RowGroup::default() })
    }

    fn end_row_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.file.next_row_group()?;
        std::mem::take(&mut self.rows).write(&mut group)?;
        group.close().map(drop)
    }
}

impl super::Encoder for Encoder {
    fn encode(&mut self, backlog: &mut Backlog) -> Result<Bytes, Cause> {
        backlog.drain(|record| {
            self.rows.push(self.partition, &record);
            self.rows.bytes() >= ROW_GROUP_BYTES
        })?;
        if self.rows.bytes() >= ROW_GROUP_BYTES {
            self.end_row_group()?;
        }
        // The writer counts its bytes itself, so they can be taken from under it.
        let mut piece = std::mem::take(self.file.inner_mut());
        piece.shrink_to_fit();
        Ok(piece.into())
    }

    fn finish(mut self: Box<Self>) -> Result<Bytes, Cause> {
        if self.rows.bytes() > 0 {
            self.end_row_group()?;
        }
        Ok(self.file.into_inner()?.into())
    }
}

pub(super) fn decode(source: Source) -> Result<(Option<Origin>, Events), Cause> {
    if source.len() < 4 || source.read_at(0, 4)? != MAGIC {
        return Err("it is not a Parquet file".into());
    }
    let file = SerializedFileReader::new(source).map_err(undecodable)?;
    let metadata = file.metadata().file_metadata();
    if metadata.schema().get_fields() != SCHEMA.get_fields() {
        return Err("its schema is not that of Tercet's capture files".into());
    }
    let entries = metadata.key_value_metadata().map_or(&[][..], Vec::as_slice);
    let origin =
        Origin::from_metadata(|name| entries.iter().find(|it| it.key == name)?.value.as_deref())?;

    let events = (0..file.num_row_groups()).flat_map(move |index| -> Events {
        // The library panics over some kinds of damage.
        let read = AssertUnwindSafe(|| RowGroup::read(&*file.get_row_group(index)?));
        match panic::catch_unwind(read) {
            Ok(Ok(rows)) => Box::new(rows.into_events()),
            Ok(Err(error)) => Box::new(iter::once(Err(undecodable(error)))),
            Err(_) => Box::new(iter::once(Err(damaged("a page cannot be decoded")))),
        }
    });
    Ok((origin, Box::new(events)))
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.len()
    }
}

impl ChunkReader for Source {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(self.cursor(start))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(self.read_at(start, len)?)
    }
}
