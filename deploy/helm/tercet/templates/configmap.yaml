{{- if eq (int .Values.nodes) 2 }}
{{- fail "two nodes are no safer than one; set nodes to 1, or to 3 or more" }}
{{- end }}
{{- $name := include "tercet.name" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "tercet.labels" . | nindent 4 }}
data:
  # The StatefulSet's variables add the node's id and its certificates.
  tercet.toml: |
    data_dir = "/var/lib/tercet/data"
    listen = "0.0.0.0"
    cluster.name = {{ $name | quote }}
    cluster.key_file = "../secret/root.key"
    cluster.nodes = [
      {{- range $id := untilStep 1 (add1 .Values.nodes | int) 1 }}
      { id = {{ $id }}, zone = "zone-{{ $id }}"
        {{- range $port, $number := include "tercet.ports" $ | fromYaml -}}
        , {{ $port }} = "{{ $name }}-{{ $id }}.{{ include "tercet.nodesDomain" $ }}:{{ $number }}"
        {{- end }} },
      {{- end }}
    ]
    {{- .Values.config | nindent 4 }}
