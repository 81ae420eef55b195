# Scrapes one cluster. Give each further cluster a job of its own, with `tercet` in its name.

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tercet
    scrape_interval: 15s
    scheme: https
    tls_config:
      ca_file: ca.pem
    # `tercet policy create prometheus --rights monitor` prints the key.
    basic_auth:
      username: prometheus
      password_file: tercet.key
    static_configs:
      - targets: [node-1.example.com:8672, node-2.example.com:8672, node-3.example.com:8672]
