//! Writing an object: in one request if it is small, or else in parts, of which one is under way
//! while the next fills.
//!
//! A single request is conditional on the name being free. `object_store` cannot make the last step
//! of an upload in parts conditional, so that step follows a probe, and replaces a foreign object
//! that arrives between the two.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use object_store::{Error, MultipartUpload, ObjectStoreExt, PutMode, PutPayload};
use tokio::task::JoinHandle;

use super::bucket::{Object, runtime};
use super::fault::explain;
use crate::format::Seal;
use crate::{Cause, Presence, joined};

/// The size of the part that follows `sent` others.
///
/// S3 takes no less than 5 MiB and no more than 10,000 parts, and some stores want them all alike.
/// They grow only past 19 GiB, which takes a window of gigabytes of nearly empty events.
fn part_bytes(sent: usize) -> usize {
    if sent < 4000 { 5 << 20 } else { 40 << 20 }
}

pub(crate) struct Upload {
    object: Object,
    unsent: VecDeque<Bytes>,
    unsent_bytes: usize,
    /// From the first part until the object is complete.
    multipart: Option<Box<dyn MultipartUpload>>,
    parts_sent: usize,
    under_way: Option<JoinHandle<Result<(), Cause>>>,
}

impl Upload {
    pub(super) fn new(object: Object) -> Self {
        let unsent = VecDeque::new();
        Self { object, unsent, unsent_bytes: 0, multipart: None, parts_sent: 0, under_way: None }
    }

    pub(super) async fn write(mut self, bytes: Bytes) -> Result<Self, Cause> {
        self.unsent_bytes += bytes.len();
        self.unsent.push_back(bytes);
        while self.unsent_bytes > part_bytes(self.parts_sent) {
            self.send_part(part_bytes(self.parts_sent)).await?;
        }
        Ok(self)
    }

    pub(super) async fn publish(mut self, seal: Seal) -> Result<Presence, Cause> {
        if self.multipart.is_none() {
            return self.put(seal).await;
        }
        self.send_part(self.unsent_bytes).await?;
        self.await_part().await?;
        let presence = self.object.probe(seal).await?;
        if let (Presence::Absent, Some(multipart)) = (presence, &mut self.multipart) {
            return match multipart.complete().await {
                Ok(_) => {
                    self.multipart = None;
                    Ok(Presence::Ours)
                }
                // In Azure, the first of two writers to complete discards the parts of the other.
                Err(error) => match self.object.probe(seal).await {
                    Ok(Presence::Absent) | Err(_) => Err(explain(error)),
                    taken => taken,
                },
            };
        }
        Ok(presence)
    }

    async fn put(mut self, seal: Seal) -> Result<Presence, Cause> {
        let payload = self.take(self.unsent_bytes);
        let Object { client, key } = &self.object;
        let put = match client.put_opts(key, payload.clone(), PutMode::Create.into()).await {
            Err(Error::AlreadyExists { .. }) => return self.object.probe(seal).await,
            // The root has the option `conditional_put = "disabled"`.
            Err(Error::NotImplemented { .. }) => match self.object.probe(seal).await? {
                Presence::Absent => client.put(key, payload).await,
                taken => return Ok(taken),
            },
            put => put,
        };
        put.map(|_| Presence::Ours).map_err(explain)
    }

    async fn send_part(&mut self, len: usize) -> Result<(), Cause> {
        self.await_part().await?;
        let payload = self.take(len);
        let Object { client, key } = &self.object;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(client.put_multipart(key).await.map_err(explain)?),
        };
        let part = multipart.put_part(payload);
        self.under_way = Some(runtime()?.spawn(async { part.await.map_err(explain) }));
        self.parts_sent += 1;
        Ok(())
    }

    async fn await_part(&mut self) -> Result<(), Cause> {
        match self.under_way.take() {
            Some(part) => joined(part).await,
            None => Ok(()),
        }
    }

    /// The first `len` unsent bytes, without copying them.
    fn take(&mut self, mut len: usize) -> PutPayload {
        self.unsent_bytes -= len;
        let pieces = std::iter::from_fn(|| {
            let first = self.unsent.front_mut().filter(|_| len > 0)?;
            let piece = first.split_to(len.min(first.len()));
            len -= piece.len();
            self.unsent.pop_front_if(|first| !first.has_remaining());
            Some(piece)
        });
        pieces.collect()
    }
}

impl Drop for Upload {
    /// Parts that nobody completes or aborts stay in S3, unseen but paid for.
    fn drop(&mut self) {
        if let (Some(mut multipart), Ok(runtime)) = (self.multipart.take(), runtime()) {
            let under_way = self.under_way.take();
            runtime.spawn(async move {
                if let Some(part) = under_way {
                    _ = part.await;
                }
                _ = multipart.abort().await;
            });
        }
    }
}
