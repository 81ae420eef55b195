// What the pages read of the API, as JSON. The `.proto` files say what the fields mean.

declare namespace Api {
  /** A 64-bit integer. */
  type Long = string;
  /** Such as `2027-01-04T18:30:02.114Z`. */
  type Time = string;
  /** Such as `1.5s`. */
  type Duration = string;
  type Base64 = string;
  type Page = { nextPageToken: string };

  type Value = {
    stringValue?: string;
    intValue?: Long;
    uintValue?: Long;
    doubleValue?: number | string;
    boolValue?: boolean;
    bytesValue?: Base64;
    timestampValue?: Long;
  };
  type Properties = Record<string, Value>;

  type Node = { id: number; zone: string; address: string };
  type NodeStatus = { node: Node; reachable: boolean; draining: boolean };
  type Replica = { node: number; state: string; applied: Long; diskBytes: Long; fault: string };
  type Shard = { id: number; leader?: number; kind: string; replicas: Replica[] };
  type Status = {
    healthy: boolean;
    available: boolean;
    rebalancing: boolean;
    nodes: NodeStatus[];
    shards: Shard[];
    stuckCaptures: { hub: string; fault: string }[];
    problems: { summary: string; advice: string }[];
  };
  type NodeActivity = {
    node: number;
    freeBytes: number;
    messages: number[];
    bytes: number[];
    writes: number[];
  };
  type Activity = { nodes: NodeActivity[]; writeSeconds: number[] };

  type HubSettings = {
    partitionCount?: number;
    timeRetention?: { maxAge?: Duration };
    sizeRetention?: { maxBytesPerPartition?: Long };
    capture?: { target?: string; format?: string; interval?: Duration };
    compaction?: { enabled: boolean };
    throughput?: { units: number; maxUnits?: number };
  };
  type Hub = HubSettings & { name: string; id: Long; partitionCount: number };
  type Partition = {
    id: number;
    firstOffset: Long;
    endOffset: Long;
    lastTime?: Time;
    bytes: Long;
    capture?: { lag: Long; lagTime?: Duration; fault: string };
  };
  type Event = { body: Base64; key?: string; properties: Properties; tombstone: boolean };
  type Consumed = {
    partition: number;
    batches: { firstOffset: Long; enqueueTime: Time; batch: { events: Event[] } }[];
    nextOffset: Long;
  };
  type PartitionProgress = {
    partition: number;
    checkpoint?: Long;
    endOffset: Long;
    lag: Long;
    lagTime?: Duration;
    owner?: Long;
    directReaders: number;
  };
  type GroupProgress = {
    group: { name: string };
    partitions: PartitionProgress[];
    members: { id: Long; name: string }[];
  };

  type Path = { name: string; subscription?: string };
  type Source = { path: Path; entityId: Long; subQueue?: string };
  type EntitySettings = {
    status?: string;
    timeToLive?: Duration;
    deleteWhenIdle?: Duration;
    metadata?: string;
    partitionCount?: number;
    duplicateWindow?: Duration;
    maxBytes?: Long;
    lockDuration?: Duration;
    maxDeliveries?: number;
    sessions?: boolean;
    deadLetterExpired?: boolean;
    retry?: { first?: Duration; max?: Duration };
    forwardTo?: string;
    forwardDeadLettersTo?: string;
    deadLetterRuleErrors?: boolean;
    catchAll?: boolean;
    webhook?: Webhook;
    expireTime?: Time;
  };
  type Webhook = {
    url: string;
    headers: Record<string, string>;
    schema: string;
    maxEvents?: number;
    maxAttempts?: number;
    timeToLive?: Duration;
  };
  type WebhookHealth = {
    state: string;
    failuresInARow: number;
    lastError?: string;
    nextAttemptTime?: Time;
  };
  type EventFilter = {
    types: string[];
    subjectBeginsWith: string;
    subjectEndsWith: string;
    subjectCaseSensitive: boolean;
    advanced: { key: string; operator: string; values: string[] }[];
    onArrays: boolean;
  };
  type Tally =
    | "active"
    | "locked"
    | "delayed"
    | "deferred"
    | "scheduled"
    | "deadLetters"
    | "transferDeadLetters"
    | "inTransfer"
    | "sessions"
    | "bytes"
    | "unmatched";
  type Counts = Record<Tally, Long> & {
    oldestTime?: Time;
    webhook?: WebhookHealth;
    redrive?: { running: boolean; moved: Long; skipped: Long };
  };
  type Entity = {
    path: Path;
    id: Long;
    kind: string;
    settings: EntitySettings;
    version: Long;
    subscriptionCount: number;
    counts: Counts;
  };
  type Sql = { text: string; parameters?: Record<string, { value?: Value }> };
  type Rule = {
    name: string;
    sql?: Sql;
    correlation?: { fields: Record<string, string>; properties: Properties };
    event?: EventFilter;
    action?: Sql;
  };
  type Session = {
    id: string;
    messages: Long;
    oldestTime?: Time;
    holder?: string;
    delayedUntil?: Time;
    stateBytes?: number;
  };
  type Field =
    | "messageId"
    | "correlationId"
    | "subject"
    | "contentType"
    | "sessionId"
    | "partitionKey"
    | "to"
    | "replyTo"
    | "replyToSessionId"
    | "deadLetterSource";
  type Message = Partial<Record<Field, string>> & {
    body: Base64;
    properties: Properties;
    timeToLive?: Duration;
    scheduleTime?: Time;
    priority?: number;
  };
  type Run = {
    firstSequenceNumber: Long;
    batch: { messages: Message[] };
    enqueueTime: Time;
    expireTime?: Time;
    failedDeliveries: number;
    state: string;
    until?: Time;
  };
  type Scan<T> = { found: T[]; lookedAt: number; next: Long | null };

  type Policy = {
    path: { entity: string; name: string };
    rights: string[];
    primaryKey: string;
    secondaryKey: string;
  };
  type SignedIn = {
    token: string;
    policy: string;
    scope: string;
    cluster: string;
    kafka: string[];
  };

  /** By method. */
  type Responses = {
    "Console/SignIn": SignedIn;
    "Console/GetActivity": Activity;
    "Console/Search": Scan<Long>;
    "Console/CountReasons": Scan<{ reason: string | null; count: number }>;
    "Console/TryRule": { outcome: "ignored" | "taken" | "failed"; copy: Message | null };
    "Cluster/GetStatus": Status;
    "Cluster/GetTopology": { thisNode: number; nodes: Node[] };
    "Hubs/ListHubs": Page & { hubs: Hub[] };
    "Hubs/ListPartitions": { partitions: Partition[] };
    "Hubs/Produce": { partition: number; firstOffset: Long };
    "Hubs/ListGroups": { groups: { name: string }[] };
    "Hubs/GetGroupProgress": GroupProgress;
    "Entities/ListEntities": Page & { entities: Entity[] };
    "Entities/ListRules": Page & { rules: Rule[] };
    "Entities/ListSessions": Page & { sessions: Session[] };
    "Entities/Purge": { purged: Long; nextSequenceNumber?: Long; before: Time };
    "Messaging/Send": { numbers: { firstSequenceNumber?: Long }[] };
    "Messaging/Peek": { runs: Run[]; nextSequenceNumber?: Long };
    "Access/ListPolicies": { policies: Policy[] };
  } & Record<`Hubs/${"Create" | "Get" | "Update"}Hub`, Hub> &
    Record<`Entities/${"Create" | "Get" | "Update"}Entity`, Entity> &
    Record<`Access/${"Create" | "Update"}Policy`, Policy> &
    Record<
      | `Hubs/${"DeleteHub" | "CreateGroup" | "DeleteGroup" | "ResetGroup"}`
      | `Entities/${"DeleteEntity" | "CreateRule" | "DeleteRule" | "StartRedrive" | "StopRedrive"}`
      | "Access/DeletePolicy",
      object
    >;
}

/** What an element may hold. Strings always become text. */
type Content = Node | string | number | false | null | undefined | Content[];
