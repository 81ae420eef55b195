//! Answers a fetch. It is encoded here, because the library would copy every batch.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchTopic;
use tercet_broker::kafka::{Fetch, Fetched, Wanted};
use tercet_model::Result;

use crate::requests::Call;
use crate::wire::Answer;
use crate::{Hangup, broker_id, codes, milliseconds, partition_id};

const WITH_LOG_START: i16 = 5;
const WITH_SESSIONS: i16 = 7;
const WITH_ZONES: i16 = 11;

pub(crate) async fn fetch(Call { requester, mut request, .. }: Call) -> Result<Answer, Hangup> {
    let FetchRequest { max_wait_ms, min_bytes, max_bytes, topics, rack_id, .. } =
        request.decode()?;
    let (size, mut partitions) = (|bytes: i32| bytes.try_into().unwrap_or(0), Vec::new());
    for topic in &topics {
        partitions.extend(topic.partitions.iter().map(|partition| {
            Wanted {
                // Without the name, which may be long, and would be repeated for each partition.
                hub: topic
                    .topic
                    .parse()
                    .map_err(|_| tercet_model::Error::invalid("no hub can have the name")),
                partition: partition_id(partition.partition),
                offset: partition.fetch_offset.cast_unsigned(),
                max_bytes: size(partition.partition_max_bytes),
            }
        }));
    }
    let fetch = Fetch {
        partitions,
        max_wait: milliseconds(max_wait_ms),
        min_bytes: size(min_bytes),
        max_bytes: size(max_bytes),
        zone: Some(rack_id.to_string()).filter(|zone| !zone.is_empty()),
    };
    let outcomes = requester.fetch(fetch).await;
    Ok(encode(request.answer_header()?, request.version, &topics, outcomes))
}

fn encode(
    mut fields: BytesMut,
    version: i16,
    topics: &[FetchTopic],
    outcomes: Vec<Result<Fetched>>,
) -> Answer {
    let (mut answer, mut outcomes) = (Answer::new(), outcomes.into_iter());
    let (throttle_time, error_code, no_session, aborted_transactions) = (0, 0, 0, 0);
    fields.put_i32(throttle_time);
    if version >= WITH_SESSIONS {
        fields.put_i16(error_code);
        fields.put_i32(no_session);
    }
    fields.put_u32(topics.len() as u32);
    for FetchTopic { topic, partitions, .. } in topics {
        fields.put_u16(topic.len() as u16);
        fields.put_slice(topic.as_bytes());
        fields.put_u32(partitions.len() as u32);
        for (partition, outcome) in partitions.iter().zip(&mut outcomes) {
            let known = |fetched: &Fetched| {
                [fetched.offsets.start, fetched.offsets.end].map(u64::cast_signed)
            };
            let [start, end] = outcome.as_ref().map_or([-1; 2], known);
            fields.put_i32(partition.partition);
            fields.put_i16(outcome.as_ref().err().map_or(0, |error| codes::of_read(error).code()));
            // The high watermark and the last stable offset.
            fields.put_i64(end);
            fields.put_i64(end);
            if version >= WITH_LOG_START {
                fields.put_i64(start);
            }
            fields.put_i32(aborted_transactions);
            let Fetched { records, nearer, .. } = outcome.unwrap_or_default();
            if version >= WITH_ZONES {
                fields.put_i32(nearer.map_or(-1, |node| broker_id(node).0));
            }
            fields.put_u32(records.iter().map(Bytes::len).sum::<usize>() as u32);
            if !records.is_empty() {
                answer.push(fields.split().freeze());
                answer.extend(records);
            }
        }
    }
    answer.push(fields.freeze());
    answer
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::FetchResponse;
    use kafka_protocol::messages::fetch_request::FetchPartition;
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use kafka_protocol::protocol::Encodable;
    use tercet_model::{Error, ErrorKind};

    use super::*;
    use crate::text;

    #[test]
    fn every_version_is_what_the_library_would_write() {
        let wanted = [3, 4].map(|id| FetchPartition::default().with_partition(id));
        let topics = [FetchTopic::default()
            .with_topic(text("orders").into())
            .with_partitions(wanted.into())];
        let found =
            PartitionData::default().with_partition_index(3).with_records(Some("abcd".into()));
        let found =
            found.with_log_start_offset(5).with_high_watermark(9).with_last_stable_offset(9);
        let failed = PartitionData::default()
            .with_partition_index(4)
            .with_error_code(1)
            .with_high_watermark(-1);
        let topic = FetchableTopicResponse::default().with_topic(text("orders").into());
        let response = FetchResponse::default()
            .with_responses(vec![topic.with_partitions(vec![found, failed])]);
        for version in 4..=11 {
            let fetched =
                Fetched { offsets: 5..9, records: vec!["ab".into(), "cd".into()], nearer: None };
            let outcomes = vec![Ok(fetched), Err(Error::new(ErrorKind::OffsetOutOfRange, ""))];
            let mut expected = BytesMut::new();
            response.encode(&mut expected, version).unwrap();
            assert_eq!(
                encode(BytesMut::new(), version, &topics, outcomes).concat(),
                expected,
                "{version}"
            );
        }
    }
}
