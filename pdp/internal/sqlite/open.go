// Package sqlite keeps the state in one SQLite file, which any number of processes may share.
package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// lockWait is how long a transaction waits for other processes before its calls are refused.
const lockWait = 4 * time.Second

// migrations has the step to each format from the one before. The format is the file's user_version.
var migrations = []string{format1, format2, format3, format4}

// AUTOINCREMENT never reuses a generation, so a refund cannot reach a total that replaced its own.
const format1 = `
CREATE TABLE totals (
	generation INTEGER PRIMARY KEY AUTOINCREMENT,
	ends       INTEGER NOT NULL, -- Unix seconds
	counter    TEXT NOT NULL,
	scope      TEXT NOT NULL,
	span       TEXT NOT NULL,
	policy     TEXT NOT NULL,
	server     TEXT NOT NULL,
	grant_name TEXT NOT NULL,
	session    TEXT NOT NULL,
	total      INTEGER NOT NULL, -- millionths
	last_max   INTEGER NOT NULL, -- millionths
	UNIQUE (ends, counter, scope, span, policy, server, grant_name, session)
) STRICT`

const format2 = `
CREATE TABLE receipts (
	number  INTEGER PRIMARY KEY,
	id      TEXT NOT NULL UNIQUE,
	charges TEXT NOT NULL -- JSON: a list of {generation, amount, refund_failed}
) STRICT;
CREATE TABLE blocks (
	server     TEXT NOT NULL,
	tool       TEXT NOT NULL,
	grant_name TEXT NOT NULL,
	reason     TEXT NOT NULL,
	created_by TEXT NOT NULL,
	created_at INTEGER NOT NULL, -- Unix seconds
	PRIMARY KEY (server, tool, grant_name)
) STRICT;
CREATE TABLE history (
	position INTEGER PRIMARY KEY, -- the bytes ever appended, with these
	dropped  INTEGER NOT NULL,    -- the lines ever dropped
	lines    BLOB NOT NULL
) STRICT`

// The totals gain two columns in their key, which takes a new table. It goes on from the old one's last generation.
const format3 = `
ALTER TABLE totals RENAME TO old_totals;
CREATE TABLE totals (
	generation INTEGER PRIMARY KEY AUTOINCREMENT,
	ends       INTEGER NOT NULL, -- Unix seconds
	counter    TEXT NOT NULL,
	scope      TEXT NOT NULL,
	span       TEXT NOT NULL,
	policy     TEXT NOT NULL,
	server     TEXT NOT NULL,
	grant_name TEXT NOT NULL,
	session    TEXT NOT NULL,
	total      INTEGER NOT NULL, -- millionths
	last_max   INTEGER NOT NULL, -- millionths
	split      TEXT NOT NULL DEFAULT '',
	shadow     INTEGER NOT NULL DEFAULT 0,
	UNIQUE (ends, counter, scope, span, policy, server, grant_name, session, split, shadow)
) STRICT;
INSERT INTO sqlite_sequence SELECT 'totals', seq FROM sqlite_sequence WHERE name = 'old_totals';
INSERT INTO totals SELECT *, '', 0 FROM old_totals;
DROP TABLE old_totals;
CREATE TABLE marks (
	grant_name TEXT NOT NULL,
	shadow     INTEGER NOT NULL,
	name       TEXT NOT NULL,
	ends       INTEGER NOT NULL, -- Unix microseconds
	PRIMARY KEY (grant_name, shadow, name)
) STRICT, WITHOUT ROWID`

const format4 = `
CREATE TABLE approvals (
	id         TEXT PRIMARY KEY,
	binding    TEXT NOT NULL,
	open       INTEGER NOT NULL, -- whether an identical call finds it
	grant_name TEXT NOT NULL,
	server     TEXT NOT NULL,
	tool       TEXT NOT NULL,
	policy     TEXT NOT NULL,
	rule       TEXT NOT NULL,
	state      TEXT NOT NULL,
	created    INTEGER NOT NULL, -- Unix microseconds
	expires    INTEGER NOT NULL, -- Unix microseconds
	life       INTEGER NOT NULL, -- microseconds
	decided_by TEXT NOT NULL,
	reason     TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_by_binding ON approvals (binding) WHERE open;
CREATE INDEX approvals_by_end ON approvals (expires);
CREATE TABLE waiters (
	approval TEXT NOT NULL,
	waiter   TEXT NOT NULL,
	until    INTEGER NOT NULL, -- Unix microseconds
	PRIMARY KEY (approval, waiter)
) STRICT, WITHOUT ROWID;
CREATE TABLE tools (
	server     TEXT NOT NULL,
	name       TEXT NOT NULL,
	seen       INTEGER NOT NULL, -- Unix microseconds
	size       INTEGER NOT NULL,
	grant_name TEXT NOT NULL,
	policy     TEXT NOT NULL,
	definition TEXT NOT NULL,
	UNIQUE (server, name)
) STRICT`

// openDatabase also reports whether it upgraded a file that was in use before.
func openDatabase(path string) (db *sql.DB, upgraded bool, err error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, false, err
	}
	address := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"),
		RawQuery: url.Values{
			"_txlock": {"immediate"},
			// With a write-ahead log, NORMAL keeps every commit through a crash of the process.
			"_pragma": {fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds()), "journal_mode(WAL)", "synchronous(NORMAL)"},
		}.Encode(),
	}
	db, err = sql.Open("sqlite", address.String())
	if err != nil {
		return nil, false, err
	}
	db.SetMaxOpenConns(2) // One writes, and one reads.

	// While another process switches a new file to WAL, SQLite says "busy" without waiting.
	deadline := time.Now().Add(lockWait)
	for upgraded, err = migrate(db); isBusy(err) && time.Now().Before(deadline); upgraded, err = migrate(db) {
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return nil, false, errors.Join(err, db.Close())
	}
	return db, upgraded, nil
}

func isBusy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}

func migrate(db *sql.DB) (upgraded bool, err error) {
	err = transact(db, func(tx *sql.Tx) error {
		var version int
		if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
			return err
		}
		if version < 0 || version > len(migrations) {
			return fmt.Errorf("it has format %d and this Gavel reads format %d; upgrade Gavel", version, len(migrations))
		}
		upgraded = version > 0 && version < len(migrations)
		for ; version < len(migrations); version++ {
			if _, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[version], version+1)); err != nil {
				return err
			}
		}
		return nil
	})
	return upgraded, err
}

func transact(db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // SQLite may have rolled back already; err is the cause.
		return err
	}
	return tx.Commit()
}
