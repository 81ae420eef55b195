{{/* Short enough to take a suffix. */}}
{{- define "tercet.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tercet" .Release.Name) (contains "tercet" .Release.Name) -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "tercet.selector" -}}
app.kubernetes.io/name: tercet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tercet.labels" -}}
{{ include "tercet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The stable address. */}}
{{- define "tercet.host" -}}
{{ include "tercet.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* Under which each pod has its name. */}}
{{- define "tercet.nodesDomain" -}}
{{ include "tercet.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "tercet.secret" -}}
{{ .Values.secret | default (include "tercet.name" .) }}
{{- end }}

{{/* The ports of the pods. */}}
{{- define "tercet.ports" -}}
client: 5671
peer: 7672
console: 8672
blob: 10100
queue: 11000
kafka: 9093
{{- end }}
