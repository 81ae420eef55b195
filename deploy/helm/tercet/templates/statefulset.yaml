{{- $name := include "tercet.name" . -}}
{{- $files := dict "certificate" "secret/node-$(TERCET_NODE).pem" "key" "secret/node-$(TERCET_NODE).key" "ca" "secret/ca.pem" -}}
{{- $secrets := dict "secret" (include "tercet.secret" .) -}}
{{- if .Values.certManager.enabled }}
{{- $files = dict "certificate" "nodes/tls.crt" "key" "nodes/tls.key" "ca" "nodes/ca.crt" -}}
{{- $_ := set $secrets "nodes" (printf "%s-nodes-tls" $name) -}}
{{- end }}
{{- $shown := $files -}}
{{- with .Values.clientCertificateSecret }}
{{- $shown = dict "certificate" "clients/tls.crt" "key" "clients/tls.key" -}}
{{- $_ := set $secrets "clients" . -}}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ .Values.nodes }}
  ordinals:
    start: 1
  # No node is ready before the others run. Upgrades still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "tercet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tercet.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      affinity:
        # A machine without the label would count as apart from all others.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: {{ .Values.topologyKey | quote }}, operator: Exists }
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ .Values.topologyKey | quote }}
              labelSelector:
                matchLabels: {{- include "tercet.selector" . | nindent 18 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      serviceAccountName: {{ .Values.serviceAccountName | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tercet
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/tercet/config/tercet.toml]
          env:
            - name: TERCET_NODE
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - { name: TERCET_TLS__CERTIFICATE, value: ../{{ $shown.certificate }} }
            - { name: TERCET_TLS__KEY, value: ../{{ $shown.key }} }
            - { name: TERCET_PEER_TLS__CERTIFICATE, value: ../{{ $files.certificate }} }
            - { name: TERCET_PEER_TLS__KEY, value: ../{{ $files.key }} }
            - { name: TERCET_PEER_TLS__CA, value: ../{{ $files.ca }} }
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $port, $number := include "tercet.ports" . | fromYaml }}
            - { name: {{ $port }}, containerPort: {{ $number }} }
            {{- end }}
          # Holds an upgrade until this node has caught up. One with an empty disk may take hours.
          startupProbe:
            httpGet: { path: "/readyz?caught-up", port: console, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 43200
          livenessProbe:
            httpGet: { path: /healthz, port: console, scheme: HTTPS }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: console, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/tercet }
            - { name: config, mountPath: /etc/tercet/config, readOnly: true }
            {{- range $folder, $_ := $secrets }}
            - { name: {{ $folder }}, mountPath: /etc/tercet/{{ $folder }}, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: { secretName: {{ $secret | quote }}, defaultMode: 0440 }
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.storage.size | quote }} }
