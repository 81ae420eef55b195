//! The operations of `$cbs` and `$management`.

mod hubs;
mod messages;
mod rules;
mod sessions;

use tercet_amqp_codec::{Item, Section, Sections, Writer};
use tercet_broker::retry::persist;
use tercet_model::Source;

use crate::address::Address;
use crate::fault::{Fault, Result};
use crate::link::Shared;

/// What takes requests.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Node {
    Tokens,
    /// Event Hubs' has an empty address, and its requests name their hub.
    Management(Address),
}

struct Reply {
    status: i32,
    /// An encoded map, or empty.
    body: Vec<u8>,
}

impl Reply {
    fn empty(status: i32) -> Self {
        Self { status, body: Vec::new() }
    }

    fn with(entries: impl FnOnce(&mut Writer<'_>)) -> Self {
        Self { status: 200, body: Writer::encode(|out| _ = out.map(entries)) }
    }

    /// "No content", if `count` is zero.
    fn holding(self, count: usize) -> Self {
        Self { status: if count == 0 { 204 } else { self.status }, ..self }
    }
}

/// One of Service Bus's.
struct Request<'a> {
    shared: &'a Shared,
    address: &'a Address,
    source: Source,
    body: Item<'a>,
    /// The name of the link on whose behalf it is made.
    link: Option<&'a str>,
    transaction: Option<&'a [u8]>,
}

impl Node {
    pub(crate) fn at(address: &Address) -> Option<Self> {
        if address.is_for_tokens() {
            Some(Self::Tokens)
        } else {
            address.managed().map(Self::Management)
        }
    }

    /// The reply, as a message.
    pub(crate) async fn answer(
        &self,
        shared: &Shared,
        request: &Sections<'_>,
        transaction: Option<&[u8]>,
    ) -> Vec<u8> {
        let operation = request.application_properties.get("operation").text().unwrap_or_default();
        let of_service_bus = operation.strip_prefix("com.microsoft:");
        let reply = match (self, operation, of_service_bus) {
            (Self::Tokens, "put-token", _) => {
                present(shared, request.value()).await.map(|()| Reply::empty(202))
            }
            (Self::Management(_), "READ", _) => {
                Box::pin(hubs::read(shared, request.application_properties)).await
            }
            (Self::Management(address), _, Some(operation)) => {
                Box::pin(carry_out(shared, address, operation, request, transaction)).await
            }
            _ => Err(unknown(operation)),
        };
        if let (Err(fault), Some(id)) = (&reply, transaction) {
            shared.transactions.doom(id, fault);
        }
        // The two services spell them differently.
        let [code, description, condition] = match of_service_bus {
            Some(_) => ["statusCode", "statusDescription", "errorCondition"],
            None => ["status-code", "status-description", "error-condition"],
        };
        Writer::encode(|out| {
            let [message_id] = request.properties.fields();
            out.start(Section::Properties).list(|list| _ = list.nulls(5).item(message_id).nulls(7));
            out.start(Section::ApplicationProperties).map(|map| match &reply {
                Ok(Reply { status, .. }) => {
                    _ = map.string(code).int(*status).string(description).string("OK")
                }
                Err(fault) => {
                    map.string(code)
                        .int(fault.status)
                        .string(description)
                        .string(&fault.description);
                    map.string(condition).symbol(fault.condition);
                }
            });
            out.start(Section::Value)
                .item(reply.as_ref().map_or(Item::NULL, |reply| Item::of(&reply.body)));
        })
    }
}

/// Python's SDK calls its signatures `jwt`, so a token's type is told from the token.
async fn present(shared: &Shared, token: Item<'_>) -> Result<()> {
    let token = token.text().ok_or_else(|| Fault::argument("the request holds no token"))?;
    Ok(persist(|| shared.requester.present(token)).await?)
}

async fn carry_out(
    shared: &Shared,
    address: &Address,
    operation: &str,
    message: &Sections<'_>,
    transaction: Option<&[u8]>,
) -> Result<Reply> {
    let (source, body) = (address.source()?, message.value());
    let link = message.application_properties.get("associated-link-name").text();
    let request = Request { shared, address, source, body, link, transaction };
    match operation {
        "update-disposition" => request.update_disposition().await,
        "set-session-state" => request.set_session_state().await,
        // .NET names its transaction in these too. They take effect at once.
        "renew-lock" => request.renew_locks().await,
        "peek-message" => request.peek().await,
        "receive-by-sequence-number" => request.receive_deferred().await,
        "renew-session-lock" => request.renew_session().await,
        "get-session-state" => request.session_state().await,
        _ if transaction.is_some() => Err(Fault::unsupported(format!(
            "{operation} cannot be part of a transaction; a message that is sent in one may have a scheduled time"
        ))),
        "schedule-message" => request.schedule().await,
        "cancel-scheduled-message" => request.cancel_scheduled().await,
        "batch-delete-messages" => request.delete_messages().await,
        "get-message-sessions" => request.list_sessions().await,
        "add-rule" => request.add_rule().await,
        "remove-rule" => request.remove_rule().await,
        "enumerate-rules" => request.list_rules().await,
        _ => Err(unknown(operation)),
    }
}

fn unknown(operation: &str) -> Fault {
    Fault::unsupported(format!("the operation {operation:?} is not supported here"))
}

impl<'a> Request<'a> {
    fn required<T>(&self, name: &str, read: impl FnOnce(Item<'a>) -> Option<T>) -> Result<T> {
        read(self.body.get(name))
            .ok_or_else(|| Fault::argument(format!("the request has no valid {name}")))
    }

    /// A list or an array with at least one item.
    fn several<T>(&self, name: &str, read: impl Fn(Item<'a>) -> Option<T>) -> Result<Vec<T>> {
        self.required(name, |all| {
            all.one_or_many().map(read).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
        })
    }

    /// `skip` and `top`.
    fn page(&self, max_top: usize) -> (usize, usize) {
        (
            self.body.get("skip").number().unwrap_or(0),
            self.body.get("top").number().unwrap_or(max_top).min(max_top),
        )
    }
}
