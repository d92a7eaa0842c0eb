-- Credentials and webhooks that do not work until an admin confirms them.
CREATE TABLE suspensions (
    -- `user`, `invitation`, `token`, `device` or `webhook`.
    kind TEXT NOT NULL,
    -- A user's name, or an id.
    subject TEXT NOT NULL,
    -- `restore`, or `review` for one that an admin must confirm by name.
    reason TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
);

-- How many changes each user and token has made on its latest day since 1970, in UTC.
CREATE TABLE daily_usage (
    subject TEXT PRIMARY KEY,
    day BIGINT NOT NULL,
    change_count BIGINT NOT NULL
);

-- The blobs that a proposal added and that no release names yet.
CREATE TABLE pending_blobs (
    sha256 TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    created_by TEXT NOT NULL
);
