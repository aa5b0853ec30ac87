# SPDX-License-Identifier: Apache-2.0
# Prometheus's alerting rules for the daemon. The first expects the scrape job to be named pyroprof.
groups:
  - name: pyroprof
    rules:
      - alert: PyroprofDown
        expr: up{job="pyroprof"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} does not respond"
          description: The host may not be profiled. Read the daemon's log.

      - alert: PyroprofWithoutModule
        expr: pyroprof_fallback_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} has fallen back to perf"
          description: "{{ $labels.reason }}"

      - alert: PyroprofLosingSamples
        expr: |
          sum without (cause) (rate(pyroprof_lost_samples_total[10m]))
            > 0.01 * rate(pyroprof_samples_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} loses over 1% of its samples"
          description: Their time shows as [lost]. pyroprof status gives the cause.

      - alert: PyroprofDroppedProfiles
        expr: |
          increase(pyroprof_dropped_intervals_total[15m]) > 0
            or increase(pyroprof_sink_dropped_intervals_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} has dropped profiles"
          description: The spool is full, or its disk has stalled.

      - alert: PyroprofBacklog
        expr: pyroprof_sink_backlog_intervals > 20 and deriv(pyroprof_sink_backlog_intervals[5m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} on {{ $labels.instance }} is behind, and not catching up"
          description: pyroprof status gives the server's last response. Pyroscope rejects profiles over an hour old.

      - alert: PyroprofRefusedProfiles
        expr: increase(pyroprof_sink_refused_requests_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} on {{ $labels.instance }} has refused profiles"
          description: They are in refused/ in the state directory, with the reason. pyroprof upload resends them.

      - alert: PyroprofSpoolUnwritable
        expr: pyroprof_spool_unwritten_intervals > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} cannot write its spool"
          description: Undelivered profiles are only in memory. Check the disk of the state directory.

      - alert: PyroprofConfigRefused
        expr: increase(pyroprof_config_failed_reloads_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} has refused a new config"
          description: The old one stays in force, but a restart would fail. pyroprof status names the error.

      - alert: PyroprofHighCost
        expr: sum without (part) (rate(pyroprof_cpu_seconds_total[10m])) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "pyroprof on {{ $labels.instance }} uses over a quarter of a core"
          description: Lower frequency, turn off a profile type, or set cpu_budget.

      - alert: PyroprofOverBudget
        expr: pyroprof_frequency_hertz < pyroprof_configured_frequency_hertz / 4
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "A budget holds pyroprof on {{ $labels.instance }} under a quarter of its rate"
          description: Totals stay correct, but profiles are coarser.
