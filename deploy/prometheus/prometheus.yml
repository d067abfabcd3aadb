# An example for three nodes started with --metrics-listen :9672.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each cluster. List the nodes themselves, never their load balancer.
  - job_name: raftbus
    static_configs:
      - targets: ["n1:9672", "n2:9672", "n3:9672"]
