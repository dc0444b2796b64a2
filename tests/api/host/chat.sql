-- A small chat service with every difficulty that a host can bring: names in composite foreign
-- keys that neither cascade nor defer, in primary keys, in JSON values and keys, and inside text.
CREATE SCHEMA "Chat App";
SET search_path = "Chat App";

CREATE TABLE teams (
    id {id} PRIMARY KEY,
    slug text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE people (
    id {id} PRIMARY KEY,
    team text NOT NULL REFERENCES teams (slug),
    name text NOT NULL CHECK (name <> 'forbidden'),
    plan text NOT NULL,
    settings jsonb NOT NULL DEFAULT '{{}}',
    notes jsonb NOT NULL DEFAULT '{{}}',
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (team, name)
);
CREATE TABLE rooms (
    id {id} PRIMARY KEY,
    team text NOT NULL REFERENCES teams (slug),
    name text NOT NULL,
    UNIQUE (team, name)
);
CREATE TABLE members (
    team text NOT NULL REFERENCES teams (slug),
    room text NOT NULL,
    person text NOT NULL,
    settings jsonb NOT NULL DEFAULT '{{}}',
    since timestamptz NOT NULL DEFAULT '2020-01-01Z',
    until timestamptz,
    PRIMARY KEY (team, room, person),
    FOREIGN KEY (team, room) REFERENCES rooms (team, name) ON DELETE CASCADE,
    FOREIGN KEY (team, person) REFERENCES people (team, name)
);
CREATE TABLE posts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    team text NOT NULL,
    room text NOT NULL,
    author_name text NOT NULL,
    body text NOT NULL DEFAULT '',
    tags jsonb NOT NULL DEFAULT '{{}}',
    snapshot json,
    created_at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (team, room) REFERENCES rooms (team, name),
    FOREIGN KEY (team, author_name) REFERENCES people (team, name)
);
CREATE INDEX ON posts (team, author_name);
CREATE TABLE dossiers (
    id serial PRIMARY KEY,
    team text NOT NULL,
    keeper text NOT NULL,
    subject text NOT NULL,
    reads integer NOT NULL DEFAULT 0,
    UNIQUE (team, keeper, subject),
    FOREIGN KEY (team, keeper) REFERENCES people (team, name),
    FOREIGN KEY (team, subject) REFERENCES people (team, name)
);
-- Not in the map, and tied to people only through dossiers.
CREATE TABLE findings (
    id serial PRIMARY KEY,
    team text NOT NULL,
    keeper text NOT NULL,
    subject text NOT NULL,
    FOREIGN KEY (team, keeper, subject) REFERENCES dossiers (team, keeper, subject) ON DELETE CASCADE
);
CREATE TABLE avatars (
    id serial PRIMARY KEY,
    person_id {id_type} NOT NULL REFERENCES people ON DELETE CASCADE
);
-- Names without foreign keys.
CREATE TABLE visits (id serial PRIMARY KEY, team text NOT NULL, visitor text, inviter_name text);
CREATE TABLE jobs (
    id serial PRIMARY KEY,
    key text NOT NULL,
    team text REFERENCES teams (slug),
    payload jsonb NOT NULL DEFAULT '{{}}',
    done boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX ON jobs (key) WHERE NOT done;
