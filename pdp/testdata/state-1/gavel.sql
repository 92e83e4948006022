BEGIN TRANSACTION;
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
) STRICT;
INSERT INTO "totals" VALUES(1,2000000000,'grant','grant','1000000000','','s','g','',1500000,9000000);
INSERT INTO "totals" VALUES(2,2000000000,'server','server','1000000000','','s','','',1000000,9000000);
INSERT INTO "totals" VALUES(3,2000000000,'policy','policy','1000000000','main','','','',1000000,9000000);
INSERT INTO "totals" VALUES(4,2000000000,'global','global','1000000000','','','','',1000000,9000000);
INSERT INTO "totals" VALUES(5,2000000000,'rate_limit:t','session','1000000000','','s','g','x',1000000,9000000);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('totals',5);
COMMIT;
PRAGMA user_version = 1;
