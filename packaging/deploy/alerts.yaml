# Prometheus rules for the files that node_exporter's textfile collector reads. Scrape at least once a minute.
groups:
  - name: echelon
    rules:
      # A killed process leaves its file behind, and would look like one that hangs.
      - record: process:echelon_alive
        expr: |
          group by (instance, pid_namespace, process) (
            label_replace(
              label_replace(
                changes(node_textfile_mtime_seconds{file=~"(.*/)?echelon[.].*[.]prom"}[5m]) > 0,
                "pid_namespace", "$1", "file", ".*[.]([0-9]+)[.][0-9]+[.]prom"),
              "process", "$1", "file", ".*[.]([0-9]+)[.]prom"))

      - record: job_name:echelon_iteration_seconds:max
        expr: |
          max by (job_name) (
            echelon_iteration_seconds > 0 and on (instance, pid_namespace, process) process:echelon_alive)

      - record: nic:echelon_bytes_per_busy_second:rate5m
        expr: |
          sum by (job_name, instance, nic) (rate(echelon_nic_delivered_bytes_total[5m]))
          / (sum by (job_name, instance, nic) (rate(echelon_nic_busy_seconds_total[5m])) > 0)

      - alert: EchelonJobStopped
        expr: |
          sum by (job_name) (
            rate(echelon_operations_total[5m]) and on (instance, pid_namespace, process) process:echelon_alive
          ) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} is running, but no operation has ended for 15 minutes."

      # A NIC that is seldom busy gives a poor estimate, and holds nobody up.
      - alert: EchelonSlowNic
        expr: |
          nic:echelon_bytes_per_busy_second:rate5m
            < on (job_name) group_left quantile by (job_name) (0.5, nic:echelon_bytes_per_busy_second:rate5m) / 3
          and sum by (job_name, instance, nic) (rate(echelon_nic_busy_seconds_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.nic }} on {{ $labels.instance }} has under a third of the median rate in {{ $labels.job_name }}."

      # increase() misses a failover that came before the process's first scrape.
      - alert: EchelonFailover
        expr: |
          group by (job_name, instance) (
            increase(echelon_failovers_total[10m]) > 0
            or (echelon_failovers_total > 0 unless last_over_time(echelon_failovers_total[1h] offset 10m)))
        labels: {severity: warning}
        annotations:
          summary: "A path of {{ $labels.job_name }} from {{ $labels.instance }} failed and was replaced."

      - alert: EchelonIterationsSlower
        expr: |
          job_name:echelon_iteration_seconds:max
            > 1.25 * quantile_over_time(0.5, job_name:echelon_iteration_seconds:max[3h] offset 15m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Iterations of {{ $labels.job_name }} take over 25% longer than in the last three hours."

      # Every rank must agree, and for long: an interval that is looked at often strays below 1 by chance.
      - alert: EchelonSlowsTheJob
        expr: |
          max by (job_name) (
            echelon_gain_high_ratio and on (instance, pid_namespace, process) process:echelon_alive
          ) < 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} is faster with NCCL's behaviour. Run it with ECHELON_POLICY=fair."
