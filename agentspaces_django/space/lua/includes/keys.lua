-- Every key and channel of a group. KEYS[1] is the group's prefix, which holds its hash tag.
local prefix = KEYS[1]
local key = {
  meta = prefix .. 'meta',                -- hash: format, key fingerprint and housekeeping times
  sequence = prefix .. 'sequence',        -- the last position handed out
  timers = prefix .. 'timers',            -- zset: entry id by when it next needs attention
  dead = prefix .. 'dead',                -- zset: dead letters by when they are dropped
  compactions = prefix .. 'compactions',  -- zset: tree id by when its tokens are compacted
  processes = prefix .. 'processes',      -- zset: process id by last heartbeat
  profiles = prefix .. 'profiles',        -- hash: process id to what it says of itself
  missing = prefix .. 'missing',          -- hash: process id to when its subscription vanished
  inquests = prefix .. 'inquests',        -- hash: dead process id to what it held, see deaths.lua
  doomed = prefix .. 'doomed',            -- set: tasks whose children are yet to be cancelled
  changes = prefix .. 'changes',          -- zset: conversations whose row is out of date, by position
  topics = prefix .. 'topics',            -- set: the topics that have unfinished entries
  recent = prefix .. 'recent',            -- zset: the entries that ended last, by the position of that
  decks = prefix .. 'decks',              -- zset: a deployment's agent cards by when it last ran

  -- The rest are followed by a name.
  record = prefix .. 'r:',                -- entry id: its state, see records.lua
  envelope = prefix .. 'e:',              -- entry id: the signed, encrypted entry
  blob = prefix .. 'blob:',               -- digest: hash of the pieces of a large payload
  children = prefix .. 'children:',       -- entry id: set of the tasks it submitted
  journal = prefix .. 'j:',               -- entry id: hash of what its attempts have finished
  calls = prefix .. 'calls:',             -- tree id: how many tasks models have started in it
  conversation = prefix .. 'talk:',       -- digest: see conversations.lua
  events = prefix .. 'v:',                -- tree id: zset of events by position
  log = prefix .. 'log:',                 -- topic: zset of its unfinished entries by position
  queue = prefix .. 'q:',                 -- queue name: zset of claimable entries by position
  echoes = prefix .. 'echoes:',           -- topic: set of lanes whose own output waits in it
  cursor = prefix .. 'cursor:',           -- queue name: how far its filter has sifted the log
  lanes = prefix .. 'lanes:',             -- topic or feed: zset of "lane sifted-queue", or lanes, by their last run
  held = prefix .. 'held:',               -- process id: hash of entry id to fencing token
  trials = prefix .. 'trials:',           -- process id: zset of its suspects by when their trial ends
  tallies = prefix .. 'tallies:',         -- period: hash of "topic agent outcome" to a count
  bell = prefix .. 'bell:',               -- bell name: set of processes to wake
  mailbox = prefix .. 'mailbox:',         -- name: list of wake-ups, for a waiter whose name starts with ">"
  chore = prefix .. 'chore:',             -- chore name: exists while it is not due
  channel = prefix .. 'process:',         -- process id: its sharded pub/sub channel

  -- Coordination.
  feeds = prefix .. 'feeds',              -- set: the feeds that exist
  winners = prefix .. 'winners',          -- set: "topic queue" of the bidders that entries may wait for
  feed = prefix .. 'feed:',               -- "topic#event": zset of items by position, see feeds.lua
  readers = prefix .. 'readers:',         -- feed: zset of its lanes by their cursors
  parts = prefix .. 'parts:',             -- entry id: see gatherings.lua
  line = prefix .. 'line:',               -- digest: zset of the elements of one key of a reducer, by position
  state = prefix .. 'state:',             -- digest: hash of id, envelope and blob of one key of a reducer
  bidders = prefix .. 'bidders:',         -- topic: set of "queue process"


  -- The model service.
  chunks = prefix .. 'chunks:',           -- request id: hash of its stream's chunks by number, and `token`
  media = prefix .. 'media:',             -- keyed digest: hash of the pieces of content that calls share


  -- Usage and budgets.
  usage = prefix .. 'usage',                    -- zset: sealed model calls by position, until all have read them
  usage_readers = prefix .. 'usage-readers',    -- zset: the rollups and each sink, by how far they have read
  meters = prefix .. 'meters',                  -- zset: processes with calls in flight, by last heartbeat
  meters_missing = prefix .. 'meters-missing',  -- hash: process id to when it first looked dead
  parked = prefix .. 'parked',                  -- zset: tasks that wait for a budget, by since when
  in_flight = prefix .. 'in-flight:',           -- process id: hash of call id to its hold, see metering.lua
  settled = prefix .. 'settled:',               -- process id: set of the calls that it may yet send again
  budget = prefix .. 'budget:',                 -- digest of budget, subject and period: hash of spent and held
  rate = prefix .. 'rate:',                     -- provider: hash of requests (r) and tokens (t) in each slot


  -- Assets.
  query = prefix .. 'query:',             -- digest: id of the latest task that ran this query
  failing = prefix .. 'failing:',         -- asset: set for an hour after one of its queries became a dead letter
  outdated = prefix .. 'outdated',        -- hash: asset to the position before which its queries are stale


  -- Discovery.
  vector = prefix .. 'vector:',           -- digest: a card's encrypted vector, or who is making it
  embedders = prefix .. 'embedders',      -- hash: digest to when a peer last searched, and with what


  -- The Celery bridge.
  sequels = prefix .. 'sequels',            -- hash: name to {a task's id, the entry to write when it has ended}
  sequels_seen = prefix .. 'sequels-seen',  -- zset: those names by when their task was last looked at


  -- Metrics.
  totals = prefix .. 'totals',            -- hash: the sum of the tallies of past periods, and `next`, the first to add


  -- MCP.

}
