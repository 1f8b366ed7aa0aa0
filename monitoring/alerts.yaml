groups:
  - name: skillway
    rules:
      - alert: SkillwayRouterDown
        expr: up == 0 and on (job, instance) last_over_time(skillway_runs_in_flight[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The router at {{ $labels.instance }} cannot be scraped. It is down, or the token has expired."
      - alert: SkillwayServiceDown
        expr: max by (service) (skillway_instances) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has no instance. `skillway list` says why."
      - alert: SkillwayCallsFailing
        expr: |
          sum by (service) (rate(skillway_errors_total{blame!="caller"}[5m]))
            / sum by (service) (rate(skillway_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.service }} fail."
      - alert: SkillwayBreakerOpen
        expr: max by (service, version) (skillway_breakers_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An instance of {{ $labels.service }} {{ $labels.version }} keeps failing."
      - alert: SkillwayCallsQueueing
        expr: sum by (service, version) (skillway_calls_queued) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} {{ $labels.version }} is at its max_concurrency. Add instances."
      - alert: SkillwayRolledBack
        expr: |
          max by (service, version) (skillway_rolled_back) == 1
            and min by (service, version) (min_over_time(skillway_rolled_back[15m])) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} {{ $labels.version }} was rolled back. `skillway rollout status` says why."
      - alert: SkillwayJournalLosingRecords
        expr: increase(skillway_journal_lost_records_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The router at {{ $labels.instance }} cannot record every call. Check its store."
      - alert: SkillwayRouterSaturated
        # A router has one event loop, so it is full at about one core.
        expr: rate(process_cpu_seconds_total[5m]) > 0.85 and on (job, instance) skillway_runs_in_flight
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The router at {{ $labels.instance }} is nearly full. Add routers."
