-- One row for each session: its manifest and its totals.
CREATE OR REPLACE TEMPORARY VIEW sessions AS
SELECT
  session_id, start_ts, end_ts, command, cwd, workspace, exit_code, signal, complete, imported,
  totals.* EXCEPT (session_id, seq, ts),
  CASE WHEN parent_session IS NOT NULL THEN named_struct('session', parent_session, 'step', parent_step) END AS parent,
  date, source_host
FROM counted_sessions JOIN totals USING (session_id);

-- Each run that set out to execute tests, with its step.
CREATE OR REPLACE TEMPORARY VIEW test_runs AS
SELECT
  session_id, steps.step, runs.* EXCEPT (session_id, kind),
  (unix_micros(runs.end_ts) - unix_micros(runs.ts)) / 1e6 AS seconds
FROM runs LEFT JOIN steps USING (session_id, call_id)
WHERE runs.kind = 'test' AND runs.outcome <> 'idle';

-- What each session did in the end to each of its files. One that it made and removed again is not here.
CREATE OR REPLACE TEMPORARY VIEW file_changes AS
SELECT
  session_id, path,
  CASE
    WHEN min_by(effect, edits.seq) = 'created' THEN 'created'
    WHEN max_by(effect, edits.seq) = 'deleted' THEN 'deleted'
    ELSE 'modified'
  END AS change,
  count(*) AS edits,
  sort_array(collect_set(step)) AS steps,
  min(edits.ts) AS first_ts,
  max(edits.ts) AS last_ts,
  bool_and(exact) AS exact
FROM edits LEFT JOIN steps USING (session_id, call_id)
WHERE NOT byproduct
GROUP BY session_id, path
HAVING NOT (min_by(effect, edits.seq) = 'created' AND max_by(effect, edits.seq) = 'deleted');
