{{- if .Values.podMonitor.enabled }}
{{- $name := include "tercet.name" . -}}
{{- $credentials := required "metrics need a sign-in; set podMonitor.credentialsSecret" .Values.podMonitor.credentialsSecret -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels:
    {{- include "tercet.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "tercet.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: console
      scheme: https
      basicAuth:
        username: { name: {{ $credentials | quote }}, key: username }
        password: { name: {{ $credentials | quote }}, key: password }
      tlsConfig:
        serverName: {{ .Values.podMonitor.serverName | default (include "tercet.host" .) | quote }}
        {{- if not .Values.clientCertificateSecret }}
        ca:
          {{- if .Values.certManager.enabled }}
          secret: { name: {{ $name }}-nodes-tls, key: ca.crt }
          {{- else }}
          secret: { name: {{ include "tercet.secret" . | quote }}, key: ca.pem }
          {{- end }}
        {{- end }}
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance }
{{- end }}
