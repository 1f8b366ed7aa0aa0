BEGIN TRANSACTION;
CREATE TABLE skillway_history (
	name TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	version TEXT NOT NULL, 
	message TEXT NOT NULL, 
	router TEXT NOT NULL, actor TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (name, revision)
);
INSERT INTO "skillway_history" VALUES('greet',1,1.79904213379175806049e+09,'rollout_started','2.0.0','greet 2.0.0 started at 10% beside 1.0.0','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',2,1.79904213380194139479e+09,'promoted','2.0.0','greet 2.0.0 promoted: by an operator','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',3,1.79904213380722165106e+09,'rollout_started','3.0.0','greet 3.0.0 started at 10% beside 2.0.0','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',4,1.7990421338131041527e+09,'rolled_back','3.0.0','greet 3.0.0 rolled back: aborted by an operator','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',5,1.79904213381743192674e+09,'disabled','1.0.0','greet 1.0.0 is out of traffic','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',6,1799042133.82202,'rollout_started','4.0.0','greet 4.0.0 started at 10% beside 2.0.0','7bde19321e1c4aa299904c2f9a69f994','');
INSERT INTO "skillway_history" VALUES('greet',7,1.7990421339839811325e+09,'rollout_paused','4.0.0','greet 4.0.0 paused at 10% by an operator','7bde19321e1c4aa299904c2f9a69f994','');
CREATE TABLE skillway_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT skillway_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "skillway_schema" VALUES('0002');
CREATE TABLE skillway_services (
	name TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	state JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "skillway_services" VALUES('greet',7,'{"stable": "2.0.0", "stable_contract": {"name": "greet", "version": "2.0.0", "kind": "KIND_SKILL", "inputSchemaJson": "{\"additionalProperties\": false, \"properties\": {\"bad\": {\"default\": false, \"title\": \"Bad\", \"type\": \"boolean\"}}, \"title\": \"Input\", \"type\": \"object\"}", "outputSchemaJson": "{\"type\": \"object\", \"properties\": {\"result\": {\"type\": \"string\"}}, \"required\": [\"result\"]}", "effects": "EFFECTS_READ_ONLY", "maxConcurrency": 256}, "previous_stable": "1.0.0", "rolled_back": ["3.0.0"], "superseded": ["1.0.0"], "disabled": ["1.0.0"], "weights": {}, "rollout": {"id": "cd5f7863b7e24cec8eff125f7db6b661", "stable": "2.0.0", "candidate": "4.0.0", "candidate_contract": {"name": "greet", "version": "4.0.0", "kind": "KIND_SKILL", "inputSchemaJson": "{\"additionalProperties\": false, \"properties\": {\"bad\": {\"default\": false, \"title\": \"Bad\", \"type\": \"boolean\"}}, \"title\": \"Input\", \"type\": \"object\"}", "outputSchemaJson": "{\"type\": \"object\", \"properties\": {\"result\": {\"type\": \"string\"}}, \"required\": [\"result\"]}", "effects": "EFFECTS_READ_ONLY", "maxConcurrency": 256}, "phase": "paused", "steps": [{"percent": 10.0, "min_calls": 100, "min_time": 60.0}, {"percent": 25.0, "min_calls": 100, "min_time": 60.0}, {"percent": 50.0, "min_calls": 100, "min_time": 60.0}, {"percent": 100.0, "min_calls": 100, "min_time": 60.0}], "manual": false, "false_alarm_rate": 0.01, "warm_up_calls": 20, "slow_factor": 1.5, "step": 0, "percent": 10.0, "step_began": 1799042133.821853, "held_at": null, "verdict": ""}}');
CREATE TABLE skillway_tallies (
	rollout TEXT NOT NULL, 
	router TEXT NOT NULL, 
	tally JSON NOT NULL, 
	PRIMARY KEY (rollout, router)
);
INSERT INTO "skillway_tallies" VALUES('cd5f7863b7e24cec8eff125f7db6b661','7bde19321e1c4aa299904c2f9a69f994','{"stable": {"calls": 170, "errors": 0, "overdue": 0, "latencies": {"41": 1, "35": 10, "34": 53, "33": 61, "36": 1, "32": 39, "39": 1, "37": 3, "40": 1}, "judged": {"0": {"calls": 155, "errors": 0, "slow": 0, "flagged": 0, "rejected": 0}}}, "canary": {"calls": 30, "errors": 0, "overdue": 0, "latencies": {"38": 2, "34": 6, "33": 14, "35": 4, "36": 2, "32": 2}, "judged": {"0": {"calls": 25, "errors": 0, "slow": 0, "flagged": 2, "rejected": 0}}}, "logs": {"flagged": {"2": 0.5978370007556205, "5": 1.2729656758128876, "20": 1.9310215365615626, "100": 2.2164073967529934}}, "keyed": {"368af8d7c2efaccd flagged": {"signal": "flagged", "on_canary": true, "share": 0.1}}, "shadow": {"compared": 0, "differed": 0, "failed": 0, "skipped": 0, "fields": {}}}');
COMMIT;
