CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    credential TEXT NOT NULL UNIQUE,
    group_name TEXT NOT NULL,
    note TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    expires_at BIGINT,
    max_uses BIGINT,
    uses BIGINT NOT NULL,
    revoked_at BIGINT,
    -- Its devices take both.
    quiet_seconds BIGINT NOT NULL,
    short_lived BIGINT NOT NULL
);

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    credential TEXT NOT NULL UNIQUE,
    public_key TEXT NOT NULL,
    token TEXT NOT NULL,
    os TEXT NOT NULL,
    enrolled_at BIGINT NOT NULL,
    -- After this long with no check-in it is silent or, if short-lived, it ages out.
    quiet_seconds BIGINT NOT NULL,
    short_lived BIGINT NOT NULL,
    -- Of the last change that replicas must load.
    generation BIGINT NOT NULL,
    group_name TEXT NOT NULL,
    -- The online version at which it joined its group.
    assigned_version BIGINT NOT NULL,
    -- The publication that was in force when it joined its group, or 0.
    assigned_under BIGINT NOT NULL,
    -- `verdict`, unless it is silent, revoked or aged-out.
    standing TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    -- When its quiet time runs out, if that would change its standing.
    due_at BIGINT,
    replaces TEXT,
    -- From its last report.
    hostname TEXT NOT NULL,
    serial TEXT,
    verdict TEXT NOT NULL,
    release_number BIGINT,
    failed_release BIGINT,
    failure TEXT,
    traits TEXT NOT NULL,
    status_digest TEXT,
    -- The newest release that it has accepted. It may hold only that one's fallback.
    newest_release BIGINT
);
CREATE INDEX devices_by_generation ON devices (generation);
-- The last two let a search read the index alone.
CREATE INDEX devices_by_name ON devices (LOWER(hostname), id, LOWER(serial), standing);
CREATE INDEX devices_by_release ON devices (release_number, LOWER(hostname), id);
CREATE INDEX devices_by_group ON devices (group_name, LOWER(hostname), id);
CREATE INDEX devices_by_standing ON devices (standing, LOWER(hostname), id);
-- Host names often tell the system, so a list of one would otherwise read all the others first.
CREATE INDEX devices_by_os ON devices (os, LOWER(hostname), id, group_name, standing, release_number);
CREATE INDEX devices_by_newest_release ON devices (newest_release);
CREATE INDEX devices_by_serial ON devices (LOWER(serial));
CREATE INDEX devices_due ON devices (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX devices_failing ON devices (failed_release) WHERE failed_release IS NOT NULL;
CREATE INDEX devices_replacing ON devices (replaces) WHERE replaces IS NOT NULL;

-- A row for each change of a device's group, release or standing, and none for a check-in.
CREATE TABLE device_history (
    device TEXT NOT NULL,
    generation BIGINT NOT NULL,
    at BIGINT NOT NULL,
    group_name TEXT NOT NULL,
    standing TEXT NOT NULL,
    release_number BIGINT,
    seen_at BIGINT NOT NULL,
    PRIMARY KEY (device, generation)
);
CREATE INDEX device_history_amiss ON device_history (standing, at, device)
    WHERE standing IN ('untrusted', 'drifted', 'shadowed', 'stale');

-- How many devices there are now, kept in step with `devices`. Release 0 is none.
CREATE TABLE census (
    group_name TEXT NOT NULL,
    os TEXT NOT NULL,
    standing TEXT NOT NULL,
    release_number BIGINT NOT NULL,
    devices BIGINT NOT NULL,
    PRIMARY KEY (group_name, os, standing, release_number)
);
CREATE INDEX census_of_release ON census (release_number);

-- `census` has a row for each old release that a device still holds, so it grows with the fleet.
-- Its two sets of totals, which every page reads, do not.
CREATE TABLE census_by_group (
    group_name TEXT NOT NULL,
    os TEXT NOT NULL,
    standing TEXT NOT NULL,
    devices BIGINT NOT NULL,
    PRIMARY KEY (group_name, os, standing)
);

CREATE TABLE census_by_release (
    release_number BIGINT PRIMARY KEY,
    devices BIGINT NOT NULL
);

-- How the counts rose or fell on each day since 1970, in UTC. The group '' is all of them.
CREATE TABLE census_changes (
    group_name TEXT NOT NULL,
    os TEXT NOT NULL,
    standing TEXT NOT NULL,
    day BIGINT NOT NULL,
    devices BIGINT NOT NULL,
    PRIMARY KEY (group_name, os, standing, day)
);
CREATE INDEX census_changes_by_day ON census_changes (group_name, day, standing, os, devices);

-- Signed reports. A device sends one only when it has news.
CREATE TABLE reports (
    device TEXT NOT NULL,
    generation BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (device, generation)
);

CREATE TABLE events (
    device TEXT NOT NULL,
    id TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (device, id)
);
CREATE INDEX events_by_time ON events (received_at);

-- Each step of a rollout, from the publication that it came into force with. Only its bake clock
-- ever changes, so a version means the same assignments on every replica.
CREATE TABLE rollout_steps (
    version BIGINT PRIMARY KEY,
    release_number BIGINT NOT NULL,
    rollout TEXT NOT NULL
);

-- The devices that held the release when a step paused or halted its rollout.
CREATE TABLE rollout_holders (
    version BIGINT NOT NULL,
    device TEXT NOT NULL,
    PRIMARY KEY (version, device)
);
