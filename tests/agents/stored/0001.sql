BEGIN TRANSACTION;
CREATE TABLE skillway_conversation_entries (
	conversation TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	size INTEGER NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (conversation, "key")
);
INSERT INTO "skillway_conversation_entries" VALUES('57515cb1b50ba73b92cde363368dbeefe2afb87ebb0501661298ebaec51223ff','turn:a',1,36,'[{"role":"user","content":"Hello."}]');
CREATE TABLE skillway_conversations (
	id TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	turns INTEGER NOT NULL, 
	summary TEXT NOT NULL, 
	summary_through INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "skillway_conversations" VALUES('57515cb1b50ba73b92cde363368dbeefe2afb87ebb0501661298ebaec51223ff',2593000.0,1,'""',0);
CREATE TABLE skillway_memory_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT skillway_memory_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "skillway_memory_schema" VALUES('0001');
CREATE INDEX ix_skillway_conversations_expires_at ON skillway_conversations (expires_at);
COMMIT;
