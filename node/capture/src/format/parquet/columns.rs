//! Events taken apart into the schema's columns, and put together again.
//!
//! Parquet stores only the values that are there. A definition level for each slot says how much
//! of the path to it exists; a repetition level says whether it starts a row (0) or continues the
//! row's map (1). A row without properties has one slot, at level 0, in each of the map's columns.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::file::writer::SerializedRowGroupWriter;
use tercet_model::{PartitionId, Timestamp};
use tercet_proto::batch::ValueView;
use tercet_proto::v1::value::Kind;
use tercet_proto::v1::{Event, Value};

use crate::format::{Record, damaged};
use crate::{CapturedEvent, Cause};

/// About what a row or a property takes in memory, besides the bytes that it refers to.
const SLOT_BYTES: usize = 96;

#[derive(Default)]
pub(super) struct RowGroup {
    partition: Column<Int32Type>,
    offset: Column<Int64Type>,
    enqueued: Column<Int64Type>,
    key: Column<ByteArrayType>,
    name: Column<ByteArrayType>,
    string: Column<ByteArrayType>,
    int: Column<Int64Type>,
    uint: Column<Int64Type>,
    double: Column<DoubleType>,
    bool: Column<BoolType>,
    binary: Column<ByteArrayType>,
    timestamp: Column<Int64Type>,
    body: Column<ByteArrayType>,
    /// Of the map's slots, which are the same in all of its columns.
    repetitions: VecDeque<i16>,
    bytes: usize,
}

impl RowGroup {
    /// About how much memory the rows that were pushed take.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn push(&mut self, partition: PartitionId, record: &Record<'_>) {
        let Record { offset, enqueued, event, batch } = *record;
        let mut bytes = SLOT_BYTES * (1 + event.properties.len());
        let mut share = |part: &[u8]| {
            bytes += part.len();
            ByteArray::from(batch.slice_ref(part))
        };
        self.partition.values.push_back(partition.cast_signed());
        self.offset.values.push_back(offset.cast_signed());
        self.enqueued.values.push_back(enqueued.0.cast_signed());
        self.key.push(0, event.key.map(|key| share(key.as_bytes())));
        self.body.push(0, event.body.map(&mut share));

        if event.properties.is_empty() {
            self.repetitions.push_back(0);
            self.name.push(0, None);
            self.push_value(0, ValueView::Null, &mut share);
        }
        for (index, &(name, value)) in event.properties.iter().enumerate() {
            self.repetitions.push_back((index > 0).into());
            self.name.push(0, Some(share(name.as_bytes())));
            self.push_value(1, value, &mut share);
        }
        self.bytes += bytes;
    }

    fn push_value(
        &mut self,
        level: i16,
        value: ValueView<'_>,
        mut share: impl FnMut(&[u8]) -> ByteArray,
    ) {
        macro_rules! fill {
            ($column:ident, $kind:pat => $value:expr) => {
                self.$column.push(level, if let $kind = value { Some($value) } else { None })
            };
        }
        fill!(string, ValueView::String(text) => share(text.as_bytes()));
        fill!(int, ValueView::Int(number) => number);
        fill!(uint, ValueView::Uint(number) => number.cast_signed());
        fill!(double, ValueView::Double(number) => number);
        fill!(bool, ValueView::Bool(flag) => flag);
        fill!(binary, ValueView::Bytes(bytes) => share(bytes));
        fill!(timestamp, ValueView::Timestamp(time) => time);
    }

    pub(super) fn write(mut self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<()> {
        let (columns, repetitions) = self.columns();
        columns
            .into_iter()
            .try_for_each(|column| column.write(group, repetitions.make_contiguous()))
    }

    pub(super) fn read(group: &dyn RowGroupReader) -> Result<Self> {
        let mut rows = Self::default();
        let (columns, repetitions) = rows.columns();
        for (index, column) in columns.into_iter().enumerate() {
            column.read(group, index, repetitions)?;
        }
        if usize::try_from(group.metadata().num_rows()) != Ok(rows.offset.values.len()) {
            return Err(ParquetError::General("a row group lacks rows".into()));
        }
        Ok(rows)
    }

    /// In the order of the schema.
    fn columns(&mut self) -> ([&mut dyn AnyColumn; 13], &mut VecDeque<i16>) {
        let columns: [&mut dyn AnyColumn; _] = [
            &mut self.partition,
            &mut self.offset,
            &mut self.enqueued,
            &mut self.key,
            &mut self.name,
            &mut self.string,
            &mut self.int,
            &mut self.uint,
            &mut self.double,
            &mut self.bool,
            &mut self.binary,
            &mut self.timestamp,
            &mut self.body,
        ];
        (columns, &mut self.repetitions)
    }

    pub(super) fn into_events(mut self) -> impl Iterator<Item = Result<CapturedEvent, Cause>> {
        (0..self.offset.values.len()).map(move |_| self.pop().map_err(damaged))
    }

    fn pop(&mut self) -> Result<CapturedEvent, &'static str> {
        let mut properties = BTreeMap::new();
        loop {
            let (name, value) = (self.name.pop(0)?, self.pop_value()?);
            if let Some(name) = name {
                properties.insert(text(name)?, value);
            }
            self.repetitions.pop_front();
            if self.repetitions.front() != Some(&1) {
                break;
            }
        }
        let (key, body) = (self.key.pop(0)?.map(text).transpose()?, self.body.pop(0)?.map(copy));
        Ok(CapturedEvent {
            partition: Some(self.partition.pop_value()?.cast_unsigned()),
            offset: self.offset.pop_value()?.cast_unsigned(),
            enqueued: Timestamp(self.enqueued.pop_value()?.cast_unsigned()),
            event: Event {
                tombstone: body.is_none(),
                body: body.unwrap_or_default(),
                key,
                properties,
            },
        })
    }

    fn pop_value(&mut self) -> Result<Value, &'static str> {
        let kinds = [
            self.string.pop(1)?.map(text).transpose()?.map(Kind::StringValue),
            self.int.pop(1)?.map(Kind::IntValue),
            self.uint.pop(1)?.map(i64::cast_unsigned).map(Kind::UintValue),
            self.double.pop(1)?.map(Kind::DoubleValue),
            self.bool.pop(1)?.map(Kind::BoolValue),
            self.binary.pop(1)?.map(copy).map(Kind::BytesValue),
            self.timestamp.pop(1)?.map(Kind::TimestampValue),
        ];
        Ok(Value { kind: kinds.into_iter().flatten().next() })
    }
}

fn text(bytes: ByteArray) -> Result<String, &'static str> {
    bytes.as_utf8().map(str::to_owned).map_err(|_| "a string is not UTF-8")
}

fn copy(bytes: ByteArray) -> Bytes {
    Bytes::copy_from_slice(bytes.data())
}

struct Column<T: DataType> {
    values: VecDeque<T::T>,
    /// Empty if every row has a value.
    definitions: VecDeque<i16>,
}

impl<T: DataType> Default for Column<T> {
    fn default() -> Self {
        Self { values: VecDeque::new(), definitions: VecDeque::new() }
    }
}

impl<T: DataType> Column<T> {
    const SHORT: &str = "a column is too short";

    /// Adds a slot, whose definition level is `level` if it is empty and one more if it is not.
    fn push(&mut self, level: i16, value: Option<T::T>) {
        self.definitions.push_back(level + i16::from(value.is_some()));
        self.values.extend(value);
    }

    /// Removes a slot, which is empty unless its definition level is above `level`.
    fn pop(&mut self, level: i16) -> Result<Option<T::T>, &'static str> {
        let is_set = self.definitions.pop_front().ok_or(Self::SHORT)? > level;
        is_set.then(|| self.pop_value()).transpose()
    }

    fn pop_value(&mut self) -> Result<T::T, &'static str> {
        self.values.pop_front().ok_or(Self::SHORT)
    }
}

/// A column of any type. One outside the map ignores `repetitions`.
trait AnyColumn {
    fn write(
        &mut self,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
        repetitions: &[i16],
    ) -> Result<()>;

    fn read(
        &mut self,
        group: &dyn RowGroupReader,
        index: usize,
        repetitions: &mut VecDeque<i16>,
    ) -> Result<()>;
}

impl<T: DataType> AnyColumn for Column<T> {
    fn write(
        &mut self,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
        repetitions: &[i16],
    ) -> Result<()> {
        let mut column = group.next_column()?.expect("the schema has every column");
        let writer = column.typed::<T>();
        let schema = writer.get_descriptor();
        let definitions =
            (schema.max_def_level() > 0).then_some(&*self.definitions.make_contiguous());
        let repetitions = (schema.max_rep_level() > 0).then_some(repetitions);
        writer.write_batch(self.values.make_contiguous(), definitions, repetitions)?;
        column.close()
    }

    fn read(
        &mut self,
        group: &dyn RowGroupReader,
        index: usize,
        repetitions: &mut VecDeque<i16>,
    ) -> Result<()> {
        let mut reader = T::get_column_reader(group.get_column_reader(index)?)
            .ok_or_else(|| ParquetError::General("a column has the wrong type".into()))?;
        let (mut values, mut definitions, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        // In steps, because the reader makes room for as many rows as it is asked for.
        while reader.read_records(4096, Some(&mut definitions), Some(&mut repeated), &mut values)?.0
            > 0
        {}
        *self = Self { values: values.into(), definitions: definitions.into() };
        if !repeated.is_empty() {
            *repetitions = repeated.into();
        }
        Ok(())
    }
}
