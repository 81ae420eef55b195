{{- $name := include "tercet.name" . -}}
# The stable address, which leads to the nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "tercet.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy }}
  {{- end }}
  selector: {{- include "tercet.selector" . | nindent 4 }}
  ports:
    - { name: client, port: 5671, targetPort: client }
    # Where Azure's SDKs look for the HTTP APIs and for WebSockets.
    - { name: https, port: 443, targetPort: client }
    - { name: blob, port: 10100, targetPort: blob }
    - { name: queue, port: 11000, targetPort: queue }
    - { name: kafka, port: 9093, targetPort: kafka }
---
# Gives each node a name, by which the others find it before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-nodes
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tercet.selector" . | nindent 4 }}
  ports:
    {{- range $port, $number := include "tercet.ports" . | fromYaml }}
    - { name: {{ $port }}, port: {{ $number }} }
    {{- end }}
