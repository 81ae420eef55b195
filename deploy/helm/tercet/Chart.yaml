apiVersion: v2
name: tercet
description: Event hubs, queues and topics, replicated over three zones
type: application
version: 0.1.0
appVersion: "0.1.0"
# A pod learns its node's id from the label apps.kubernetes.io/pod-index.
kubeVersion: ">=1.28.0-0"
