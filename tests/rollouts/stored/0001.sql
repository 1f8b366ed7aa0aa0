BEGIN TRANSACTION;
CREATE TABLE skillway_history (
	name TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	version TEXT NOT NULL, 
	message TEXT NOT NULL, 
	router TEXT NOT NULL, 
	PRIMARY KEY (name, revision)
);
INSERT INTO "skillway_history" VALUES('greet',1,1.79904083303658604616e+09,'rollout_started','2.0.0','greet 2.0.0 started at 10% beside 1.0.0','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',2,1.79904083304762053494e+09,'promoted','2.0.0','greet 2.0.0 promoted: by an operator','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',3,1.79904083305308771134e+09,'rollout_started','3.0.0','greet 3.0.0 started at 10% beside 2.0.0','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',4,1.79904083305991244323e+09,'rolled_back','3.0.0','greet 3.0.0 rolled back: aborted by an operator','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',5,1.79904083306472539899e+09,'disabled','1.0.0','greet 1.0.0 is out of traffic','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',6,1.79904083306931328778e+09,'rollout_started','4.0.0','greet 4.0.0 started at 10% beside 2.0.0','3e74554b11694569b8a1ba2ef07cb63c');
INSERT INTO "skillway_history" VALUES('greet',7,1.79904083324607944483e+09,'rollout_paused','4.0.0','greet 4.0.0 paused at 10% by an operator','3e74554b11694569b8a1ba2ef07cb63c');
CREATE TABLE skillway_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT skillway_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "skillway_schema" VALUES('0001');
CREATE TABLE skillway_services (
	name TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	state JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "skillway_services" VALUES('greet',7,'{"stable": "2.0.0", "stable_contract": {"name": "greet", "version": "2.0.0", "kind": "KIND_SKILL", "inputSchemaJson": "{\"additionalProperties\": false, \"properties\": {\"bad\": {\"default\": false, \"title\": \"Bad\", \"type\": \"boolean\"}}, \"title\": \"Input\", \"type\": \"object\"}", "outputSchemaJson": "{\"type\": \"object\", \"properties\": {\"result\": {\"type\": \"string\"}}, \"required\": [\"result\"]}", "effects": "EFFECTS_READ_ONLY", "maxConcurrency": 256}, "rolled_back": ["3.0.0"], "superseded": ["1.0.0"], "disabled": ["1.0.0"], "weights": {}, "rollout": {"id": "4d67702c3d714facbc61c51a3ef7fef0", "stable": "2.0.0", "candidate": "4.0.0", "phase": "paused", "steps": [{"percent": 10.0, "min_calls": 100, "min_time": 60.0}, {"percent": 25.0, "min_calls": 100, "min_time": 60.0}, {"percent": 50.0, "min_calls": 100, "min_time": 60.0}, {"percent": 100.0, "min_calls": 100, "min_time": 60.0}], "manual": false, "false_alarm_rate": 0.01, "warm_up_calls": 20, "slow_factor": 1.5, "step": 0, "percent": 10.0, "step_began": 1799040833.0691617, "verdict": ""}}');
CREATE TABLE skillway_tallies (
	rollout TEXT NOT NULL, 
	router TEXT NOT NULL, 
	tally JSON NOT NULL, 
	PRIMARY KEY (rollout, router)
);
INSERT INTO "skillway_tallies" VALUES('4d67702c3d714facbc61c51a3ef7fef0','3e74554b11694569b8a1ba2ef07cb63c','{"stable": {"calls": 176, "errors": 0, "latencies": {"41": 1, "35": 12, "36": 4, "34": 49, "33": 74, "32": 35, "37": 1}, "judged": {"0": {"calls": 159, "errors": 0, "slow": 0, "flagged": 0, "rejected": 0}}}, "canary": {"calls": 24, "errors": 0, "latencies": {"38": 2, "35": 2, "36": 3, "37": 1, "34": 9, "33": 6, "40": 1}, "judged": {"0": {"calls": 21, "errors": 0, "slow": 0, "flagged": 2, "rejected": 0}}}, "logs": {"flagged": {"2": 0.5978370007556205, "5": 1.2729656758128876, "20": 1.9310215365615626, "100": 2.2164073967529934}}, "keyed": {"9cd7dd550c8bd1b0 flagged": {"signal": "flagged", "on_canary": true, "share": 0.1}}, "shadow": {"compared": 0, "differed": 0, "failed": 0, "skipped": 0, "fields": {}}}');
COMMIT;
