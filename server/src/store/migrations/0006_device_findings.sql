-- For rows that exist already, the server fills these columns from each device's last report when
-- it starts. A null `folded_hostname` marks such a row.

-- The group whose bundle `verdict` is about. If it is not `group_name`, compliant counts as pending.
ALTER TABLE devices ADD COLUMN reported_group TEXT;
-- When its last report arrived, stored or not.
ALTER TABLE devices ADD COLUMN reported_at BIGINT;
ALTER TABLE devices ADD COLUMN agent_version TEXT;
-- Finding codes, separated by spaces.
ALTER TABLE devices ADD COLUMN warnings TEXT NOT NULL DEFAULT '';
ALTER TABLE devices ADD COLUMN causes TEXT NOT NULL DEFAULT '';
-- JSON: which of its problems a release caused.
ALTER TABLE devices ADD COLUMN attribution TEXT;
-- The bytes of its quota that were in use at `reported_at`, and the totals that did not fit.
ALTER TABLE devices ADD COLUMN quota_used BIGINT NOT NULL DEFAULT 0;
ALTER TABLE devices ADD COLUMN dropped_reports BIGINT NOT NULL DEFAULT 0;
ALTER TABLE devices ADD COLUMN dropped_events BIGINT NOT NULL DEFAULT 0;
-- For search. SQLite's LOWER handles only ASCII, and PostgreSQL's depends on the locale.
ALTER TABLE devices ADD COLUMN folded_hostname TEXT;
ALTER TABLE devices ADD COLUMN folded_serial TEXT;

ALTER TABLE device_history ADD COLUMN warnings TEXT NOT NULL DEFAULT '';
ALTER TABLE device_history ADD COLUMN causes TEXT NOT NULL DEFAULT '';

DROP INDEX devices_by_name;
-- The last four let a search read the index alone.
CREATE INDEX devices_by_name
    ON devices (LOWER(hostname), id, folded_hostname, folded_serial, group_name, standing);
CREATE INDEX devices_by_folded_hostname ON devices (folded_hostname);
CREATE INDEX devices_by_folded_serial ON devices (folded_serial);
CREATE INDEX devices_with_warnings ON devices (group_name, os, warnings, id) WHERE warnings <> '';
CREATE INDEX devices_with_causes ON devices (causes, id) WHERE causes <> '';
CREATE INDEX device_history_with_warnings ON device_history (at, device) WHERE warnings <> '';
