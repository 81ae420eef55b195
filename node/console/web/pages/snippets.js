// The shortest program of each client, by the client's name.

/**
 * @param {string} hub
 * @param {string[]} kafka The nodes' addresses, if they serve it.
 * @param {string} protocol
 */
export const forHub = (hub, kafka, protocol) => ({
  "Command line": `echo hello | tercet produce ${hub}
tercet consume ${hub} --follow`,

  ...(kafka.length > 0 && {
    Kafka: `echo hello | kcat -P -t ${hub} \\
  -b ${kafka.join(",")} \\
  -X security.protocol=${protocol} -X sasl.mechanism=PLAIN \\
  -X 'sasl.username=$ConnectionString' \\
  -X "sasl.password=$TERCET_CONNECTION"`,
  }),

  Python: `import os
from azure.eventhub import EventData, EventHubProducerClient

with EventHubProducerClient.from_connection_string(
    os.environ["TERCET_CONNECTION"], eventhub_name="${hub}"
) as producer:
    producer.send_event(EventData("hello"))`,

  JavaScript: `import { EventHubProducerClient } from "@azure/event-hubs";

const connection = process.env.TERCET_CONNECTION;
const producer = new EventHubProducerClient(connection, "${hub}");
await producer.sendBatch([{ body: "hello" }]);
await producer.close();`,

  Rust: `let client = Client::connect(&env::var("TERCET_CONNECTION")?).await?;
let producer = client.buffered_producer("${hub}").await?;
producer.send(&Event::new("hello")).await?;
producer.flush().await?;`,

  ".NET": `var connection = Environment.GetEnvironmentVariable("TERCET_CONNECTION");
await using var producer = new EventHubProducerClient(connection, "${hub}");
await producer.SendAsync(new[] { new EventData("hello") });`,
});

/**
 * @param {string} name That of a queue, or of a topic.
 * @param {string} [subscription]
 * @param {boolean} [hasSessions]
 */
export function forQueue(name, subscription, hasSessions) {
  const ifSessions = (/** @type {string} */ code, otherwise = "") =>
    hasSessions ? code : otherwise;
  const names = subscription ? `"${name}", "${subscription}"` : `"${name}"`;
  const source = subscription ? `${name}/${subscription}` : name;
  return {
    "Command line": `echo hello | tercet send ${name}${ifSessions(" --session first")}
tercet receive ${source}`,

    Rust: `let client = Client::connect(&env::var("TERCET_CONNECTION")?).await?;
let sender = client.sender("${name}").await?;
sender.send(&Message::new("hello")${ifSessions('.with(Field::SessionId, "first")')}).await?;`,

    Python: `import os
from azure.servicebus import ServiceBusClient, ServiceBusMessage

connection = os.environ["TERCET_CONNECTION"]
with ServiceBusClient.from_connection_string(connection) as client:
    with client.get_${subscription ? "topic" : "queue"}_sender("${name}") as sender:
        sender.send_messages(ServiceBusMessage("hello"${ifSessions(', session_id="first"')}))
    with client.get_${subscription ? "subscription" : "queue"}_receiver(${names}${ifSessions(', session_id="first"')}) as receiver:
        for message in receiver.receive_messages(max_wait_time=5):
            print(message)
            receiver.complete_message(message)`,

    JavaScript: `import { ServiceBusClient } from "@azure/service-bus";

const client = new ServiceBusClient(process.env.TERCET_CONNECTION);
await client.createSender("${name}").sendMessages({ body: "hello"${ifSessions(', sessionId: "first"')} });
const receiver = ${ifSessions("await client.acceptNextSession", "client.createReceiver")}(${names});
for (const message of await receiver.receiveMessages(1)) {
  console.log(message.body);
  await receiver.completeMessage(message);
}
await client.close();`,

    ".NET": `var connection = Environment.GetEnvironmentVariable("TERCET_CONNECTION");
await using var client = new ServiceBusClient(connection);
await client.CreateSender("${name}").SendMessageAsync(new("hello")${ifSessions(' { SessionId = "first" }')});
var receiver = ${ifSessions("await client.AcceptNextSessionAsync", "client.CreateReceiver")}(${names});
var message = await receiver.ReceiveMessageAsync();
await receiver.CompleteMessageAsync(message);`,
  };
}
