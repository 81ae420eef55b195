# Three zones behind one address, with TLS: `tercet:5671` for containers on the network `tercet`, and
# `localhost:5671` for the host. docs/operations.md says how to connect.
#
#   docker compose build && docker compose up --detach --wait

name: tercet

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-tercet: &tercet
  <<: *confined
  image: ${TERCET_IMAGE:-tercet}

x-node: &node
  <<: *tercet
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    init: { condition: service_completed_successfully }
  environment:
    TERCET_CLIENTS__PROXIES: '["${TERCET_SUBNET:-172.29.67}.2"]'

services:
  # Makes the key and the certificates on the first start, and keeps them afterwards.
  init:
    <<: *tercet
    build: { context: .., dockerfile: deploy/Dockerfile }
    network_mode: none
    entrypoint: >-
      tercet init --dir /etc/tercet --address tercet
      --node a=node-1 --node b=node-2 --node c=node-3
    volumes: [config:/etc/tercet]

  node-1:
    <<: *node
    command: serve --config /etc/tercet/node-1/tercet.toml
    volumes: [config:/etc/tercet:ro, data-1:/var/lib/tercet]

  node-2:
    <<: *node
    command: serve --config /etc/tercet/node-2/tercet.toml
    volumes: [config:/etc/tercet:ro, data-2:/var/lib/tercet]

  node-3:
    <<: *node
    command: serve --config /etc/tercet/node-3/tercet.toml
    volumes: [config:/etc/tercet:ro, data-3:/var/lib/tercet]

  tercet:
    <<: *confined
    image: ${HAPROXY_IMAGE:-docker.io/library/haproxy:3.2}
    restart: unless-stopped
    depends_on: [node-1, node-2, node-3]
    ports: ["127.0.0.1:5671:5671", "127.0.0.1:10100:10100", "127.0.0.1:11000:11000"]
    # So that HAProxy binds 443 without being root.
    sysctls: { net.ipv4.ip_unprivileged_port_start: 443 }
    networks:
      default: { ipv4_address: "${TERCET_SUBNET:-172.29.67}.2" }
    # Its user can read ca.pem there, and no key.
    volumes: [config:/etc/tercet:ro, ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]
    healthcheck:
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8404; printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3; grep -q ' 200 ' <&3
      interval: 2s
      start_period: 1m

networks:
  default:
    name: tercet
    # The nodes believe only HAProxy about a client's address, so it has one that no other can get.
    ipam:
      config:
        - subnet: ${TERCET_SUBNET:-172.29.67}.0/24
          ip_range: ${TERCET_SUBNET:-172.29.67}.128/25
          gateway: ${TERCET_SUBNET:-172.29.67}.1

volumes:
  config:
  data-1:
  data-2:
  data-3:
