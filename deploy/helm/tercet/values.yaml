image:
  # Build deploy/Dockerfile, and push it where your cluster pulls from.
  repository: tercet
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One, or three or more. Each node that is added later also needs `tercet node add`.
nodes: 3

# No two nodes run where this label has the same value, so each node is a zone of its own to Tercet,
# named zone-1, zone-2 and so on. Kubernetes needs as many zones as there are nodes, or pods stay
# pending. With kubernetes.io/hostname, the cluster outlasts the loss of a machine, but not of a zone.
topologyKey: topology.kubernetes.io/zone

# A Secret that you make; the chart holds no key. Default: the StatefulSet's name. It has `root.key`
# and, unless cert-manager is used, `ca.pem` and each node's `node-N.pem` and `node-N.key`.
secret: ""

certManager:
  # Has cert-manager run an authority for this cluster alone, and renew the nodes' certificate.
  enabled: false
  # Further names under which clients reach the Service, such as a load balancer's.
  dnsNames: []

# A Secret of type kubernetes.io/tls to show clients instead, such as one from a public authority.
clientCertificateSecret: ""

# The stable address.
service:
  type: ClusterIP
  annotations: {}
  # For LoadBalancer and NodePort. Local keeps the clients' addresses, for `clients.allow`.
  externalTrafficPolicy: Local

storage:
  size: 100Gi
  # Its volumeBindingMode should be WaitForFirstConsumer, so that each volume is in its pod's zone.
  className: ""

resources:
  requests:
    cpu: "1"
    memory: 2Gi

# Appended to each node's tercet.toml. It lands in a ConfigMap, so pass secrets through `env`.
config: |
  [logging]
  format = "json"

# Further variables, such as TERCET_CAPTURE_ROOTS from a Secret.
env: []

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
  # A Secret whose `username` and `password` are the name and key of a policy that may monitor.
  credentialsSecret: ""
  # A name in the certificate that clients are shown. Default: the Service's.
  serverName: ""

clusterDomain: cluster.local
serviceAccountName: ""
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
