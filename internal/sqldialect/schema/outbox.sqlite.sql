-- version 1
-- Events that no sink has acknowledged yet. Insert topic, payload and, for order,
-- ordering_key; the rest has defaults. Times are in milliseconds since 1970.
CREATE TABLE IF NOT EXISTS tejime_outbox (
  seq          INTEGER PRIMARY KEY AUTOINCREMENT,
  id           TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))) CHECK (typeof(id) = 'text' AND length(id) BETWEEN 1 AND 64),
  topic        TEXT NOT NULL CHECK (length(CAST(topic AS BLOB)) BETWEEN 1 AND 255),
  ordering_key TEXT CHECK (length(CAST(ordering_key AS BLOB)) <= 255),
  content_type TEXT NOT NULL DEFAULT 'application/json' CHECK (length(content_type) <= 255),
  traceparent  TEXT NOT NULL DEFAULT '' CHECK (length(traceparent) <= 255),
  tracestate   TEXT NOT NULL DEFAULT '' CHECK (length(tracestate) <= 512),
  created_ms   INTEGER NOT NULL DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)) CHECK (typeof(created_ms) = 'integer'),
  -- The relay's columns. attempts counts failed sends, and strikes those that
  -- were the event's own fault. It is not sent again before retry_ms.
  lane         TEXT AS (CAST(COALESCE(ordering_key, '') AS TEXT)),
  attempts     INTEGER NOT NULL DEFAULT 0,
  strikes      INTEGER NOT NULL DEFAULT 0,
  parked       BOOLEAN NOT NULL DEFAULT FALSE,
  retry_ms     BIGINT NOT NULL DEFAULT 0,
  last_error   TEXT NOT NULL DEFAULT '',
  -- Last, so that the other columns can be read without it.
  payload      BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS tejime_outbox_lane ON tejime_outbox (lane, seq);
-- Which relay is at work, so that the others stand by.
CREATE TABLE IF NOT EXISTS tejime_outbox_lease (
  singleton  INTEGER NOT NULL PRIMARY KEY,
  holder     VARCHAR(64) NOT NULL,
  expires_ms BIGINT NOT NULL
);
