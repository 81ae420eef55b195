apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tercet.name" . }}
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "tercet.selector" . | nindent 6 }}
