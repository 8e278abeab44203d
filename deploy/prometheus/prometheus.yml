global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: foreview
    # Compose gives this name an address for each replica.
    dns_sd_configs: [{names: [foreview], type: A, port: 8000, refresh_interval: 5s}]
