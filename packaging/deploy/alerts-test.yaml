# promtool test rules alerts-test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A job that hangs, but not one that pauses, has an idle communicator or was killed
    interval: 1m
    input_series:
      - series: 'echelon_operations_total{job_name="hung",instance="h0",pid_namespace="7",process="1"}'
        values: 0+60x10 600x30
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.1.prom"}'
        values: 0+60x40
      - series: 'echelon_operations_total{job_name="pauses",instance="h0",pid_namespace="7",process="2"}'
        values: 0+60x15 900x9 960+60x15
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.2.prom"}'
        values: 0+60x40
      - series: 'echelon_operations_total{job_name="runs",instance="h0",pid_namespace="7",process="3",communicator="1"}'
        values: 5x40
      - series: 'echelon_operations_total{job_name="runs",instance="h0",pid_namespace="7",process="3",communicator="2"}'
        values: 0+60x40
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.3.prom"}'
        values: 0+60x40
      - series: 'echelon_operations_total{job_name="killed",instance="h0",pid_namespace="7",process="4"}'
        values: 0+60x10 600x30
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.4.prom"}'
        values: 0+60x10 600x30
    alert_rule_test:
      - {eval_time: 20m, alertname: EchelonJobStopped, exp_alerts: []}
      - eval_time: 26m
        alertname: EchelonJobStopped
        exp_alerts:
          - exp_labels: {job_name: hung, severity: critical}
            exp_annotations:
              summary: hung is running, but no operation has ended for 15 minutes.

  - name: A slow NIC, but not one that carries little, is seldom busy, is idle or is in a slower job
    interval: 1m
    input_series:
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="good"}'
        values: 0+3000x40
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="good"}'
        values: 0+30x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="also-good"}'
        values: 0+3000x40
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="also-good"}'
        values: 0+30x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="light"}'
        values: 0+600x40
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="light"}'
        values: 0+6x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="seldom"}'
        values: 0+1x40
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="seldom"}'
        values: 0+1x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="idle"}'
        values: 0x40
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="idle"}'
        values: 0x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="a",instance="h0",nic="bad"}'
        values: 0+3000x10 30300+300x29
      - series: 'echelon_nic_busy_seconds_total{job_name="a",instance="h0",nic="bad"}'
        values: 0+30x40
      - series: 'echelon_nic_delivered_bytes_total{job_name="b",instance="h0",nic="good"}'
        values: 0+30x40
      - series: 'echelon_nic_busy_seconds_total{job_name="b",instance="h0",nic="good"}'
        values: 0+30x40
    alert_rule_test:
      - {eval_time: 15m, alertname: EchelonSlowNic, exp_alerts: []}
      - eval_time: 30m
        alertname: EchelonSlowNic
        exp_alerts:
          - exp_labels: {job_name: a, instance: h0, nic: bad, severity: warning}
            exp_annotations:
              summary: bad on h0 has under a third of the median rate in a.

  - name: A failover, also before the first scrape, but not an old one after a gap in the scrapes
    interval: 1m
    input_series:
      - series: 'echelon_failovers_total{job_name="early",instance="h0",pid_namespace="7",process="1"}'
        values: 1x15 _x20 1x20
      - series: 'echelon_failovers_total{job_name="late",instance="h0",pid_namespace="7",process="2"}'
        values: 0x20 1x35
      - series: 'echelon_failovers_total{job_name="never",instance="h0",pid_namespace="7",process="3"}'
        values: 0x55
    alert_rule_test:
      - eval_time: 2m
        alertname: EchelonFailover
        exp_alerts:
          - exp_labels: {job_name: early, instance: h0, severity: warning}
            exp_annotations:
              summary: A path of early from h0 failed and was replaced.
      - {eval_time: 15m, alertname: EchelonFailover, exp_alerts: []}
      - eval_time: 23m
        alertname: EchelonFailover
        exp_alerts:
          - exp_labels: {job_name: late, instance: h0, severity: warning}
            exp_annotations:
              summary: A path of late from h0 failed and was replaced.
      - {eval_time: 40m, alertname: EchelonFailover, exp_alerts: []}

  - name: Lasting slowness, but not a brief or slight one, nor iterations that have just begun to repeat
    interval: 1m
    input_series:
      - series: 'echelon_iteration_seconds{job_name="slower",instance="h0",pid_namespace="7",process="1"}'
        values: 2x60 3x30
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.1.prom"}'
        values: 0+60x90
      - series: 'echelon_iteration_seconds{job_name="brief",instance="h0",pid_namespace="7",process="2"}'
        values: 2x70 9x5 2x15
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.2.prom"}'
        values: 0+60x90
      - series: 'echelon_iteration_seconds{job_name="slight",instance="h0",pid_namespace="7",process="3"}'
        values: 2x60 2.2x30
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.3.prom"}'
        values: 0+60x90
      - series: 'echelon_iteration_seconds{job_name="begins",instance="h0",pid_namespace="7",process="4"}'
        values: 0x60 2x30
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.4.prom"}'
        values: 0+60x90
    alert_rule_test:
      - {eval_time: 70m, alertname: EchelonIterationsSlower, exp_alerts: []}
      - eval_time: 80m
        alertname: EchelonIterationsSlower
        exp_alerts:
          - exp_labels: {job_name: slower, severity: warning}
            exp_annotations:
              summary: Iterations of slower take over 25% longer than in the last three hours.

  - name: An interval below 1 on every rank, but not on one alone, nor in a killed job
    interval: 1m
    input_series:
      - series: 'echelon_gain_high_ratio{job_name="loses",instance="h0",pid_namespace="7",process="1"}'
        values: 0.97x40
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.1.prom"}'
        values: 0+60x40
      - series: 'echelon_gain_high_ratio{job_name="unsure",instance="h0",pid_namespace="7",process="2"}'
        values: 0.99x40
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.2.prom"}'
        values: 0+60x40
      - series: 'echelon_gain_high_ratio{job_name="unsure",instance="h0",pid_namespace="7",process="3"}'
        values: 1.02x40
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.3.prom"}'
        values: 0+60x40
      - series: 'echelon_gain_high_ratio{job_name="killed",instance="h0",pid_namespace="7",process="4"}'
        values: 0.9x40
      - series: 'node_textfile_mtime_seconds{instance="h0",file="/m/echelon.h0.example.7.4.prom"}'
        values: 0+60x10 600x30
    alert_rule_test:
      - {eval_time: 20m, alertname: EchelonSlowsTheJob, exp_alerts: []}
      - eval_time: 35m
        alertname: EchelonSlowsTheJob
        exp_alerts:
          - exp_labels: {job_name: loses, severity: warning}
            exp_annotations:
              summary: loses is faster with NCCL's behaviour. Run it with ECHELON_POLICY=fair.
